/* The remaining services of the operating system: paths, folders, time and one-time set-up. */
#ifndef TK_CORE_SYSTEM_H
#define TK_CORE_SYSTEM_H

#include "core/memory.h"

#include <pthread.h>

/* These two follow symbolic links. */
bool tk_path_exists(const char *path);
bool tk_path_is_folder(const char *path);

/* The part after the last slash. */
const char *tk_path_name(const char *path);

/* The part before it, or ".". */
const char *tk_path_folder(tk_arena *arena, const char *path, tk_report *report);

/* The sorted paths of a folder's entries, hidden ones aside, with a NULL after the last. */
const char **tk_folder_list(tk_arena *arena, const char *folder, tk_report *report);

/* Creates a folder unless it is there. */
bool tk_folder_make(const char *folder, tk_report *report);

/* Removes a file or an empty folder, if it can. */
void tk_path_remove(const char *path);

/* Writes all the bytes at `offset`, and returns 0 or an errno value. */
int tk_write_at(int descriptor, uint64_t offset, const void *bytes, size_t size);

/* Seconds on a clock that never goes back. */
double tk_seconds(void);

typedef pthread_once_t tk_once;
#define TK_ONCE_INIT PTHREAD_ONCE_INIT

/* Calls `set_up` the first time; other threads wait for it. */
void tk_run_once(tk_once *once, void (*set_up)(void));

#endif
