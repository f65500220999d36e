/* The kernels of arithmetic.h, for vectors of any width. Include it after a version of
 * quant/simd/lanes.h, to get `kernels`. */
#ifndef TK_INFER_KERNELS_H
#define TK_INFER_KERNELS_H

#include "core/bytes.h"
#include "infer/arithmetic.h"
#include "quant/simd/vectors.h"

#include <math.h>

/* eˣ = 2ⁿ eʳ, with |r| under ln 2 / 2 and Taylor's series for eʳ. What would lead to subnormal
 * products, which are slow, is 0. NaN stays. */
KERNEL TK_INLINE floats exponential(floats x)
{
    static const float terms[] = {1 / 720.F, 1 / 120.F, 1 / 24.F, 1 / 6.F, 1 / 2.F, 1, 1};
    ints vanishes = x < -60;
    x = lesser(splat(88), greater(splat(-60), x));
    floats shifted = multiply_add(x, splat((float)M_LOG2E), splat(ROUNDER + 127));
    floats n = shifted - (ROUNDER + 127), sum = splat(1 / 5040.F);
    floats r = multiply_add(n, splat(-0x1.62E4p-1F), x); /* ln 2 in two parts; this one is exact */
    r = multiply_add(n, splat(-0x1.7F7D1Cp-20F), r);
#pragma GCC unroll 7
    for (size_t i = 0; i < TK_COUNT(terms); i++)
        sum = multiply_add(sum, r, splat(terms[i]));
    return only_if(~vanishes, sum * (floats)(((ints)shifted & 0xFF) << 23));
}

KERNEL static float dot(const float *a, const float *b, size_t size)
{
    floats sum = {0};
    for (size_t i = 0; i < size; i += LANES)
        sum = multiply_add(load_some(a + i, size - i), load_some(b + i, size - i), sum);
    return sum_of(sum);
}

KERNEL static void add_scaled(float *y, const float *x, float factor, size_t size)
{
    for (size_t i = 0; i < size; i += LANES)
        store_some(
            y + i, size - i,
            multiply_add(load_some(x + i, size - i), splat(factor), load_some(y + i, size - i)));
}

KERNEL static void add_products(float *y, const float *a, const float *b, size_t size)
{
    for (size_t i = 0; i < size; i += LANES)
        store_some(y + i, size - i,
                   multiply_add(load_some(a + i, size - i), load_some(b + i, size - i),
                                load_some(y + i, size - i)));
}

KERNEL static void multiply(float *y, const float *a, const float *b, size_t size)
{
    for (size_t i = 0; i < size; i += LANES)
        store_some(y + i, size - i, load_some(a + i, size - i) * load_some(b + i, size - i));
}

KERNEL static void scale_by(float *x, float factor, size_t size)
{
    for (size_t i = 0; i < size; i += LANES)
        store_some(x + i, size - i, load_some(x + i, size - i) * factor);
}

KERNEL static void rms_norm(const float *x, const float *weights, size_t size, float epsilon,
                            float *y)
{
    float scale = 1 / sqrtf(dot(x, x, size) / (float)size + epsilon);
    for (size_t i = 0; i < size; i += LANES)
        store_some(y + i, size - i,
                   load_some(x + i, size - i) * scale * load_some(weights + i, size - i));
}

KERNEL static float peak(const float *x, size_t size)
{
    floats tops = splat(-INFINITY);
    for (size_t i = 0; i < size; i += LANES)
        tops = greater(load_or(x + i, size - i, -INFINITY), tops);
    float top = tops[0];
    for (size_t lane = 1; lane < LANES; lane++)
        top = tops[lane] > top ? tops[lane] : top;
    return top;
}

KERNEL static void softmax(float *values, size_t size, float scale)
{
    float top = peak(values, size);
    floats sums = {0};
    for (size_t i = 0; i < size; i += LANES) {
        floats share = exponential((load_or(values + i, size - i, -INFINITY) - top) * scale);
        store_some(values + i, size - i, share);
        sums += share;
    }
    float inverse = 1 / sum_of(sums);
    for (size_t i = 0; i < size; i += LANES)
        store_some(values + i, size - i, load_some(values + i, size - i) * inverse);
}

KERNEL static tk_masses masses(const float *logits, const float *others, size_t size, float top)
{
    floats mass = {0}, lead = {0};
    for (size_t i = 0; i < size; i += LANES) {
        floats share = exponential(load_or(logits + i, size - i, -INFINITY) - top);
        mass += share;
        lead = multiply_add(
            share, load_some(logits + i, size - i) - load_some(others + i, size - i), lead);
    }
    return (tk_masses){sum_of(mass), sum_of(lead)};
}

KERNEL TK_INLINE floats times_sigmoid(floats x, floats of)
{
    return x / (1 + exponential(-of));
}

#define GELU_LINEAR 1.59576912F
#define GELU_CUBIC 0.0713548163F
#define STEEPNESS 1.702F /* of the clamped SiLU */
#define CLAMP 7.0F

KERNEL TK_INLINE floats clamped(floats x)
{
    return lesser(splat(CLAMP), greater(splat(-CLAMP), x));
}

