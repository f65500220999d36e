/* A matrix NAME.weight in FP4 or FP8 may come with NAME.scale, a factor for each expert that
 * runtimes multiply its products by, and with NAME.input_scale, which changes no value. A
 * conversion keeps both. */
#ifndef TK_QUANT_FACTORS_H
#define TK_QUANT_FACTORS_H

#include "gguf/header.h"

/* Whether it is one of those two, and the header has its matrix. */
bool tk_is_factor(const tk_header *header, const tk_tensor *tensor);

/* The factors of the matrix with this name, or NULL. */
const tk_tensor *tk_factor_of(const tk_header *header, const char *matrix);

/* The tensor's values times any factors, which then are F32 and last as long as the arena. */
const tk_tensor *tk_factored_values(const tk_header *header, const tk_tensor *tensor,
                                    tk_arena *arena, tk_report *report);

#endif
