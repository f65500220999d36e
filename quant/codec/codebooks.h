/* An IQ type stores a run of 8 or 4 weights as the index of a point in a codebook. */
#ifndef TK_QUANT_CODEC_CODEBOOKS_H
#define TK_QUANT_CODEC_CODEBOOKS_H

#include <stdint.h>

typedef struct tk_codebook {
    const uint16_t *points; /* each has 16 / `length` bits for a weight, lowest first */
    unsigned count, length;
    int8_t levels[8]; /* what those bits stand for */
} tk_codebook;

/* IQ1_M has the first too. */
extern const tk_codebook tk_iq1_s_codebook, tk_iq2_xxs_codebook, tk_iq2_xs_codebook,
    tk_iq2_s_codebook, tk_iq3_xxs_codebook, tk_iq3_s_codebook;

#endif
