/* Reading, writing, sizing and mapping open files. */
#include "core/system/posix/native.h"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/mman.h>

#ifdef __linux__
#include <linux/fs.h>
#include <linux/magic.h>
#include <sys/vfs.h>
#endif

int tk_handle_read(tk_handle file, void *bytes, size_t size, size_t *got)
{
    ssize_t count;
    while ((count = read((int)file, bytes, size)) < 0 && errno == EINTR)
        continue;
    *got = count > 0 ? (size_t)count : 0;
    return error_of(count);
}

int tk_handle_read_at(tk_handle file, uint64_t offset, void *bytes, size_t size, size_t *got)
{
    for (*got = 0; *got < size;) {
        ssize_t count = pread((int)file, (char *)bytes + *got, size - *got, (off_t)(offset + *got));
        if (count == 0 || (count < 0 && errno != EINTR))
            return error_of(count);
        *got += count > 0 ? (size_t)count : 0;
    }
    return 0;
}

int tk_handle_write_at(tk_handle file, uint64_t offset, const void *bytes, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t put =
            pwrite((int)file, (const char *)bytes + done, size - done, (off_t)(offset + done));
        if (put == 0 || (put < 0 && errno != EINTR))
            return put == 0 ? ENOSPC : errno;
        done += put > 0 ? (size_t)put : 0;
    }
    return 0;
}

int tk_handle_share(tk_handle from, uint64_t start, tk_handle to, uint64_t offset, size_t size)
{
#ifdef FICLONERANGE
    return error_of(
        ioctl((int)to, FICLONERANGE, &(struct file_clone_range){from, start, size, offset}));
#else
    (void)from, (void)start, (void)to, (void)offset, (void)size;
    return ENOSYS;
#endif
}

int tk_handle_reserve(tk_handle file, uint64_t size)
{
#ifdef __linux__
    /* Btrfs would keep the space even where shared blocks then take its place. */
    struct statfs system;
    bool is_btrfs = fstatfs((int)file, &system) == 0 && system.f_type == BTRFS_SUPER_MAGIC;
    if (size > 0 && !is_btrfs && fallocate((int)file, 0, 0, (off_t)size) != 0 &&
        (errno == ENOSPC || errno == EDQUOT || errno == EFBIG))
        return errno;
#endif
    (void)file, (void)size;
    return 0;
}

int tk_handle_resize(tk_handle file, uint64_t size)
{
    return error_of(ftruncate((int)file, (off_t)size));
}

/* On macOS, fsync leaves the data in the drive's cache. Some file systems have nothing better. */
int tk_handle_sync(tk_handle file)
{
#ifdef F_FULLFSYNC
    if (fcntl((int)file, F_FULLFSYNC) != -1)
        return 0;
    if (errno != ENOTSUP && errno != ENOTTY && errno != EINVAL)
        return errno;
#endif
    return error_of(fsync((int)file));
}

int tk_handle_map(tk_handle file, size_t size, void **mapping)
{
    void *start = mmap(NULL, size, PROT_READ, MAP_SHARED, (int)file, 0);
    *mapping = start == MAP_FAILED ? NULL : start;
    if (!*mapping)
        return errno;
#ifdef MADV_HUGEPAGE /* a fault then maps 2 MiB of the cache, at the cost of 64 KiB otherwise */
    madvise(start, size, MADV_HUGEPAGE);
#endif
    return 0;
}

void tk_unmap(void *mapping, size_t size)
{
    munmap(mapping, size);
}

void tk_release_pages(void *start, size_t size)
{
    madvise(start, size, MADV_DONTNEED);
}
