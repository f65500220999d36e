/* The families of models that ternkit knows. Each is one file in model/families/, which the build
 * finds: NAME.c defines `const tk_model_family tk_NAME_family`.
 *
 * A family has architectures, as GGUF files name them, and classes, as the checkpoints of
 * transformers do. It may lack either: a class can convert to another family's architecture. */
#ifndef TK_MODEL_FAMILY_H
#define TK_MODEL_FAMILY_H

#include "model/layer.h"

typedef struct tk_architecture {
    const char *name; /* its general.architecture */

    /* Turns the plainest layer (see tk_layer_of), which has the sizes that the keys give, into this
     * architecture's. With NULL its tensors are not checked, and it does not run. */
    void (*describe_layer)(const tk_hyperparameters *model, tk_layer *layer);
    tk_activation activation;
    tk_ends ends;
    tk_key_use keys[TK_PARAMETER_COUNT]; /* those that it reads otherwise than the table says */
    const char *pretokenizer;            /* the usual one */

    /* What runtimes do with it; see tk_ability. */
    bool folds, folds_head, is_drafter, has_ollama_engine, has_equal_layers, window_is_ignored;
} tk_architecture;

/* A member of config.json that a class reads. Both values are JSON. */
typedef struct tk_setting {
    const char *name;
    const char *fallback; /* transformers' default */
    const char *only;     /* unless NULL, the one value that GGUF can express */
} tk_setting;

typedef struct tk_model_class {
    const char *stem;         /* its name, without "ForCausalLM" */
    const char *model_type;   /* of a checkpoint that holds the language model alone */
    const char *architecture; /* that it converts to */
    /* They end with {0}. A hyperparameter or a bias is imported and exported only if its setting
     * is listed here. With "null" it takes llama.cpp's default. */
    const tk_setting *settings;
    const char *multimodal_type; /* the model_type of one that nests this config; or NULL */

    bool has_qkv_biases;    /* always, and with no setting */
    bool norms_lack_one;    /* it stores the gains of its norms less 1 */
    bool is_bitnet;         /* it may round its weights on use, with code of its own */
    bool folds_in_mlx;      /* mlx-lm applies a rotation to it */
    bool plain_rope_in_mlx; /* mlx-lm reads no scaling of RoPE for it */
} tk_model_class;

typedef struct tk_model_family {
    const tk_architecture *architectures; /* each list ends with {0}, or is NULL */
    const tk_model_class *classes;
} tk_model_family;

/* The one that general.architecture names, or NULL. */
const tk_architecture *tk_architecture_of(const tk_header *header);
const tk_architecture *tk_architecture_named(const char *name);

typedef enum tk_ability {
    TK_RUNS,       /* its layers are described, so we check its tensors and compute it */
    TK_IMPORTS,    /* some class converts to it */
    TK_FOLDS,      /* runtimes apply a rotation to it */
    TK_FOLDS_HEAD, /* Prism's fork applies one to its output head, and to no more */
    TK_FOLDS_IN_MLX,
    TK_IS_DRAFTER,        /* it may take its target's embedding and head */
    TK_HAS_OLLAMA_ENGINE, /* Ollama 0.24 runs it in an engine of its own */
    TK_HAS_EQUAL_LAYERS,  /* its tensors are not known, but every layer has the same ones */
    TK_WINDOW_IS_IGNORED, /* runtimes attend to all tokens, whatever a layer's window */
} tk_ability;

/* False for NULL. */
bool tk_architecture_can(const tk_architecture *architecture, tk_ability ability);

/* Names for a message, as "a, b and c". There is room for all that the families have. */
typedef struct tk_names {
    char text[2048];
} tk_names;

tk_names tk_architecture_list(tk_ability ability);
tk_names tk_model_type_list(void);

/* The class of a checkpoint, by its name or, if that is NULL, its model_type; or NULL. Where it
 * converts to several architectures, this prefers one with the given activation. */
const tk_model_class *tk_class_named(const char *name, const char *model_type,
                                     tk_activation activation);

/* The class that a model exports to: of those that convert to its architecture, the first that has
 * settings for all of its hyperparameters. If none has, it gives the architecture's own all the
 * same, and sets `lacking` to a parameter that would be lost; else that is TK_PARAMETER_COUNT.
 * NULL if there is no such class at all. `lacking` may be NULL. */
const tk_model_class *tk_class_of(const tk_hyperparameters *model, tk_parameter *lacking);

/* NULL if the class does not read it, or if `name` is NULL. */
const tk_setting *tk_class_setting(const tk_model_class *class, const char *name);

#endif
