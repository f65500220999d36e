/* What the parts of the reader share. Each function adds its findings to the checkpoint's report.
 */
#ifndef TK_FORMATS_CHECKPOINT_CHECKPOINT_H
#define TK_FORMATS_CHECKPOINT_CHECKPOINT_H

#include "core/index.h"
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
    bool is_taken, is_folded;
} tk_stored;

/* How the matrices may be packed. */
typedef enum tk_scheme {
    TK_UNPACKED,
    TK_AFFINE,             /* MLX's */
    TK_BITNET_DIVIDING,    /* a weight is its level over the scale */
    TK_BITNET_MULTIPLYING, /* or times it */
    TK_BITNET_MASTERS,     /* floats, which are rounded on use */
} tk_scheme;

typedef struct tk_checkpoint {
    const char *path;  /* of the folder */
    const char *named; /* the file of weights that was named in its place, or NULL */
    bool header_only;
    tk_report *report;
    tk_file *folder;
    tk_header *header; /* that is being made */

    tk_buffer arrays;            /* tk_stored */
    tk_index names;              /* without what only says how the model is wrapped */
    const tk_model_class *class; /* NULL for an adapter */
    json_t *config;              /* the language model's settings, over the defaults */
    tk_scheme scheme;
    bool has_whole_norms; /* with the 1 that transformers leaves out of a hybrid's */
    tk_hyperparameters model;
    struct tk_rotation *rotation; /* NULL unless something is folded */

    tk_arena scratch; /* these two last until the model is open */
    json_t *trees;
} tk_checkpoint;

/* Opens a folder, or that of a file. `fill` makes the header, and names the format. */
typedef const char *tk_checkpoint_filler(tk_checkpoint *c, const void *context);
tk_model *tk_checkpoint_read(const char *path, bool header_only, tk_checkpoint_filler *fill,
                             const void *context, tk_report *report);

/* What says which arrays there should be, for messages. */
static inline const char *tk_checkpoint_guide(const tk_checkpoint *c)
{
    return c->model.header == c->header ? "config" : "base model";
}

/* folder.c: the files. A link that leads nowhere counts as there, and fails to open. */
bool tk_checkpoint_has(const tk_checkpoint *c, const char *name);
tk_file *tk_checkpoint_part(tk_checkpoint *c, const char *name);
char *tk_checkpoint_text(tk_checkpoint *c, const char *name, size_t *size);
bool tk_checkpoint_walk(tk_checkpoint *c, const char *name, tk_json_walk *walk);
/* A file that holds one object. An absent one is empty, unless it is required. */
json_t *tk_checkpoint_json(tk_checkpoint *c, const char *name, bool is_required);
/* Takes over a tree, and returns it. NULL stands for a failure that has been reported. */
json_t *tk_checkpoint_keep(tk_checkpoint *c, json_t *tree);

/* weights.c. Lists the arrays of the named file, or of STEM.safetensors, or of its shards. Unless a
 * file was named, it refuses weights that would be left unread. */
bool tk_checkpoint_list_weights(tk_checkpoint *c, const char *stem);
/* Whether the name is STEM.safetensors, or that of one of its numbered shards. */
bool tk_is_weights_of(const char *name, const char *stem);
/* Whether the name is that of weights as torch.save writes them; or of an adapter's. */
bool tk_is_pickle(const char *name);
bool tk_is_adapter_file(const char *name);

/* arrays.c */
bool tk_checkpoint_list_arrays(tk_checkpoint *c, const tk_file *file);
/* The array called `module` and then `leaf`, or NULL. The second marks it as taken. */
tk_stored *tk_checkpoint_find(const tk_checkpoint *c, const char *module, const char *leaf);
tk_stored *tk_checkpoint_take(tk_checkpoint *c, const char *module, const char *leaf);
/* Fails if an array is left that the model would need. */
bool tk_checkpoint_check_taken(const tk_checkpoint *c);

/* The stages of a model, in order. From the second on they need the arrays listed, and the third
 * fills `model`. */
bool tk_checkpoint_read_config(tk_checkpoint *c);
bool tk_checkpoint_read_scheme(tk_checkpoint *c);
bool tk_checkpoint_set_parameters(tk_checkpoint *c);
bool tk_checkpoint_read_pooling(tk_checkpoint *c);
bool tk_checkpoint_read_rotation(tk_checkpoint *c);
bool tk_checkpoint_add_tensors(tk_checkpoint *c);
bool tk_checkpoint_declare_rotation(tk_checkpoint *c);
/* `base` is that of an adapter, or NULL. Its tokens stand in where the folder has none. */
bool tk_checkpoint_read_vocabulary(tk_checkpoint *c, const tk_header *base);

#endif
