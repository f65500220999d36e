/* Input files, read by position.
 *
 * A pipe or a gzip file is a stream: it is copied to a nameless file in $TMPDIR, but only as far
 * as someone asks with tk_file_reach. Everything else treats the two kinds alike. */
#ifndef TERNKIT_CORE_FILE_H
#define TERNKIT_CORE_FILE_H

#include <ternkit/core/report.h>

TK_BEGIN_API

typedef struct tk_file tk_file;

/* Maps all the bytes, read-only, until the file is closed. A mapping faults if the file
 * shrinks, so prefer tk_file_read where a copy is affordable. */
const void *tk_file_map(tk_file *file, tk_report *report);

TK_END_API

#endif
