/* The architectures that ternkit knows. Everything that depends on one goes by its row. */
#ifndef TK_MODEL_ARCHITECTURES_H
#define TK_MODEL_ARCHITECTURES_H

#include "core/text/text.h"
#include "gguf/header.h"

/* A set of the bits below. A key or a tensor belongs where all of its traits hold. */
typedef unsigned tk_traits;

enum {
    TK_ALWAYS = 0,

    /* Of an architecture. */
    TK_UNIFORM = 1 << 0,        /* attention in every layer */
    TK_HYBRID = 1 << 1,         /* delta nets between, and attention with a gate */
    TK_DENSE = 1 << 2,          /* one feed-forward; with both of these, expert_count decides */
    TK_SPARSE = 1 << 3,         /* a mixture of experts */
    TK_EXPERT_LENGTH = 1 << 4,  /* experts have a key of their own for their width */
    TK_SHARED_EXPERT = 1 << 5,  /* one more expert takes every token */
    TK_HEAD_NORMS = 1 << 6,     /* queries and keys are normalized */
    TK_ROPE_HALVES = 1 << 7,    /* RoPE pairs (i, i + n/2), and not (2i, 2i + 1) */
    TK_ROPE_FACTORS = 1 << 8,   /* tensors may scale its frequencies */
    TK_ROPE_SECTIONS = 1 << 9,  /* a key divides its pairs among the axes of an image */
    TK_OUTPUT_BIASES = 1 << 10, /* on attn_output and the feed-forward */
    TK_CLASSIFIER = 1 << 11,    /* it may have a head for ranking or embedding */
    TK_SPLIT_RATES = 1 << 12,   /* a delta net's alpha and beta have a matrix each */
    TK_JOINT_RATES = 1 << 13,   /* ...or share one; value heads then lie grouped by key head */
    TK_LONG_ROPE = 1 << 14,     /* in place of TK_ROPE_FACTORS, where the scaling's type says so */
    TK_COUNTS_MTP = 1 << 15, /* its MTP layers are told from the rest; any has this in new builds */
    TK_SIZED_BY_VOCABULARY = 1 << 16, /* the loader reads vocab_size */
    TK_SUB_NORMS = 1 << 17,           /* before attn_output and ffn_down */
    TK_OWN_HEAD = 1 << 18,            /* it may have an output head beside the embedding */
    TK_HEAD_BIAS = 1 << 19,
    TK_HEADS_FILL_WIDTH = 1 << 20, /* a head's size is the width over their number */

    /* Of the runtime. */
    TK_NEW_BUILD = 1 << 21, /* v0.9.0, and not b9222 */

    /* Of a place in a model. */
    TK_ENDS = 1 << 22, /* outside the layers */
    TK_LAYER = 1 << 23,
    TK_MTP = 1 << 24, /* a layer for multi-token prediction */
    TK_ATTENTION = 1 << 25,
    TK_DELTA = 1 << 26,
    TK_JOINT_MIXER = 1 << 27, /* one matrix feeds the whole attention, or delta net */
    TK_SPLIT_MIXER = 1 << 28,
    TK_JOINT_EXPERTS = 1 << 29,
    TK_SPLIT_EXPERTS = 1 << 30,

    TK_NEVER = TK_ENDS | TK_LAYER,
};

static inline bool tk_has_traits(tk_traits traits, tk_traits needed)
{
    return !(needed & ~traits);
}

/* What can be done with an architecture. */
typedef enum tk_ability {
    TK_FOLDS = 1 << 0,      /* runtimes apply a rotation to it */
    TK_RUNS = 1 << 1,       /* our forward pass computes it */
    TK_HAS_SCHEMA = 1 << 2, /* its tensors are known */
    TK_FOLDS_HEAD = 1 << 3, /* Prism's fork applies a rotation to its output head, and to no more */
    TK_BORROWS = 1 << 4,    /* a drafter, which may take its target's embedding and head */
    TK_OLLAMA_OWN = 1 << 5, /* Ollama 0.24 runs it in an engine of its own */
    TK_IMPORTS = 1 << 6,    /* from a checkpoint, and exports to one */
    TK_FOLDS_IN_MLX = 1 << 7,
    TK_PLAIN_ROPE_IN_MLX = 1 << 8, /* mlx-lm reads no scaling for it */
    TK_LAYERS_ALIKE = 1 << 9, /* though its tensors are not known, every layer has the same ones */
} tk_ability;

typedef enum tk_activation { TK_SILU, TK_SQUARED_RELU } tk_activation;

/* How transformers knows an architecture. */
typedef struct tk_family_names {
    const char *stem;       /* of its classes: "ForCausalLM" follows */
    const char *model_type; /* of a checkpoint that holds the language model alone */
    const char *defaults;   /* members of config.json, for those that a file leaves out */
    const char *whole_type; /* of one that may also see, which nests that config; or NULL */
} tk_family_names;

typedef struct tk_architecture {
    const char *name;
    unsigned abilities;
    tk_traits traits;
    const char *pretokenizer; /* the usual one */
    const tk_family_names *family;
    tk_activation activation;
} tk_architecture;

/* The row for general.architecture, or NULL. */
const tk_architecture *tk_architecture_of(const tk_header *header);

/* The row for a checkpoint, by its class or, if that is NULL, its model_type; or NULL. Of rows that
 * share those, it prefers the one with this activation. */
const tk_architecture *tk_architecture_for(const char *class_name, const char *model_type,
                                           tk_activation activation);

/* False for NULL. */
bool tk_architecture_can(const tk_architecture *architecture, tk_ability ability);

/* The names of all that can: "a, b and c". */
tk_label tk_architecture_list(tk_ability ability);

#endif
