/* Arithmetic between a group's floats and its levels, in AVX2. */
#include "quant/codec/half.h"
#include "quant/codec/kernels.h"
#include "quant/x86/avx2.h"

#include <math.h>

TK_AVX2 static void expand(const int8_t *levels, const uint16_t *scales, size_t group,
                           size_t groups, float *weights)
{
    for (size_t g = 0; g < groups; g++) {
        __m256 scale = broadcast_half(scales[g]);
        for (size_t done = 0; done < group; done += 32, levels += 32, weights += 32)
            for (size_t j = 0; j < 32; j += 8)
                _mm256_storeu_ps(weights + j, _mm256_mul_ps(widen_to_floats(levels + j), scale));
    }
}

/* A group has only four possible weights, so two shuffles look up the low and high byte of each. */
TK_AVX2 static bool expand_f16(const int8_t *levels, const uint16_t *scales, size_t group,
                               size_t groups, uint8_t *out, double *signal)
{
    const __m256i low_bytes = _mm256_set1_epi32(0x06040200);
    const __m256i high_bytes = _mm256_set1_epi32(0x07050301);
    const __m256i square_of = _mm256_set1_epi32(0x04010001);
    __m256d squares = _mm256_setzero_pd();
    for (size_t g = 0; g < groups; g++) {
        if ((scales[g] & TK_HALF_MAGNITUDE) >= 0x7800) /* from 2^15, level +2 overflows */
            return false;
        __m256 scale = broadcast_half(scales[g]);
        __m256 values = _mm256_mul_ps(scale, _mm256_setr_ps(-1, 0, 1, 2, 0, 0, 0, 0));
        __m256i halves =
            _mm256_broadcastq_epi64(_mm256_cvtps_ph(values, _MM_FROUND_TO_NEAREST_INT));
        __m256i lows = _mm256_shuffle_epi8(halves, low_bytes);
        __m256i highs = _mm256_shuffle_epi8(halves, high_bytes), sums = _mm256_setzero_si256();
        for (size_t done = 0; done < group; done += 32, levels += 32, out += 64) {
            __m256i codes = _mm256_add_epi8(_mm256_permute4x64_epi64(load256(levels), 0xD8),
                                            _mm256_set1_epi8(1));
            __m256i low = _mm256_shuffle_epi8(lows, codes),
                    high = _mm256_shuffle_epi8(highs, codes);
            store256(out, _mm256_unpacklo_epi8(low, high));
            store256(out + 32, _mm256_unpackhi_epi8(low, high));
            sums = _mm256_add_epi8(sums, _mm256_shuffle_epi8(square_of, codes));
        }
        sums = _mm256_sad_epu8(sums, _mm256_setzero_si256());
        __m128 counts = _mm_cvtepi32_ps(_mm_packs_epi32(low_half(sums), high_half(sums)));
        __m256d wide = _mm256_cvtps_pd(_mm256_castps256_ps128(scale));
        squares = _mm256_fmadd_pd(_mm256_cvtps_pd(counts), _mm256_mul_pd(wide, wide), squares);
    }
    double lanes[4];
    _mm256_storeu_pd(lanes, squares);
    *signal += lanes[0] + lanes[1] + lanes[2] + lanes[3];
    return true;
}

TK_AVX2 static inline uint64_t sum_bytes(__m256i bytes)
{
    __m256i sums = _mm256_sad_epu8(bytes, _mm256_setzero_si256());
    __m128i two = _mm_add_epi64(low_half(sums), high_half(sums));
    return (uint64_t)(_mm_cvtsi128_si64(two) + _mm_extract_epi64(two, 1));
}

/* A tile has 128 vectors, so counters of one byte do not overflow. */
TK_AVX2 static void tally(const int8_t *levels, size_t count, uint64_t counts[4])
{
    __m256i found[3] = {0};
    for (size_t j = 0; j < count; j += 32)
        for (int code = 0; code < 3; code++)
            found[code] =
                _mm256_sub_epi8(found[code], _mm256_cmpeq_epi8(load256(levels + j),
                                                               _mm256_set1_epi8((char)(code - 1))));
    counts[3] += count;
    for (int code = 0; code < 3; code++) {
        counts[code] += sum_bytes(found[code]);
        counts[3] -= sum_bytes(found[code]);
    }
}

