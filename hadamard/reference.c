/* The reference kernels. They undo layouts and apply rotations with code of their own, so that a
 * bug in the fast versions cannot hide by being in both. */
#include "hadamard/reference.h"

#include "core/bytes.h"
#include "core/memory.h"
#include "quant/codec/codec.h"

#include <assert.h>
#include <math.h>

enum { FACTOR_SIZE = 8 };

/* P moves input i + hd·(k + nk·r) to position i + hd·(r + rep·k). This gives the input for a
 * position. */
static size_t input_at(const tk_basis *basis, size_t position)
{
    if (basis->repeats < 2)
        return position;
    size_t nk = basis->key_heads, rep = basis->repeats, hd = basis->width / (nk * rep);
    size_t i = position % hd, r = position / hd % rep, k = position / hd / rep;
    return i + hd * (k + nk * r);
}

static double sign_at(const tk_basis *basis, size_t position)
{
    return basis->signs ? basis->signs[position] : 1;
}

/* √block × H[r][c] */
static double hadamard_entry(size_t r, size_t c)
{
    return 1 - 2 * __builtin_parityll(r & c);
}

/* An entry of H is the product of those for each few bits of its row and column. So H is applied as
 * several small matrices. This applies one, to `count` values that lie `stride` apart. */
static void apply_factor(double *values, size_t count, size_t stride)
{
    double results[FACTOR_SIZE] = {0};
    for (size_t c = 0; c < count; c++)
        for (size_t r = 0; r < count; r++)
            results[r] += hadamard_entry(r, c) * values[c * stride];
    for (size_t r = 0; r < count; r++)
        values[r * stride] = results[r];
}

void tk_reference_fold(const tk_basis *basis, const float *x, double *folded)
{
    size_t block = basis->block;
    assert(!block || (tk_is_power_of_two(block) && basis->width % block == 0));
    for (size_t j = 0; j < basis->width; j++)
        folded[j] = block ? sign_at(basis, j) * x[input_at(basis, j)] / sqrt((double)block) : x[j];
    for (size_t stride = 1; stride < block; stride *= FACTOR_SIZE) {
        size_t count = tk_min(FACTOR_SIZE, block / stride);
        for (size_t first = 0; first < basis->width; first += count * stride)
            for (size_t j = first; j < first + stride; j++)
                apply_factor(folded + j, count, stride);
    }
}

void tk_reference_unfold(const tk_basis *basis, const float *z, double *plain)
{
    size_t block = basis->block;
    assert(!block || (tk_is_power_of_two(block) && basis->width % block == 0));
    for (size_t j = 0; !block && j < basis->width; j++)
        plain[j] = z[j];
    for (size_t j = 0; block && j < basis->width; j++) {
        size_t r = j % block;
        double sum = 0;
        for (size_t c = 0; c < block; c++)
            sum += hadamard_entry(r, c) * z[j - r + c];
        plain[input_at(basis, j)] = sign_at(basis, j) * sum / sqrt((double)block);
    }
}

/* The weights, with buffers for one row of them and for one folded column. */
typedef struct operand {
    const tk_matrix *w;
    tk_basis basis;
    uint8_t *blocks;
    float *row;
    double *column;
    tk_arena arena;
} operand;

/* Picks one row's blocks out of its band, as gguf/layouts.h describes it. */
static void gather_row(const tk_matrix *w, const uint8_t *band, size_t row, uint8_t *block)
{
    const tk_type_info *info = tk_type_about(w->type);
    size_t rows = w->layout->rows, chunk = w->layout->chunk, scale = w->type == TK_MXFP4 ? 1 : 2;
    for (size_t b = 0; b < w->width / info->group; b++, block += info->bytes) {
        const uint8_t *scales = band + b * rows * info->bytes, *rounds = scales + rows * scale;
        uint8_t *codes = info->scale_at == 0 ? block + scale : block;
        memcpy(block + info->scale_at, scales + row * scale, scale);
        for (size_t at = 0; at < info->bytes - scale; at += chunk)
            for (size_t i = 0; i < chunk; i++)
                codes[at + i] = rounds[at * rows + row * chunk + i] ^ w->layout->flip;
        for (uint8_t *at = codes; w->layout->is_transposed && at < codes + info->bytes - scale;
             at += chunk) {
            uint8_t square[4] = {0};
            for (size_t i = 0; i < 16; i++)
                square[i / 4] |= (uint8_t)((at[i % 4] >> i / 4 * 2 & 3) << i % 4 * 2);
            memcpy(at, square, sizeof square);
        }
    }
}

