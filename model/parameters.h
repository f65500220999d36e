/* A model's hyperparameters: the keys "ARCH.suffix", and their values with llama.cpp's defaults.
 *
 * One table, in parameters.c, has a row for each. Reading a header, checking it, comparing two,
 * and importing and exporting config.json all loop over that table. */
#ifndef TK_MODEL_PARAMETERS_H
#define TK_MODEL_PARAMETERS_H

#include "gguf/header.h"
#include "model/runtimes/builds.h"

enum { TK_MAX_LAYERS = 512 }; /* llama.cpp's */

typedef enum tk_parameter {
    TK_PARAMETER_LAYERS,
    TK_PARAMETER_CONTEXT,
    TK_PARAMETER_WIDTH,
    TK_PARAMETER_FFN_SIZE,
    TK_PARAMETER_HEADS,
    TK_PARAMETER_KV_HEADS,
    TK_PARAMETER_KEY_SIZE,
    TK_PARAMETER_VALUE_SIZE,
    TK_PARAMETER_EPSILON,
    TK_PARAMETER_WINDOW,
    TK_PARAMETER_ROPE_SIZE,
    TK_PARAMETER_ROPE_BASE,
    TK_PARAMETER_ROPE_SECTIONS,
    TK_PARAMETER_MTP_LAYERS,
    TK_PARAMETER_EXPERTS,
    TK_PARAMETER_EXPERTS_USED,
    TK_PARAMETER_EXPERT_FFN_SIZE,
    TK_PARAMETER_SHARED_FFN_SIZE,
    TK_PARAMETER_DELTA_CONV_KERNEL,
    TK_PARAMETER_DELTA_WIDTH,
    TK_PARAMETER_DELTA_HEAD_SIZE,
    TK_PARAMETER_DELTA_VALUE_HEADS,
    TK_PARAMETER_DELTA_KEY_HEADS,
    TK_PARAMETER_ATTENTION_INTERVAL,
    TK_PARAMETER_DELTA_LAYERS,
    TK_PARAMETER_CAUSAL,
    TK_PARAMETER_ROPE_SCALING,
    TK_PARAMETER_ROPE_FACTOR,
    TK_PARAMETER_ROPE_LINEAR_FACTOR,
    TK_PARAMETER_ROPE_ATTN_FACTOR,
    TK_PARAMETER_ROPE_CONTEXT,
    TK_PARAMETER_EXPERT_GROUPS,
    TK_PARAMETER_EXPERT_GROUPS_USED,
    TK_PARAMETER_VOCABULARY,
    TK_PARAMETER_SECTION_ORDER,
    TK_PARAMETER_OUTPUT_WIDTH,
    TK_PARAMETER_WINDOW_KEY_SIZE,
    TK_PARAMETER_WINDOW_VALUE_SIZE,
    TK_PARAMETER_WINDOW_ROPE_SIZE,
    TK_PARAMETER_ROPE_TUNED,
    TK_PARAMETER_ROPE_ALPHA,
    TK_PARAMETER_POOLING,
    TK_PARAMETER_LABELS,
    TK_PARAMETER_LABEL_POOLING,
    TK_PARAMETER_LABEL_ACTIVATION,
    TK_PARAMETER_DECISIONS,
    TK_PARAMETER_WINDOW_PATTERN,
    TK_PARAMETER_WINDOW_ROPE_BASE,
    TK_PARAMETER_ROPE_ROUNDS_RAMP,
    TK_PARAMETER_ATTENTION_SCALE,
    TK_PARAMETER_ATTENTION_CAP,
    TK_PARAMETER_QUERY_FACTOR,
    TK_PARAMETER_EMBEDDING_SCALE,
    TK_PARAMETER_RESIDUAL_SCALE,
    TK_PARAMETER_LOGIT_DIVISOR,
    TK_PARAMETER_LOGIT_CAP,
    TK_PARAMETER_CONV_KERNEL,
    TK_PARAMETER_COUNT
} tk_parameter;

/* What llama.cpp accepts as a key's value. */
typedef enum tk_parameter_form {
    TK_FORM_SIZE,      /* a u32 above 0 */
    TK_FORM_COUNT,     /* any u32 */
    TK_FORM_PER_LAYER, /* any u32, or an array with an item for each layer */
    TK_FORM_HEADS,     /* the same, but 0 only in an array */
    TK_FORM_SECTIONS,  /* an array of four */
    TK_FORM_REAL,
    TK_FORM_FLAG,
    TK_FORM_TEXT,
    TK_FORM_TEXTS,
} tk_parameter_form;

