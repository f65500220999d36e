/* The 256-bit integer kernels that AVX2 and VNNI share. quant/matmul/products.h explains bands and
 * quads, and products.c there defines the results.
 *
 * One set of functions unpacks a block of eight rows into vectors of quads. A `sink` takes each
 * vector, and either stores it for GEMM or multiplies it at once for GEMV. All is inlined, so the
 * choice costs nothing. A "word" here is four stored bytes of a row.
 *
 * The including file supplies the multiplication: start_sums initializes the accumulators, add_quad
 * adds the products of one vector of quads, and widen and widen_times give each row's sum in 32
 * bits. */
#include "quant/matmul/products.h"
#include "quant/x86/avx2.h"

KERNEL TK_INLINE __m256 add_block(__m256 totals, __m256i sums, __m256 scales, const tk_q8_block *x)
{
    return _mm256_fmadd_ps(_mm256_cvtepi32_ps(sums),
                           _mm256_mul_ps(scales, _mm256_set1_ps(x->scale)), totals);
}

/* Where unpacked quads go: into `quads` if it `stores`, and otherwise, times `values`, into
 * `sums`. */
typedef struct sink {
    tk_format format;
    bool stores;
    int8_t (*quads)[TK_BAND][4];
    const int8_t *values;
    __m256i sums[2];
} sink;

KERNEL TK_INLINE void emit(sink *to, size_t quad, __m256i codes)
{
    if (to->stores)
        store256(to->quads[quad], codes);
    else
        to->sums[quad % 2] =
            add_quad(to->format, to->sums[quad % 2], codes, broadcast_quad(to->values + 4 * quad));
}

/* Loads the scales of eight plain rows through the scalar units, which are otherwise idle. */
KERNEL TK_INLINE __m256 gather_scales(const uint8_t *from, size_t row_size)
{
    uint64_t halves[2] = {0};
#pragma GCC unroll 8
    for (size_t r = 0; r < TK_BAND; r++) {
        halves[r / 4] |= (uint64_t)tk_load16(from + r * row_size) << 16 * (r % 4);
        __asm__("" : "+r"(halves[r / 4])); /* or the compiler vectorizes it */
    }
    return _mm256_cvtph_ps(_mm_set_epi64x((long long)halves[1], (long long)halves[0]));
}

KERNEL TK_INLINE void emit_word(sink *to, size_t word, __m256i bytes)
{
    if (to->format == TK_FORMAT_Q8_0) {
        emit(to, word, bytes);
        return;
    }
#pragma GCC unroll 4
    for (size_t n = 0; n < 4; n++)
        emit(to, tk_input_slot(tk_format_about(to->format), 16 * word + n) / 4,
             _mm256_and_si256(_mm256_srli_epi16(bytes, 2 * (int)n), _mm256_set1_epi8(3)));
}

/* PQ2_0, Q2_0 and Q8_0: a scale, then words of codes. Returns the scales. */
KERNEL TK_INLINE __m256 unpack_words(sink *to, bool interleaved, const uint8_t *block,
                                     size_t row_size)
{
#pragma GCC unroll 2
    for (size_t at = 0; at < tk_format_about(to->format).bytes - 2U; at += 16) {
        __m256i words[4];
        if (!interleaved)
            transpose_words(block + 2 + at, row_size, words);
#pragma GCC unroll 4
        for (size_t i = 0; i < 4; i++)
            emit_word(to, at / 4 + i,
                      interleaved ? load256(block + (2 + at + 4 * i) * TK_BAND) : words[i]);
    }
    return interleaved ? _mm256_cvtph_ps(load128(block)) : gather_scales(block, row_size);
}

/* A base-3 byte is a fraction (see quant/codec/low_bit.c). With the byte at the top of 16 bits, the
 * high half of its product with 9 is its next two digits, as 3 × first + second. first_digit and
 * second_digit separate those by table. */
KERNEL TK_INLINE __m256i carry_out(__m256i low, __m256i high, short factor)
{
    return _mm256_packus_epi16(_mm256_mulhi_epu16(low, _mm256_set1_epi16(factor)),
                               _mm256_mulhi_epu16(high, _mm256_set1_epi16(factor)));
}

