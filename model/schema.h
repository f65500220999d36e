/* The tensor schema: which tensors a model has, their shapes as llama.cpp's loader demands them,
 * and what each is for. */
#ifndef TK_MODEL_SCHEMA_H
#define TK_MODEL_SCHEMA_H

#include "model/hyperparameters.h"

/* How a runtime uses a tensor. */
typedef enum tk_use {
    TK_USE_UNKNOWN,
    TK_USE_VECTOR,
    TK_USE_BIAS,
    TK_USE_CONVOLUTION,
    TK_USE_LOOKUP,
    /* The weights of a matmul. */
    TK_USE_DELICATE, /* small, and never quantized */
    TK_USE_MATRIX,
    TK_USE_FOLDABLE, /* runtimes can rotate its input */
} tk_use;

/* Its part in our forward pass. A bias has the role of its matrix. */
typedef enum tk_role {
    TK_ROLE_NONE,
    TK_ROLE_EMBEDDING,
    TK_ROLE_OUTPUT_NORM,
    TK_ROLE_OUTPUT,
    TK_ROLE_ROPE_FACTORS,

    TK_ROLE_MIXER_NORM,
    TK_ROLE_FEED_NORM,

    TK_ROLE_QUERY,
    TK_ROLE_KEY,
    TK_ROLE_VALUE,
    TK_ROLE_QUERY_NORM,
    TK_ROLE_KEY_NORM,
    TK_ROLE_ATTENTION_SUB_NORM,
    TK_ROLE_ATTENTION_OUT,

    TK_ROLE_DELTA_QKV,
    TK_ROLE_DELTA_GATE,
    TK_ROLE_DELTA_TAPS,
    TK_ROLE_DELTA_RATE,
    TK_ROLE_DELTA_ALPHA,
    TK_ROLE_DELTA_BETA,
    TK_ROLE_DELTA_NORM,
    TK_ROLE_DELTA_OUT,
    TK_ROLE_DELTA_QKVZ, /* these two join others, a key head at a time */
    TK_ROLE_DELTA_BETA_ALPHA,

    TK_ROLE_ROUTER,
    TK_ROLE_GATE, /* these three have a plane for each expert, if there is a router */
    TK_ROLE_UP,
    TK_ROLE_DOWN,
    TK_ROLE_GATE_UP,
    TK_ROLE_FEED_SUB_NORM,

    TK_ROLE_SHARED_ROUTER,
    TK_ROLE_SHARED_GATE,
    TK_ROLE_SHARED_UP,
    TK_ROLE_SHARED_DOWN,
    TK_ROLE_COUNT
} tk_role;

/* What the name alone tells, in any architecture. All zeros if none has a tensor of that name. */
typedef struct tk_name_info {
    tk_use use;
    tk_role role;
    bool is_mtp; /* only an MTP layer has it */
} tk_name_info;

tk_name_info tk_name_about(const char *name);

typedef struct tk_placement {
    tk_role role;
    tk_use use;
    tk_tensor shape; /* the rank and the dims that it must have; its own where a size is unknown */
} tk_placement;

/* False if the model has no place for the tensor. */
bool tk_schema_place(const tk_hyperparameters *model, const tk_tensor *tensor, tk_placement *place);

/* Stands for what is outside the layers. */
#define TK_NO_LAYER UINT64_MAX

/* A tensor that a layer may have. */
typedef struct tk_slot {
    tk_label name;
    tk_placement place; /* a size that the keys do not give is 0 */
    bool is_required;
} tk_slot;

/* Gives each in turn. `*cursor` starts at 0. */
bool tk_schema_next(const tk_hyperparameters *model, uint64_t layer, size_t *cursor, tk_slot *slot);

/* Names the required tensors that a layer lacks, one per call. `*cursor` starts at 0. */
bool tk_schema_next_missing(const tk_hyperparameters *model, uint64_t layer, size_t *cursor,
                            tk_label *name);

#endif
