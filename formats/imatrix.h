/* Importance matrices from llama-imatrix, in its GGUF format or its older binary one. */
#ifndef TK_FORMATS_IMATRIX_H
#define TK_FORMATS_IMATRIX_H

#include "ternkit/gguf/model.h"

/* Either format opens as a model with a tensor for each entry. */
tk_model *tk_imatrix_open(const char *path, tk_report *report);

/* The entry for the tensor of this name, or NULL. */
const tk_tensor *tk_imatrix_entry(const tk_model *imatrix, const char *name);

/* Reads an F32 entry, and scales each run of `width` factors so that the largest is 1. */
bool tk_imatrix_read(const tk_tensor *entry, size_t width, float *factors, tk_report *report);

#endif
