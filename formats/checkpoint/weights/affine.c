/* MLX's packs: a weight is scale × code + bias, and a row's codes are one stream of bits, lowest
 * first. Where every group is symmetric, the code bytes are those of a low-bit type as they stand.
 */
#include "formats/checkpoint/weights/matrix.h"

#include "quant/codec/codec.h"
#include "quant/codec/half.h"

#include <inttypes.h>

enum { GROUPS = 2048, CODE_BYTES = 1 << 16 }; /* the most that are read at once */

typedef struct groups {
    size_t count;
    float scales[GROUPS], biases[GROUPS];
    uint16_t steps[GROUPS]; /* the scales of the low-bit type */
    bool is_symmetric;      /* and so has those */
} groups;

static bool read_floats(const tk_stored_matrix *m, uint64_t first, groups *g, tk_report *report)
{
    return tk_region_read(&m->scales, first, g->count, g->scales, report) &&
           tk_region_read(&m->biases, first, g->count, g->biases, report);
}

/* The usual case needs no floats: the scales are the steps, and each bias has the other sign. */
static bool read_halves(const tk_stored_matrix *m, uint64_t first, groups *g, tk_report *report)
{
    uint16_t biases[GROUPS], differ = 0;
    if (!tk_region_bytes(&m->scales, first, g->count, g->steps, report) ||
        !tk_region_bytes(&m->biases, first, g->count, biases, report))
        return false;
    for (size_t i = 0; i < g->count; i++)
        differ |=
            (uint16_t)((g->steps[i] ^ biases[i] ^ TK_HALF_SIGN) | !tk_half_is_finite(g->steps[i]));
    g->is_symmetric = !differ;
    return true;
}

/* Finds each group's scale d in the low-bit type, where two bits stand for -d, 0, d and 2d, and one
 * bit for -d and d. They are symmetric if every bias is -d, and F16 holds every d exactly. */
static bool read_steps(const tk_stored_matrix *m, uint64_t first, groups *g, tk_report *report)
{
    bool has_halves = m->bits == 2 && m->scales.type == TK_F16 && m->biases.type == TK_F16;
    if (has_halves && !read_halves(m, first, g, report))
        return false;
    if (has_halves && g->is_symmetric)
        return true;
    if (!read_floats(m, first, g, report))
        return false;
    float factor = m->bits == 1 ? 0.5F : 1;
    unsigned differ = 0;
    for (size_t i = 0; i < g->count; i++) {
        g->scales[i] *= factor;
        differ |= g->scales[i] != -g->biases[i];
    }
    g->is_symmetric =
        !differ &&
        tk_encode(TK_F16, TK_METHOD_EXACT, g->scales, NULL, g->count, g->steps).error == 0;
    return true;
}

static void expand(const tk_stored_matrix *m, const groups *g, const uint8_t *codes, float *weights)
{
    for (size_t i = 0, bit = 0; i < g->count; i++) {
        for (size_t j = 0; j < m->group; j++, bit += m->bits) {
            unsigned code = (unsigned)tk_load16(codes + bit / 8) >> bit % 8 & ((1U << m->bits) - 1);
            *weights++ = g->scales[i] * (float)code + g->biases[i];
        }
    }
}

/* A group has 16 or 32 bytes of codes, so two copies of a constant size cover them. */
static void make_blocks(const groups *g, const uint8_t *codes, size_t size, uint8_t *blocks)
{
    for (size_t i = 0, count = g->count; i < count; i++, codes += size, blocks += 2 + size) {
        tk_store16(blocks, g->steps[i]);
        memcpy(blocks + 2, codes, 16);
        memcpy(blocks + 2 + size - 16, codes + size - 16, 16);
    }
}

/* MLX has neighbours in one byte, and Q4_1 weights 16 apart. */
static void make_q4_1(const groups *g, const uint8_t *codes, uint8_t *blocks)
{
    for (size_t i = 0; i < g->count; i++, codes += 16, blocks += 20) {
        tk_store16(blocks, tk_half_from_float(g->scales[i]));
        tk_store16(blocks + 2, tk_half_from_float(g->biases[i]));
        tk_spread_nibbles(codes, blocks + 4);
    }
}

