/* Codes of 4 bits, eight to a word and lowest first. A weight is (code − zero) × scale, with a zero
 * and a scale for each group of a row. The schemes differ in how they lay those out:
 *
 *                          codes           scales       zeros
 *     compressed-tensors   [out, in / 8]   [out, G]     [out / 8, G], or none for 8
 *     GPTQ                 [in / 8, out]   [G, out]     [G, out / 8]
 *     AWQ                  [in, out / 8]   [G, out]     [G, out / 8], in the order 0 2 4 6 1 3 5 7
 *
 * Where every zero is 8, and the groups are whole blocks in order, these are Q4_0's codes and
 * scales. Other matrices are read as F32, which holds them exactly. */
#include "formats/checkpoint/weights/matrix.h"

#include "core/bytes.h"
#include "quant/codec/codec.h"
#include "quant/codec/half.h"

#include <inttypes.h>
#include <stdlib.h>

enum { IN_WORD = 8, MIDDLE = 8, BLOCK = 32 };

/* Up to eight rows, whose zeros share words. */
typedef struct octet {
    uint64_t first;
    size_t count, groups;
    uint32_t *words, *zero_words, *group_of;
    float *scales, *stored_scales;
    uint8_t *codes; /* of one row */
} octet;

static size_t groups_of(const tk_stored_matrix *m)
{
    return tk_divide_up(m->extent.width, m->group);
}

static unsigned nibble_of_row(const tk_stored_matrix *m, uint32_t word, uint64_t row)
{
    size_t place = m->scheme == TK_AWQ ? row % IN_WORD / 2 + row % 2 * 4 : row % IN_WORD;
    return word >> 4 * place & 15;
}

static unsigned zero_at(const tk_stored_matrix *m, const octet *o, uint64_t row, size_t group)
{
    return !m->biases.file
               ? MIDDLE
               : (nibble_of_row(m, o->zero_words[group], row) + (m->scheme == TK_GPTQ)) & 15;
}

static bool read_words(const tk_region *region, uint64_t first, size_t count, uint32_t *words,
                       tk_report *report)
{
    return tk_file_read(region->file, region->position + first * sizeof *words, words,
                        count * sizeof *words, report);
}

static bool read_groups(const tk_stored_matrix *m, octet *o, tk_report *report)
{
    uint64_t rows = m->extent.rows, octets = tk_divide_up(rows, IN_WORD);
    if (m->scheme == TK_COMPRESSED)
        return tk_region_read(&m->scales, o->first * o->groups, o->count * o->groups, o->scales,
                              report) &&
               (!m->biases.file || read_words(&m->biases, o->first / IN_WORD * o->groups, o->groups,
                                              o->zero_words, report));
    if (!tk_region_columns(m, &m->scales, (tk_extent){1, o->groups, rows}, 0, o->first, o->count,
                           o->stored_scales, report))
        return false;
    tk_decode(m->scales.type, o->stored_scales, o->count * o->groups, o->scales);
    return tk_region_columns(m, &m->biases, (tk_extent){1, o->groups, octets}, 0,
                             o->first / IN_WORD, 1, o->zero_words, report);
}

static tk_extent code_extent(const tk_stored_matrix *m)
{
    uint64_t rows = m->extent.rows, width = m->extent.width, words = tk_divide_up(width, IN_WORD);
    return m->scheme == TK_COMPRESSED ? (tk_extent){1, rows, words}
           : m->scheme == TK_AWQ      ? (tk_extent){1, width, tk_divide_up(rows, IN_WORD)}
                                      : (tk_extent){1, words, rows};
}

static bool read_codes(const tk_stored_matrix *m, octet *o, tk_report *report)
{
    tk_extent stored = code_extent(m);
    if (m->scheme == TK_COMPRESSED)
        return read_words(&m->weights, o->first * stored.width, o->count * stored.width, o->words,
                          report);
    bool is_awq = m->scheme == TK_AWQ;
    return tk_region_columns(m, &m->weights, stored, 0, is_awq ? o->first / IN_WORD : o->first,
                             is_awq ? 1 : o->count, o->words, report);
}

static void unpack_row(const tk_stored_matrix *m, const octet *o, size_t index)
{
    size_t width = m->extent.width, words = tk_divide_up(width, IN_WORD);
    const uint8_t *bytes = (const uint8_t *)(o->words + index * words);
    uint8_t *restrict codes = o->codes;
    if (m->scheme == TK_AWQ) {
        unsigned shift = 4 * nibble_of_row(m, 0x76543210, o->first + index);
        for (size_t x = 0; x < width; x++)
            codes[x] = o->words[x] >> shift & 15;
        return;
    }
    for (size_t i = 0; i < words * sizeof(uint32_t); i++) {
        codes[2 * i] = bytes[i] & 15;
        codes[2 * i + 1] = bytes[i] >> 4;
    }
}