/* Whether a loader reads a key, and whether it fails without it. */
typedef enum tk_key_use {
    TK_KEY_AS_USUAL, /* in an architecture's list: as the table says */
    TK_KEY_UNREAD,
    TK_KEY_READ_IF_NEW, /* by llama.cpp v0.9.0, and not by b9222 */
    TK_KEY_READ,
    TK_KEY_NEEDED_BY_DENSE, /* otherwise only read */
    TK_KEY_NEEDED_BY_EXPERTS,
    TK_KEY_NEEDED,        /* in an architecture that ternkit knows */
    TK_KEY_NEEDED_BY_ANY, /* in any other too */
} tk_key_use;

/* How a change to a key shows in the model's output. */
typedef enum tk_parameter_effect {
    TK_CHANGES_OUTPUT,
    TK_CHANGES_TENSORS, /* only through which tensors there are, and their shapes */
    TK_CHANGES_NOTHING,
} tk_parameter_effect;

typedef struct tk_parameter_info {
    const char *suffix;
    tk_parameter_form form;
    tk_key_use use;
    tk_parameter_effect effect;
    size_t field;        /* its offset in tk_hyperparameters, or 0 if it has none there */
    double fallback;     /* its default, unless that follows from other keys */
    const char *setting; /* its name in config.json, if the value there is the same */
    const char *words;   /* the only texts that it may hold, each with a space after it */
} tk_parameter_info;

typedef enum tk_rope_scaling {
    TK_SCALING_LINEAR,
    TK_SCALING_YARN,
    TK_SCALING_LONG_ROPE,
    TK_SCALING_OTHER
} tk_rope_scaling;

typedef struct tk_rope {
    uint64_t size; /* how many values of a head it rotates */
    double base;
    tk_rope_scaling scaling;
    double factor;      /* positions are divided by this */
    double attn_factor; /* the cosines and sines are multiplied by this */
    uint64_t context;   /* before it was scaled */
    bool rounds_ramp;   /* YaRN's ramp starts and ends at whole pairs, as always in llama.cpp */
} tk_rope;

/* What the keys say. It takes model/layer.h to tell which of it applies to a layer.
 *
 * A size that is faulty, or missing with no default, is 0; such a real number is NaN. Of an array
 * with an item for each layer this has the first, by which llama.cpp shapes every tensor. */
typedef struct tk_hyperparameters {
    const tk_header *header;
    const struct tk_architecture *architecture; /* NULL if no family has it */
    bool is_known; /* its layers and their tensors are described, so it is checked and can run */
    bool is_new_build; /* it was read as llama.cpp v0.9.0 reads it */

    uint64_t layers, mtp_layers; /* the MTP layers are the last of `layers` */
    uint64_t vocabulary;         /* the rows of the embedding */
    uint64_t context, width, pooling;
    double epsilon;
    double embedding_scale, residual_scale, logit_divisor, logit_cap;

    uint64_t heads, kv_heads, key_size, value_size, window, window_pattern;
    double attention_scale, attention_cap, window_rope_base;
    double query_factor; /* an import has multiplied the checkpoint's queries by this */
    bool is_causal;
    tk_rope rope;

    uint64_t delta_key_heads, delta_value_heads, delta_head_size, delta_width, delta_conv_kernel;
    uint64_t attention_interval, conv_kernel;

    uint64_t ffn_size, expert_ffn_size, shared_ffn_size;
    uint64_t experts, experts_used, expert_groups, expert_groups_used;
} tk_hyperparameters;

/* Takes any header, and judges nothing. The header must outlive the result. */
tk_hyperparameters tk_hyperparameters_read(const tk_header *header);

/* The same as the newest of `builds` would read it, which may be blind to some keys. */
tk_hyperparameters tk_hyperparameters_read_as(const tk_header *header, tk_builds builds);

const tk_parameter_info *tk_parameter_about(tk_parameter parameter);

/* TK_PARAMETER_COUNT if none has this suffix. */
tk_parameter tk_parameter_named(const char *suffix);
tk_label tk_parameter_key(const tk_header *header, tk_parameter parameter);

/* The key's value as it is stored, or NULL. */
const tk_value *tk_parameter_value(const tk_header *header, tk_parameter parameter);

/* The stored number, or item `layer` of the stored array. 0 if there is none. */
uint64_t tk_parameter_at(const tk_header *header, tk_parameter parameter, uint64_t layer);

bool tk_parameter_takes_array(tk_parameter parameter);

/* The parameter's field as a number, and setting it. The parameter must have a field. */
double tk_parameter_get(const tk_hyperparameters *model, tk_parameter parameter);
void tk_parameter_set(tk_hyperparameters *model, tk_parameter parameter, double value);

tk_key_use tk_parameter_use(const tk_hyperparameters *model, tk_parameter parameter);
bool tk_parameter_is_read(const tk_hyperparameters *model, tk_parameter parameter);

/* Whether any model can have this value. It is false for 0 as a size, and for NaN. */
bool tk_parameter_allows(tk_parameter parameter, double value);

/* How many layers come before the MTP layers. */
uint64_t tk_trunk_layers(const tk_hyperparameters *model);

#endif