/* (1 + tanh y) / 2 is the sigmoid of 2y. */
KERNEL TK_INLINE floats gated(tk_activation activation, floats g, floats up)
{
    switch (activation) {
    case TK_SQUARED_RELU:
        return only_if(~(g < 0), g * g) * up;
    case TK_GELU:
        return times_sigmoid(g, g * multiply_add(g * g, splat(GELU_CUBIC), splat(GELU_LINEAR))) *
               up;
    case TK_CLAMPED_SILU:
        g = lesser(splat(CLAMP), g);
        return times_sigmoid(g, g * STEEPNESS) * (clamped(up) + 1);
    default:
        return times_sigmoid(g, g) * up;
    }
}

KERNEL static void activate(tk_activation activation, const float *gates, const float *x,
                            size_t size, float *y)
{
    for (size_t i = 0; i < size; i += LANES)
        store_some(y + i, size - i,
                   gated(activation, load_some(gates + i, size - i),
                         x ? load_some(x + i, size - i) : splat(1)));
}

/* The slope of g × sigmoid(z), where z has the slope `dz`. */
KERNEL TK_INLINE floats gate_slope(floats g, floats z, floats dz)
{
    floats s = times_sigmoid(splat(1), z);
    return s + g * s * (1 - s) * dz;
}

KERNEL TK_INLINE floats slope_by_gate(tk_activation activation, floats g, floats up)
{
    switch (activation) {
    case TK_SQUARED_RELU:
        return only_if(~(g < 0), g + g) * up;
    case TK_GELU:
        return gate_slope(g, g * (g * g * GELU_CUBIC + GELU_LINEAR),
                          g * g * (3 * GELU_CUBIC) + GELU_LINEAR) *
               up;
    case TK_CLAMPED_SILU:
        return only_if(~(g > CLAMP), gate_slope(g, g * STEEPNESS, splat(STEEPNESS))) *
               (clamped(up) + 1);
    default:
        return gate_slope(g, g, splat(1)) * up;
    }
}

/* The result is linear in the ups, or in those plus 1 as far as they are not clamped. */
KERNEL static void activate_back(tk_activation activation, const float *dy, size_t size,
                                 float *gates, float *ups)
{
    bool is_clamped = activation == TK_CLAMPED_SILU;
    for (size_t i = 0; i < size; i += LANES) {
        floats d = load_some(dy + i, size - i), g = load_some(gates + i, size - i);
        floats up = ups ? load_some(ups + i, size - i) : splat(1);
        store_some(gates + i, size - i, d * slope_by_gate(activation, g, up));
        d *= gated(activation, g, splat(is_clamped ? 0 : 1));
        if (ups)
            store_some(ups + i, size - i, is_clamped ? only_if(clamped(up) == up, d) : d);
    }
}

KERNEL static void silu(const float *gates, const float *x, size_t size, float *y)
{
    activate(TK_SILU, gates, x, size, y);
}

KERNEL static void sigmoid(const float *gates, const float *x, size_t size, float *y)
{
    for (size_t i = 0; i < size; i += LANES) {
        floats g = times_sigmoid(splat(1), load_some(gates + i, size - i));
        store_some(y + i, size - i, x ? g * load_some(x + i, size - i) : g);
    }
}

KERNEL static void soft_cap(float *x, size_t size, float scale, float cap)
{
    for (size_t i = 0; i < size; i += LANES)
        store_some(x + i, size - i,
                   times_sigmoid(splat(2 * cap), load_some(x + i, size - i) * (2 * scale / cap)) -
                       cap);
}

/* The columns of a state do not meet, so it goes in strips of `count` vectors, from `first`. */
KERNEL TK_INLINE void delta_strip(float *state, size_t size, const tk_delta_step *step, float *out,
                                  size_t first, size_t count)
{
    size_t left = count > 1 ? LANES : size - first;
    floats news[4] = {0}, sums[4] = {0}, decay = splat(step->decay);
    for (size_t i = 0; i < size; i++) {
#pragma GCC unroll 4
        for (size_t v = 0; v < count; v++)
            news[v] = multiply_add(load_some(state + i * size + first + v * LANES, left),
                                   splat(step->key[i]), news[v]);
    }
#pragma GCC unroll 4
    for (size_t v = 0; v < count; v++)
        news[v] = (load_some(step->value + first + v * LANES, left) - decay * news[v]) * step->beta;
    for (size_t i = 0; i < size; i++) {
        floats key = splat(step->key[i]), query = splat(step->query[i]);
#pragma GCC unroll 4
        for (size_t v = 0; v < count; v++) {
            float *at = state + i * size + first + v * LANES;
            floats next = multiply_add(key, news[v], decay * load_some(at, left));
            store_some(at, left, next);
            sums[v] = multiply_add(query, next, sums[v]);
        }
    }
#pragma GCC unroll 4
    for (size_t v = 0; v < count; v++)
        store_some(out + first + v * LANES, left, sums[v]);
}

KERNEL static void delta(float *state, size_t size, const tk_delta_step *step, float *out)
{
    const tk_delta_step local = *step; /* the stores could alias it */
    size_t first = 0;
    for (; first + 4 * LANES <= size; first += 4 * LANES)
        delta_strip(state, size, &local, out, first, 4);
    for (; first < size; first += LANES)
        delta_strip(state, size, &local, out, first, 1);
}

static const tk_arithmetic kernels = {dot,      add_scaled, add_products,  multiply, scale_by,
                                      rms_norm, peak,       softmax,       masses,   sigmoid,
                                      silu,     activate,   activate_back, soft_cap, delta};

#endif
