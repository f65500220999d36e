/* The header of NumPy's .npy format, version 1.0. */
#ifndef TK_FORMATS_NPY_H
#define TK_FORMATS_NPY_H

#include "ternkit/gguf/tensor.h"

typedef struct tk_npy_header {
    char bytes[512];
    size_t size; /* a multiple of 64; the items follow */
} tk_npy_header;

/* `dtype` is NumPy's, such as "<f4". `shape` has the outermost first, and at most TK_MAX_RANK. */
tk_npy_header tk_npy_header_for(const char *dtype, const uint64_t *shape, size_t rank);

#endif