static bool read_rows(tk_stored_matrix *m, uint64_t first, size_t count, void *rows,
                      tk_report *report)
{
    uint64_t in_row = m->extent.width / m->group, end = (first + count) * in_row;
    size_t size = m->group * m->bits / 8;
    uint8_t codes[CODE_BYTES + 1], *out = rows;
    groups g;
    for (uint64_t at = first * in_row; at < end; at += g.count) {
        g.count = tk_min(end - at, tk_min(GROUPS, CODE_BYTES / size));
        if (!(tk_type_is_low_bit(m->type) ? read_steps : read_floats)(m, at, &g, report) ||
            !tk_file_read(m->weights.file, m->weights.position + at * size, codes, g.count * size,
                          report))
            return false;
        codes[g.count * size] = 0;
        if (m->type == TK_F32)
            expand(m, &g, codes, (float *)(void *)out);
        else if (m->type == TK_Q4_1)
            make_q4_1(&g, codes, out);
        else if (g.is_symmetric)
            make_blocks(&g, codes, size, out);
        else
            return TK_FAIL(
                report, "checkpoint.not_ternary", tk_nowhere(),
                "Some groups in %s are not symmetric, though the first of their matrix are. Open "
                "the whole model, not just its header, to read them as floats.",
                tk_file_path(m->scales.file));
        out += tk_type_size(m->type, g.count * m->group);
    }
    return true;
}

static bool choose_type(const tk_checkpoint *c, tk_stored_matrix *m)
{
    m->type = m->bits == 2 && m->group == 128   ? TK_PQ2_0
              : m->bits == 2 && m->group == 64  ? TK_Q2_0
              : m->bits == 1 && m->group == 128 ? TK_Q1_0
                                                : TK_F32;
    uint64_t end = m->extent.planes * m->extent.rows * (m->extent.width / m->group);
    groups g;
    for (uint64_t at = 0; m->type != TK_F32 && at < (c->header_only ? 1 : end); at += g.count) {
        g.count = tk_min(end - at, GROUPS);
        if (!read_steps(m, at, &g, c->report))
            return false;
        m->type = g.is_symmetric ? m->type : TK_F32;
    }
    return true;
}

/* The shapes give the bits and the group, whatever the config says of this module. */
bool tk_matrix_open_affine(tk_checkpoint *c, const char *module, const tk_stored *codes,
                           tk_stored_matrix *m)
{
    const tk_stored *scales = tk_checkpoint_find(c, module, ".scales"), *biases;
    tk_extent packed = m->extent, grouped = m->extent;
    uint64_t width = m->extent.width;
    packed.width = codes->rank ? codes->shape[codes->rank - 1] : 1;
    grouped.width = scales && scales->rank ? scales->shape[scales->rank - 1] : 1;
    if (!tk_require_shape(c, codes, packed) ||
        !(scales = tk_require_floats(c, module, ".scales", grouped)) ||
        !(biases = tk_require_floats(c, module, ".biases", grouped)))
        return false;
    uint64_t bits = packed.width * 32 / width, group = grouped.width ? width / grouped.width : 0;
    if (bits * width != packed.width * 32 || bits < 1 || bits > 8 ||
        group * grouped.width != width || (group != 32 && group != 64 && group != 128))
        return TK_FAIL(c->report, "checkpoint.shape", tk_at_tensor(codes->name),
                       "%s has %" PRIu64 " words and %" PRIu64
                       " scales in a row, which is no packing of the %" PRIu64
                       " weights that the config calls for. Get the two from one place.",
                       codes->name, packed.width, grouped.width, width);
    m->read = read_rows;
    m->scales = scales->region;
    m->biases = biases->region;
    m->bits = (unsigned)bits;
    m->group = (unsigned)group;
    /* A block beside a pack stays as small as it is. A whole model is converted anyway. */
    if (tk_starts_with(module, TK_MTP_FOLDER) && bits == 4 && group == 32 &&
        m->scales.type == TK_F16 && m->biases.type == TK_F16) {
        m->type = TK_Q4_1;
        return true;
    }
    return choose_type(c, m);
}
