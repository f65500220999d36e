/* What the parts of the adapter's reader share. The base's tensors are visited in turn: each says
 * where its arrays are, and how their rows and columns move. */
#ifndef TK_FORMATS_CHECKPOINT_ADAPTER_READER_H
#define TK_FORMATS_CHECKPOINT_ADAPTER_READER_H

#include "core/compute/work.h"
#include "formats/checkpoint/adapter/patterns.h"
#include "formats/checkpoint/matrix.h"
#include "formats/checkpoint/settings.h"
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
    tk_buffer origins;   /* yet to be computed */

    /* The base's tensor at hand. */
    const tk_tensor *tensor;
    tk_slot slot;
    tk_counterpart part;
    bool is_lent; /* it is the head of a model whose embedding serves as that */
} tk_adapter_reading;

/* The modules of the two ends. */
#define TK_EMBEDDING_MODULE "model.embed_tokens"
#define TK_HEAD_MODULE "lm_head"

/* open.c. It fails unless the adapter is being merged. `what` goes on from "has". */
bool tk_allow_for_merging(const tk_adapter_reading *r, const char *subject, const char *what);

static inline tk_label tk_adapter_name(const tk_adapter_reading *r, const char *ending)
{
    return tk_label_format("%s%s", r->slot.name.text, ending);
}

/* config.c. The first fills the fields about the config. The second says what the scale of an
 * array's module is, times its rank, and refuses an array that PEFT would not load. */
bool tk_read_adapter_config(tk_adapter_reading *r);
bool tk_find_alpha(const tk_adapter_reading *r, const tk_stored *a, const char *parameter,
                   uint64_t rank, double *alpha);

/* Whether target_parameters names the array with this path. */
bool tk_targets_parameter(const tk_checkpoint *c, const char *parameter);

/* pairs.c and wholes.c add what the adapter has for the tensor at hand. */
bool tk_add_pair(tk_adapter_reading *r);
bool tk_add_shift(const tk_adapter_reading *r);
bool tk_add_whole(const tk_adapter_reading *r);
bool tk_add_rows(const tk_adapter_reading *r);

/* wholes.c. Sets `vocabulary`. */
void tk_find_vocabulary(tk_adapter_reading *r);

/* ends.c. Whether the base's head shares the embedding's weights; and whether a
 * tensor of the adapter has the weights of the one at hand, as far as their types can tell. */
bool tk_find_whether_tied(const tk_adapter_reading *r, bool *is_tied);
bool tk_find_whether_same(const tk_adapter_reading *r, const tk_tensor *saved, bool *is_same);

/* origin.c. The first adds the tensors for the one at hand, and the second computes them all. */
bool tk_add_origin(tk_adapter_reading *r, uint64_t rank, double scale);
bool tk_compute_origins(const tk_adapter_reading *r);

/* tokenizer.c */
bool tk_read_adapter_tokenizer(const tk_adapter_reading *r);

#endif