/* Rows are counted through all planes. */
static const float *decode_row(const operand *o, size_t row)
{
    const tk_matrix *w = o->w;
    size_t in_band = w->layout ? row % w->layout->rows : 0;
    const uint8_t *band =
        (const uint8_t *)w->data + (row - in_band) * tk_type_size(w->type, w->width);
    if (w->layout)
        gather_row(w, band, in_band, o->blocks);
    tk_decode(w->type, w->layout ? o->blocks : band, w->width, o->row);
    return o->row;
}

/* Two sums halve the chain of dependent additions. */
static double dot(const float *row, const double *column, size_t width)
{
    double even = 0, odd = 0;
    for (size_t j = 0; j + 1 < width; j += 2) {
        even += row[j] * column[j];
        odd += row[j + 1] * column[j + 1];
    }
    return even + odd + (width % 2 ? row[width - 1] * column[width - 1] : 0);
}

/* One plane of weights times one column. */
static void multiply(const operand *o, size_t plane, const float *x, float *y)
{
    tk_reference_fold(&o->basis, x, o->column);
    for (size_t r = 0; r < o->w->rows; r++)
        y[r] = (float)dot(decode_row(o, plane * o->w->rows + r), o->column, o->w->width);
}

/* The caller frees the arena, even after a failure. */
static bool prepare(operand *o, const tk_matrix *w, const tk_basis *basis, tk_report *report)
{
    *o = (operand){w, basis && basis->block ? *basis : (tk_basis){.width = w->width}};
    assert(o->basis.width == w->width);
    assert(!w->layout || (w->layout->type == w->type && w->rows % w->layout->rows == 0));
    return (o->blocks = tk_arena_alloc(&o->arena, tk_type_size(w->type, w->width), 1, report)) &&
           (o->row = tk_arena_alloc(&o->arena, w->width, sizeof *o->row, report)) &&
           (o->column = tk_arena_alloc(&o->arena, w->width, sizeof *o->column, report));
}

bool tk_reference_matmul(const tk_matrix *w, const tk_basis *basis, const tk_batch *x, float *y,
                         tk_report *report)
{
    assert(x->width == w->width);
    assert(x->planes[0] % w->planes[0] == 0 && x->planes[1] % w->planes[1] == 0);
    operand o;
    bool ok = prepare(&o, w, basis, report);
    for (size_t c = 0; ok && c < x->columns * x->planes[0] * x->planes[1]; c++) {
        size_t x2 = c / x->columns % x->planes[0], x3 = c / x->columns / x->planes[0];
        size_t w2 = x2 / (x->planes[0] / w->planes[0]), w3 = x3 / (x->planes[1] / w->planes[1]);
        multiply(&o, w2 + w->planes[0] * w3, x->values + c * x->width, y + c * w->rows);
    }
    tk_arena_free(&o.arena);
    return ok;
}

bool tk_reference_experts(const tk_matrix *w, const tk_basis *basis, const tk_batch *x,
                          const int32_t *ids, size_t used, float *y, tk_report *report)
{
    assert(x->width == w->width && w->planes[1] == 1 && x->planes[1] == 1);
    assert(x->columns == 1 || x->columns == used);
    operand o;
    size_t outputs = x->planes[0] * used;
    bool ok = prepare(&o, w, basis, report);
    for (size_t output = 0; ok && output < outputs; output++) {
        assert((size_t)ids[output] < w->planes[0]);
        size_t token = output / used, column = token * x->columns + output % x->columns;
        multiply(&o, (size_t)ids[output], x->values + column * x->width, y + output * w->rows);
    }
    tk_arena_free(&o.arena);
    return ok;
}

bool tk_reference_lookup(const tk_matrix *w, const tk_basis *basis, const int32_t *ids,
                         size_t count, float *rows, tk_report *report)
{
    assert(w->planes[0] == 1 && w->planes[1] == 1);
    operand o;
    bool ok = prepare(&o, w, basis, report);
    for (size_t i = 0; ok && i < count; i++) {
        assert((size_t)ids[i] < w->rows);
        tk_reference_unfold(&o.basis, decode_row(&o, (size_t)ids[i]), o.column);
        for (size_t j = 0; j < w->width; j++)
            rows[i * w->width + j] = (float)o.column[j];
    }
    tk_arena_free(&o.arena);
    return ok;
}
