/* Taking back what a failed job has made. */
#ifndef TK_CORE_REMOVE_H
#define TK_CORE_REMOVE_H

#include "core/api.h"

/* Removes a file or an empty folder, if it can. */
void tk_path_remove(const char *path);

#endif
