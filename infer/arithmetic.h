/* The table of kernels for the arithmetic between matmuls. They take any size, and their rounding
 * depends on the CPU level. */
#ifndef TK_INFER_ARITHMETIC_H
#define TK_INFER_ARITHMETIC_H

#include "core/compute/cpu.h"
#include "model/layer.h"

/* One token's step through one head of a delta net; see delta_net.c. */
typedef struct tk_delta_step {
    const float *query, *key, *value;
    float decay, beta;
} tk_delta_step;

/* Over some logits: Σ exp(logit − top), and the same with each term times (logit − other). */
typedef struct tk_masses {
    float mass, lead;
} tk_masses;

typedef struct tk_arithmetic {
    float (*dot)(const float *a, const float *b, size_t size);
    /* y += factor × x, and y += a ⊙ b */
    void (*add_scaled)(float *y, const float *x, float factor, size_t size);
    void (*add_products)(float *y, const float *a, const float *b, size_t size);
    /* y = a ⊙ b, and x *= factor */
    void (*multiply)(float *y, const float *a, const float *b, size_t size);
    void (*scale)(float *x, float factor, size_t size);
    /* y = x / √(mean x² + epsilon) ⊙ weights. `y` may be `x`. */
    void (*rms_norm)(const float *x, const float *weights, size_t size, float epsilon, float *y);

    /* The largest that is a number. */
    float (*peak)(const float *x, size_t size);
    /* In place, of the values times a positive `scale`. */
    void (*softmax)(float *values, size_t size, float scale);
    tk_masses (*masses)(const float *logits, const float *others, size_t size, float top);

    /* y = f(gates) ⊙ x. `y` may be either, and a NULL `x` is all ones. */
    void (*sigmoid)(const float *gates, const float *x, size_t size, float *y);
    void (*silu)(const float *gates, const float *x, size_t size, float *y);
    /* The same for a feed-forward, whose `x` are its ups. */
    void (*activate)(tk_activation activation, const float *gates, const float *x, size_t size,
                     float *y);
    /* Replaces the gates and the ups of `activate` with their gradients. NULL ups are all ones. */
    void (*activate_back)(tk_activation activation, const float *dy, size_t size, float *gates,
                          float *ups);
    /* In place: cap × tanh(scale × x / cap). */
    void (*soft_cap)(float *x, size_t size, float scale, float cap);

    /* Updates a state of size × size, and gives qᵀS. */
    void (*delta)(float *state, size_t size, const tk_delta_step *step, float *out);
} tk_arithmetic;

/* The table for the features in use. */
const tk_arithmetic *tk_arithmetic_get(void);
void tk_arithmetic_fill(tk_arithmetic *arithmetic, tk_features features);

void tk_arithmetic_add_avx2(tk_arithmetic *arithmetic);
void tk_arithmetic_add_avx512(tk_arithmetic *arithmetic);

#endif
