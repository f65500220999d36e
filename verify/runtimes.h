/* The internal part of ternkit/verify/runtimes.h. */
#ifndef TK_VERIFY_RUNTIMES_INTERNAL_H
#define TK_VERIFY_RUNTIMES_INTERNAL_H

#include "verify/obstacles.h"

bool tk_runtime_has_type(const tk_runtime *runtime, tk_type type);

/* Whether the keys declare a rotation that the runtime would not apply. */
bool tk_runtime_ignores_rotation(const tk_runtime *runtime, const tk_header *keys);

tk_obstacle tk_runtime_obstacle(const tk_runtime *runtime, const tk_header *header);

#endif
