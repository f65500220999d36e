/* A causal convolution over the last few tokens, with taps of its own for each channel. */
#ifndef TK_INFER_MIXERS_CONVOLUTION_H
#define TK_INFER_MIXERS_CONVOLUTION_H

#include "infer/steps.h"

typedef struct tk_convolution {
    tk_role role; /* of its taps, whose shape gives the channels */
    const float *inputs;
    float *outputs;
    bool has_silu; /* on its outputs */
    /* NULL, or the inputs before this batch, which it updates: for each sequence, one row fewer
     * than there are taps. */
    float *earlier;
    size_t stride; /* from one sequence's to the next's */
} tk_convolution;

bool tk_pass_convolve(tk_pass *pass, const tk_convolution *convolution);

/* After that: the gradient of its inputs. */
float *tk_pass_convolve_back(tk_pass *pass, const tk_convolution *convolution, const float *dy);

#endif
