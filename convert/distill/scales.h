/* A network's scales, as numbers to train.
 *
 * Each block of a quantized matrix, and each gain of a norm, gets a factor that starts at 1. The
 * network reads the tensor through a provider that multiplies its scales by those and rounds them,
 * so what is trained and measured is exactly what will be written. */
#ifndef TK_CONVERT_DISTILL_SCALES_H
#define TK_CONVERT_DISTILL_SCALES_H

#include "gguf/provider.h"
#include "infer/pass.h"

typedef struct tk_scaled {
    tk_provider provider;
    tk_tensor tensor; /* what the network reads */
    const tk_tensor *base;
    size_t count;
    float *factors, *gradients; /* its part of the arrays below */
} tk_scaled;

typedef struct tk_scales {
    const tk_network *network;
    tk_scaled *tensors;
    size_t tensor_count;
    size_t count;     /* of factors, of squares and of gradients */
    size_t in_layers; /* of those; the rest, of the embedding, the last norm and the head, follow */
    float *factors;
    float *squares;   /* the running mean square of each gradient; it lies right after `factors` */
    float *gradients; /* of the factors' logarithms */
    tk_work *work;
    tk_buffer gathered, coarse, scratch[TK_MAX_THREADS];
    tk_arena arena;
} tk_scales;

enum { TK_BYTES_A_FACTOR = 3 * sizeof(float) };

/* How many factors a tensor in this role gets, which is 0 if it is not trained. */
size_t tk_factor_count(const tk_header *header, tk_role role, const tk_tensor *tensor);

/* Has the network read its tensors through `scales`, which start as zeros. No tensor may have a
 * layout. It needs tk_algebra_load. */
bool tk_scales_attach(tk_scales *scales, tk_network *network, tk_work *work, tk_report *report);
void tk_scales_free(tk_scales *scales);

/* What the network reads in place of `base`, which is `base` if that is not trained. */
const tk_tensor *tk_scaled_tensor(const tk_scales *scales, const tk_tensor *base);

/* The other way. NULL if the tensor is not trained. */
const tk_scaled *tk_scaled_of(const tk_tensor *tensor);

/* Back to factors of 1, with no history. */
void tk_scales_reset(tk_scales *scales);

/* gradients.c. These three add to the gradients: from an observer of a backward pass, and at its
 * end. */
bool tk_add_matrix_gradients(tk_scales *scales, const tk_input *input, const float *outputs,
                             tk_precision precision, tk_report *report);
float *tk_gain_gradients(const tk_tensor *norm);
bool tk_add_lookup_gradients(tk_scales *scales, const uint32_t *ids, size_t count,
                             const float *gradient, tk_report *report);

/* descent.c. Takes step number `step`, from 0, against the gradients, and clears them. If one is
 * not finite, it returns false and moves nothing. */
bool tk_scales_descend(tk_scales *scales, double rate, size_t step);

#endif
