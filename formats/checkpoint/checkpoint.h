/* How the folder of a transformers or MLX checkpoint becomes a model.
 *
 * Opening it builds the header that a GGUF conversion would have, and converts no weight. First
 * config/ reads config.json, finds the model's class among the families, and sets the
 * hyperparameters' keys. Those keys tell model/tensors.h which tensors there must be, and
 * model/counterparts.h what each is called in a checkpoint.
 *
 * weights/ lists the arrays of the safetensors files, and takes for each tensor those that make
 * it: one array of floats, one for each expert, or the codes and scales of a quantized
 * matrix. The tensor gets a provider, which reads them on demand, in GGUF's type and order of
 * rows and columns. An array that no tensor takes is an error.
 *
 * Last, tokenizer/ turns the tokenizer's files, the chat template and generation_config.json into
 * keys. At every stage, a setting that GGUF cannot express is refused rather than dropped.
 *
 * adapter/ uses the same parts to open a LoRA folder against its base model, and describe/ goes
 * the other way, from a header to a checkpoint's JSON files. open.c runs the stages. Every
 * function here adds its findings to the checkpoint's report. */
#ifndef TK_FORMATS_CHECKPOINT_CHECKPOINT_H
#define TK_FORMATS_CHECKPOINT_CHECKPOINT_H

#include "core/index.h"
#include "core/io/columns.h"
#include "core/text/json.h"
#include "core/text/json_walk.h"
#include "gguf/header.h"
#include "gguf/model.h"
#include "model/counterparts.h"
#include "model/family.h"
#include "model/tokenizers.h"

#define TK_CONFIG_FILE "config.json"
#define TK_ADAPTER_CONFIG_FILE "adapter_config.json"

/* How the names of the weights' files start. */
#define TK_MODEL_STEM "model"
#define TK_PEFT_STEM "adapter_model"
#define TK_MLX_ADAPTER_STEM "adapters"

enum { TK_MAX_ARRAYS = 1 << 18, TK_MAX_PARTS = 4096 };

/* Where numbers lie in a file. */
typedef struct tk_region {
    const tk_file *file;
    uint64_t position;
    tk_type type; /* TK_UNKNOWN for any but F32, F16 and BF16 */
} tk_region;

/* An array of a safetensors file. */
typedef struct tk_stored {
    const char *name; /* as the file has it */
    char dtype[12];
    uint32_t rank;
    uint64_t shape[TK_MAX_RANK], size;
    tk_region region;
    bool is_taken;  /* some tensor is made from it */
    bool is_folded; /* a Hadamard rotation is folded into it */
} tk_stored;

/* How the matrices may be packed. */
typedef enum tk_scheme {
    TK_UNPACKED,
    TK_AFFINE,             /* MLX's */
    TK_BITNET_DIVIDING,    /* a weight is its level over the scale */
    TK_BITNET_MULTIPLYING, /* a weight is its level times the scale */
    TK_BITNET_MASTERS,     /* floats, which are rounded on use */
    TK_FP8,                /* E4M3 numbers times scales */
    TK_COMPRESSED,         /* compressed-tensors: those, or codes of 4 bits */
    TK_GPTQ,               /* whose stored zeros are one too low */
    TK_GPTQ_V2,
    TK_AWQ,
    TK_MX, /* experts in MXFP4 */
} tk_scheme;

typedef struct tk_checkpoint {
    const char *path;         /* of the folder */
    const char *weights_file; /* the one that the user or the config named, or NULL */
    bool header_only;
    tk_report *report;
    tk_file *folder;
    tk_header *header; /* the model's, which the stages fill */

    tk_buffer arrays;             /* tk_stored */
    tk_index names;               /* of the arrays, without wrappers' prefixes */
    const tk_model_class *class;  /* NULL for an adapter */
    const struct tk_tower *tower; /* the kind of its vision tower, or NULL */
    bool is_projector;            /* that tower is opened, and not the language model */
    json_t *config;               /* the language model's settings, over the defaults */
    tk_scheme scheme;
    uint64_t block[2]; /* the rows and the columns that share a scale, if the config says; or 0 */
    bool has_zero_points, has_shuffled_groups; /* in every matrix of 4 bits, as the config says */
    tk_arena *lasting;                         /* the arena of the model's header */
    tk_column_cache *columns;                  /* once a transposed array needs it */
    bool norms_include_one; /* MLX saves the 1 that transformers subtracts from some norms */
    tk_hyperparameters model;
    struct tk_rotation *rotation; /* NULL unless something is folded */

    tk_arena scratch; /* freed once the model is open */
    json_t *trees;    /* likewise; see tk_checkpoint_keep */
} tk_checkpoint;

