/* The float types, Q8_0 and measures of floats, in AVX2. */
#include "quant/codec/block32.h"
#include "quant/codec/half.h"
#include "quant/codec/kernels.h"
#include "quant/x86/avx2.h"

TK_AVX2 static void decode_f16(const uint8_t *in, size_t count, float *weights)
{
    size_t i = 0;
    for (; i + 8 <= count; i += 8)
        _mm256_storeu_ps(weights + i, _mm256_cvtph_ps(load128(in + 2 * i)));
    for (; i < count; i++)
        weights[i] = tk_half_to_float(tk_load16(in + 2 * i));
}

TK_AVX2 static void encode_f16(const float *weights, size_t count, uint8_t *out)
{
    size_t i = 0;
    for (; i + 8 <= count; i += 8)
        store128(out + 2 * i,
                 _mm256_cvtps_ph(_mm256_loadu_ps(weights + i), _MM_FROUND_TO_NEAREST_INT));
    for (; i < count; i++)
        tk_store16(out + 2 * i, tk_half_from_float(weights[i]));
}

TK_AVX2 static void encode_bf16(const float *weights, size_t count, uint8_t *out)
{
    size_t i = 0;
    for (; i + 8 <= count; i += 8) {
        __m256i bits = load256(weights + i);
        __m256i odd = _mm256_and_si256(_mm256_srli_epi32(bits, 16), _mm256_set1_epi32(1));
        __m256i rounded = _mm256_add_epi32(bits, _mm256_add_epi32(odd, _mm256_set1_epi32(0x7FFF)));
        __m256i quiet = _mm256_or_si256(bits, _mm256_set1_epi32(1 << 22));
        __m256i is_nan =
            _mm256_cmpgt_epi32(magnitude_bits(weights + i), _mm256_set1_epi32(TK_FLOAT_INFINITY));
        __m256i tops = _mm256_srli_epi32(_mm256_blendv_epi8(rounded, quiet, is_nan), 16);
        store128(out + 2 * i, _mm_packus_epi32(low_half(tops), high_half(tops)));
    }
    for (; i < count; i++)
        tk_store16(out + 2 * i, tk_bfloat_from_float(weights[i]));
}

TK_AVX2 static void decode_q8_0(const uint8_t *in, size_t blocks, float *weights)
{
    for (; blocks > 0; blocks--, in += 34, weights += 32) {
        __m256 d = broadcast_half(tk_load16(in));
        for (size_t j = 0; j < 32; j += 8)
            _mm256_storeu_ps(weights + j, _mm256_mul_ps(widen_to_floats(in + 2 + j), d));
    }
}

/* As roundf: add the float just under a half, away from zero, and truncate. */
TK_AVX2 static inline __m256i round_away(__m256 x)
{
    __m256 sign = _mm256_and_ps(x, _mm256_set1_ps(-0.0F));
    return _mm256_cvttps_epi32(
        _mm256_add_ps(x, _mm256_or_ps(sign, _mm256_set1_ps(0x1.fffffep-2F))));
}

TK_AVX2 static void encode_q8_0(const float *weights, size_t blocks, uint8_t *out)
{
    for (; blocks > 0; blocks--, out += 34, weights += 32) {
        __m256i top = _mm256_setzero_si256(), q[4];
        for (size_t j = 0; j < 32; j += 8)
            top = _mm256_max_epi32(top, magnitude_bits(weights + j));
        float d = first_float(horizontal_max(top)) / 127;
        __m256 inverse = _mm256_set1_ps(tk_inverse_scale(d));
        for (size_t i = 0; i < 4; i++)
            q[i] = round_away(_mm256_mul_ps(_mm256_loadu_ps(weights + 8 * i), inverse));
        tk_store16(out, narrow_to_half(d));
        store256(out + 2, narrow_to_bytes(q));
    }
}

TK_AVX2 static bool all_finite(const float *weights, size_t count)
{
    __m256i top = _mm256_setzero_si256();
    size_t i = 0;
    for (; i + 8 <= count; i += 8)
        top = _mm256_max_epi32(top, magnitude_bits(weights + i));
    bool finite = isfinite(first_float(horizontal_max(top)));
    for (; i < count; i++)
        finite = finite && isfinite(weights[i]);
    return finite;
}

/* A float's square is exact as a double, so fusing the addition changes no bit. */
TK_AVX2 static inline __m256d add_squares(__m256d sums, __m128 values)
{
    __m256d wide = _mm256_cvtps_pd(values);
    return _mm256_fmadd_pd(wide, wide, sums);
}

TK_AVX2 static tk_loss distance(const float *weights, const float *approximation, size_t count)
{
    __m256d errors[2] = {0}, signals[2] = {0};
    size_t i = 0;
    for (; i + TK_LANES <= count; i += TK_LANES) {
        for (size_t h = 0; h < 2; h++) {
            __m128 w = _mm_loadu_ps(weights + i + 4 * h);
            errors[h] =
                add_squares(errors[h], _mm_sub_ps(w, _mm_loadu_ps(approximation + i + 4 * h)));
            signals[h] = add_squares(signals[h], w);
        }
    }
    double error[TK_LANES], signal[TK_LANES];
    for (size_t h = 0; h < 2; h++) {
        _mm256_storeu_pd(error + 4 * h, errors[h]);
        _mm256_storeu_pd(signal + 4 * h, signals[h]);
    }
    return tk_distance_finish(weights + i, approximation + i, count - i, error, signal);
}

TK_AVX2 static inline double sum_floats(__m256 a, __m256 b)
{
    float lanes[8];
    double sum = 0;
    _mm256_storeu_ps(lanes, _mm256_add_ps(a, b));
    for (size_t i = 0; i < 8; i++)
        sum += lanes[i];
    return sum;
}

TK_AVX2 static bool round_to_f16(const float *weights, size_t count, uint8_t *out, tk_loss *loss)
{
    __m256 errors[2] = {0}, signals[2] = {0}, changed = _mm256_setzero_ps();
    for (size_t at = 0; at < count; at += 16) {
        for (size_t h = 0; h < 2; h++) {
            __m256 w = _mm256_loadu_ps(weights + at + 8 * h);
            __m128i halves = _mm256_cvtps_ph(w, _MM_FROUND_TO_NEAREST_INT);
            __m256 difference = _mm256_sub_ps(w, _mm256_cvtph_ps(halves));
            store128(out + 2 * (at + 8 * h), halves);
            changed = _mm256_or_ps(changed, difference);
            errors[h] = _mm256_fmadd_ps(difference, difference, errors[h]);
            signals[h] = _mm256_fmadd_ps(w, w, signals[h]);
        }
    }
    *loss = (tk_loss){sum_floats(errors[0], errors[1]), sum_floats(signals[0], signals[1])};
    __m256i bits = _mm256_castps_si256(changed);
    return _mm256_testz_si256(bits, bits) || (isfinite(loss->error) && loss->error > 0x1p-100);
}

void tk_codecs_add_floats_avx2(tk_codecs *codecs)
{
    codecs->decode[TK_F16] = decode_f16;
    codecs->encode[TK_F16] = encode_f16;
    codecs->encode[TK_BF16] = encode_bf16;
    codecs->decode[TK_Q8_0] = decode_q8_0;
    codecs->encode[TK_Q8_0] = encode_q8_0;
    codecs->all_finite = all_finite;
    codecs->distance = distance;
    codecs->round_to_f16 = round_to_f16;
}
