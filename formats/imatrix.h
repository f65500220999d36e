/* Importance matrices as llama-imatrix has them, in its GGUF format or its older binary one. */
#ifndef TK_FORMATS_IMATRIX_H
#define TK_FORMATS_IMATRIX_H

#include "core/io/output.h"
#include "gguf/model.h"
#include "hadamard/transform.h"

/* Either format opens as a model with a tensor for each entry. */
tk_model *tk_imatrix_open(const char *path, tk_report *report);

/* The entry for the inputs of the tensor of this name in a basis, or NULL. */
const tk_tensor *tk_imatrix_entry(const tk_model *imatrix, const char *name, const tk_basis *basis);

/* Whether the file says that its usual entries are in the plain basis, as ours does. */
bool tk_imatrix_is_plain(const tk_model *imatrix);

/* Sets the quantize.imatrix.* keys of a model that it was used for. They name files without their
 * folders, which are nobody else's business. */
bool tk_imatrix_credit(const tk_model *imatrix, tk_header *keys, tk_report *report);

/* Reads an F32 entry, and scales each run of `width` factors so that the largest is 1. */
bool tk_imatrix_read(const tk_tensor *entry, size_t width, float *factors, tk_report *report);

/* For each plane of a matrix: the summed squares of each input, and how many inputs there were. */
typedef struct tk_importance {
    const tk_tensor *matrix;
    tk_basis basis;
    float *plain, *folded; /* `folded` is in `basis`, and is NULL if that is plain */
    float *counts;
} tk_importance;

typedef struct tk_imatrix {
    tk_importance *entries;
    size_t entry_count;
    const char *dataset;
    size_t chunk_count, chunk_size;
} tk_imatrix;

/* Writes the GGUF format. */
bool tk_imatrix_write(const tk_imatrix *imatrix, const char *path, const tk_output_options *options,
                      tk_report *report);

#endif
