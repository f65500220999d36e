/* The provider of a checkpoint's tensors: it puts rows and columns in GGUF's order as they are
 * read. */
#include "formats/checkpoint/weights/matrix.h"

#include "core/bytes.h"
#include "formats/i2_s.h"
#include "gguf/provider.h"
#include "quant/codec/codec.h"

#include <assert.h>
#include <stdlib.h>

enum { BATCH_BYTES = 1 << 16 };

typedef struct assembler {
    tk_provider provider;
    tk_assembly parts;
    tk_type type;
    uint64_t rows, width; /* of a plane */
} assembler;

static void change_values(const tk_assembly *parts, float *values, size_t count)
{
    for (size_t i = 0; parts->change && i < count; i++)
        values[i] = tk_transform_value(parts->change, values[i]);
    for (size_t i = 0; parts->factor != 0 && i < count; i++)
        values[i] *= parts->factor;
}

/* Reads rows that must be decoded to F32, or have their columns moved, or both. */
static bool rework_rows(const assembler *a, tk_stored_matrix *m, uint64_t first, size_t count,
                        uint8_t *out, tk_report *report)
{
    size_t size = tk_type_size(a->type, a->width), stored_size = tk_type_size(m->type, a->width);
    size_t batch = tk_min(tk_max(BATCH_BYTES / stored_size, 1), count);
    uint8_t *decoded = tk_alloc(1, size + batch * stored_size, report);
    bool ok = decoded != NULL;
    for (size_t row = 0; ok && row < count; row++, out += size) {
        uint8_t *stored = decoded + size + row % batch * stored_size;
        ok =
            row % batch != 0 || m->read(m, first + row, tk_min(batch, count - row), stored, report);
        if (ok && m->type != a->type)
            tk_decode(m->type, stored, a->width, (float *)(void *)decoded);
        if (ok)
            tk_move_columns(&a->parts.columns, TK_TO_GGUF, a->type, a->width, 1,
                            m->type != a->type ? decoded : stored, out);
    }
    free(decoded);
    return ok;
}

static bool make_rows(const tk_provider *provider, uint64_t first, size_t count, void *rows,
                      tk_report *report)
{
    const assembler *a = (const assembler *)provider;
    const tk_assembly *parts = &a->parts;
    uint8_t *out = rows;
    for (uint64_t at = first, length; at < first + count; at += length) {
        uint64_t plane = at / a->rows, row = at % a->rows;
        tk_stored_matrix *m = &parts->matrices[parts->count > 1 ? plane : 0];
        tk_segment segment = tk_order_at(&parts->rows, row);
        uint64_t source = segment.place + (parts->count > 1 ? 0 : plane * m->extent.rows);
        length = tk_min(tk_min(segment.length, a->rows - row), first + count - at);
        if (m->type == a->type && !parts->columns.shuffle
                ? !m->read(m, source, length, out, report)
                : !rework_rows(a, m, source, length, out, report))
            return false;
        out += tk_type_size(a->type, length * a->width);
    }
    change_values(parts, rows, count * a->width);
    return true;
}

static bool read_tensor(const tk_tensor *tensor, uint64_t start, void *bytes, size_t size,
                        tk_report *report)
{
    const assembler *a = (const assembler *)tensor->provider;
    return tk_read_by_rows(&a->provider, make_rows, tk_type_size(a->type, a->width), start, bytes,
                           size, report);
}

/* The stored type if all planes share it, no value changes, and its blocks can move whole;
 * otherwise F32. */
static tk_type choose_type(const tk_assembly *parts)
{
    tk_type type = parts->matrices[0].type;
    bool needs_f32 =
        parts->needs_f32 || parts->change || parts->factor != 0 ||
        (parts->columns.shuffle && parts->columns.head % tk_type_about(type)->group != 0);
    for (size_t i = 1; i < parts->count; i++)
        needs_f32 |= parts->matrices[i].type != type;
    return needs_f32 ? TK_F32 : type;
}

bool tk_checkpoint_assemble(tk_checkpoint *c, const tk_tensor *shape, const tk_assembly *assembly)
{
    assert(assembly->count > 0);
    tk_arena *arena = tk_header_arena(c->header);
    assembler *a = tk_arena_alloc(arena, 1, sizeof *a, c->report);
    tk_tensor tensor = {tk_arena_copy(arena, shape->name, strlen(shape->name), c->report),
                        shape->rank, .count = 1, .file = c->folder};
    if (!a || !tensor.name)
        return false;
    for (uint32_t i = 0; i < TK_MAX_RANK; i++)
        tensor.count *= tensor.dims[i] = i < shape->rank ? shape->dims[i] : 1;
    *a = (assembler){
        {read_tensor}, *assembly, choose_type(assembly), tensor.dims[1], tensor.dims[0]};
    tensor.provider = &a->provider;
    tk_tensor_set_type(&tensor, a->type, NULL);
    bool is_bitnet = assembly->count == 1 && assembly->matrices[0].is_bitnet;
    return (!is_bitnet || tk_present_as_i2_s(arena, &tensor, c->report)) &&
           tk_header_add_tensor(c->header, &tensor, c->report);
}
