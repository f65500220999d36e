/* Opening a module's arrays as a matrix, and reading matrices of plain floats. Each
 * packing has a file of its own. */
#include "formats/checkpoint/weights/matrix.h"

#include "core/bytes.h"
#include "quant/codec/codec.h"
#include "quant/source.h"

#include <assert.h>
#include <stdlib.h>

enum { SLICE = 4096 };

/* Drops the axes of 1, and returns how many are left. */
static size_t squeeze(const uint64_t *shape, size_t rank, uint64_t *rest)
{
    size_t kept = 0;
    for (size_t i = 0; i < rank; i++)
        if (shape[i] != 1)
            rest[kept++] = shape[i];
    return kept;
}

bool tk_require_shape(const tk_checkpoint *c, const tk_stored *array, tk_extent extent)
{
    uint64_t found[TK_MAX_RANK], wanted[3];
    size_t rank = squeeze((uint64_t[]){extent.planes, extent.rows, extent.width}, 3, wanted);
    return (squeeze(array->shape, array->rank, found) == rank &&
            memcmp(found, wanted, rank * sizeof *found) == 0) ||
           TK_FAIL(c->report, "checkpoint.shape", tk_at_tensor(array->name),
                   "%s has the shape [%s], where the %s calls for [%s]. The two are from different "
                   "models or editions: get them from one place.",
                   array->name, tk_sizes_label(array->shape, array->rank).text,
                   tk_checkpoint_guide(c), tk_sizes_label(wanted, rank).text);
}

static tk_stored *require(tk_checkpoint *c, const char *module, const char *leaf)
{
    tk_stored *array = tk_checkpoint_take(c, module, leaf);
    if (!array)
        tk_error(c->report, "checkpoint.tensor_missing", tk_at_tensor(module),
                 "%s lacks %s%s, which the %s calls for. Download the whole folder again.", c->path,
                 module, leaf, tk_checkpoint_guide(c));
    return array;
}

tk_stored *tk_require_floats(tk_checkpoint *c, const char *module, const char *leaf,
                             tk_extent extent)
{
    tk_stored *array = require(c, module, leaf);
    if (array && array->region.type == TK_UNKNOWN) {
        tk_error(c->report, "checkpoint.dtype", tk_at_tensor(array->name),
                 "%s is %s, and the config declares no packing that ternkit reads it by. Get the "
                 "edition in BF16, F16 or F32.",
                 array->name, array->dtype);
        return NULL;
    }
    return array && tk_require_shape(c, array, extent) ? array : NULL;
}

tk_stored *tk_require_array(tk_checkpoint *c, const char *module, const char *leaf,
                            const char *dtype, tk_extent extent)
{
    tk_stored *array = require(c, module, leaf);
    if (array && strcmp(array->dtype, dtype) != 0) {
        tk_error(c->report, "checkpoint.dtype", tk_at_tensor(array->name),
                 "%s is %s, where the config's packing has %s. Get the two from one place.",
                 array->name, array->dtype, dtype);
        return NULL;
    }
    return array && tk_require_shape(c, array, extent) ? array : NULL;
}

bool tk_region_bytes(const tk_region *r, uint64_t first, size_t count, void *bytes,
                     tk_report *report)
{
    return tk_file_read(r->file, r->position + tk_type_size(r->type, first), bytes,
                        tk_type_size(r->type, count), report);
}

bool tk_region_read(const tk_region *region, uint64_t first, size_t count, float *values,
                    tk_report *report)
{
    float stored[SLICE];
    for (size_t done = 0; done < count; done += SLICE) {
        size_t part = tk_min(count - done, SLICE);
        if (!tk_region_bytes(region, first + done, part, stored, report))
            return false;
        tk_decode(region->type, stored, part, values + done);
    }
    return true;
}

static bool read_floats(tk_stored_matrix *m, uint64_t first, size_t count, void *rows,
                        tk_report *report)
{
    return tk_region_bytes(&m->weights, first * m->extent.width, count * m->extent.width, rows,
                           report);
}

tk_stored_matrix *tk_matrices_new(const tk_checkpoint *c, size_t count)
{
    return tk_arena_alloc(tk_header_arena(c->header), count, sizeof(tk_stored_matrix), c->report);
}

tk_stored_matrix tk_matrix_of_floats(const tk_region *region, tk_extent extent)
{
    return (tk_stored_matrix){read_floats, region->type, extent, .weights = *region};
}

static bool read_items(const tk_table *table, uint64_t row, uint64_t first, size_t count,
                       void *items, tk_report *report)
{
    return tk_file_read(table->source,
                        table->start + (row * table->columns + first) * table->item_size, items,
                        count * table->item_size, report);
}

bool tk_matrix_use_columns(tk_checkpoint *c, tk_stored_matrix *matrix)
{
    c->columns = c->columns ? c->columns : tk_column_cache_new(c->lasting, c->report);
    return (matrix->columns = c->columns) != NULL;
}

bool tk_region_columns(const tk_stored_matrix *matrix, const tk_region *region, tk_extent extent,
                       uint64_t plane, uint64_t first, size_t count, void *columns,
                       tk_report *report)
{
    size_t size = region->type ? tk_type_size(region->type, 1) : sizeof(uint32_t);
    const tk_table table = {
        read_items,  region->file, region->position + plane * extent.rows * extent.width * size,
        extent.rows, extent.width, size};
    return tk_read_columns(matrix->columns, &table, first, count, columns, report);
}

