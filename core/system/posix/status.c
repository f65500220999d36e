/* What kind of file a path or a handle is, with its size, identity and times. */
#include "core/system/posix/native.h"

#include <sys/stat.h>

#ifdef __APPLE__
#define st_mtim st_mtimespec
#define st_ctim st_ctimespec
#endif

static int64_t nanoseconds(struct timespec time)
{
    return (int64_t)((uint64_t)time.tv_sec * 1000000000U + (uint64_t)time.tv_nsec);
}

static int describe(int result, const struct stat *s, tk_status *status)
{
    *status = (tk_status){TK_NODE_OTHER};
    if (result != 0)
        return errno;
    status->kind = S_ISREG(s->st_mode)   ? TK_NODE_FILE
                   : S_ISDIR(s->st_mode) ? TK_NODE_FOLDER
                   : S_ISLNK(s->st_mode) ? TK_NODE_LINK
                                         : TK_NODE_OTHER;
    status->size = (uint64_t)s->st_size;
    status->device = (uint64_t)s->st_dev;
    status->number = s->st_ino;
    status->written = nanoseconds(s->st_mtim);
    status->changed = nanoseconds(s->st_ctim);
    status->links = s->st_nlink;
    status->mode = s->st_mode & 0777;
    status->group = s->st_gid;
    return 0;
}

int tk_path_status(const char *path, tk_status *status)
{
    struct stat s;
    return describe(stat(path, &s), &s, status);
}

int tk_link_status(const char *path, tk_status *status)
{
    struct stat s;
    return describe(lstat(path, &s), &s, status);
}

int tk_handle_status(tk_handle file, tk_status *status)
{
    struct stat s;
    return describe(fstat((int)file, &s), &s, status);
}
