/* Which tensors a layer has: one table gives each its name in GGUF and in a checkpoint, its shape
 * as llama.cpp's loader demands it, and what it is for. */
#ifndef TK_MODEL_TENSORS_H
#define TK_MODEL_TENSORS_H

#include "model/layer.h"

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

/* Whether a runtime takes it weight by weight, and so wants it in F32. */
static inline bool tk_use_is_elementwise(tk_use use)
{
    return use == TK_USE_VECTOR || use == TK_USE_BIAS || use == TK_USE_CONVOLUTION;
}

/* How a checkpoint holds a tensor otherwise than GGUF does; model/counterparts.c works it out. */
typedef enum tk_storage {
    TK_STORED_ALIKE,
    TK_STORED_NORM,       /* some classes keep the gains less 1 */
    TK_STORED_EXPERTS,    /* as a module for each expert */
    TK_STORED_BARE,       /* in an array that has no ".weight" */
    TK_STORED_ROPE_HEADS, /* with each head's RoPE pairs in halves */
    /* The rest have a delta net's value heads, grouped by key head. */
    TK_STORED_DELTA_QKV,    /* in the rows, after the queries and the keys */
    TK_STORED_DELTA_CONV,   /* the same, but never as part of a larger matrix */
    TK_STORED_DELTA_Z,      /* in the rows */
    TK_STORED_HEAD_ROWS,    /* a row for each */
    TK_STORED_HEAD_COLUMNS, /* in the columns */
    TK_STORED_HEAD_ITEMS,   /* an item for each, in an array that has no ".weight" */
    TK_STORED_HEAD_LOGS,    /* the same, as log(-x) */
} tk_storage;

/* Its part in our forward pass. A bias has the role of its matrix. */
typedef enum tk_role {
    TK_ROLE_NONE,
    TK_ROLE_EMBEDDING,
    TK_ROLE_OUTPUT_NORM,
    TK_ROLE_OUTPUT,
    TK_ROLE_ROPE_FACTORS,
    TK_ROLE_SHORT_ROPE_FACTORS, /* LongRoPE's, within the original context and beyond it */
    TK_ROLE_LONG_ROPE_FACTORS,

    TK_ROLE_MIXER_NORM,
    TK_ROLE_FFN_NORM,
    TK_ROLE_MIXER_POST_NORM,
    TK_ROLE_FFN_POST_NORM,

    TK_ROLE_QUERY,
    TK_ROLE_KEY,
    TK_ROLE_VALUE,
    TK_ROLE_QKV,
    TK_ROLE_SINKS,
    TK_ROLE_QUERY_NORM,
    TK_ROLE_KEY_NORM,
    TK_ROLE_ATTENTION_SUB_NORM,
    TK_ROLE_ATTENTION_OUT,

    TK_ROLE_DELTA_QKV,
    TK_ROLE_DELTA_GATE,
    TK_ROLE_DELTA_CONV,
    TK_ROLE_DELTA_DECAY,
    TK_ROLE_DELTA_ALPHA,
    TK_ROLE_DELTA_BETA,
    TK_ROLE_DELTA_NORM,
    TK_ROLE_DELTA_OUT,
    TK_ROLE_DELTA_QKVZ, /* these two fuse others, a key head at a time */
    TK_ROLE_DELTA_BETA_ALPHA,

    TK_ROLE_CONV_IN,
    TK_ROLE_CONV,
    TK_ROLE_CONV_OUT,

    TK_ROLE_ROUTER,
    TK_ROLE_GATE, /* these three have a plane for each expert, if there is a router */
    TK_ROLE_UP,
    TK_ROLE_DOWN,
    TK_ROLE_GATE_UP,
    TK_ROLE_FFN_SUB_NORM,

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
    const char *module; /* in a checkpoint, within the layer; or NULL */
    tk_storage storage;
} tk_placement;

/* False if the model has no place for the tensor. */
bool tk_place_tensor(const tk_hyperparameters *model, const tk_tensor *tensor, tk_placement *place);

/* A tensor that a layer may have. */
typedef struct tk_slot {
    tk_label name;
    tk_placement place; /* a size that the keys do not give is 0 */
    bool is_required;
} tk_slot;

/* Gives those of a layer, or of TK_NO_LAYER, one for each call. `*cursor` starts at 0. */
bool tk_next_tensor(const tk_hyperparameters *model, uint64_t index, size_t *cursor, tk_slot *slot);

/* Names the required tensors that a layer lacks, one per call. `*cursor` starts at 0. */
bool tk_next_missing_tensor(const tk_hyperparameters *model, uint64_t index, size_t *cursor,
                            tk_label *name);

/* Finds the sizes that the tensors call for, where the keys say otherwise: sets `sizes[p]` for each
 * parameter that they settle, and the rest to 0. Returns whether all shapes agree with those. */
bool tk_fit_sizes(const tk_hyperparameters *model, uint64_t sizes[TK_PARAMETER_COUNT]);

#endif
