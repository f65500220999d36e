/* All that ternkit asks of the operating system. The folders posix/ and windows/ each implement
 * it, in files of the same names; lock.c and core/io/paths.c have what they share.
 *
 * A function that returns an int gives 0 or an errno value. On Windows, paths are UTF-8. */
#ifndef TK_CORE_SYSTEM_SYSTEM_H
#define TK_CORE_SYSTEM_SYSTEM_H

#include "core/compute/cpu.h"
#include "core/memory.h"

#include <stdatomic.h>

#ifdef _WIN32
#define TK_ON_WINDOWS true
#define TK_TEMPORARY_SETTING "TMP"
#else
#define TK_ON_WINDOWS false
#define TK_TEMPORARY_SETTING "TMPDIR"
#endif

/* An open file. */
typedef intptr_t tk_handle;
enum { TK_NO_HANDLE = -1, TK_STDIN, TK_STDOUT, TK_STDERR };

typedef enum tk_node { TK_NODE_FILE, TK_NODE_FOLDER, TK_NODE_LINK, TK_NODE_OTHER } tk_node;

typedef struct tk_status {
    tk_node kind;
    uint64_t size;
    uint64_t device, number;  /* which together identify the file */
    int64_t written, changed; /* mtime and ctime, in nanoseconds */
    uint64_t links;
    uint32_t mode, group;
} tk_status;

/* As stat, lstat and fstat. */
int tk_path_status(const char *path, tk_status *status);
int tk_link_status(const char *path, tk_status *status);
int tk_handle_status(tk_handle file, tk_status *status);

static inline bool tk_is_same_file(const tk_status *a, const tk_status *b)
{
    return a->device == b->device && a->number == b->number;
}

/* Both follow symbolic links. */
bool tk_path_exists(const char *path);
bool tk_path_is_folder(const char *path);

/* The part after the last slash; on Windows, after a backslash or a drive too. */
const char *tk_path_name(const char *path);
/* The part before the name, or ".". */
const char *tk_path_folder(tk_arena *arena, const char *path, tk_report *report);

/* The path without the slashes at its end. */
const char *tk_path_trim(tk_arena *arena, const char *path, tk_report *report);

/* tk_path_link fails if `to` exists. tk_path_rename replaces it in one step. */
int tk_path_link(const char *from, const char *to);
int tk_path_rename(const char *from, const char *to);
/* Removes a file or an empty folder, if it can. */
void tk_path_remove(const char *path);

/* The paths that a word of the command line stands for, with a NULL after the last. On Windows,
 * where no shell does so, * and ? are expanded, and the matches are sorted. A word that matches
 * nothing stands for itself. */
const char **tk_path_expand(tk_arena *arena, const char *word, tk_report *report);

/* Gives each name in a folder, in any order. It fails with ECANCELED once `visit` returns false. */
int tk_folder_visit(const char *folder, bool (*visit)(void *context, const char *name),
                    void *context);
int tk_folder_create(const char *folder);

/* The sorted paths of a folder's entries, hidden ones aside, with a NULL after the last. */
const char **tk_folder_list(tk_arena *arena, const char *folder, tk_report *report);
/* The same with the hidden ones. */
const char **tk_folder_list_all(tk_arena *arena, const char *folder, tk_report *report);
/* Creates a folder unless it is there. */
bool tk_folder_make(const char *folder, tk_report *report);
/* Fails if the folder cannot be written. UINT64_MAX means that the system gives no figure. */
int tk_folder_room(const char *folder, uint64_t *free_bytes);
/* Syncs a folder's entries to the disk, where the file system can. */
void tk_folder_sync(const char *folder);
const char *tk_temporary_folder(void);
/* A hidden name in `folder` that no other run has. */
const char *tk_temporary_name(tk_arena *arena, const char *folder, tk_report *report);

/* Adds to the count of temporary names that may be on disk, and returns the new count. A signal
 * handler may call it. */
int tk_count_temporaries(int change);

/* Opens a file for reading; "-" is standard input. */
int tk_handle_open(const char *path, tk_handle *file);
/* Creates a file for reading and writing. Fails if the name exists. */
int tk_handle_create(const char *path, tk_handle *file);
/* Creates a file with no name, as O_TMPFILE does. Unless tk_handle_link names it, it is gone
 * once it is closed, even by a crash. Fails on file systems that have no such files. */
int tk_handle_create_nameless(const char *folder, tk_handle *file);
/* Creates a file in the temporary folder that is gone once it is closed. */
int tk_handle_create_scratch(tk_handle *file);
int tk_handle_link(tk_handle file, const char *path);
/* Accepts TK_NO_HANDLE. */
void tk_handle_close(tk_handle file);

