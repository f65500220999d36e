/* What the parts of an export share. */
#ifndef TK_CONVERT_EXPORT_PARTS_H
#define TK_CONVERT_EXPORT_PARTS_H

#include "core/memory.h"
#include "ternkit/convert/export.h"
#include "ternkit/core/output.h"

#include <jansson.h>

#define TK_METADATA_NAME "__metadata__"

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

/* Compact JSON in ASCII, which takes over `json`. A NULL one means that memory ran out. */
const char *tk_json_text(tk_arena *arena, json_t *json, tk_report *report);

/* These set the arrays' positions and the archive's size. Given an output, they write all that
 * lies around the arrays, for which .npz needs each array's CRC. */
bool tk_frame_safetensors(const tk_export_store *store, tk_archive *archive, tk_output *output,
                          tk_report *report);
bool tk_frame_npz(const tk_export_store *store, tk_archive *archive, tk_output *output,
                  tk_report *report);

#endif
