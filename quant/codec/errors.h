/* The relative errors that types usually cause: to plan by, and to tell what is unusual. */
#ifndef TK_QUANT_CODEC_ERRORS_H
#define TK_QUANT_CODEC_ERRORS_H

#include "gguf/types.h"

/* For Gaussian weights. */
double tk_usual_error(tk_type type);

/* For ternary weights whose groups of 128 have scales from 0.6 to 1.4 times their mean. It is 0 for
 * the low-bit types, which are assumed to hold such weights exactly. */
double tk_usual_ternary_error(tk_type type);

#endif