KERNEL TK_INLINE __m256i first_digit(__m256i pairs)
{
    return _mm256_shuffle_epi8(_mm256_setr_epi64x(0x0202010101000000, 2, 0x0202010101000000, 2),
                               pairs);
}

KERNEL TK_INLINE __m256i second_digit(__m256i pairs)
{
    return _mm256_shuffle_epi8(_mm256_setr_epi64x(0x0100020100020100, 2, 0x0100020100020100, 2),
                               pairs);
}

/* The five digits of a word's bytes go to quads `step` apart. */
KERNEL TK_INLINE void emit_digits(sink *to, size_t quad, size_t step, __m256i bytes)
{
    __m256i low = _mm256_unpacklo_epi8(_mm256_setzero_si256(), bytes);
    __m256i high = _mm256_unpackhi_epi8(_mm256_setzero_si256(), bytes);
#pragma GCC unroll 2
    for (size_t n = 0; n < 4;
         n += 2, low = multiply_words(low, 9), high = multiply_words(high, 9)) {
        __m256i pairs = carry_out(low, high, 9);
        emit(to, quad + n * step, first_digit(pairs));
        emit(to, quad + (n + 1) * step, second_digit(pairs));
    }
    emit(to, quad + 4 * step, carry_out(low, high, 3));
}

/* The 8x2 layout has two bytes of each row in turn. This joins two such rounds into words. */
KERNEL TK_INLINE __m256i join_rounds(const uint8_t *from)
{
    const __m256i order = _mm256_broadcastsi128_si256(
        _mm_setr_epi8(0, 1, 8, 9, 2, 3, 10, 11, 4, 5, 12, 13, 6, 7, 14, 15));
    return _mm256_shuffle_epi8(_mm256_permute4x64_epi64(load256(from), 0xD8), order);
}

/* PTQ1_0: runs of four words, two words and two bytes, then the scale. Returns the scales. */
KERNEL TK_INLINE __m256 unpack_digits(sink *to, bool interleaved, const uint8_t *block,
                                      size_t row_size)
{
    __m256i words[4], last;
    __m128i scales;
#pragma GCC unroll 6
    for (size_t i = 0; i < 6; i++) {
        if (!interleaved && i % 4 == 0) /* the second load ends with the block */
            transpose_words(block + 3 * i, row_size, words);
        emit_digits(to, i < 4 ? i : 16 + i, i < 4 ? 4 : 2,
                    interleaved ? join_rounds(block + (2 + 4 * i) * TK_BAND)
                                : words[i < 4 ? i : i - 3]);
    }
    if (interleaved) {
        last = _mm256_slli_epi16(_mm256_cvtepu8_epi16(load128(block + 26 * TK_BAND)), 8);
        scales = load128(block);
    } else {
        const __m256i widen = _mm256_broadcastsi128_si256(
            _mm_setr_epi8(-1, 0, -1, 1, -1, 4, -1, 5, -1, 8, -1, 9, -1, 12, -1, 13));
        __m256i tops = _mm256_srli_epi32(words[3], 16);
        last = _mm256_shuffle_epi8(words[3], widen);
        scales = _mm_packus_epi32(low_half(tops), high_half(tops));
    }
    __m256i pairs = carry_out(last, multiply_words(last, 9), 9);
    emit(to, 30, _mm256_unpacklo_epi16(first_digit(pairs), second_digit(pairs)));
    emit(to, 31, _mm256_unpackhi_epi16(first_digit(pairs), second_digit(pairs)));
    return _mm256_cvtph_ps(scales);
}

KERNEL TK_INLINE __m256 unpack_block(sink *to, bool interleaved, const tk_band *band, size_t b)
{
    const uint8_t *block = tk_block_of(band, to->format, interleaved, b);
    return to->format == TK_FORMAT_PTQ1_0 ? unpack_digits(to, interleaved, block, band->row_size)
                                          : unpack_words(to, interleaved, block, band->row_size);
}

