/* The internal part of ternkit/core/file.h. */
#ifndef TK_CORE_FILE_INTERNAL_H
#define TK_CORE_FILE_INTERNAL_H

#include "ternkit/core/file.h"

/* Fails if the file has been written since it was opened. A job calls it after its last read. */
bool tk_file_check_unchanged(const tk_file *file, tk_report *report);

/* A folder as one input. It has no bytes to read, and its size is that of its parts. */
tk_file *tk_file_for_folder(const char *path, tk_report *report);

/* Opens an ordinary file as it is, compressed or not. The second makes it a part, which the folder
 * closes. */
tk_file *tk_file_open_as_stored(const char *path, tk_report *report);
tk_file *tk_file_add_part(tk_file *folder, const char *path, tk_report *report);

/* Room for what is computed from a folder's files, in a nameless file that the folder closes.
 * Threads may share the second. */
const tk_file *tk_file_claim_scratch(tk_file *folder, uint64_t size, uint64_t *offset,
                                     tk_report *report);
bool tk_file_write_scratch(const tk_file *scratch, uint64_t offset, const void *bytes, size_t size,
                           tk_report *report);

/* NULL past the last, so at once for anything but a folder. */
const tk_file *tk_file_part(const tk_file *file, size_t index);

/* Whether the two were opened from one file. Two pipes never are. */
bool tk_file_is_same(const tk_file *a, const tk_file *b);

#endif
