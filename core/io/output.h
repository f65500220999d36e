/* Output files that appear whole or not at all.
 *
 * The bytes go to a temporary file in the same folder, which gets its name only on commit. On
 * Linux it has no name at all until then, so not even SIGKILL leaves anything behind; elsewhere
 * it is a hidden ".ternkit-*.part". */
#ifndef TK_CORE_IO_OUTPUT_H
#define TK_CORE_IO_OUTPUT_H

#include "core/memory.h"
#include "core/report/report.h"
#include "ternkit/core/file.h"

typedef struct tk_output_options {
    bool replace;              /* a file may be replaced, and passes on its permissions */
    bool no_sync;              /* do not wait for the disk */
    const char *const *inputs; /* files that are never replaced, whatever `replace` says */
    size_t input_count;
} tk_output_options;

typedef struct tk_output tk_output;

/* Whether `path` may be written, and its disk has `size` bytes free. Creates nothing. */
bool tk_output_check(const char *path, uint64_t size, const tk_output_options *options,
                     tk_report *report);

/* Does tk_output_check and starts the file. `size` is an estimate, and may be 0. */
tk_output *tk_output_create(const char *path, uint64_t size, const tk_output_options *options,
                            tk_report *report);

/* Threads may share the output. Bytes that are never written read as zeros. */
bool tk_output_write(tk_output *output, uint64_t offset, const void *bytes, size_t size,
                     tk_report *report);

/* Where some bytes were read: `at` in a file, as a part of a range that is all to be copied. */
typedef struct tk_origin {
    const tk_file *file;
    uint64_t at, start, end;
} tk_origin;

/* As tk_output_write, but the two files share their blocks if the file system can, and if the bytes
 * have moved by whole blocks. */
bool tk_output_copy(tk_output *output, uint64_t offset, const void *bytes, size_t size,
                    const tk_origin *from, tk_report *report);

/* Sets the final size and syncs. All that can fail for lack of space has then been done. */
bool tk_output_finish(tk_output *output, uint64_t size, tk_report *report);

/* Gives finished files their names. If one fails, the others are taken back, and older files
 * restored; of two sets with the same names, one wins whole. Without `replace`, a file that has
 * appeared in the meantime is an error, and is kept. If another program holds a name, the new
 * files are kept as NAME.new. */
bool tk_output_commit(tk_output *const *outputs, size_t count, tk_report *report);

/* Frees the output, and discards its file unless it was committed. */
void tk_output_close(tk_output *output);

/* Creates, writes and commits a file whose content is in memory. */
bool tk_output_save(const char *path, const void *bytes, size_t size,
                    const tk_output_options *options, tk_report *report);

/* Closes a finished output under a hidden name, so that a set may have more files than can be open
 * at once. It is committed or discarded like any other. */
bool tk_output_park(tk_output *output, tk_report *report);

/* Reads back what has been written. Threads may share the output. */
bool tk_output_read(const tk_output *output, uint64_t offset, void *bytes, size_t size,
                    tk_report *report);

#endif
