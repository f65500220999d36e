/* A header, read as a network: its sizes, and each tensor in its role. Every shape is checked
 * here, so that the forward pass need check none. */
#ifndef TK_VERIFY_RUN_NETWORK_H
#define TK_VERIFY_RUN_NETWORK_H

#include "ternkit/gguf/header.h"

typedef enum tk_role {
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
    TK_ROLE_ATTENTION_OUT,

    TK_ROLE_DELTA_QKV,
    TK_ROLE_DELTA_GATE,
    TK_ROLE_DELTA_TAPS,
    TK_ROLE_DELTA_RATE,
    TK_ROLE_DELTA_ALPHA,
    TK_ROLE_DELTA_BETA,
    TK_ROLE_DELTA_NORM,
    TK_ROLE_DELTA_OUT,

    TK_ROLE_ROUTER,
    TK_ROLE_GATE, /* these three have a plane for each expert, if there is a router */
    TK_ROLE_UP,
    TK_ROLE_DOWN,
    TK_ROLE_COUNT
} tk_role;

/* Both are NULL for a role that is not filled. */
typedef struct tk_layer {
    const tk_tensor *weight;
    const tk_tensor *bias;
} tk_layer;

typedef struct tk_block {
    tk_layer layers[TK_ROLE_COUNT];
} tk_block;

typedef struct tk_rope {
    size_t size; /* how many values of a head it turns */
    double base;
    double stretch; /* positions are divided by this */
    double gain;
    size_t yarn_context; /* the original context length for YaRN; 0 for linear scaling */
} tk_rope;

typedef struct tk_network {
    const tk_header *header;
    bool is_qwen;   /* heads are normalized, and RoPE pairs (i, i + n/2) */
    bool is_hybrid; /* qwen35: delta nets, and attention with a gate */
    size_t vocabulary, context, width, feed_width;
    float epsilon;
    size_t heads, kv_heads, head_size;
    tk_rope rope;
    size_t delta_key_heads, delta_value_heads, delta_size, delta_taps;
    size_t experts, experts_used;

    tk_block ends;      /* the roles outside the blocks; a tied output is the embedding */
    size_t block_count; /* without MTP blocks */
    tk_block blocks[];
} tk_network;

/* It borrows the header; release it with free(). Fails with "run.unsupported" for what the forward
 * pass lacks, and with "run.key" or "run.tensor" for a model that contradicts itself. */
tk_network *tk_network_read(const tk_header *header, tk_report *report);

/* The second half of that: fills the roles of a network whose sizes are read. */
bool tk_network_bind(tk_network *network, tk_report *report);

#endif
