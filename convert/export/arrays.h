/* What the parts of an export share. */
#ifndef TK_CONVERT_EXPORT_ARRAYS_H
#define TK_CONVERT_EXPORT_ARRAYS_H

#include "convert/export/export.h"
#include "core/memory.h"
#include "formats/archive.h"

typedef struct tk_export_store {
    tk_export job; /* first, so that a pointer to it is a pointer to the store */
    tk_export_options options;
    const tk_rotation *rotation;
    tk_arena arena;
} tk_export_store;

/* Lists the arrays that the steps from `first` to `end` make, and the signs that go with them. */
bool tk_archive_fill(tk_export_store *store, tk_step *first, const tk_step *end,
                     tk_archive *archive, tk_report *report);

/* An object of strings that says how to read the archive's arrays. */
json_t *tk_archive_metadata(const tk_export_store *store, const tk_archive *archive,
                            tk_report *report);

#endif
