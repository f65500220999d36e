#include "core/remove.h"

#include <stdio.h>

void tk_path_remove(const char *path)
{
    (void)remove(path);
}
