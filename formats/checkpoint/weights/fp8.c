/* Matrices of E4M3 numbers, with a scale for the whole, for each row, or for each block of rows and
 * columns. Blocks at the edges may be smaller. They are read as F32. */
#include "formats/checkpoint/weights/matrix.h"

#include "core/bytes.h"
#include "quant/codec/codec.h"

#include <stdlib.h>

static tk_extent scale_extent(const tk_stored_matrix *m)
{
    return (tk_extent){m->extent.planes, tk_divide_up(m->extent.rows, m->group_rows),
                       tk_divide_up(m->extent.width, m->group)};
}

static bool read_rows(tk_stored_matrix *m, uint64_t first, size_t count, void *rows,
                      tk_report *report)
{
    tk_extent grid = scale_extent(m);
    size_t width = m->extent.width;
    float *scales = tk_alloc(1, grid.width * sizeof *scales + count * width, report), *out = rows;
    uint8_t *codes = scales ? (uint8_t *)(scales + grid.width) : NULL;
    bool ok = codes && tk_file_read(m->weights.file, m->weights.position + first * width, codes,
                                    count * width, report);
    if (ok)
        tk_decode(TK_F8_E4M3, codes, count * width, out);
    for (uint64_t row = first; ok && row < first + count; row++, out += width) {
        uint64_t within = row % m->extent.rows;
        if (row == first || within % m->group_rows == 0)
            ok = tk_region_read(&m->scales,
                                (row / m->extent.rows * grid.rows + within / m->group_rows) *
                                    grid.width,
                                grid.width, scales, report);
        for (size_t g = 0; g < grid.width; g++)
            for (size_t x = g * m->group; x < tk_min((g + 1) * m->group, width); x++)
                out[x] *= scales[g];
    }
    free(scales);
    return ok;
}

/* Both names of the scales multiply. Where the config has no blocks, or not for this module, their
 * number shows what they span. */
bool tk_matrix_open_fp8(tk_checkpoint *c, const char *module, const char *leaf, tk_stored_matrix *m)
{
    tk_label name = tk_label_format("%s_scale_inv", leaf),
             other = tk_label_format("%s_scale", leaf);
    if (c->scheme == TK_COMPRESSED || tk_checkpoint_find(c, module, other.text))
        name = other;
    const tk_stored *scales = tk_checkpoint_find(c, module, name.text);
    uint64_t count =
        scales && scales->region.type ? scales->size / tk_type_size(scales->region.type, 1) : 0;
    m->group_rows = c->block[0] ? c->block[0] : 1;
    m->group = (unsigned)(c->block[1] ? c->block[1] : m->extent.width);
    tk_extent grid = scale_extent(m);
    bool fits = count == grid.planes * grid.rows * grid.width;
    if (!fits && (count == grid.planes || count == grid.planes * m->extent.rows)) {
        m->group_rows = count == grid.planes ? m->extent.rows : 1;
        m->group = (unsigned)m->extent.width;
    }
    if (!(scales = tk_require_floats(c, module, name.text, scale_extent(m))))
        return false;
    m->read = read_rows;
    m->type = TK_F32;
    m->scales = scales->region;
    return true;
}
