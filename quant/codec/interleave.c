/* The blocks at one position in a band of rows form a small matrix of chunks, and an interleaved
 * layout stores its transpose. One function, move_bands, walks that in either direction. It is
 * compiled for each shape (4 or 8 rows; chunks of 1, 2, 4 or 8 bytes), so that moving a chunk is
 * one load and one store. */
#include "quant/codec/codec.h"

#include "core/bytes.h"
#include "core/compute/cpu.h"

#include <assert.h>

typedef struct walk {
    const uint8_t *from;
    uint8_t *to;
    size_t size, row_size; /* in bytes, like the next three */
    size_t block, scale_at, codes_at;
    uint64_t flip; /* the layout's, in every byte */
} walk;

/* What must be constant in the inner loop. `scale` is the size of a scale in bytes. */
typedef struct shape {
    size_t rows, chunk, scale;
    bool from_plain, transposes;
} shape;

/* Transposes a 4 × 4 matrix of two-bit codes: within each 2 × 2 quarter, and then the quarters. */
TK_INLINE uint64_t transpose_codes(uint64_t codes)
{
    uint64_t delta = (codes ^ codes >> 6) & 0x00CC00CC;
    codes ^= delta | delta << 6;
    delta = (codes ^ codes >> 12) & 0x0000F0F0;
    return codes ^ (delta | delta << 12);
}

/* Moves one chunk of up to 8 bytes for each row of a band, between the two byte offsets. The chunks
 * are a row apart in plain order, and adjacent when interleaved. */
TK_INLINE void move_round(walk w, shape s, size_t plain, size_t interleaved, size_t size,
                          uint64_t flip)
{
#pragma GCC unroll 8
    for (size_t r = 0; r < s.rows; r++, plain += w.row_size, interleaved += size) {
        uint64_t bytes = 0;
        memcpy(&bytes, w.from + (s.from_plain ? plain : interleaved), size);
        bytes = s.transposes && size == 4 ? transpose_codes(bytes) : bytes ^ flip;
        memcpy(w.to + (s.from_plain ? interleaved : plain), &bytes, size);
    }
}

TK_INLINE void move_bands(walk w, shape s)
{
    size_t interleaved = 0;
    for (size_t band = 0; band < w.size; band += s.rows * w.row_size) {
        for (size_t block = band; block < band + w.row_size; block += w.block) {
            move_round(w, s, block + w.scale_at, interleaved, s.scale, 0);
            interleaved += s.rows * s.scale;
            for (size_t at = 0; at < w.block - s.scale;
                 at += s.chunk, interleaved += s.rows * s.chunk)
                move_round(w, s, block + w.codes_at + at, interleaved, s.chunk, w.flip);
        }
    }
}

TK_INLINE void specialize_chunk(walk w, shape s)
{
    if (s.chunk == 8)
        move_bands(w, (shape){s.rows, 8, s.scale, s.from_plain});
    else if (s.chunk == 4)
        move_bands(w, (shape){s.rows, 4, s.scale, s.from_plain});
    else if (s.chunk == 2)
        move_bands(w, (shape){s.rows, 2, s.scale, s.from_plain});
    else
        move_bands(w, (shape){s.rows, 1, s.scale, s.from_plain});
}

TK_INLINE void specialize_rows(walk w, shape s)
{
    if (s.rows == 8)
        specialize_chunk(w, (shape){8, s.chunk, s.scale, s.from_plain});
    else
        specialize_chunk(w, (shape){4, s.chunk, s.scale, s.from_plain});
}

TK_INLINE void move(const tk_layout *layout, const void *from, size_t width, size_t rows, void *to,
                    bool from_plain)
{
    const tk_type_info *info = tk_type_about(layout->type);
    assert(rows % layout->rows == 0 && width % info->group == 0);
    size_t row_size = tk_type_size(layout->type, width), scale = layout->type == TK_MXFP4 ? 1 : 2;
    walk w = {.from = from,
              .to = to,
              .size = rows * row_size,
              .row_size = row_size,
              .block = info->bytes,
              .scale_at = info->scale_at,
              .codes_at = info->scale_at == 0 ? scale : 0,
              .flip = layout->flip * 0x0101010101010101U};
    if (layout->is_transposed)
        move_bands(w, (shape){8, 4, 2, from_plain, true});
    else if (scale == 1)
        specialize_rows(w, (shape){layout->rows, layout->chunk, 1, from_plain});
    else
        specialize_rows(w, (shape){layout->rows, layout->chunk, 2, from_plain});
}

void tk_interleave(const tk_layout *layout, const void *plain, size_t width, size_t rows,
                   void *interleaved)
{
    move(layout, plain, width, rows, interleaved, true);
}

void tk_deinterleave(const tk_layout *layout, const void *interleaved, size_t width, size_t rows,
                     void *plain)
{
    move(layout, interleaved, width, rows, plain, false);
}
