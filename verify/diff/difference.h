/* The sums that say how far a tested tensor is from its reference. gguf-diff and gguf-verify
 * --against both gather them, a chunk at a time. */
#ifndef TK_VERIFY_DIFF_DIFFERENCE_H
#define TK_VERIFY_DIFF_DIFFERENCE_H

#include "gguf/tensor.h"
#include "quant/codec/codec.h"

/* Indices into arrays of two, so that `!side` is the other side. */
enum { TK_TESTED, TK_REFERENCE, TK_SIDES };

/* Starts as all zeros. Each tool fills in the figures that it reports. */
typedef struct tk_difference {
    uint64_t compared;    /* weights */
    tk_loss loss;         /* the sums of (tested - reference)^2 and of reference^2 */
    double tested_signal; /* the sum of tested^2 */

    double worst_error; /* the largest relative error of a row */
    uint64_t worst_row;

    uint64_t count, first;   /* how many weights differ, and the index of the first */
    float largest;           /* |tested - reference| of one weight; NaN is larger than any number */
    uint64_t levels, scales; /* how many of those that low-bit tensors store differ */
} tk_difference;

/* Adds weights, starting at index `first` of their tensors, to `loss`, `count`, `first` and
 * `largest`. Returns whether any differ. Zeros of either sign are equal, and so are all NaNs. */
bool tk_difference_add_weights(tk_difference *sums, const float *tested, const float *reference,
                               uint64_t first, size_t count);

/* The index of the first of `count` weights that differs in that sense, or `count`. */
size_t tk_first_difference(const float *tested, const float *reference, size_t count);

/* Keeps the row if it is the worst so far. Of equally bad rows, it keeps the lowest. */
void tk_difference_add_row(tk_difference *sums, uint64_t row, double error);

/* `later` must cover a later part of the tensors than `sums` does. */
void tk_difference_merge(tk_difference *sums, const tk_difference *later);

/* Needs `loss` and `tested_signal`. It is 0 if one side is all zeros or a sum is not finite. */
double tk_difference_cosine(const tk_difference *sums);

/* Sets `same` if two tensors of one shape have the same type and stored bytes, which is all that
 * can be said of a type with no decoder. */
bool tk_same_bytes(const tk_tensor *a, const tk_tensor *b, bool *same, tk_report *report);

#endif
