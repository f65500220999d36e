/* The integer kernels that gain from 512 bits: GEMM, and GEMV on PTQ1_0. The rest are vnni.h's. */
#define KERNEL TK_AVX512_VNNI
#define DOT_BYTES _mm256_dpbusd_epi32
#include "quant/x86/vnni.h"

KERNEL TK_INLINE __m512i join(__m256i low, __m256i high)
{
    return _mm512_inserti64x4(_mm512_castsi256_si512(low), high, 1);
}

KERNEL TK_INLINE __m512 join_floats(const float *low, const float *high)
{
    return _mm512_castsi512_ps(join(load256(low), load256(high)));
}

/* Interleaves each two quads, so that a vector has eight adjacent weights of each row of a band. */
KERNEL static void pair_quads(tk_unpacked_band *unpacked, size_t count)
{
    const __m512i order = _mm512_setr_epi32(0, 8, 1, 9, 2, 10, 3, 11, 4, 12, 5, 13, 6, 14, 7, 15);
    for (size_t q = 0; q < count / 4; q += 2)
        _mm512_store_si512(unpacked->quads[q],
                           _mm512_permutexvar_epi32(order, _mm512_load_si512(unpacked->quads[q])));
}

/* Each row has two adjacent sums. This adds them, and puts both bands in one vector. */
KERNEL TK_INLINE __m512i join_sums(const __m512i bands[TK_GEMM_BANDS])
{
    const __m512i even =
        _mm512_setr_epi32(0, 2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30);
    return _mm512_add_epi32(_mm512_permutex2var_epi32(bands[0], even, bands[1]),
                            _mm512_permutex2var_epi32(
                                bands[0], _mm512_add_epi32(even, _mm512_set1_epi32(1)), bands[1]));
}

/* A broadcast of eight activations serves both bands, so eight products take six loads. Cores that
 * do two of either in a cycle are then bound by the products. */
KERNEL TK_INLINE void add_wide_block(tk_format format, const tk_unpacked_band *unpacked, size_t b,
                                     const void *const *columns, __m512i *wholes, __m512 *totals)
{
    tk_format_info info = tk_format_about(format);
    const tk_q8_block *x[TK_GEMM_COLUMNS];
    __m512i tile[TK_GEMM_COLUMNS][TK_GEMM_BANDS];
#pragma GCC unroll 4
    for (size_t c = 0; c < TK_GEMM_COLUMNS; c++) {
        x[c] = tk_q8_block_at(columns[c], format, b);
        tile[c][0] = tile[c][1] = _mm512_set1_epi64((uint32_t)first_sum(format, x[c]));
    }
#pragma GCC unroll 16
    for (size_t j = 0; j < info.group; j += 8) {
        const __m512i flip = _mm512_set1_epi8(format == TK_FORMAT_Q8_0 ? -128 : 0);
        __m512i upper = _mm512_load_si512(unpacked[0].quads[(b * info.group + j) / 4]) ^ flip;
        __m512i lower = _mm512_load_si512(unpacked[1].quads[(b * info.group + j) / 4]) ^ flip;
#pragma GCC unroll 4
        for (size_t c = 0; c < TK_GEMM_COLUMNS; c++) {
            __m512i eight = _mm512_set1_epi64((long long)tk_load64(x[c]->values + j));
            tile[c][0] = _mm512_dpbusd_epi32(tile[c][0], upper, eight);
            tile[c][1] = _mm512_dpbusd_epi32(tile[c][1], lower, eight);
        }
    }
    __m512i multiples = _mm512_srai_epi32(
        join(load256(unpacked[0].multiples[b]), load256(unpacked[1].multiples[b])), 16);
#pragma GCC unroll 4
    for (size_t c = 0; c < TK_GEMM_COLUMNS; c++) {
        __m512i sums = join_sums(tile[c]);
        wholes[c] =
            info.span > 1 ? _mm512_add_epi32(wholes[c], _mm512_mullo_epi32(sums, multiples)) : sums;
        if (info.has_offsets)
            totals[c] = _mm512_fmadd_ps(join_floats(unpacked[0].offsets[b], unpacked[1].offsets[b]),
                                        _mm512_set1_ps(x[c]->minus_sum), totals[c]);
    }
}

