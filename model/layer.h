/* What one layer is, once the keys are read: the parts that it has, and their sizes.
 *
 * A layer normalizes the hidden state, mixes the tokens, and adds the result; then it does the same
 * with a feed-forward. Its family says which kinds of those it has. Everything outside model/ asks
 * this description, and never which family or architecture a model is of. */
#ifndef TK_MODEL_LAYER_H
#define TK_MODEL_LAYER_H

#include "model/parameters.h"

/* In place of a layer's number: what lies outside the layers, such as the embedding. */
#define TK_NO_LAYER UINT64_MAX

typedef enum tk_mixer_kind {
    TK_MIXER_NONE,
    TK_MIXER_ATTENTION,
    TK_MIXER_DELTA_NET,
    TK_MIXER_SHORT_CONV,
    TK_MIXER_KINDS
} tk_mixer_kind;

/* Which values of a head RoPE rotates together. Checkpoints always have halves, so with adjacent
 * pairs an import permutes the rows of q and k, as llama.cpp's converter does for Llama. */
typedef enum tk_rope_pairing {
    TK_ROPE_ADJACENT, /* 2i and 2i + 1: llama.cpp's NORM */
    TK_ROPE_HALVES,   /* i and i + size / 2: its NEOX */
} tk_rope_pairing;

typedef struct tk_attention {
    uint64_t heads, kv_heads, key_size, value_size;
    uint64_t window; /* a token sees only this many, itself included; 0 for all */
    double scale;    /* multiplies the scores */
    double cap;      /* then a score x becomes cap × tanh(x / cap); 0 for none */
    tk_rope rope;
    tk_rope_pairing pairing;
    bool skips_rope;
    bool has_own_kv_heads;     /* head_count_kv may differ from layer to layer */
    bool has_own_heads;        /* the graph takes its own item of a list of head counts */
    bool has_sinks;            /* each head has one more score, which attends to nothing */
    bool may_rotate_part;      /* rope.size may be less than key_size */
    bool heads_fill_width;     /* heads × key_size must be the model's width */
    bool is_fused;             /* attn_qkv stands for attn_q, attn_k and attn_v */
    bool has_qk_norms;         /* on each head of the queries and of the keys */
    bool has_gate;             /* attn_q gives a gate after each head, for that head's result */
    bool has_sub_norm;         /* before attn_output */
    bool may_have_output_bias; /* q, k and v always may have one */
    bool needs_output_bias;
} tk_attention;

/* The gated delta net; infer/mixers/delta_net.c has its equations. */
typedef struct tk_delta_net {
    uint64_t key_heads, value_heads, head_size, conv_kernel;
    bool groups_heads;    /* the value heads of one key head lie together; else they alternate */
    bool is_fused;        /* ssm_in stands for attn_qkv and attn_gate */
    bool has_fused_rates; /* ssm_ba stands for ssm_beta and ssm_alpha */
} tk_delta_net;

/* The values that its convolution takes for each token: all queries, keys and values. */
static inline uint64_t tk_delta_net_channels(const tk_delta_net *net)
{
    return (2 * net->key_heads + net->value_heads) * net->head_size;
}

/* The floats that it keeps of a sequence: a square for each value head, and the last inputs. */
static inline uint64_t tk_delta_net_state_size(const tk_delta_net *net)
{
    return net->value_heads * net->head_size * net->head_size +
           (net->conv_kernel - 1) * tk_delta_net_channels(net);
}

typedef enum tk_ffn_kind { TK_FFN_NONE, TK_FFN_DENSE, TK_FFN_EXPERTS, TK_FFN_KINDS } tk_ffn_kind;

/* What a feed-forward makes of its gates g and its ups u. */
typedef enum tk_activation {
    TK_SILU,         /* silu(g) u */
    TK_SQUARED_RELU, /* max(g, 0)² u */
    TK_GELU,         /* gelu(g) u, in the form with tanh */
    TK_CLAMPED_SILU, /* g sigmoid(1.702 g) (u + 1), with g at most 7, and u within ±7 */
    TK_ACTIVATIONS
} tk_activation;