/* Opens the folder that `path` is, or lies in. `fill` makes the header, and returns the format's
 * name, or NULL on failure. */
typedef const char *tk_checkpoint_filler(tk_checkpoint *c, const void *context);
tk_model *tk_checkpoint_read(const char *path, bool header_only, tk_checkpoint_filler *fill,
                             const void *context, tk_report *report);

/* For messages: what determines the arrays that there should be. */
static inline const char *tk_checkpoint_guide(const tk_checkpoint *c)
{
    return c->class ? "config" : "base model";
}

/* folder.c. Whether the folder has a file; a link that leads nowhere counts, and fails to open. */
bool tk_checkpoint_has(const tk_checkpoint *c, const char *name);
/* Open a file of the folder, read it as text, or start a JSON walk of it. */
tk_file *tk_checkpoint_part(tk_checkpoint *c, const char *name);
char *tk_checkpoint_text(tk_checkpoint *c, const char *name, size_t *size);
bool tk_checkpoint_walk(tk_checkpoint *c, const char *name, tk_json_walk *walk);
/* Parses a file that holds one object. An absent file has no members, unless it is required. */
json_t *tk_checkpoint_json(tk_checkpoint *c, const char *name, bool is_required);
/* Takes over a tree until the model is open, and returns it. It passes NULL through. */
json_t *tk_checkpoint_keep(tk_checkpoint *c, json_t *tree);

/* weights/files.c. Lists the arrays of `weights_file`, or else of STEM.safetensors or its shards.
 * In the second case it refuses other weights in the folder, which would be left unread. */
bool tk_checkpoint_list_weights(tk_checkpoint *c, const char *stem);
/* weights/subfolders.c. Lists the arrays of an MTP block in mtp/, under names that start so. */
#define TK_MTP_FOLDER "mtp/"
bool tk_checkpoint_list_mtp(tk_checkpoint *c);
bool tk_checkpoint_has_mtp_folder(const tk_checkpoint *c);
/* Names the files of weights that nothing has read. */
bool tk_checkpoint_name_unread(tk_checkpoint *c);
/* Whether this file of the folder has been opened. */
bool tk_checkpoint_has_read(const tk_checkpoint *c, const char *path);
/* Whether the name is STEM.safetensors, or that of one of its numbered shards. */
bool tk_is_weights_of(const char *name, const char *stem);
/* Whether the name is that of weights as torch.save writes them. */
bool tk_is_pickle(const char *name);
/* Whether the name is that of an adapter's weights. */
bool tk_is_adapter_file(const char *name);

/* weights/arrays.c. Adds the arrays of one safetensors file, with a prefix before their names. */
bool tk_checkpoint_list_arrays(tk_checkpoint *c, const tk_file *file, const char *prefix);
/* The arrays by index, and NULL past the last. */
tk_stored *tk_checkpoint_array(const tk_checkpoint *c, size_t index);
/* The array whose name is `module` followed by `leaf`, or NULL. Taking it marks it as used. */
tk_stored *tk_checkpoint_find(const tk_checkpoint *c, const char *module, const char *leaf);
tk_stored *tk_checkpoint_take(tk_checkpoint *c, const char *module, const char *leaf);
/* Fails if an array that could affect the output has not been taken. */
bool tk_checkpoint_check_taken(const tk_checkpoint *c);

/* The stages of opening a model, in order. The arrays must be listed after the first, and
 * tk_checkpoint_set_parameters fills `model`. */
bool tk_checkpoint_read_config(tk_checkpoint *c);
bool tk_checkpoint_read_scheme(tk_checkpoint *c);
bool tk_checkpoint_set_parameters(tk_checkpoint *c);
bool tk_checkpoint_read_pooling(tk_checkpoint *c);
bool tk_checkpoint_read_rotation(tk_checkpoint *c);
bool tk_checkpoint_add_tensors(tk_checkpoint *c);
bool tk_checkpoint_declare_rotation(tk_checkpoint *c);
/* For a projector, this one takes the place of all after the scheme. */
bool tk_checkpoint_read_tower(tk_checkpoint *c);
/* `base` is the header of an adapter's base model, or NULL. Its tokens are used if the folder has
 * no tokenizer. */
bool tk_checkpoint_read_vocabulary(tk_checkpoint *c, const tk_header *base);

#endif