KERNEL TK_INLINE void wide_gemm(tk_format format, const tk_unpacked_band *unpacked, size_t blocks,
                                const void *const *columns, tk_tile_sums *sums)
{
    size_t span = tk_format_about(format).span;
    __m512 totals[TK_GEMM_COLUMNS];
    memcpy(totals, sums, sizeof totals);
    for (size_t first = 0; first < blocks; first += span) {
        __m512i wholes[TK_GEMM_COLUMNS] = {0};
#pragma GCC unroll 1
        for (size_t b = first; b < first + span; b++)
            add_wide_block(format, unpacked, b, columns, wholes, totals);
        __m512 scales = join_floats(tk_span_scales(&unpacked[0], format, first),
                                    tk_span_scales(&unpacked[1], format, first));
#pragma GCC unroll 4
        for (size_t c = 0; c < TK_GEMM_COLUMNS; c++)
            totals[c] = _mm512_fmadd_ps(_mm512_cvtepi32_ps(wholes[c]),
                                        scales * tk_q8_block_at(columns[c], format, first)->scale,
                                        totals[c]);
    }
    memcpy(sums, totals, sizeof totals);
}

/* Loads a PTQ1_0 block of eight rows as four vectors, each with eight bytes of every row. In the
 * fourth, only the first two bytes are digits. Returns the fp16 scales. */
KERNEL TK_INLINE __m128i load_plain_runs(const uint8_t *block, size_t row_size, __m512i runs[4])
{
    __m512i rows[4], halves[4];
#pragma GCC unroll 4
    for (size_t r = 0; r < 4; r++)
        rows[r] = join(_mm256_maskz_loadu_epi32(0x7F, block + 2 * r * row_size),
                       _mm256_maskz_loadu_epi32(0x7F, block + (2 * r + 1) * row_size));
#pragma GCC unroll 4
    for (size_t i = 0; i < 4; i++)
        halves[i] =
            _mm512_permutex2var_epi64(rows[i / 2 * 2],
                                      _mm512_add_epi64(_mm512_setr_epi64(0, 4, 8, 12, 1, 5, 9, 13),
                                                       _mm512_set1_epi64(i % 2 ? 2 : 0)),
                                      rows[i / 2 * 2 + 1]);
#pragma GCC unroll 2
    for (size_t i = 0; i < 2; i++) {
        runs[2 * i] = _mm512_shuffle_i32x4(halves[i], halves[2 + i], 0x44);
        runs[2 * i + 1] = _mm512_shuffle_i32x4(halves[i], halves[2 + i], 0xEE);
    }
    return _mm512_castsi512_si128(_mm512_permutexvar_epi16(
        _mm512_setr_epi64(0x000D000900050001, 0x001D001900150011, 0, 0, 0, 0, 0, 0), runs[3]));
}

KERNEL TK_INLINE __m128i load_interleaved_runs(const uint8_t *block, __m512i runs[4])
{
    static const uint16_t order[32] = {0, 8,  16, 24, 1, 9,  17, 25, 2, 10, 18, 26, 3, 11, 19, 27,
                                       4, 12, 20, 28, 5, 13, 21, 29, 6, 14, 22, 30, 7, 15, 23, 31};
    const __m512i rounds = _mm512_loadu_si512(order);
#pragma GCC unroll 3
    for (size_t i = 0; i < 3; i++)
        runs[i] =
            _mm512_permutexvar_epi16(rounds, _mm512_loadu_si512(block + (2 + 8 * i) * TK_BAND));
    runs[3] =
        _mm512_permutexvar_epi16(rounds, _mm512_broadcast_i32x4(load128(block + 26 * TK_BAND)));
    return load128(block);
}

