/* Weights for Python: safetensors and NumPy's .npz. docs/export.md describes what they hold. */
#ifndef TK_CONVERT_EXPORT_EXPORT_H
#define TK_CONVERT_EXPORT_EXPORT_H

#include "convert/plan/plan.h"
#include "convert/plan/select.h"
#include "formats/archive.h"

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

typedef struct tk_export {
    tk_plan *plan; /* a step for each chosen tensor; once run, with losses, paths and size */
    /* Set by tk_export_run: those that were, or would be, written. */
    tk_archive *archives;
    size_t archive_count;
} tk_export;

/* The format that a path's ending names. */
bool tk_export_format_of(const char *path, tk_export_format *format, tk_report *report);

/* Chooses the tensors and their forms. The model must outlive the export. */
tk_export *tk_export_new(const tk_model *model, const tk_export_options *options,
                         tk_report *report);
void tk_export_free(tk_export *job);

/* Writes the file at `path`, or shards named after it, as tk_plan_run does. Call it once. */
bool tk_export_run(tk_export *job, const char *path, const tk_write_options *options, tk_work *work,
                   tk_report *report);

#endif
