/* The keys that describe a model, "ARCH.suffix", and their values with llama.cpp's defaults. */
#ifndef TK_MODEL_HYPERPARAMETERS_H
#define TK_MODEL_HYPERPARAMETERS_H

#include "model/architectures.h"
#include "model/builds.h"

enum { TK_MAX_LAYERS = 512 }; /* llama.cpp's */

typedef enum tk_parameter {
    TK_PARAMETER_LAYERS,
    TK_PARAMETER_CONTEXT,
    TK_PARAMETER_WIDTH,
    TK_PARAMETER_FEED,
    TK_PARAMETER_HEADS,
    TK_PARAMETER_KV_HEADS,
    TK_PARAMETER_KEY_SIZE,
    TK_PARAMETER_VALUE_SIZE,
    TK_PARAMETER_EPSILON,
    TK_PARAMETER_ROPE_SIZE,
    TK_PARAMETER_ROPE_BASE,
    TK_PARAMETER_ROPE_SECTIONS,
    TK_PARAMETER_MTP_LAYERS,
    TK_PARAMETER_EXPERTS,
    TK_PARAMETER_EXPERTS_USED,
    TK_PARAMETER_EXPERT_FEED,
    TK_PARAMETER_SHARED_FEED,
    TK_PARAMETER_DELTA_TAPS,
    TK_PARAMETER_DELTA_WIDTH,
    TK_PARAMETER_DELTA_SIZE,
    TK_PARAMETER_DELTA_VALUE_HEADS,
    TK_PARAMETER_DELTA_KEY_HEADS,
    TK_PARAMETER_ATTENTION_INTERVAL,
    TK_PARAMETER_DELTA_LAYERS,
    TK_PARAMETER_CAUSAL,
    TK_PARAMETER_ROPE_SCALING,
    TK_PARAMETER_ROPE_STRETCH,
    TK_PARAMETER_ROPE_OLD_STRETCH,
    TK_PARAMETER_ROPE_GAIN,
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
    TK_PARAMETER_COUNT
} tk_parameter;

typedef enum tk_parameter_form {
    TK_TAKES_SIZE,  /* a u32 above 0 */
    TK_TAKES_COUNT, /* any u32 */
    TK_TAKES_REAL,
    TK_TAKES_FLAG,
    TK_TAKES_TEXT,
    TK_TAKES_TEXTS,
    /* These may be arrays. */
    TK_TAKES_PER_LAYER,
    TK_TAKES_HEADS, /* per layer, and 0 only in an array */
    TK_TAKES_SECTIONS,
} tk_parameter_form;

typedef struct tk_parameter_info {
    const char *suffix;
    tk_parameter_form form;
    tk_traits checked;  /* where its form is checked... */
    tk_traits required; /* ...and where, besides, it must be present */
    const char *words;  /* the only texts that it may hold, each with a space after it */
} tk_parameter_info;

const tk_parameter_info *tk_parameter_about(tk_parameter parameter);
/* TK_PARAMETER_COUNT if none has this suffix. */
tk_parameter tk_parameter_named(const char *suffix);
tk_label tk_parameter_key(const tk_header *header, tk_parameter parameter);
/* As stored, or NULL. */
const tk_value *tk_parameter_value(const tk_header *header, tk_parameter parameter);

typedef enum tk_rope_scaling {
    TK_SCALING_LINEAR,
    TK_SCALING_YARN,
    TK_SCALING_OTHER
} tk_rope_scaling;

typedef struct tk_rope {
    uint64_t size; /* how many values of a head it turns */
    double base;
    tk_rope_scaling scaling;
    double stretch; /* positions are divided by this */
    double gain;
    uint64_t context; /* before it was stretched */
} tk_rope;

/* A size that is faulty, or missing with no default, is 0; such a real number is NaN. Of an array
 * with an item for each layer it is the first, by which llama.cpp shapes every tensor. */
typedef struct tk_hyperparameters {
    const tk_header *header;
    const tk_architecture *architecture; /* NULL if it has no row */
    tk_traits traits;                    /* with just one of TK_DENSE and TK_SPARSE */

    uint64_t layers, mtp_layers; /* the second are the last of the first */
    uint64_t vocabulary, context, width, feed;
    double epsilon;
    uint64_t heads, kv_heads, key_size, value_size;
    bool is_causal;
    tk_rope rope;
    uint64_t experts, experts_used, expert_feed, shared_feed;
    uint64_t delta_key_heads, delta_value_heads, delta_size, delta_taps;
    uint64_t attention_interval;
} tk_hyperparameters;

/* It takes any header, borrows it, and judges nothing. */
tk_hyperparameters tk_hyperparameters_read(const tk_header *header);

/* The same as the newest of `builds` sees it, which may be blind to some keys. */
tk_hyperparameters tk_hyperparameters_read_in(const tk_header *header, tk_builds builds);

/* An item of a parameter that may have one for each layer. 0 if there is none. */
uint64_t tk_parameter_at(const tk_header *header, tk_parameter parameter, uint64_t layer);

/* Whether the file declares MTP layers and lacks them, and whether it has nothing else. */
bool tk_lacks_mtp(const tk_hyperparameters *model);
bool tk_is_mtp_alone(const tk_hyperparameters *model);

/* How many layers come before the MTP layers. */
uint64_t tk_trunk_layers(const tk_hyperparameters *model);

/* The model's traits, and those of one layer in it. */
tk_traits tk_layer_traits(const tk_hyperparameters *model, uint64_t layer);

bool tk_name_is_mtp(const tk_hyperparameters *model, const char *name);

#endif