/* Tripling a base-3 byte r carries out a digit and leaves the byte r′, so the digit is (3r − r′) /
 * 256. This is linear, so no digit need be extracted: sums[0] gets r × inputs, sums[1] gets r′ ×
 * inputs, and the caller combines them once per block. Returns r′. */
KERNEL TK_INLINE __m512i add_digits(__m512i sums[2], __m512i bytes, const int8_t *values)
{
    __m512i eight = _mm512_set1_epi64((long long)tk_load64(values));
    __m512i next = _mm512_add_epi8(_mm512_add_epi8(bytes, bytes), bytes);
    sums[0] = _mm512_dpbusd_epi32(sums[0], bytes, eight);
    sums[1] = _mm512_dpbusd_epi32(sums[1], next, eight);
    return next;
}

/* The last run's two bytes four times over, as they are after 0 to 3 triplings. */
KERNEL TK_INLINE __m512i repeat_last_run(__m512i run)
{
    const __m512i powers = _mm512_set1_epi64(0x001B000900030001);
    __m512i words = _mm512_shuffle_epi8(
        run, _mm512_broadcast_i32x4(_mm_set_epi64x(0x0908090809080908, 0x0100010001000100)));
    return _mm512_mask_blend_epi8(
        0xAAAAAAAAAAAAAAAA, _mm512_mullo_epi16(words, powers),
        _mm512_mullo_epi16(_mm512_and_si512(words, _mm512_set1_epi16(~0xFF)), powers));
}

KERNEL TK_INLINE void base3_gemv(bool interleaved, const tk_band *band, const void *column,
                                 float *sums)
{
    const tk_format format = TK_FORMAT_PTQ1_0;
    __m256 totals = _mm256_loadu_ps(sums);
    for (size_t b = 0; b < band->blocks; b++) {
        const tk_q8_block *x = tk_q8_block_at(column, format, b);
        const uint8_t *block = tk_block_of(band, format, interleaved, b);
        __m512i runs[4], parts[2][2] = {0};
        __m128i scales = interleaved ? load_interleaved_runs(block, runs)
                                     : load_plain_runs(block, band->row_size, runs);
        tk_prefetch_block(band, format, b);
#pragma GCC unroll 15
        for (size_t i = 0; i < 15; i++)
            runs[i % 3] =
                add_digits(parts[i % 2], runs[i % 3],
                           x->values + (i % 3 < 2 ? i / 3 * 16 + i % 3 * 8 : 80 + i / 3 * 8));
        add_digits(parts[1], repeat_last_run(runs[3]), x->values + 120);
        __m512i whole = _mm512_add_epi32(parts[0][0], parts[1][0]),
                rest = _mm512_add_epi32(parts[0][1], parts[1][1]);
        __m512i both =
            _mm512_add_epi32(_mm512_add_epi32(whole, whole), _mm512_sub_epi32(whole, rest));
        __m256i sum = _mm512_cvtepi64_epi32(_mm512_add_epi32(both, _mm512_srli_epi64(both, 32)));
        totals =
            add_block(totals, _mm256_add_epi32(_mm256_srai_epi32(sum, 8), start_sums(format, x)),
                      _mm256_cvtph_ps(scales), x);
    }
    _mm256_storeu_ps(sums, totals);
}

KERNEL static void gemv_ptq1_0(const tk_band *band, const void *column, float sums[TK_BAND])
{
    base3_gemv(false, band, column, sums);
}

KERNEL static void gemv_ptq1_0_8x2(const tk_band *band, const void *column, float sums[TK_BAND])
{
    base3_gemv(true, band, column, sums);
}

ALL_GEMMS(wide_gemm)

void tk_products_add_avx512_vnni(tk_products *products)
{
    products->arrange = pair_quads;
    add_gemms(products);
    add_gemvs(products, gemv_ptq1_0, gemv_ptq1_0_8x2);
}
