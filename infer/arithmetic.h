/* The small arithmetic between matmuls. */
#ifndef TK_INFER_ARITHMETIC_H
#define TK_INFER_ARITHMETIC_H

#include <math.h>
#include <stddef.h>

float tk_dot(const float *a, const float *b, size_t size);

/* y += factor × x */
void tk_add_scaled(float *restrict y, const float *restrict x, float factor, size_t size);

/* y = x / √(mean x² + epsilon) ⊙ weights. `y` may be `x`. */
void tk_rms_norm(const float *x, const float *weights, size_t size, float epsilon, float *y);

void tk_softmax(float *values, size_t size);

static inline float tk_sigmoid(float x)
{
    return 1 / (1 + expf(-x));
}

static inline float tk_silu(float x)
{
    return x / (1 + expf(-x));
}

static inline float tk_squared_relu(float x)
{
    return x < 0 ? 0 : x * x;
}

#endif
