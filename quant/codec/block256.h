/* Where the formats with 256 weights in a block keep their codes and their slices' scales. The
 * codecs and the matmul's unpackers both go by these. block256.c draws each block. */
#ifndef TK_QUANT_CODEC_BLOCK256_H
#define TK_QUANT_CODEC_BLOCK256_H

#include <stddef.h>

/* Where some bits of an array of small integers are stored. The lowest `bits` bits of `run`
 * consecutive bytes belong to the first `run` integers, their next bits to the next `run`, and so
 * on. When those bytes are full, the next `run` bytes follow. */
typedef struct field {
    size_t at; /* in the block */
    size_t bits, run;
    size_t shift; /* where the bits belong in a number */
} field;

/* An array of integers whose low bits, and any high bits, are stored apart, as in ggml's ql and
 * qh. */
typedef struct numbers {
    field low, high;
} numbers;

static const numbers q2_k = {{16, 2, 32}};
static const numbers q3_k = {{32, 2, 32}, {0, 1, 32, 2}}, q3_k_s = {{96, 4, 8}, {104, 2, 4, 4}};
static const numbers q4_k = {{16, 4, 32}}, q5_k = {{48, 4, 32}, {16, 1, 32, 4}};
static const numbers q6_k = {{0, 4, 64}, {128, 2, 32, 4}};
static const numbers iq4_xs = {{8, 4, 16}}, iq4_xs_s = {{4, 4, 1}, {2, 2, 1, 4}};

#endif
