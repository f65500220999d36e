/* ggml's matrix product, in the back end that it would choose for this CPU. */
#ifndef TESTS_BENCH_GGML_H
#define TESTS_BENCH_GGML_H

#include "gguf/types.h"

/* Returns the back end's name. `size` is the room for all weights. */
const char *bench_load_ggml(size_t size);

/* A matrix with a copy of these blocks. */
void *bench_ggml_matrix(tk_type type, const void *blocks, size_t width, size_t rows);

typedef struct bench_product {
    const float *inputs;
    size_t width, rows, columns;
    unsigned threads;
    float *outputs;
} bench_product;

/* Gives the seconds, and only the first column of the outputs. */
double bench_ggml_multiply(void *matrix, const bench_product *product);

#endif