/* Three tables give how often a nibble holds code 1, 2 and 3. Each byte adds at most 4, so
 * counters of one byte last for 63 vectors. */
TK_AVX2 static void tally_two_bit(const uint8_t *bytes, size_t size, uint64_t counts[4])
{
    static const uint8_t tables[3][16] = {{0, 1, 0, 0, 1, 2, 1, 1, 0, 1, 0, 0, 0, 1, 0, 0},
                                          {0, 0, 1, 0, 0, 0, 1, 0, 1, 1, 2, 1, 0, 0, 1, 0},
                                          {0, 0, 0, 1, 0, 0, 0, 1, 0, 0, 0, 1, 1, 1, 1, 2}};
    const __m256i nibble = _mm256_set1_epi8(15);
    size_t at = 0;
    while (at + 32 <= size) {
        __m256i found[3] = {0};
        size_t start = at;
        for (size_t end = tk_min(size, at + 63 * 32); at + 32 <= end; at += 32) {
            __m256i v = load256(bytes + at), low = _mm256_and_si256(v, nibble);
            __m256i high = _mm256_and_si256(_mm256_srli_epi16(v, 4), nibble);
            for (size_t i = 0; i < 3; i++) {
                __m256i table = _mm256_broadcastsi128_si256(load128(tables[i]));
                found[i] =
                    _mm256_add_epi8(found[i], _mm256_add_epi8(_mm256_shuffle_epi8(table, low),
                                                              _mm256_shuffle_epi8(table, high)));
            }
        }
        counts[0] += 4 * (at - start);
        for (size_t i = 0; i < 3; i++) {
            uint64_t sum = sum_bytes(found[i]);
            counts[i + 1] += sum;
            counts[0] -= sum;
        }
    }
    for (size_t pair = 4 * at; pair < 4 * size; pair++)
        counts[bytes[pair / 4] >> 2 * (pair % 4) & 3]++;
}

/* One pass: a group is ternary if its largest magnitude is also its smallest besides zero.
 * Subtracting 1 sends zero to the top of the unsigned order. */
TK_AVX2 static size_t take_ternary(const float *weights, size_t group, size_t groups,
                                   int8_t *levels, uint16_t *scales, double *signal)
{
    const __m256i one = _mm256_set1_epi32(1), ones = _mm256_set1_epi32(-1);
    for (size_t g = 0; g < groups; g++) {
        __m256i high = _mm256_setzero_si256(), low = ones, nonzero = high;
        for (size_t done = 0; done < group; done += 32, weights += 32, levels += 32) {
            __m256i signs[4];
            for (size_t i = 0; i < 4; i++) {
                __m256i magnitude = magnitude_bits(weights + 8 * i);
                high = _mm256_max_epi32(high, magnitude);
                low = _mm256_min_epu32(low, _mm256_sub_epi32(magnitude, one));
                signs[i] = _mm256_sign_epi32(magnitude, load256(weights + 8 * i));
            }
            __m256i bytes = _mm256_sign_epi8(_mm256_set1_epi8(1), narrow_to_bytes(signs));
            nonzero = _mm256_add_epi8(nonzero, _mm256_abs_epi8(bytes));
            store256(levels, bytes);
        }
        high = horizontal_max(high);
        __m256i below = _mm256_sub_epi32(high, one);
        __m256i level_with = _mm256_cmpeq_epi32(_mm256_min_epu32(low, below), below);
        float top = first_float(high);
        scales[g] = narrow_to_half(top);
        if (!_mm256_testc_si256(level_with, ones) || !tk_half_is_finite(scales[g]) ||
            _cvtsh_ss(scales[g]) != top)
            return g;
        *signal += (double)top * top * (int)sum_bytes(nonzero);
    }
    return groups;
}

TK_AVX2 static inline uint16_t least_word(__m256i words)
{
    return (uint16_t)_mm_cvtsi128_si32(
        _mm_minpos_epu16(_mm_min_epu16(low_half(words), high_half(words))));
}

