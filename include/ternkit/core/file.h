/* A model's input files. */
#ifndef TERNKIT_CORE_FILE_H
#define TERNKIT_CORE_FILE_H

#include <ternkit/core/report.h>

TK_BEGIN_API

typedef struct tk_file tk_file;

/* Maps all the bytes, read-only, until the file is closed. A mapping faults if the file shrinks. */
const void *tk_file_map(tk_file *file, tk_report *report);

TK_END_API

#endif