static bool is_q4_0(const tk_stored_matrix *m, const octet *o)
{
    bool fits = true;
    for (size_t i = 0; i < o->count; i++) {
        for (size_t g = 0; g < o->groups; g++) {
            float scale = o->scales[i * o->groups + g];
            fits &=
                zero_at(m, o, o->first + i, g) == MIDDLE &&
                (m->scales.type == TK_F16 || tk_half_to_float(tk_half_from_float(scale)) == scale);
        }
    }
    return fits;
}

static void make_blocks(const tk_stored_matrix *m, const octet *o, size_t index,
                        uint8_t *restrict out)
{
    for (size_t x = 0; x < m->extent.width; x += BLOCK, out += 2 + BLOCK / 2) {
        tk_store16(out, tk_half_from_float(o->scales[index * o->groups + x / m->group]));
        for (size_t j = 0; j < BLOCK / 2; j++)
            out[2 + j] = (uint8_t)(o->codes[x + j] | o->codes[x + j + BLOCK / 2] << 4);
    }
}

static void make_floats(const tk_stored_matrix *m, const octet *o, size_t index,
                        float *restrict out)
{
    const float *scales = o->scales + index * o->groups;
    float *zeros = o->stored_scales;
    for (size_t g = 0; g < o->groups; g++)
        zeros[g] = (float)zero_at(m, o, o->first + index, g);
    for (size_t x = 0; m->groups.file && x < m->extent.width; x++)
        out[x] = ((float)o->codes[x] - zeros[o->group_of[x]]) * scales[o->group_of[x]];
    for (size_t g = 0; !m->groups.file && g < o->groups; g++)
        for (size_t x = g * m->group; x < tk_min((g + 1) * m->group, m->extent.width); x++)
            out[x] = ((float)o->codes[x] - zeros[g]) * scales[g];
}

static bool read_group_of(const tk_stored_matrix *m, octet *o, tk_report *report)
{
    if (!read_words(&m->groups, 0, m->extent.width, o->group_of, report))
        return false;
    for (size_t x = 0; x < m->extent.width; x++)
        if (o->group_of[x] >= o->groups)
            return TK_FAIL(report, "checkpoint.shape",
                           tk_at_byte(m->groups.position + x * sizeof(uint32_t)),
                           "%s has a g_idx that names the group %" PRId32
                           ", where its matrix has %zu. Download it again.",
                           tk_file_path(m->groups.file), (int32_t)o->group_of[x], o->groups);
    return true;
}

/* The caller frees `words`, whatever this returns. */
static bool start_octets(const tk_stored_matrix *m, octet *o, tk_report *report)
{
    size_t width = tk_round_up(m->extent.width, IN_WORD), groups = groups_of(m);
    *o = (octet){.groups = groups,
                 tk_alloc(3 * width + (2 * IN_WORD + 1) * groups, sizeof(uint32_t), report)};
    if (!o->words)
        return false;
    o->group_of = o->words + width;
    o->zero_words = o->group_of + width;
    o->scales = (float *)(o->zero_words + groups);
    o->stored_scales = o->scales + IN_WORD * groups;
    o->codes = (uint8_t *)(o->stored_scales + IN_WORD * groups);
    return !m->groups.file || read_group_of(m, o, report);
}

static bool read_rows(tk_stored_matrix *m, uint64_t first, size_t count, void *rows,
                      tk_report *report)
{
    octet o;
    uint8_t *out = rows;
    bool ok = start_octets(m, &o, report);
    for (o.first = first; ok && o.first < first + count; o.first += o.count) {
        o.count = tk_min(first + count - o.first, IN_WORD - o.first % IN_WORD);
        ok = read_groups(m, &o, report) && read_codes(m, &o, report) &&
             (m->type == TK_F32 || is_q4_0(m, &o) ||
              TK_FAIL(
                  report, "checkpoint.shape", tk_nowhere(),
                  "Some groups in %s are not symmetric, though the first of their matrix are. Open "
                  "the whole model, not just its header, to read them as floats.",
                  tk_file_path(m->scales.file)));
        for (size_t i = 0; ok && i < o.count; i++, out += tk_type_size(m->type, m->extent.width)) {
            unpack_row(m, &o, i);
            if (m->type == TK_F32)
                make_floats(m, &o, i, (float *)(void *)out);
            else
                make_blocks(m, &o, i, out);
        }
    }
    free(o.words);
    return ok;
}

