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

TK_AVX2 TK_INLINE void quantize_block(const float *inputs, tk_format_info info, tk_q8_block *out)
{
    __m256i largest = _mm256_setzero_si256(), sums = largest;
    for (size_t j = 0; j < info.group; j += 8)
        largest = _mm256_max_epi32(largest, magnitude_bits(inputs + j));
    float peak = first_float(horizontal_max(largest));
    *out = (tk_q8_block){peak / 127};
    if (!tk_can_quantize(peak)) {
        memset(out->values, 0, info.group);
        return;
    }
    for (size_t j = 0; j < info.group; j += 32) {
        __m256i values[4];
#pragma GCC unroll 4
        for (size_t i = 0; i < 4; i++) {
            values[i] = _mm256_cvtps_epi32(_mm256_loadu_ps(inputs + j + 8 * i) * (127 / peak));
            sums = _mm256_sub_epi32(sums, values[i]);
        }
        if (info.is_strided)
            store_strided(narrow_to_bytes(values), info.group / 4, out->values + j / 4);
        else
            store256(out->values + j, narrow_to_bytes(values));
    }
    __m128i four = _mm_add_epi32(low_half(sums), high_half(sums));
    four = _mm_add_epi32(four, _mm_shuffle_epi32(four, 0x4E));
    out->bias[0] = (int16_t)(_mm_cvtsi128_si32(four) + _mm_extract_epi32(four, 1));
}

TK_AVX2 static void quantize_column(tk_format format, const float *inputs, size_t width,
                                    void *column)
{
    tk_format_info info = tk_format_about(format);
    for (size_t b = 0; b < width / info.group; b++)
        quantize_block(inputs + b * info.group, info,
                       (tk_q8_block *)tk_q8_block_at(column, format, b));
}

void tk_products_add_quantize_avx2(tk_products *products)
{
    products->quantize = quantize_column;
}
