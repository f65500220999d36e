/* Models for Python: a checkpoint's folder, or the tensors alone. */
#ifndef TERNKIT_CONVERT_EXPORT_H
#define TERNKIT_CONVERT_EXPORT_H

#include <ternkit/convert/plan.h>
#include <ternkit/convert/select.h>

TK_BEGIN_API

/* All zeros gives a folder for transformers, in the plain basis. */
typedef struct tk_checkpoint_options {
    bool for_mlx;
    tk_type type; /* of matrices of floats; TK_UNKNOWN keeps a float type, and is else F16 */
    uint64_t shard_bytes; /* 0 for 5 GB. A layer is never cut. */
    bool omits_tokenizer;
} tk_checkpoint_options;

/* Runs a new plan, on which no planner has worked, into a folder instead of a GGUF file.
 * docs/checkpoints.md says what it holds. Both kinds of options may be NULL. */
bool tk_export_checkpoint(tk_plan *plan, const char *folder, const tk_checkpoint_options *options,
                          const tk_write_options *writing, tk_work *work, tk_report *report);

/* The rest is for files of named arrays, which docs/export.md describes. */
typedef enum tk_export_format { TK_SAFETENSORS, TK_NPZ } tk_export_format;

/* All zeros gives every tensor as F32, in the stored basis, in one safetensors file. */
typedef struct tk_export_options {
    tk_export_format format;
    tk_type type; /* F32, F16 or, for safetensors, BF16. Integers and doubles stay as they are. */
    bool unfold;
    bool levels; /* low-bit tensors become NAME.levels and NAME.scales; not with `unfold` */
    tk_selection only;
    tk_selection exclude;
    bool keep_split; /* a file for each shard of the model */
} tk_export_options;

typedef struct tk_export tk_export;

/* Chooses the tensors and their forms. The model must outlive the export. */
tk_export *tk_export_new(const tk_model *model, const tk_export_options *options,
                         tk_report *report);
void tk_export_free(tk_export *job);

/* Writes the file at `path`, or shards named after it, as tk_plan_run does. Call it once. */
bool tk_export_run(tk_export *job, const char *path, const tk_write_options *options, tk_work *work,
                   tk_report *report);

TK_END_API

#endif
