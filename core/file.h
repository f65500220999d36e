/* The internal part of ternkit/core/file.h. */
#ifndef TK_CORE_FILE_INTERNAL_H
#define TK_CORE_FILE_INTERNAL_H

#include "ternkit/core/file.h"

/* Fails if the file has been written since it was opened. A job calls it after its last read. */
bool tk_file_check_unchanged(const tk_file *file, tk_report *report);

#endif