static bool read_transposed(tk_stored_matrix *m, uint64_t first, size_t count, void *rows,
                            tk_report *report)
{
    const tk_extent *e = &m->extent, stored = {e->planes, e->width, e->rows};
    for (uint64_t at = first, part; at < first + count; at += part) {
        part = tk_min(first + count - at, e->rows - at % e->rows);
        if (!tk_region_columns(m, &m->weights, stored, at / e->rows, at % e->rows, part,
                               (uint8_t *)rows + tk_type_size(m->type, (at - first) * e->width),
                               report))
            return false;
    }
    return true;
}

bool tk_matrix_transpose(tk_checkpoint *c, tk_stored_matrix *matrix)
{
    assert(matrix->read == read_floats);
    matrix->extent = (tk_extent){matrix->extent.planes, matrix->extent.width, matrix->extent.rows};
    matrix->read = read_transposed;
    if (matrix->extent.width > TK_MAX_ROW)
        return TK_FAIL(
            c->report, "limit.checkpoint", tk_nowhere(),
            "%s has a transposed matrix with over %d rows, which no model has. Download it again.",
            c->path, TK_MAX_ROW);
    return tk_matrix_use_columns(c, matrix);
}

static bool read_alternate(tk_stored_matrix *m, uint64_t first, size_t count, void *rows,
                           tk_report *report)
{
    enum { BATCH = 16 };
    size_t size = tk_type_size(m->type, m->extent.width);
    uint8_t *pairs = tk_alloc(2 * tk_min(count, BATCH), size, report);
    bool ok = pairs != NULL;
    for (size_t row = 0; ok && row < count; row++) {
        ok = row % BATCH != 0 || m->whole->read(m->whole, 2 * (first + row),
                                                2 * tk_min(count - row, BATCH), pairs, report);
        memcpy((uint8_t *)rows + row * size, pairs + (row % BATCH * 2 + m->phase) * size, size);
    }
    free(pairs);
    return ok;
}

bool tk_matrix_alternate(tk_checkpoint *c, tk_stored_matrix *matrix, unsigned phase)
{
    tk_stored_matrix *whole = tk_matrices_new(c, 1);
    if (!whole)
        return false;
    *whole = *matrix;
    *matrix = (tk_stored_matrix){read_alternate, whole->type, whole->extent, .whole = whole, phase};
    matrix->extent.rows /= 2;
    return true;
}

static bool read_deinterleaved(tk_stored_matrix *m, uint64_t first, size_t count, void *rows,
                               tk_report *report)
{
    const tk_extent *e = &m->extent;
    size_t size = tk_type_size(m->type, 1), length = e->width * e->planes;
    uint8_t *stored = tk_alloc(length, size, report), *out = rows;
    bool ok = stored != NULL;
    for (uint64_t row = first; ok && row < first + count; row++) {
        ok = tk_region_bytes(&m->weights, row % e->rows * length, length, stored, report);
        for (uint64_t x = 0; x < e->width; x++, out += size)
            memcpy(out, stored + (x * e->planes + row / e->rows) * size, size);
    }
    free(stored);
    return ok;
}

void tk_matrix_deinterleave(tk_stored_matrix *matrix, uint64_t planes)
{
    assert(matrix->read == read_floats && matrix->extent.width % planes == 0);
    matrix->extent = (tk_extent){planes, matrix->extent.rows, matrix->extent.width / planes};
    matrix->read = read_deinterleaved;
}

/* Whether modules_to_not_convert lists the module. transformers matches the start or the end of its
 * name. */
static bool is_spared(const tk_checkpoint *c, const char *module)
{
    const json_t *list =
        tk_json_get(tk_json_get(c->config, "quantization_config"), "modules_to_not_convert");
    for (size_t i = 0; i < json_array_size(list); i++) {
        const char *name = json_string_value(json_array_get(list, i));
        if (name && (tk_ends_with(module, name) ||
                     tk_starts_with(module, tk_label_format("%s.", name).text)))
            return true;
    }
    return false;
}

bool tk_matrix_open(tk_checkpoint *c, const char *module, const char *leaf, tk_extent extent,
                    bool is_linear, tk_stored_matrix *matrix)
{
    const tk_stored *array = tk_checkpoint_take(c, module, leaf);
    if (array)
        *matrix = (tk_stored_matrix){read_floats, array->region.type, extent, array->is_folded,
                                     .weights = array->region};
    if (!array && extent.planes == 1 && strcmp(leaf, ".weight") == 0 &&
        tk_find_four_bit_codes(c, module)) {
        *matrix = (tk_stored_matrix){.extent = extent};
        return tk_matrix_open_four_bit(c, module, matrix);
    }
    if (array && (c->scheme == TK_FP8 || c->scheme == TK_COMPRESSED) &&
        strcmp(array->dtype, "F8_E4M3") == 0)
        return tk_require_shape(c, array, extent) && tk_matrix_open_fp8(c, module, leaf, matrix);
    if (array && (c->scheme == TK_AFFINE || tk_starts_with(module, TK_MTP_FOLDER)) &&
        strcmp(array->dtype, "U32") == 0)
        return tk_matrix_open_affine(c, module, array, matrix);
    if (array && is_linear && strcmp(array->dtype, "U8") == 0 &&
        (c->scheme == TK_BITNET_DIVIDING || c->scheme == TK_BITNET_MULTIPLYING))
        return tk_matrix_open_bitnet(c, module, array, matrix);
    if (!tk_require_floats(c, module, leaf, extent))
        return false;
    if (is_linear && c->scheme == TK_BITNET_MASTERS && !is_spared(c, module))
        tk_matrix_round_masters(matrix);
    return true;
}
