/* The lookup tables of quant/matmul/tables.h in AVX2, and the offsets into them. */
#include "quant/x86/avx2.h"
#include "quant/x86/lanes_avx2.h"

#include "quant/matmul/tables.h"

/* For each row's quad of codes a, b, c and d, the byte offset of entry 27a + 9b + 3c + d. */
KERNEL TK_INLINE __m256i offsets_of(__m256i codes)
{
    return _mm256_madd_epi16(_mm256_maddubs_epi16(codes, _mm256_set1_epi32(0x0103091B)),
                             _mm256_set1_epi16(sizeof(shorts[VECTORS])));
}

KERNEL static bool to_offsets(const tk_unpacked_band *unpacked, size_t count,
                              tk_table_offsets *offsets, size_t stride)
{
    __m256i highest = _mm256_setzero_si256();
    for (size_t quad = 0; quad < count / 4; quad += TABLES, offsets += stride) {
        __m256i pairs[2];
#pragma GCC unroll 2
        for (size_t i = 0; i < 2; i++) {
            __m256i first = load256(unpacked->quads[quad + 2 * i]),
                    second = load256(unpacked->quads[quad + 2 * i + 1]);
            highest = _mm256_max_epu8(highest, _mm256_max_epu8(first, second));
            pairs[i] =
                _mm256_or_si256(offsets_of(first), _mm256_slli_epi32(offsets_of(second), 16));
        }
        __m256i low = _mm256_unpacklo_epi32(pairs[0], pairs[1]),
                high = _mm256_unpackhi_epi32(pairs[0], pairs[1]);
        store256(offsets, _mm256_permute2x128_si256(low, high, 0x20));
        store256(offsets + TK_BAND / 2, _mm256_permute2x128_si256(low, high, 0x31));
    }
    return _mm256_movemask_epi8(_mm256_cmpeq_epi8(highest, _mm256_set1_epi8(3))) == 0;
}

void tk_products_add_tables_avx2(tk_products *products)
{
    products->tables = (tk_table_kernels){to_offsets, look_up};
}
