/* The header of NumPy's .npy format. */
#ifndef TK_FORMATS_NPY_H
#define TK_FORMATS_NPY_H

#include "core/text/text.h"
#include "gguf/tensor.h"

typedef struct tk_npy_header {
    char bytes[512];
    size_t size; /* a multiple of 64; the items follow */
} tk_npy_header;

/* Makes a header of version 1.0. `dtype` is NumPy's, such as "<f4". `shape` starts with the
 * outermost axis. */
tk_npy_header tk_npy_header_for(const char *dtype, const uint64_t *shape, size_t rank);

/* An array of little-endian numbers, as its header describes it. */
typedef struct tk_npy_array {
    tk_type type; /* F16, F32, F64, I32 or I64; TK_UNKNOWN for any other */
    tk_label dtype;
    bool is_fortran;
    size_t rank;
    uint64_t shape[TK_MAX_RANK], count;
    size_t start; /* of the items */
} tk_npy_array;

enum { TK_MAX_NPY_HEADER = 4096 };

/* Parses the start of a file, of version 1 to 3. False if it is no such header, or is longer than
 * `size` or the limit. */
bool tk_npy_parse(const char *bytes, size_t size, tk_npy_array *array);

/* NumPy's name for a type, or NULL. */
const char *tk_npy_dtype(tk_type type);

#endif
