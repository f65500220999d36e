/* Importance matrices as llama-imatrix has them, in its GGUF format or its older binary one. One is
 * a header with a tensor for each entry, whether it is read from a file or made in memory. */
#ifndef TK_FORMATS_IMATRIX_H
#define TK_FORMATS_IMATRIX_H

#include "core/io/output.h"
#include "core/text/text.h"
#include "gguf/model.h"
#include "hadamard/transform.h"

tk_model *tk_imatrix_open(const char *path, tk_report *report);

/* The entry for the inputs of the tensor of this name in a basis, or NULL. */
const tk_tensor *tk_imatrix_entry(const tk_header *imatrix, const char *name,
                                  const tk_basis *basis);

/* Whether the file says that its usual entries are in the plain basis, as ours does. */
bool tk_imatrix_is_plain(const tk_header *imatrix);

/* Sets the quantize.imatrix.* keys of a model that it was used for. They name files without their
 * folders, which are nobody else's business. */
bool tk_imatrix_credit(const tk_header *header, const char *path, tk_header *keys,
                       tk_report *report);

/* Reads an entry for the tensor `name`. It must have `count` F32 values, none of them negative. */
bool tk_imatrix_read(const tk_tensor *entry, const char *name, uint64_t count, float *values,
                     tk_report *report);

/* Scales each run of `width` factors so that the largest is 1, and none is 0. */
void tk_imatrix_normalize(float *factors, size_t count, size_t width);

/* One with no entries, for so many chunks of the text with this name. */
tk_header *tk_imatrix_new(const char *dataset, size_t chunks, size_t length, tk_report *report);

/* Adds an array, and returns its values, which are zeros and last as long as the header. */
float *tk_imatrix_add(tk_header *imatrix, tk_label name, uint64_t width, uint64_t planes,
                      tk_report *report);

/* For each plane of a matrix: the summed squares of each input, and how many inputs there were. */
typedef struct tk_importance {
    const tk_tensor *matrix;
    float *plain, *folded; /* `folded` is NULL if the matrix's basis is plain */
    float *counts;
} tk_importance;

bool tk_imatrix_add_entry(tk_header *imatrix, const tk_tensor *matrix, const tk_basis *basis,
                          tk_importance *entry, tk_report *report);

/* Writes one from tk_imatrix_new in the GGUF format. */
bool tk_imatrix_write(tk_header *imatrix, const char *path, const tk_output_options *options,
                      tk_report *report);

#endif
