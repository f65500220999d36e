/* A rotation as runtimes apply it, faults included. */
#ifndef TK_VERIFY_RUN_APPLIED_H
#define TK_VERIFY_RUN_APPLIED_H

#include "hadamard/rotation.h"

/* Sign tables that runtimes ignore are left out. Any other error gives no rotation and a note,
 * since a runtime then refuses the file or ignores the keys. `is_suspect` is tk_rotation_peek's. */
tk_rotation *tk_rotation_as_applied(const tk_header *header, bool *is_suspect, tk_report *report);

#endif
