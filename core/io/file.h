/* Input files, read by position.
 *
 * A pipe or a gzip file is a stream: it is copied to a nameless file in $TMPDIR, but only as far
 * as someone asks with tk_file_reach. Everything else treats the two kinds alike. */
#ifndef TK_CORE_IO_FILE_H
#define TK_CORE_IO_FILE_H

#include "core/report/report.h"
#include "core/system/system.h"
#include "ternkit/core/file.h"

/* What tk_file_path gives for "-". */
#define TK_STANDARD_INPUT "standard input"

/* Opens `path` for reading; "-" is standard input. */
tk_file *tk_file_open(const char *path, tk_report *report);
void tk_file_close(tk_file *file);

/* tk_file_path gives the path for messages, and tk_file_shell_path gives it quoted for a
 * suggested command, in which a pipe is "FILE". */
const char *tk_file_path(const tk_file *file);
const char *tk_file_shell_path(const tk_file *file);
bool tk_file_is_pipe(const tk_file *file);
bool tk_file_is_gzip(const tk_file *file);

/* Whether a gzip stream has ended before its checksum. */
bool tk_file_gzip_ends_early(const tk_file *file);

/* Reads a stream until `size` bytes are available or it ends. Not for several threads at once. */
bool tk_file_reach(tk_file *file, uint64_t size, tk_report *report);

/* The bytes that can be read now, and whether they are all there will be. */
uint64_t tk_file_size(const tk_file *file);
bool tk_file_size_is_final(const tk_file *file);

/* Reads exactly `size` bytes. Threads may share the file. */
bool tk_file_read(const tk_file *file, uint64_t offset, void *bytes, size_t size,
                  tk_report *report);

/* Those bytes in place, or NULL unless tk_file_map has been called. They count towards the
 * process's memory until they are released. */
const void *tk_file_mapped(const tk_file *file, uint64_t offset, size_t size);
void tk_file_release(const tk_file *file, uint64_t offset, size_t size);

/* Tries tk_handle_share from this file. */
bool tk_file_share(const tk_file *file, uint64_t start, tk_handle to, uint64_t offset, size_t size);

/* Fails if the file has been written since it was opened. A job calls it after its last read. */
bool tk_file_check_unchanged(const tk_file *file, tk_report *report);

/* A folder as one input. It has no bytes to read, and its size is that of its parts. */
tk_file *tk_file_for_folder(const char *path, tk_report *report);

/* Open an ordinary file without inflating it. tk_file_add_part also makes it a part of the
 * folder, which then closes it. */
tk_file *tk_file_open_as_stored(const char *path, tk_report *report);
tk_file *tk_file_add_part(tk_file *folder, const char *path, tk_report *report);

/* A temporary file of this size, for tk_file_write_scratch. It is gone once it is closed. */
tk_file *tk_file_new_scratch(uint64_t size, tk_report *report);

/* Reserves `size` bytes at `*offset` in the folder's temporary file, for data that is computed
 * from its parts. Threads may call tk_file_write_scratch at once. */
const tk_file *tk_file_claim_scratch(tk_file *folder, uint64_t size, uint64_t *offset,
                                     tk_report *report);
bool tk_file_write_scratch(const tk_file *scratch, uint64_t offset, const void *bytes, size_t size,
                           tk_report *report);

/* A folder's parts, and NULL past the last. Other files have none. */
const tk_file *tk_file_part(const tk_file *file, size_t index);

/* Whether the two were opened from one file. Two pipes never are. */
bool tk_file_is_same(const tk_file *a, const tk_file *b);

#endif
