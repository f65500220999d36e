/* What a tensor is in a transformers checkpoint: its name there, and how its values differ. It
 * serves import, export and adapters alike. */
#ifndef TK_MODEL_COUNTERPARTS_H
#define TK_MODEL_COUNTERPARTS_H

#include "model/tensors.h"

typedef enum tk_shuffle {
    TK_IN_ORDER,
    TK_ROPE_PAIRS,  /* GGUF has side by side what a checkpoint has half a head apart */
    TK_VALUE_HEADS, /* GGUF cycles through the key heads, and a checkpoint groups by them */
    TK_QKV_OF_QKVZ, /* a checkpoint has q, k, v and z of one key head together, in one matrix */
    TK_Z_OF_QKVZ,
} tk_shuffle;

/* Where each row, or column, lies in the checkpoint. All zeros is the same place. */
typedef struct tk_order {
    tk_shuffle shuffle;
    uint64_t kept; /* so many come first, and are not shuffled */
    uint64_t head, key_heads, repeats;
    uint64_t offset; /* added to every place */
} tk_order;

typedef struct tk_segment {
    uint64_t place;
    uint64_t length; /* how many from there on stay together; it may pass the last */
} tk_segment;

tk_segment tk_order_at(const tk_order *order, uint64_t index);

typedef enum tk_direction { TK_TO_GGUF, TK_TO_CHECKPOINT } tk_direction;

/* Copies rows of `width` weights, with their columns in the other side's order. The order's
 * segments must be whole groups of the type. */
void tk_move_columns(const tk_order *order, tk_direction direction, tk_type type, uint64_t width,
                     size_t rows, const uint8_t *from, uint8_t *to);

/* What turns the checkpoint's value into GGUF's. */
typedef enum tk_value_transform { TK_SAME_VALUE, TK_PLUS_ONE, TK_MINUS_EXP } tk_value_transform;

float tk_transform_value(tk_value_transform change, float value);
float tk_restore_value(tk_value_transform change, float value);

typedef struct tk_counterpart {
    tk_label module;        /* "model.layers.3.mlp.up_proj"; of experts, up to "mlp" */
    const char *expert;     /* then "up_proj"; else NULL */
    const char *own_expert; /* what the class calls that, in the module of one expert */
    const char *leaf;       /* ".weight", ".bias" or "" */
    tk_order rows, columns; /* a vector is one row */
    uint64_t joint_rows;    /* of a matrix that holds more than this tensor; else 0 */
    tk_value_transform change;
    float factor;    /* multiplies the values after that; 0 for none. An export leaves it in. */
    bool alternates; /* see tk_model_class.alternates_experts */
} tk_counterpart;

/* Whether checkpoints have the architecture, and its sizes are such that the orders exist. */
bool tk_has_counterparts(const tk_hyperparameters *model);

/* For such a model. False if checkpoints have no such tensor. */
bool tk_counterpart_of(const tk_hyperparameters *model, const char *name, tk_counterpart *found);

/* The member of config.json that gives this role a bias, or NULL. */
const char *tk_bias_setting(tk_role role);

/* Experts are saved in three ways: a module for each; one module for all, by MLX; or one array for
 * all, with gate and up together, by transformers 5. The second is also the module of a tensor that
 * has no experts. */
tk_label tk_expert_module(const tk_counterpart *counterpart, uint64_t expert);
tk_label tk_stacked_module(const tk_counterpart *counterpart);
tk_label tk_fused_array(const tk_counterpart *counterpart);

#endif