/* tk_handle_read gives what a pipe or a device has ready, and no bytes only at its end.
 * tk_handle_read_at gives all that is asked for, unless the file ends first. */
int tk_handle_read(tk_handle file, void *bytes, size_t size, size_t *got);
int tk_handle_read_at(tk_handle file, uint64_t offset, void *bytes, size_t size, size_t *got);
int tk_handle_write_at(tk_handle file, uint64_t offset, const void *bytes, size_t size);

/* Makes whole blocks of one file those of another too, as Btrfs and XFS can, or fails. Unlike
 * copy_file_range, it never copies, which is slower than writing bytes that have just been read. */
enum { TK_DISK_BLOCK = 4096 };
int tk_handle_share(tk_handle from, uint64_t start, tk_handle to, uint64_t offset, size_t size);

/* Claims space where the file system can: a full disk shows at once, and writing is faster. */
int tk_handle_reserve(tk_handle file, uint64_t size);
int tk_handle_resize(tk_handle file, uint64_t size);
int tk_handle_sync(tk_handle file);

/* Gives a new file the permissions of an older one, as far as the system lets it. */
void tk_handle_inherit(tk_handle file, const tk_status *older);
void tk_path_inherit(const char *path, const tk_status *older);

/* Opens or creates a file, to read and write, and locks it. If another process or thread has the
 * lock, it waits, or without `waits` fails with EBUSY. On a file system without locks it always
 * succeeds. tk_unlock_file unlocks and removes the file, and accepts TK_NO_HANDLE. */
int tk_lock_file_take(const char *path, bool waits, tk_handle *file);
void tk_unlock_file(const char *path, tk_handle file);

/* Maps a file read-only. */
int tk_handle_map(tk_handle file, size_t size, void **mapping);
void tk_unmap(void *mapping, size_t size);
/* Takes whole pages of a mapping out of the process's memory. They can still be read. */
void tk_release_pages(void *start, size_t size);

bool tk_is_terminal(tk_handle file);
/* In columns, or 0 if it is no terminal. */
size_t tk_terminal_width(tk_handle file);

/* The next five functions change the whole process, so only the tools call them. */

/* Makes the standard streams binary and a console fit for UTF-8 and colours. It gives the arguments
 * in UTF-8, or NULL for lack of memory. */
char **tk_process_start(int *count, char **arguments, tk_arena *arena);
/* Allows a file for each shard, and makes a limit on file size an error like a full disk. */
void tk_process_raise_limits(void);
/* Calls `handler` on Ctrl-C and other requests to stop. A second request kills the process,
 * unless that would leave a temporary file behind. */
void tk_process_catch_stops(void (*handler)(int number));
/* Ends the process as that request would have. */
void tk_process_stop(int number);
/* A mapped page that cannot be read, as in a file that has shrunk, kills the process. From now on
 * it reads as zeros instead, and `*is_lost` is set. Returns false if the system has no means. */
bool tk_process_catch_lost_pages(atomic_bool *is_lost);

long tk_process_id(void);

/* A shared library, which stays open, and one of its functions. Both give NULL if there is none. */
typedef void tk_function(void);
void *tk_library_open(const char *name);
tk_function *tk_library_function(void *library, const char *name);

/* Seconds on a clock that never goes back. */
double tk_seconds(void);

/* Converts `count` > 0 little-endian units into `utf8`, which has room for three bytes for each.
 * Returns false at an unpaired surrogate. */
bool tk_utf16_to_utf8(const uint16_t *units, size_t count, char *utf8, size_t *size);

/* Valid UTF-8, which is not empty, in Unicode's normal form C, which the caller frees. NULL for
 * lack of memory. */
char *tk_compose(const char *text, size_t size, size_t *composed_size);

/* The features of an Arm CPU beyond NEON, which only the system can tell. */
tk_features tk_system_arm_features(void);

/* A lock on the address of any object, so that the object needs no mutex of its own. The holder
 * supplies the tk_lock, which must stay where it is until it is unlocked. */
typedef struct tk_lock {
    const void *object;
    struct tk_lock *next;
} tk_lock;

void tk_lock_take(tk_lock *lock, const void *object);
void tk_unlock(tk_lock *lock);

/* Calls `set_up` unless `*is_done`, which starts as false. Other threads wait for it. */
static inline void tk_run_once(atomic_bool *is_done, void (*set_up)(void))
{
    if (*is_done)
        return;
    tk_lock lock;
    tk_lock_take(&lock, is_done);
    if (!*is_done)
        set_up();
    *is_done = true;
    tk_unlock(&lock);
}

#endif
