/* Weights for Python: safetensors and NumPy's .npz. docs/export.md describes what they hold. */
#ifndef TK_CONVERT_EXPORT_H
#define TK_CONVERT_EXPORT_H

#include <ternkit/convert/plan.h>
#include <ternkit/convert/select.h>

TK_BEGIN_API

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

typedef struct tk_array {
    const char *name;
    tk_type type; /* one with a group of 1 */
    uint32_t rank;
    uint64_t shape[TK_MAX_RANK]; /* as NumPy has it: the last axis is contiguous */
    uint64_t size;
    bool is_folded;

    /* The library's own. */
    tk_step *step;     /* that makes it, or else... */
    const void *bytes; /* ...its content; neither for scales, which come with their levels */
    uint64_t position;
    uint32_t crc;
    const char *dtype; /* in place of the type's name, or NULL */
} tk_array;

/* One output file. */
typedef struct tk_archive {
    const char *path;
    tk_array *arrays;
    size_t array_count;
    uint64_t size;
} tk_archive;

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

TK_END_API

#endif
