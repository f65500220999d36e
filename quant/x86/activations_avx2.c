/* Quantizing activations in AVX2. quant/matmul/products.c defines the result. */
#include "quant/matmul/products.h"
#include "quant/x86/avx2.h"

/* Stores 32 consecutive values in the order of tk_input_slot: eight in each of four runs. */
TK_AVX2 TK_INLINE void store_strided(__m256i bytes, size_t run_length, int8_t *to)
{
    const __m256i order = _mm256_broadcastsi128_si256(
        _mm_setr_epi8(0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15));
    int8_t runs[4][8];
    store256(runs, order_packed_dwords(_mm256_shuffle_epi8(bytes, order)));
    for (size_t n = 0; n < 4; n++)
        memcpy(to + n * run_length, runs[n], sizeof runs[n]);
}

/* Sums the values as vpmaddubsw does: the first two of each quad, and the last two. */
TK_AVX2 TK_INLINE void set_bias(tk_format_info info, tk_q8_block *out)
{
    __m128i sums = _mm_setzero_si128();
    for (size_t j = 0; j < info.group; j += 16)
        sums = _mm_add_epi16(sums, _mm_maddubs_epi16(_mm_set1_epi8(1), load128(out->values + j)));
    sums = _mm_add_epi16(sums, _mm_shuffle_epi32(sums, 0x4E));
    int both = _mm_cvtsi128_si32(_mm_add_epi16(sums, _mm_shuffle_epi32(sums, 0xB1)));
    tk_set_bias(out, info, (int16_t)both, both >> 16);
}

TK_AVX2 TK_INLINE float peak_of(const float *inputs, size_t count)
{
    __m256i largest = _mm256_setzero_si256();
    for (size_t j = 0; j < count; j += 8)
        largest = _mm256_max_epi32(largest, magnitude_bits(inputs + j));
    return first_float(horizontal_max(largest));
}

TK_AVX2 TK_INLINE void quantize_block(const float *inputs, float peak, tk_format_info info,
                                      tk_q8_block *out)
{
    out->scale = peak / 127;
    if (!tk_can_quantize(peak))
        memset(out->values, 0, info.group);
    for (size_t j = 0; j < info.group && tk_can_quantize(peak); j += 32) {
        __m256i values[4];
#pragma GCC unroll 4
        for (size_t i = 0; i < 4; i++) /* a block of 16 is taken twice */
            values[i] =
                _mm256_cvtps_epi32(_mm256_loadu_ps(inputs + j + 8 * i % info.group) * (127 / peak));
        if (info.is_strided)
            store_strided(narrow_to_bytes(values), info.group / 4, out->values + j / 4);
        else if (info.group == 16)
            store128(out->values, low_half(narrow_to_bytes(values)));
        else
            store256(out->values + j, narrow_to_bytes(values));
    }
    set_bias(info, out);
}

TK_AVX2 TK_INLINE void quantize_blocks(tk_format format, size_t group, const float *inputs,
                                       size_t width, void *column)
{
    tk_format_info info = tk_format_about(format);
    info.group = (uint8_t)group;
    info.is_strided &= group > 32;
    for (size_t first = 0; first < width / group; first += info.span) {
        float peak = peak_of(inputs + first * group, info.span * group);
        for (size_t b = first; b < first + info.span; b++)
            quantize_block(inputs + b * group, peak, info,
                           (tk_q8_block *)tk_q8_block_at(column, format, b));
    }
}

/* The short blocks gain from a loop whose length is a constant. */
TK_AVX2 static void quantize_column(tk_format format, const float *inputs, size_t width,
                                    void *column)
{
    size_t group = tk_format_about(format).group;
    if (group == 16)
        quantize_blocks(format, 16, inputs, width, column);
    else if (group == 32)
        quantize_blocks(format, 32, inputs, width, column);
    else
        quantize_blocks(format, group, inputs, width, column);
}

void tk_products_add_quantize_avx2(tk_products *products)
{
    products->quantize = quantize_column;
}
