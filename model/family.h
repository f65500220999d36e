/* The families of models that ternkit knows. Each is one file in model/families/, which the build
 * finds: NAME.c defines `const tk_family tk_NAME_family`.
 *
 * A family has architectures, as GGUF files name them, and classes, as the checkpoints of
 * transformers do. It may lack either: a class can convert to another family's architecture. */
#ifndef TK_MODEL_FAMILY_H
#define TK_MODEL_FAMILY_H

#include "core/text/text.h"
#include "model/tensors.h"

typedef struct tk_architecture {
    const char *name; /* its general.architecture */

    /* Gets a layer that has the sizes that the keys give, and is otherwise the plainest: RMS norms,
     * causal attention with the windows and caps of the keys that it reads, RoPE on adjacent pairs
     * of the whole head, optional biases on q, k and v, and a dense gated feed-forward. It sets
     * whatever differs for layer->index. With NULL, the architecture's tensors are not checked, and
     * it does not run. */
    void (*describe_layer)(const tk_hyperparameters *model, tk_layer *layer);
    tk_activation activation; /* of the feed-forward's gate */
    tk_ends ends;             /* the optional tensors outside the layers */
    /* Where its loader reads or needs a key, and the `use` in parameters.c says otherwise. */
    tk_key_use keys[TK_PARAMETER_COUNT];
    double fallbacks[TK_PARAMETER_COUNT]; /* its own defaults, where they are not 0 */
    /* To suggest for a file that has no tokenizer.ggml.pre. An import goes by tokenizer.json. */
    const char *pretokenizer;

    bool folds;      /* runtimes apply a Hadamard rotation to it */
    bool folds_head; /* Prism's fork applies one to its output head, and to no more */
    bool is_drafter; /* it may take the embedding and the head of the model that it drafts for */
    bool has_ollama_engine;   /* Ollama 0.24 runs it in an engine of its own */
    bool ollama_reads_pieces; /* that engine wants SentencePiece of it, and not BPE */
    bool has_equal_layers;    /* its layers are not described, but all have the same tensors */
    bool window_is_ignored;   /* runtimes attend to all tokens, whatever a layer's window */
} tk_architecture;

/* A member of config.json that a class reads. Both values are JSON, as Jansson would print it. */
typedef struct tk_setting {
    const char *name;
    /* transformers' default. "null" gives the parameter llama.cpp's default. */
    const char *fallback;
    /* Unless NULL, the one value that GGUF can express. An import refuses any other but null, and
     * an export writes this one. */
    const char *only;
    const char *stands_for; /* the name that parameters.c has for it, if that is another */
} tk_setting;

typedef struct tk_model_class {
    const char *stem;         /* its name, without "ForCausalLM" */
    const char *model_type;   /* of a checkpoint that holds the language model alone */
    const char *architecture; /* that it converts to */
    /* They end with {0}. A hyperparameter or a bias is imported and exported only if its setting is
     * listed here. The activation, tied weights, layer_types and RoPE are read for every class, by
     * formats/checkpoint/; list rope_theta only if its default is not 10000. */
    const tk_setting *settings;
    const char *multimodal_type; /* the model_type of one that nests this config; or NULL */

    /* Its modules, where they are not those of model/tensors.c; "" for a tensor that it lacks. */
    const char *modules[TK_ROLE_COUNT];
    const char *experts_module; /* which holds the experts, if that is not "mlp" */
    const char *own_code; /* a file of Python that its folders bring, and that agrees with ours */

    bool has_qkv_biases; /* always, and with no setting */
    /* One array has the gates and ups of all experts, alternating, and another their downs. Floats
     * have a row for each input. */
    bool alternates_experts;
    bool norms_are_offsets; /* a norm multiplies by 1 + its weight, where GGUF stores that sum */
    bool is_bitnet;         /* it may round its weights on use, with code of its own */
    bool lacks_mlx;         /* mlx-lm cannot load its arrays as packs */
    bool is_nested_in_mlx;  /* mlx-lm has only its multimodal form */
    bool folds_in_mlx;      /* mlx-lm applies a Hadamard rotation to it */
    bool plain_rope_in_mlx; /* mlx-lm reads no scaling of RoPE for it */
} tk_model_class;

typedef struct tk_family {
    const tk_architecture *architectures; /* each list ends with {0}, or is NULL */
    const tk_model_class *classes;
} tk_family;

/* The one that general.architecture names, or NULL. */
const tk_architecture *tk_architecture_of(const tk_header *header);
const tk_architecture *tk_architecture_named(const char *name);

/* What can be asked of an architecture, or listed. The first two say that it has a describe_layer
 * and a class; the rest are the members of tk_architecture and of its class. */
typedef enum tk_ability {
    TK_RUNS,
    TK_IMPORTS,
    TK_FOLDS,
    TK_FOLDS_HEAD,
    TK_FOLDS_IN_MLX,
    TK_IS_DRAFTER,
    TK_HAS_OLLAMA_ENGINE,
    TK_HAS_EQUAL_LAYERS,
    TK_WINDOW_IS_IGNORED
} tk_ability;

/* False for NULL. */
bool tk_architecture_can(const tk_architecture *architecture, tk_ability ability);

tk_name_list tk_architecture_list(tk_ability ability);
tk_name_list tk_model_type_list(void);

/* The class of a checkpoint, by its name or, if that is NULL, its model_type; or NULL. Where it
 * converts to several architectures, this prefers one with the given activation. */
const tk_model_class *tk_class_named(const char *name, const char *model_type,
                                     tk_activation activation);

/* The class that a model exports to: of those that convert to its architecture, the first that has
 * settings for all of its hyperparameters. If none has, it gives the architecture's own all the
 * same, and sets `lacking` to a parameter that would be lost; else that is TK_PARAMETER_COUNT.
 * NULL if there is no such class at all. `lacking` may be NULL. */
const tk_model_class *tk_class_of(const tk_hyperparameters *model, tk_parameter *lacking);

/* By its own name or the usual one. NULL if the class does not read it, or if `name` is NULL. */
const tk_setting *tk_class_setting(const tk_model_class *class, const char *name);

#endif
