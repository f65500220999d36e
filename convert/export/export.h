/* Exporting tensors to a file of named arrays. The public part is ternkit/convert/export.h.
 *
 * choose.c makes a plan with a step for each chosen tensor. arrays.c lists the arrays that those
 * steps make, and write.c is the writer with which the engine runs the plan. */
#ifndef TK_CONVERT_EXPORT_EXPORT_H
#define TK_CONVERT_EXPORT_EXPORT_H

#include "convert/plan/plan.h"
#include "convert/plan/select.h"
#include "formats/archive.h"
#include "hadamard/rotation.h"
#include "ternkit/convert/export.h"

struct tk_export {
    tk_plan *plan; /* a step for each chosen tensor; once run, with losses, paths and size */
    tk_export_options options;
    const tk_rotation *rotation;
    tk_archive *archives; /* the files that tk_export_run wrote, or in a dry run would write */
    size_t archive_count;
};

/* The format that a path's ending names. */
bool tk_export_format_of(const char *path, tk_export_format *format, tk_report *report);

/* Lists the arrays that the steps from `first` to `end` make, and the signs that go with them. */
bool tk_archive_fill(const tk_export *job, tk_step *first, const tk_step *end, tk_archive *archive,
                     tk_report *report);

/* An object of strings that says how to read the archive's arrays. */
json_t *tk_archive_metadata(const tk_export *job, const tk_archive *archive, tk_report *report);

#endif