typedef struct tk_ffn {
    tk_ffn_kind kind;
    tk_activation activation;
    tk_parameter size_key; /* the one that gives `size` */
    uint64_t size;         /* the inner width, of each expert if there are experts */
    uint64_t experts, experts_used;
    bool has_shared_expert; /* one more, which takes every token */
    uint64_t shared_size;
    bool is_fused;     /* one matrix gives the gates, then the ups: ffn_up, or ffn_gate_up_exps */
    bool has_sub_norm; /* before ffn_down */
    bool may_have_biases;   /* if it is dense */
    bool has_expert_biases; /* on the router too */
} tk_ffn;

/* What a model may have outside its layers, besides the embedding and the last norm. */
typedef struct tk_ends {
    bool head; /* the output head, output.weight; without it the embedding serves */
    bool needs_head;
    bool head_bias;  /* output.bias */
    bool classifier; /* a head for ranking or for embeddings */
    bool classifier_bias;
    bool rope_factors; /* tensors that scale RoPE's frequencies: LongRoPE's, if the keys say so */
    bool long_rope;    /* LongRoPE's, whatever the keys say */
    bool norm_is_renamed;  /* its tensor is token_embd_norm, and not output_norm */
    bool scales_embedding; /* by the root of its width */
} tk_ends;

typedef struct tk_layer {
    uint64_t index; /* TK_NO_LAYER has only `ends`, and neither a mixer nor a feed-forward */
    bool is_mtp;    /* for multi-token prediction, and no part of the usual pass */
    tk_mixer_kind mixer;
    tk_attention attention;
    tk_delta_net delta_net;
    uint64_t conv_kernel; /* how many tokens a short convolution sees */
    tk_ffn ffn;
    bool has_post_norms;      /* the result of each half is normalized before it is added */
    bool ffn_norm_is_renamed; /* its tensor is post_attention_norm, and not ffn_norm */
    /* Where llama.cpp has other names than usual for the values of this layer, which a trace must
     * match: pairs such as {"ffn_inp", "attn_residual"}, up to a NULL. */
    const char *const (*value_names)[2];
    tk_ends ends;
} tk_layer;

/* Takes any model. One that no family describes gets plain attention, and a dense feed-forward. */
tk_layer tk_layer_of(const tk_hyperparameters *model, uint64_t index);

/* The first layer that attends, or else layer 0. */
tk_layer tk_first_attention(const tk_hyperparameters *model);

/* What the embedding's rows are multiplied by. */
double tk_embedding_scale(const tk_hyperparameters *model);

/* Whether the file has the tensor "blk.INDEX.NAME". */
bool tk_layer_has(const tk_hyperparameters *model, uint64_t index, const char *name);

/* Whether a loader fails without the key. */
bool tk_parameter_is_needed(const tk_hyperparameters *model, tk_parameter parameter);

/* Whether keys choose a mixer for each layer, as in a hybrid of attention and delta nets. */
static inline bool tk_is_hybrid(const tk_hyperparameters *model)
{
    return tk_parameter_is_read(model, TK_PARAMETER_ATTENTION_INTERVAL);
}

/* The key that lists the layers' mixers or windows in a way that older builds, which read only an
 * interval, get wrong. TK_PARAMETER_COUNT if there is none. */
tk_parameter tk_irregular_layers(const tk_hyperparameters *model);

bool tk_name_is_mtp(const tk_hyperparameters *model, const char *name);

/* Whether the file declares MTP layers and lacks them, and whether it has no other layers. */
bool tk_lacks_mtp(const tk_hyperparameters *model);
bool tk_is_mtp_alone(const tk_hyperparameters *model);

/* The bytes that llama.cpp takes for one sequence of `context` tokens: F16 keys and values, and the
 * F32 state of the other mixers. 0 if the architecture's tensors are not known. */
uint64_t tk_cache_size(const tk_hyperparameters *model, uint64_t context);

#endif
