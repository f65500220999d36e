/* The Walsh-Hadamard transform in NEON. Each pass does up to three stages across eight registers,
 * and the first also does the two inside a register, so 1024 points take three passes. */
#include "hadamard/kernels.h"

#include <arm_neon.h>

enum { LANES = 4, VECTORS = 8 };

/* The butterflies between the lanes of one vector. Multiplying by ±1 is exact, so each fused
 * multiply-add rounds just as a sum or a difference does. */
TK_INLINE float32x4_t butterflies_in_vector(float32x4_t v)
{
    v = vfmaq_f32(vrev64q_f32(v), v, (float32x4_t){1, -1, 1, -1});
    return vfmaq_f32(vextq_f32(v, v, 2), v, (float32x4_t){1, 1, -1, -1});
}

TK_INLINE float32x4_t times_signs(float32x4_t v, const float *signs, size_t at)
{
    return signs ? vmulq_f32(v, vld1q_f32(signs + at)) : v;
}

/* Does the butterflies among `count` vectors that lie `stride` apart, all through the block, and
 * scales the results. */
TK_INLINE void pass(const float *in, const float *before, size_t size, size_t stride, size_t count,
                    float scale, const float *after, float *out)
{
    for (size_t run = 0; run < size; run += count * stride) {
        for (size_t at = run; at < run + stride; at += LANES) {
            float32x4_t v[VECTORS];
#pragma GCC unroll 8
            for (size_t i = 0; i < count; i++) {
                v[i] = times_signs(vld1q_f32(in + at + i * stride), before, at + i * stride);
                v[i] = stride == LANES ? butterflies_in_vector(v[i]) : v[i];
            }
#pragma GCC unroll 3
            for (size_t bit = 1; bit < count; bit *= 2) {
#pragma GCC unroll 4
                for (size_t pair = 0; pair < count / 2; pair++) {
                    size_t i = 2 * pair - pair % bit;
                    float32x4_t difference = vsubq_f32(v[i], v[i + bit]);
                    v[i] = vaddq_f32(v[i], v[i + bit]);
                    v[i + bit] = difference;
                }
            }
#pragma GCC unroll 8
            for (size_t i = 0; i < count; i++)
                vst1q_f32(out + at + i * stride,
                          times_signs(vmulq_n_f32(v[i], scale), after, at + i * stride));
        }
    }
}

void tk_transform_neon(const float *in, const float *before, size_t size, float scale,
                       const float *after, float *out)
{
    size_t done = LANES * VECTORS;
    if (size <= done) {
        tk_transform_scalar(in, before, size, scale, after, out);
        return;
    }
    pass(in, before, size, LANES, VECTORS, 1, NULL, out);
    for (; size / done > VECTORS; done *= VECTORS)
        pass(out, NULL, size, done, VECTORS, 1, NULL, out);

    if (size / done == 8)
        pass(out, NULL, size, done, 8, scale, after, out);
    else if (size / done == 4)
        pass(out, NULL, size, done, 4, scale, after, out);
    else
        pass(out, NULL, size, done, 2, scale, after, out);
}
