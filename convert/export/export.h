/* The private part of ternkit/convert/export.h. */
#ifndef TK_CONVERT_EXPORT_EXPORT_H
#define TK_CONVERT_EXPORT_EXPORT_H

#include "convert/plan/plan.h"
#include "convert/plan/select.h"
#include "formats/archive.h"
#include "ternkit/convert/export.h"

struct tk_export {
    tk_plan *plan; /* a step for each chosen tensor; once run, with losses, paths and size */
    /* Set by tk_export_run: those that were, or would be, written. */
    tk_archive *archives;
    size_t archive_count;
};

/* The format that a path's ending names. */
bool tk_export_format_of(const char *path, tk_export_format *format, tk_report *report);

#endif
