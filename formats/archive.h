/* Files of named arrays: safetensors and NumPy's .npz. */
#ifndef TK_FORMATS_ARCHIVE_H
#define TK_FORMATS_ARCHIVE_H

#include "core/json.h"
#include "ternkit/convert/export.h"
#include "ternkit/core/output.h"

#define TK_METADATA_NAME "__metadata__"

/* Sets the arrays' positions and the archive's size. Given an output, it writes all that lies
 * around the arrays. `metadata` is an object of strings, and stays the caller's. */
typedef bool tk_framer(tk_archive *archive, json_t *metadata, tk_output *output, tk_report *report);

tk_framer tk_frame_safetensors;

/* To write, it needs each array's CRC. It stores the metadata only if some array is folded. */
tk_framer tk_frame_npz;

/* The bytes between an array and the end of the one before, so that it can be written before the
 * next are known. */
uint64_t tk_npz_lead(const tk_array *array);

/* What a piece of an array adds to its CRC, by XOR, in any order. */
uint32_t tk_npz_crc_of_piece(const tk_array *array, uint64_t offset, const void *bytes,
                             size_t size);

#endif
