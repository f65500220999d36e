/* Accumulating the difference of two tensors. */
#include "verify/diff/difference.h"

#include "core/bytes.h"
#include "core/memory.h"
#include "quant/codec/half.h"
#include "quant/codec/kernels.h"

#include <assert.h>
#include <math.h>
#include <stdlib.h>

enum { BYTES_AT_ONCE = 1 << 18 };

/* As integers, the bits of magnitudes order like the floats, with NaN on top. */
static inline int32_t magnitude(float value)
{
    return (int32_t)(tk_float_bits(value) & TK_FLOAT_MAGNITUDE);
}

/* a != b, unless both are NaN. Written without a branch, so that loops over it are vectorized. */
static inline uint32_t unequal(float a, float b)
{
    const int32_t infinity = (int32_t)TK_FLOAT_INFINITY;
    return (uint32_t)(a != b) &
           ((uint32_t)(magnitude(a) <= infinity) | (uint32_t)(magnitude(b) <= infinity));
}

size_t tk_first_difference(const float *tested, const float *reference, size_t count)
{
    size_t i = 0;
    while (i < count && !unequal(tested[i], reference[i]))
        i++;
    return i;
}

bool tk_difference_add_weights(tk_difference *sums, const float *tested, const float *reference,
                               uint64_t first, size_t count)
{
    assert(count <= UINT32_MAX);
    tk_loss loss = tk_codecs_get()->distance(reference, tested, count);
    tk_loss_add(&sums->loss, loss);
    if (loss.error == 0)
        return false;
    uint32_t found = 0;
    int32_t largest = magnitude(sums->largest);
    for (size_t i = 0; i < count; i++) {
        int32_t error = magnitude(reference[i] - tested[i]);
        largest = error > largest ? error : largest;
        found += unequal(reference[i], tested[i]);
    }
    sums->largest = tk_float_from_bits((uint32_t)largest);
    if (found > 0 && sums->count == 0)
        sums->first = first + tk_first_difference(tested, reference, count);
    sums->count += found;
    return found > 0;
}

void tk_difference_add_row(tk_difference *sums, uint64_t row, double error)
{
    if (error > sums->worst_error || (error == sums->worst_error && row < sums->worst_row)) {
        sums->worst_error = error;
        sums->worst_row = row;
    }
}

void tk_difference_merge(tk_difference *sums, const tk_difference *later)
{
    sums->compared += later->compared;
    tk_loss_add(&sums->loss, later->loss);
    sums->tested_signal += later->tested_signal;
    tk_difference_add_row(sums, later->worst_row, later->worst_error);
    if (sums->count == 0)
        sums->first = later->first;
    sums->count += later->count;
    if (magnitude(later->largest) > magnitude(sums->largest))
        sums->largest = later->largest;
    sums->levels += later->levels;
    sums->scales += later->scales;
}

/* By the law of cosines, so that no dot product has to be summed. */
double tk_difference_cosine(const tk_difference *sums)
{
    if (sums->loss.error == 0)
        return 1;
    double norms = sqrt(sums->tested_signal) * sqrt(sums->loss.signal);
    double cosine = (sums->tested_signal + sums->loss.signal - sums->loss.error) / (2 * norms);
    return isfinite(cosine) ? fmin(fmax(cosine, -1), 1) : 0;
}

bool tk_same_bytes(const tk_tensor *a, const tk_tensor *b, bool *same, tk_report *report)
{
    *same = a->id == b->id && a->type == b->type;
    size_t step = tk_round_up(BYTES_AT_ONCE, tk_type_about(a->type)->bytes);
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