/* Forgets a g_idx that has the groups in order, too. */
static bool choose_type(const tk_checkpoint *c, tk_stored_matrix *m)
{
    octet o;
    bool ok = start_octets(m, &o, c->report), is_in_order = true;
    for (size_t x = 0; ok && m->groups.file && x < m->extent.width; x++)
        is_in_order &= o.group_of[x] == x / m->group;
    m->groups.file = is_in_order ? NULL : m->groups.file;
    bool fits = is_in_order && m->group % BLOCK == 0 && m->extent.width % BLOCK == 0;
    for (o.first = 0; ok && fits && o.first < (c->header_only ? 1 : m->extent.rows);
         o.first += o.count) {
        o.count = tk_min(m->extent.rows - o.first, IN_WORD);
        fits = (ok = read_groups(m, &o, c->report)) && is_q4_0(m, &o);
    }
    free(o.words);
    m->type = fits ? TK_Q4_0 : TK_F32;
    return ok;
}

typedef struct leaves {
    const char *codes, *scales, *zeros, *groups;
} leaves;

static const leaves *leaves_of(tk_scheme scheme)
{
    static const leaves packed = {".weight_packed", ".weight_scale", ".weight_zero_point",
                                  ".weight_g_idx"},
                        usual = {".qweight", ".scales", ".qzeros", ".g_idx"};
    return scheme == TK_COMPRESSED                                         ? &packed
           : scheme == TK_GPTQ || scheme == TK_GPTQ_V2 || scheme == TK_AWQ ? &usual
                                                                           : NULL;
}

const tk_stored *tk_find_four_bit_codes(const tk_checkpoint *c, const char *module)
{
    return leaves_of(c->scheme) ? tk_checkpoint_find(c, module, leaves_of(c->scheme)->codes) : NULL;
}

/* A module may have other groups than the config's, if they divide its rows. */
static unsigned find_group(const tk_checkpoint *c, const tk_stored *scales, tk_extent e)
{
    uint64_t count = scales && scales->region.type
                         ? scales->size / tk_type_size(scales->region.type, 1) / e.rows
                         : 0;
    uint64_t usual = c->block[1] ? c->block[1] : e.width;
    return (unsigned)(count == 0 || count == tk_divide_up(e.width, usual) || e.width % count != 0
                          ? usual
                          : e.width / count);
}

static bool take_words(tk_checkpoint *c, const char *module, const char *leaf, tk_extent extent,
                       tk_region *region)
{
    const tk_stored *array = tk_require_array(c, module, leaf, "I32", extent);
    if (array)
        *region = array->region;
    return array != NULL;
}

/* AutoGPTQ saves a bias of zeros for a matrix that has none. */
static bool pass_over_zeros(const tk_checkpoint *c, tk_stored *bias)
{
    bool is_zero = bias && bias->region.type;
    float values[256];
    for (uint64_t at = 0, end = is_zero ? bias->size / tk_type_size(bias->region.type, 1) : 0;
         is_zero && at < end; at += TK_COUNT(values)) {
        size_t count = tk_min(end - at, TK_COUNT(values));
        if (!tk_region_read(&bias->region, at, count, values, c->report))
            return false;
        for (size_t i = 0; i < count; i++)
            is_zero &= values[i] == 0;
    }
    if (is_zero)
        bias->is_taken = true;
    return true;
}

bool tk_matrix_open_four_bit(tk_checkpoint *c, const char *module, tk_stored_matrix *m)
{
    const leaves *leaf = leaves_of(c->scheme);
    bool is_by_rows = c->scheme == TK_COMPRESSED;
    m->read = read_rows;
    m->scheme = c->scheme;
    m->group = find_group(c, tk_checkpoint_find(c, module, leaf->scales), m->extent);
    uint64_t rows = m->extent.rows, octets = tk_divide_up(rows, IN_WORD), groups = groups_of(m);
    const tk_stored *scales =
        tk_require_floats(c, module, leaf->scales,
                          is_by_rows ? (tk_extent){1, rows, groups} : (tk_extent){1, groups, rows});
    if (!scales)
        return false;
    m->scales = scales->region;
    tk_checkpoint_take(c, module,
                       ".weight_shape"); /* the config and the other arrays say the same */
    bool has_zeros =
        !is_by_rows || c->has_zero_points || tk_checkpoint_find(c, module, leaf->zeros);
    bool has_groups = c->has_shuffled_groups || tk_checkpoint_find(c, module, leaf->groups);
    return take_words(c, module, leaf->codes, code_extent(m), &m->weights) &&
           (!has_zeros ||
            take_words(c, module, leaf->zeros,
                       is_by_rows ? (tk_extent){1, octets, groups} : (tk_extent){1, groups, octets},
                       &m->biases)) &&
           (!has_groups ||
            take_words(c, module, leaf->groups, (tk_extent){1, 1, m->extent.width}, &m->groups)) &&
           (is_by_rows || tk_matrix_use_columns(c, m)) && choose_type(c, m) &&
           pass_over_zeros(c, tk_checkpoint_find(c, module, ".bias"));
}
