#include "infer/arithmetic.h"

enum { LANES = 8 };

/* Separate sums, which the compiler may keep in one vector. */
float tk_dot(const float *a, const float *b, size_t size)
{
    float sums[LANES] = {0}, total = 0;
    size_t whole = size - size % LANES;
    for (size_t i = 0; i < whole; i += LANES)
        for (size_t lane = 0; lane < LANES; lane++)
            sums[lane] += a[i + lane] * b[i + lane];
    for (size_t i = whole; i < size; i++)
        total += a[i] * b[i];
    for (size_t lane = 0; lane < LANES; lane++)
        total += sums[lane];
    return total;
}

void tk_add_scaled(float *restrict y, const float *restrict x, float factor, size_t size)
{
    for (size_t i = 0; i < size; i++)
        y[i] += factor * x[i];
}

void tk_rms_norm(const float *x, const float *weights, size_t size, float epsilon, float *y)
{
    float scale = 1 / sqrtf(tk_dot(x, x, size) / (float)size + epsilon);
    for (size_t i = 0; i < size; i++)
        y[i] = x[i] * scale * weights[i];
}

void tk_softmax(float *values, size_t size)
{
    float top = values[0], sum = 0;
    for (size_t i = 1; i < size; i++)
        top = values[i] > top ? values[i] : top;
    for (size_t i = 0; i < size; i++)
        sum += values[i] = expf(values[i] - top);
    for (size_t i = 0; i < size; i++)
        values[i] /= sum;
}
