/* Fast matrix products, y = W·x, on weights in memory. docs/kernels.md explains the kernels.
 *
 * Prepare the activations with tk_activations_set, then multiply any number of matrices of one type
 * by them. Weights are used as they are stored, in any type that ternkit decodes and in any
 * row-interleaved layout, so a mapped file needs no work at load. If the weights are folded, first
 * pass the activations through tk_fold_rows. Dims are in ggml's order, fastest first.
 *
 * Mismatched shapes fail with "matmul.shape", and types that have no kernel with "matmul.type". */
#ifndef TERNKIT_QUANT_MATMUL_H
#define TERNKIT_QUANT_MATMUL_H

#include <ternkit/core/work.h>
#include <ternkit/gguf/tensor.h>

TK_BEGIN_API

/* Weights with the dims {width, rows, planes[0], planes[1]}. */
typedef struct tk_matrix {
    tk_type type;
    const tk_layout *layout; /* NULL for plain rows; else `rows` is whole interleaved bands */
    const void *data;        /* little-endian, at any alignment */
    size_t width;
    size_t rows;
    size_t planes[2]; /* {1, 1} for a single matrix */
} tk_matrix;

/* Describes a whole tensor, whose stored bytes are at `data`. */
tk_matrix tk_matrix_of(const tk_tensor *tensor, const void *data);

/* Floats with the dims {width, columns, planes[0], planes[1]}. A column is one token's input. */
typedef struct tk_batch {
    const float *values;
    size_t width;
    size_t columns;
    size_t planes[2]; /* {1, 1} for a single plane */
} tk_batch;

typedef enum tk_precision {
    /* For low-bit weights, Q4_0 to Q8_0, K-quants, IQ4 and MXFP4, activations are quantized to 8
     * bits, with a scale for each 16 to 256 of them. The result then has the same bits for every
     * CPU, layout, batch size and thread count. For BF16 weights and 8 columns or more,
     * they are rounded to BF16 if the CPU multiplies those faster. Other types run as with
     * TK_PRECISION_FLOAT. */
    TK_PRECISION_FAST,
    /* Activations stay floats, so the only error is that of adding in single precision. */
    TK_PRECISION_FLOAT
} tk_precision;

/* A batch in the form that the kernels read. Any number of threads may multiply by it at once. */
typedef struct tk_activations tk_activations;

tk_activations *tk_activations_new(tk_precision precision, tk_report *report);
void tk_activations_free(tk_activations *activations);

/* Replaces the content with a copy of `batch`, prepared for weights of `type` in any layout. With
 * TK_PRECISION_FLOAT it serves every type. Memory is reused from one call to the next. Here and
 * below, `work` may be NULL. */
bool tk_activations_set(tk_activations *activations, tk_type type, const tk_batch *batch,
                        const tk_work *work, tk_report *report);

/* ggml's mul_mat, on all threads. `y` gets the dims {w.rows, x.columns, x.planes[0], x.planes[1]}.
 * Each count of planes in `x` is a multiple of that in `w`, and consecutive planes of `x` share one
 * plane of `w`. */
bool tk_matmul(const tk_matrix *w, const tk_activations *x, float *y, const tk_work *work,
               tk_report *report);

/* Multiplies one plane of weights, such as a few rows read from a larger matrix, by every column of
 * `x`. It runs on the calling thread and allocates nothing. Multiples of 16 rows run best. The
 * output for row r and column c goes to y[c × stride + r]. */
bool tk_matmul_slice(const tk_matrix *w, const tk_activations *x, float *y, size_t stride,
                     tk_report *report);

/* ggml's mul_mat_id, for tokens that each use `used` experts. `w` has one plane per expert, in
 * planes[0]. `x` has one plane per token, in planes[0], with either `used` columns or one column
 * for all of the token's experts. ids[token × used + slot] is the index of an expert, and `y` gets
 * the dims {w.rows, used, tokens}. */
bool tk_matmul_experts(const tk_matrix *w, const tk_activations *x, const int32_t *ids, size_t used,
                       float *y, const tk_work *work, tk_report *report);

TK_END_API

#endif
