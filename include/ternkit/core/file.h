/* Input files, read by position.
 *
 * A pipe or a gzip file is a stream: it is copied to a nameless file in $TMPDIR, but only as far
 * as someone asks with tk_file_reach. Everything else treats the two kinds alike. */
#ifndef TK_CORE_FILE_H
#define TK_CORE_FILE_H

#include <ternkit/core/report.h>

TK_BEGIN_API

/* What tk_file_path gives for "-". */
#define TK_STANDARD_INPUT "standard input"

typedef struct tk_file tk_file;

/* Opens `path` for reading; "-" is standard input. */
tk_file *tk_file_open(const char *path, tk_report *report);
void tk_file_close(tk_file *file);

/* The path as given, for messages, and quoted, for commands. In those a pipe is "FILE". */
const char *tk_file_path(const tk_file *file);
const char *tk_file_shell_path(const tk_file *file);
bool tk_file_is_pipe(const tk_file *file);
bool tk_file_is_gzip(const tk_file *file);

/* Whether a gzip stream has ended before its checksum. */
bool tk_file_gzip_ends_early(const tk_file *file);

/* Takes in a stream until it has `size` bytes or ends. Not for several threads at once. */
bool tk_file_reach(tk_file *file, uint64_t size, tk_report *report);

/* The bytes that can be read now, and whether they are all there will be. */
uint64_t tk_file_size(const tk_file *file);
bool tk_file_size_is_final(const tk_file *file);

/* Reads exactly `size` bytes. Threads may share the file. */
bool tk_file_read(const tk_file *file, uint64_t offset, void *bytes, size_t size,
                  tk_report *report);

/* Maps all the bytes, read-only, until the file is closed. A mapping faults if the file
 * shrinks, so prefer tk_file_read where a copy is affordable. */
const void *tk_file_map(tk_file *file, tk_report *report);

TK_END_API

#endif
