/* A block's weights are proportional to its scales, offsets included. So with G the gradient of the
 * matrix, that of the logarithm of a block's factor is Σ W ⊙ G over the block, whatever the type.
 * G = dYᵀX is made a strip of rows at a time, and never stored. A fast pass makes it from bytes
 * (quant/matmul/coarse.h). */
#include "convert/distill/scales.h"

#include "core/bytes.h"
#include "core/compute/algebra.h"
#include "infer/arithmetic.h"
#include "quant/codec/kernels.h"
#include "quant/matmul/products.h"

#include <math.h>

enum { STRIP = 256 }; /* rows at most; BLAS packs X anew for each strip */
enum { PANEL = TK_PANEL_ROWS };

/* Adds Σ W ⊙ G for each block of some rows, which count through all planes. `room` has as many
 * floats as `g`. */
static bool add_rows(const tk_scaled *s, uint64_t first, size_t rows, const float *g, void *room,
                     tk_report *report)
{
    const tk_arithmetic *math = tk_arithmetic_get();
    tk_type type = s->base->type;
    size_t group = tk_type_about(type)->group, width = s->base->dims[0], count = rows * width;
    float weights[TK_TILE], *sums = s->gradients + first * width / group;
    if (!tk_tensor_read(&s->tensor, tk_type_size(type, first * width), room,
                        tk_type_size(type, count), report))
        return false;
    for (size_t at = 0; at < count; at += TK_TILE) {
        size_t size = tk_min(TK_TILE, count - at);
        tk_decode(type, (const uint8_t *)room + tk_type_size(type, at), size, weights);
        for (size_t j = 0; j < size; j += group)
            *sums++ += math->dot(weights + j, g + at + j, group);
    }
    return true;
}

/* One plane, with a row of X and of dY for each token. */
typedef struct product {
    tk_scales *scales;
    const tk_scaled *matrix;
    tk_role role;
    bool is_coarse;
    size_t plane, strip;
    tk_dense x, dy;
    /* If it is coarse, X in bytes: `runs` for each panel of its columns. Each token's row of
     * it is multiplied by a factor, and that of dY by the inverse. */
    tk_coarse *codes;
    size_t runs;
    float *factors, *inverses;
} product;

/* Tokens share their scales in bytes, so one that is far larger than the others, as the first often
 * is, would round them to 0. The factors give its two rows the same size. */
static bool balance_token(void *context, uint64_t token, unsigned worker, tk_report *report)
{
    (void)worker, (void)report;
    const product *p = context;
    tk_dense x = tk_rows_of(p->x, token, 1), dy = tk_rows_of(p->dy, token, 1);
    const tk_arithmetic *math = tk_arithmetic_get();
    double x_square = math->dot(x.at, x.at, x.columns),
           dy_square = math->dot(dy.at, dy.at, dy.columns);
    bool is_idle = x_square == 0 || dy_square == 0;
    p->factors[token] = is_idle ? 0 : (float)sqrt(sqrt(dy_square / x_square));
    p->inverses[token] = is_idle ? 0 : 1 / p->factors[token];
    return true;
}

static tk_runs runs_of(tk_dense m, size_t column, size_t run, const float *factors)
{
    size_t first = run * TK_COARSE_DEPTH;
    return (tk_runs){m.at + first * m.stride + column, m.stride, tk_min(PANEL, m.columns - column),
                     tk_min(TK_COARSE_DEPTH, m.rows - first), factors + first};
}

static bool coarsen_inputs(void *context, uint64_t item, unsigned worker, tk_report *report)
{
    (void)worker, (void)report;
    const product *p = context;
    tk_runs runs = runs_of(p->x, item / p->runs * PANEL, item % p->runs, p->factors);
    tk_products_get()->coarsen(&runs, true, &p->codes[item]);
    return true;
}

