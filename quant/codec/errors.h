/* The relative errors that types usually cause: to plan by, and to tell what is unusual. */
#ifndef TK_QUANT_CODEC_ERRORS_H
#define TK_QUANT_CODEC_ERRORS_H

#include "gguf/types.h"

/* For Gaussian weights. */
double tk_usual_error(tk_type type);

/* For ternary weights with a scale for each 128, spread from 0.6 to 1.4. A low-bit type is taken
 * to hold them. */
double tk_usual_ternary_error(tk_type type);

#endif
