/* Opening, creating and locking files. */
#include "core/system/posix/native.h"

#include "core/text/text.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>

int tk_handle_open(const char *path, tk_handle *file)
{
    *file = strcmp(path, "-") == 0 ? dup(STDIN_FILENO) : open(path, O_RDONLY | O_CLOEXEC);
    return error_of(*file);
}

int tk_handle_create(const char *path, tk_handle *file)
{
    *file = open(path, O_CREAT | O_EXCL | O_RDWR | O_CLOEXEC, 0666);
    return error_of(*file);
}

/* linkat can name an O_TMPFILE file only through its link in /proc. */
static tk_label link_in_proc(tk_handle file)
{
    return tk_label_format("/proc/self/fd/%d", (int)file);
}

int tk_handle_create_nameless(const char *folder, tk_handle *file)
{
#ifdef O_TMPFILE
    *file = open(folder, O_TMPFILE | O_RDWR | O_CLOEXEC, 0666);
    if (*file >= 0 && tk_path_exists(link_in_proc(*file).text))
        return 0;
    tk_handle_close(*file);
#endif
    (void)folder;
    *file = TK_NO_HANDLE;
    return ENOTSUP;
}

int tk_handle_create_scratch(tk_handle *file)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/ternkit-XXXXXX", tk_temporary_folder());
    *file = mkstemp(path);
    if (*file >= 0)
        unlink(path);
    return error_of(*file);
}

int tk_handle_link(tk_handle file, const char *path)
{
    return error_of(linkat(AT_FDCWD, link_in_proc(file).text, AT_FDCWD, path, AT_SYMLINK_FOLLOW));
}

void tk_handle_close(tk_handle file)
{
    if (file != TK_NO_HANDLE)
        close((int)file);
}

/* If the older file's group cannot be taken over, its group permissions are dropped. */
void tk_handle_inherit(tk_handle file, const tk_status *older)
{
    bool has_group = fchown((int)file, (uid_t)-1, older->group) == 0;
    fchmod((int)file, (mode_t)(older->mode & (has_group ? 0777U : 0707U)));
}

void tk_path_inherit(const char *path, const tk_status *older)
{
    tk_handle file;
    if (tk_handle_open(path, &file) == 0)
        tk_handle_inherit(file, older);
    tk_handle_close(file);
}

/* The previous holder may have removed the file while we waited, so the lock counts only if the
 * path still names the file that we locked. */
int tk_lock_file_take(const char *path, bool waits, tk_handle *file)
{
    for (tk_status held_file, named;; tk_handle_close(*file)) {
        if ((*file = open(path, O_CREAT | O_RDWR | O_NOFOLLOW | O_CLOEXEC, 0666)) < 0)
            return errno;
        int error = error_of(flock((int)*file, LOCK_EX | (waits ? 0 : LOCK_NB)));
        if (error == EWOULDBLOCK) {
            tk_handle_close(*file);
            *file = TK_NO_HANDLE;
            return EBUSY;
        }
        if (error ? error != EINTR
                  : tk_handle_status(*file, &held_file) != 0 ||
                        (tk_link_status(path, &named) == 0 && tk_is_same_file(&held_file, &named)))
            return 0;
    }
}

void tk_unlock_file(const char *path, tk_handle file)
{
    if (file != TK_NO_HANDLE)
        unlink(path);
    tk_handle_close(file);
}