static bool prepare_coarse(product *p, tk_report *report)
{
    size_t tokens = p->x.rows;
    p->runs = tk_divide_up(tokens, TK_COARSE_DEPTH);
    size_t count = tk_divide_up(p->x.columns, PANEL) * p->runs;
    if (!(p->codes = tk_buffer_scratch(
              &p->scales->coarse, count * sizeof *p->codes + 2 * tokens * sizeof(float), report)))
        return false;
    p->factors = (float *)(p->codes + count);
    p->inverses = p->factors + tokens;
    return tk_parallel(p->scales->work, tokens, balance_token, p, report) &&
           tk_parallel(p->scales->work, count, coarsen_inputs, p, report);
}

static void multiply_coarsely(const product *p, size_t first, tk_dense g)
{
    const tk_products *products = tk_products_get();
    tk_coarse values;
    for (size_t run = 0; run < p->runs; run++) {
        tk_runs runs = runs_of(p->dy, first, run, p->inverses);
        runs.carries = tk_has_sparse_gradient(p->role);
        products->coarsen(&runs, false, &values);
        for (size_t at = 0; at < g.columns; at += PANEL)
            products->multiply_coarse(&p->codes[at / PANEL * p->runs + run], &values, g.at + at,
                                      g.stride, run > 0);
    }
}

static bool add_strip(void *context, uint64_t item, unsigned worker, tk_report *report)
{
    const product *p = context;
    size_t width = p->x.columns, first = item * p->strip,
           rows = tk_min(p->strip, p->dy.columns - first);
    float *g = tk_buffer_scratch(&p->scales->scratch[worker], 2 * rows * width * sizeof *g, report);
    if (!g)
        return false;
    if (p->is_coarse)
        multiply_coarsely(p, first, tk_dense_of(g, rows, width));
    else
        tk_multiply_dense(tk_dense_of(g, rows, width), 0, 1,
                          tk_transposed(tk_columns_of(p->dy, first, rows)), p->x);
    return add_rows(p->matrix, p->plane * p->dy.columns + first, rows, g, g + rows * width, report);
}

static bool add_plane(product *p, tk_plane_gradient g, tk_report *report)
{
    tk_work *work = p->scales->work;
    size_t rows = p->matrix->base->dims[1];
    size_t strips = tk_round_up(tk_divide_up(rows, STRIP), tk_work_threads(work));
    p->strip = p->is_coarse ? PANEL : tk_round_up(tk_divide_up(rows, strips), 16);
    p->x = tk_dense_of(g.x.values, g.x.columns, g.x.width);
    p->dy = tk_dense_of(g.dy.values, g.x.columns, rows);
    return g.x.columns == 0 ||
           ((!p->is_coarse || prepare_coarse(p, report)) &&
            tk_parallel(work, tk_divide_up(rows, p->strip), add_strip, p, report));
}

bool tk_add_matrix_gradients(tk_scales *scales, const tk_input *input, const float *outputs,
                             tk_precision precision, tk_report *report)
{
    product p = {scales, tk_scaled_of(input->matrix), input->role,
                 tk_multiplies_coarsely(precision)};
    bool ok = true;
    for (; ok && p.matrix && p.plane < p.matrix->base->dims[2]; p.plane++) {
        tk_plane_gradient g;
        ok = tk_gradient_of_plane(input, input->rotated, outputs, p.plane, &scales->gathered, &g,
                                  report) &&
             add_plane(&p, g, report);
    }
    return ok;
}

float *tk_gain_gradients(const tk_tensor *norm)
{
    return tk_scaled_of(norm) ? tk_scaled_of(norm)->gradients : NULL;
}

bool tk_add_lookup_gradients(tk_scales *scales, const uint32_t *ids, size_t count,
                             const float *gradient, tk_report *report)
{
    tk_role_tensors table = scales->network->ends.roles[TK_ROLE_EMBEDDING];
    const tk_scaled *s = tk_scaled_of(table.weight);
    if (!s)
        return true;
    size_t width = s->base->dims[0];
    tk_basis basis = tk_basis_of(scales->network, table);
    float *g = tk_buffer_scratch(&scales->gathered, 2 * width * sizeof *g, report);
    bool ok = g != NULL;
    for (size_t i = 0; ok && i < count; i++) {
        tk_fold_rows(&basis, memcpy(g, gradient + i * width, width * sizeof *g), 1, g + width);
        ok = add_rows(s, ids[i], 1, g, g + width, report);
    }
    return ok;
}
