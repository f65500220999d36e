/* A model as a folder for transformers or for MLX. docs/checkpoints.md says what it holds. */
#ifndef TK_CONVERT_EXPORT_CHECKPOINT_CHECKPOINT_H
#define TK_CONVERT_EXPORT_CHECKPOINT_CHECKPOINT_H

#include "convert/plan/plan.h"

typedef struct tk_checkpoint_options {
    bool for_mlx;
    tk_type type; /* of matrices of floats; TK_UNKNOWN keeps a float type, and is else F16 */
    uint64_t shard_bytes; /* 0 for 5 GB. A layer is never cut. */
    bool omits_tokenizer;
} tk_checkpoint_options;

/* Takes a plan that copies its model. Afterwards its steps are those of the arrays, and its paths
 * those of the weights' files. */
bool tk_export_checkpoint(tk_plan *plan, const char *folder, const tk_checkpoint_options *options,
                          const tk_write_options *writing, tk_work *work, tk_report *report);

#endif
