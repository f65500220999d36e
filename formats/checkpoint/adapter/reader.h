/* How a PEFT or mlx-lm adapter folder becomes a GGUF adapter.
 *
 * config.c reads adapter_config.json. Then open.c visits each tensor of the base model, whose
 * counterpart gives the name of its module and the order of its rows and columns. For that
 * module, pairs.c adds the LoRA pair, and wholes.c anything that was saved whole. An array that
 * no tensor takes is an error. Last, tokenizer.c reads the folder's tokenizer, and origin.c
 * computes what PiSSA or OLoRA took out of the base.
 *
 * "The ends" are the embedding and the output head. An adapter may resize them, and they may be
 * tied, so they have rules of their own. */
#ifndef TK_FORMATS_CHECKPOINT_ADAPTER_READER_H
#define TK_FORMATS_CHECKPOINT_ADAPTER_READER_H

#include "core/compute/work.h"
#include "formats/checkpoint/adapter/patterns.h"
#include "formats/checkpoint/config/settings.h"
#include "formats/checkpoint/weights/matrix.h"
#include "model/adapter.h"

/* What was taken out of each matrix of the base, to start the adapter from. */
typedef enum tk_origin {
    TK_WHOLE_BASE,
    TK_PISSA, /* its largest singular directions */
    TK_OLORA, /* what lies in the span of its first columns */
} tk_origin;

typedef struct tk_adapter_reading {
    const tk_model *model; /* the base */
    const tk_header *base;
    bool for_merging;
    tk_work *work;
    tk_checkpoint *c;

    bool is_mlx, is_dora;
    double alpha; /* of the header; with mlx-lm, the scale */
    tk_origin origin;
    tk_module_patterns alphas, ranks, targets, excluded, saved;

    uint64_t vocabulary; /* the rows of the ends, which the adapter may have changed */
    tk_buffer origins;   /* origin.c's jobs */

    /* The tensor of the base that is being visited. */
    const tk_tensor *tensor;
    tk_slot slot;
    tk_counterpart part;
    bool is_tied_head; /* it is the embedding, visited again in place of a missing head */
} tk_adapter_reading;

/* The modules of the two ends. */
#define TK_EMBEDDING_MODULE "model.embed_tokens"
#define TK_HEAD_MODULE "lm_head"

/* For what no GGUF adapter can hold: fails, unless the adapter is being merged. The message reads
 * "PATH has WHAT (NAME)". */
bool tk_allow_for_merging(const tk_adapter_reading *r, const char *name, const char *what);

/* The visited tensor's name with one of the endings of model/adapter.h. */
static inline tk_label tk_adapter_name(const tk_adapter_reading *r, const char *ending)
{
    return tk_label_format("%s%s", r->slot.name.text, ending);
}

/* config.c. Fills the fields from `is_mlx` to `saved`. */
bool tk_read_adapter_config(tk_adapter_reading *r);

/* Gives the alpha, which is the scale times the rank, of the module whose array A is `a`. It
 * refuses an array that PEFT would not load. `parameter` is "" unless the pair adapts one
 * parameter of the module, such as ".gate_up_proj". */
bool tk_find_alpha(const tk_adapter_reading *r, const tk_stored *a, const char *parameter,
                   uint64_t rank, double *alpha);

/* Whether target_parameters names the array with this path. */
bool tk_targets_parameter(const tk_checkpoint *c, const char *parameter);

/* Each adds one thing for the visited tensor, if the adapter has it: a LoRA pair, the update of a
 * bias, a replacement for the tensor, or replacements for some rows. */
bool tk_add_pair(tk_adapter_reading *r);
bool tk_add_shift(const tk_adapter_reading *r);
bool tk_add_whole(const tk_adapter_reading *r);
bool tk_add_rows(const tk_adapter_reading *r);

/* wholes.c. Sets `vocabulary`. */
void tk_find_vocabulary(tk_adapter_reading *r);

/* ends.c. Whether the base's head shares the embedding's weights. */
bool tk_find_whether_tied(const tk_adapter_reading *r, bool *is_tied);

/* Whether `saved` has the visited tensor's weights, within the rounding of their types. */
bool tk_find_whether_same(const tk_adapter_reading *r, const tk_tensor *saved, bool *is_same);

/* origin.c. tk_add_origin adds the two tensors of what was taken out of the visited one.
 * tk_compute_origins computes the weights of all such tensors. */
bool tk_add_origin(tk_adapter_reading *r, uint64_t rank, double scale);
bool tk_compute_origins(const tk_adapter_reading *r);

/* tokenizer.c */
bool tk_read_adapter_tokenizer(const tk_adapter_reading *r);

#endif