/* In both F16 and BF16, the bits of magnitudes order as integers do. */
TK_AVX2 static size_t take_ternary_16(tk_type from, const uint8_t *in, size_t group, size_t groups,
                                      int8_t *levels, uint16_t *scales, double *signal)
{
    const __m256i one = _mm256_set1_epi16(1), ones = _mm256_set1_epi16(-1);
    double squares = *signal;
    size_t g = 0;
    for (; g < groups; g++) {
        __m256i high = _mm256_setzero_si256(), low = ones;
        int nonzero = 0;
        for (size_t done = 0; done < group; done += 32, in += 64, levels += 32) {
            __m256i signs[2];
            for (size_t i = 0; i < 2; i++) {
                __m256i bits = load256(in + 32 * i);
                __m256i magnitude = _mm256_and_si256(bits, _mm256_set1_epi16(TK_HALF_MAGNITUDE));
                high = _mm256_max_epu16(high, magnitude);
                low = _mm256_min_epu16(low, _mm256_sub_epi16(magnitude, one));
                signs[i] = _mm256_sign_epi16(magnitude, bits);
            }
            __m256i bytes =
                _mm256_sign_epi8(_mm256_set1_epi8(1), _mm256_packs_epi16(signs[0], signs[1]));
            nonzero +=
                __builtin_popcount((unsigned)_mm256_movemask_epi8(_mm256_slli_epi16(bytes, 7)));
            store256(levels, _mm256_permute4x64_epi64(bytes, 0xD8));
        }
        uint16_t top = (uint16_t)~least_word(_mm256_xor_si256(high, ones));
        scales[g] = from == TK_F16 ? top : narrow_to_half(tk_bfloat_to_float(top));
        double scale = _cvtsh_ss(scales[g]);
        if (least_word(low) != (uint16_t)(top - 1) || !tk_half_is_finite(scales[g]) ||
            (from != TK_F16 && scale != tk_bfloat_to_float(top)))
            break;
        squares += scale * scale * nonzero;
    }
    *signal = squares;
    return g;
}

TK_AVX2 static float peak(const float *weights, size_t count)
{
    /* As integers, positive floats order rightly and negative ones lose to 0. */
    __m256i high = _mm256_setzero_si256(), low = high;
    for (size_t j = 0; j < count; j += 8) {
        __m256i bits = load256(weights + j);
        high = _mm256_max_epi32(high, bits);
        low = _mm256_max_epi32(low, _mm256_xor_si256(bits, _mm256_set1_epi32(INT32_MIN)));
    }
    float up = first_float(horizontal_max(high)), down = first_float(horizontal_max(low));
    return up >= down ? up : -down;
}

/* -1 where a >= b, else 0. */
TK_AVX2 static inline __m256i at_least(__m256 a, __m256 b)
{
    return _mm256_castps_si256(_mm256_cmp_ps(a, b, _CMP_GE_OQ));
}

TK_AVX2 static tk_moments assign(const float *weights, size_t count, float inverse, int top,
                                 int8_t *levels)
{
    const __m256 to_two = _mm256_set1_ps(top == 2 ? 1.5F : NAN);
    __m256 sums[3] = {0};
    for (size_t j = 0; j < count; j += 32) {
        __m256i l[4];
        for (size_t i = 0; i < 4; i++) {
            __m256 t = _mm256_mul_ps(_mm256_loadu_ps(weights + j + 8 * i), _mm256_set1_ps(inverse));
            __m256i up = _mm256_add_epi32(at_least(t, _mm256_set1_ps(0.5F)), at_least(t, to_two));
            l[i] = _mm256_sub_epi32(at_least(_mm256_set1_ps(-0.5F), t), up);
            __m256 level = _mm256_cvtepi32_ps(l[i]);
            sums[0] = _mm256_add_ps(sums[0], _mm256_mul_ps(t, level));
            sums[1] = _mm256_add_ps(sums[1], _mm256_mul_ps(level, level));
            sums[2] = _mm256_add_ps(sums[2], _mm256_mul_ps(t, t));
        }
        store256(levels + j, narrow_to_bytes(l));
    }
    float lanes[3][TK_LANES];
    for (size_t i = 0; i < 3; i++)
        _mm256_storeu_ps(lanes[i], sums[i]);
    return tk_moments_from_lanes(lanes[0], lanes[1], lanes[2]);
}

void tk_codecs_add_groups_avx2(tk_codecs *codecs)
{
    codecs->expand = expand;
    codecs->expand_f16 = expand_f16;
    codecs->tally = tally;
    codecs->tally_two_bit = tally_two_bit;
    codecs->take_ternary = take_ternary;
    codecs->take_ternary_16 = take_ternary_16;
    codecs->peak = peak;
    codecs->assign = assign;
}
