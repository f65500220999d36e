#include "verify/compare/same_bytes.h"

#include "core/bytes.h"
#include "core/memory.h"

#include <stdlib.h>

enum { STEP = 1 << 18 };

bool tk_same_bytes(const tk_tensor *a, const tk_tensor *b, bool *same, tk_report *report)
{
    *same = a->id == b->id && a->type == b->type;
    size_t step = tk_round_up(STEP, tk_type_about(a->type)->bytes);
    uint64_t size = tk_min(a->size, b->size); /* that of an unknown type includes padding */
    uint8_t *bytes = tk_alloc(2, tk_min(step, size), report);
    bool ok = bytes != NULL;
    for (uint64_t at = 0; ok && *same && at < size; at += step) {
        size_t count = tk_min(step, size - at);
        ok = tk_tensor_read(a, at, bytes, count, report) &&
             tk_tensor_read(b, at, bytes + count, count, report);
        *same = ok && memcmp(bytes, bytes + count, count) == 0;
    }
    free(bytes);
    return ok;
}
