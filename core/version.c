#include "ternkit/core/api.h"

const char *tk_version(void)
{
    return TK_VERSION;
}
