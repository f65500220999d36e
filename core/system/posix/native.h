/* What the files of this folder share. */
#ifndef TK_CORE_SYSTEM_POSIX_NATIVE_H
#define TK_CORE_SYSTEM_POSIX_NATIVE_H

#include "core/system/system.h"

#include <errno.h>
#include <unistd.h>

/* 0 or errno, for the result of a call that fails with -1. */
static inline int error_of(long result)
{
    return result >= 0 ? 0 : errno;
}

#endif