KERNEL TK_INLINE __m256 add_unpacked(tk_format format, bool interleaved, const tk_band *band,
                                     size_t b, const tk_q8_block *x, __m256 totals)
{
    sink to = {format, false, NULL, x->values, {start_sums(format, x)}};
    __m256 scales = unpack_block(&to, interleaved, band, b);
    return add_block(totals, _mm256_add_epi32(widen(format, to.sums[0]), widen(format, to.sums[1])),
                     scales, x);
}

enum { TILE = TK_GEMM_COLUMNS * TK_GEMM_BANDS }; /* vectors: for each column, one for each band */

KERNEL TK_INLINE void add_offsets(tk_format format, const tk_unpacked_band *unpacked, size_t first,
                                  const void *const *columns, __m256 totals[TILE])
{
#pragma GCC unroll 1
    for (size_t b = first; b < first + tk_format_about(format).span; b++)
#pragma GCC unroll 8
        for (size_t i = 0; i < TILE; i++)
            totals[i] = _mm256_fmadd_ps(
                _mm256_load_ps(unpacked[i % TK_GEMM_BANDS].offsets[b]),
                _mm256_set1_ps(tk_q8_block_at(columns[i / TK_GEMM_BANDS], format, b)->minus_sum),
                totals[i]);
}

KERNEL TK_INLINE void add_integers(tk_format format, const tk_unpacked_band *unpacked, size_t b,
                                   const void *const *columns, __m256i wholes[TILE])
{
    size_t quads = tk_format_about(format).group / 4;
    const tk_q8_block *x[TK_GEMM_COLUMNS];
    __m256i tile[TILE];
#pragma GCC unroll 4
    for (size_t c = 0; c < TK_GEMM_COLUMNS; c++) {
        x[c] = tk_q8_block_at(columns[c], format, b);
        tile[2 * c] = tile[2 * c + 1] = start_sums(format, x[c]);
    }
#pragma GCC unroll 32
    for (size_t q = 0; q < quads; q++) {
        __m256i upper = load256(unpacked[0].quads[b * quads + q]);
        __m256i lower = load256(unpacked[1].quads[b * quads + q]);
#pragma GCC unroll 4
        for (size_t c = 0; c < TK_GEMM_COLUMNS; c++) {
            __m256i values = broadcast_quad(x[c]->values + 4 * q);
            tile[2 * c] = add_quad(format, tile[2 * c], upper, values);
            tile[2 * c + 1] = add_quad(format, tile[2 * c + 1], lower, values);
        }
    }
#pragma GCC unroll 8
    for (size_t i = 0; i < TILE; i++)
        wholes[i] =
            tk_format_about(format).span == 1
                ? widen(format, tile[i])
                : _mm256_add_epi32(
                      wholes[i],
                      widen_times(tile[i], load256(unpacked[i % TK_GEMM_BANDS].multiples[b])));
}

KERNEL TK_INLINE void gemm(tk_format format, const tk_unpacked_band *unpacked, size_t blocks,
                           const void *const *columns, tk_tile_sums *sums)
{
    tk_format_info info = tk_format_about(format);
    __m256 totals[TILE]; /* stores to `sums` could alias the operands */
    memcpy(totals, sums, sizeof totals);
    for (size_t first = 0; first < blocks; first += info.span) {
        __m256i wholes[TILE] = {0};
        if (info.has_offsets)
            add_offsets(format, unpacked, first, columns, totals);
#pragma GCC unroll 1
        for (size_t b = first; b < first + info.span; b++)
            add_integers(format, unpacked, b, columns, wholes);
#pragma GCC unroll 8
        for (size_t i = 0; i < TILE; i++)
            totals[i] = add_block(
                totals[i], wholes[i],
                _mm256_load_ps(tk_span_scales(&unpacked[i % TK_GEMM_BANDS], format, first)),
                tk_q8_block_at(columns[i / TK_GEMM_BANDS], format, first));
    }
    memcpy(sums, totals, sizeof totals);
}
