/* A block's weights are proportional to its scales, offsets included. So with G the gradient of the
 * matrix, that of the logarithm of a block's factor is Σ W ⊙ G over the block, whatever the type.
 * G = dYᵀX is made a strip of rows at a time, and never stored. */
#include "convert/distill/scales.h"

#include "core/bytes.h"
#include "core/compute/algebra.h"
#include "infer/arithmetic.h"
#include "quant/codec/kernels.h"

enum { STRIP = 256 }; /* rows at most; BLAS packs X anew for each strip */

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
    size_t plane, strip;
    tk_dense x, dy;
} product;

static bool add_strip(void *context, uint64_t item, unsigned worker, tk_report *report)
{
    const product *p = context;
    size_t width = p->x.columns, first = item * p->strip,
           rows = tk_min(p->strip, p->dy.columns - first);
    float *g = tk_buffer_scratch(&p->scales->scratch[worker], 2 * rows * width * sizeof *g, report);
    if (g)
        tk_multiply_dense(tk_dense_of(g, rows, width), 0, 1,
                          tk_transposed(tk_columns_of(p->dy, first, rows)), p->x);
    return g &&
           add_rows(p->matrix, p->plane * p->dy.columns + first, rows, g, g + rows * width, report);
}

static bool add_plane(tk_scales *scales, const tk_scaled *matrix, size_t plane, tk_batch x,
                      const float *dy, tk_report *report)
{
    size_t rows = matrix->base->dims[1];
    size_t strips = tk_round_up(tk_divide_up(rows, STRIP), tk_work_threads(scales->work));
    product p = {scales,
                 matrix,
                 plane,
                 tk_round_up(tk_divide_up(rows, strips), 16),
                 tk_dense_of(x.values, x.columns, x.width),
                 tk_dense_of(dy, x.columns, rows)};
    return x.columns == 0 ||
           tk_parallel(scales->work, tk_divide_up(rows, p.strip), add_strip, &p, report);
}

bool tk_add_matrix_gradients(tk_scales *scales, const tk_input *input, const float *outputs,
                             tk_report *report)
{
    const tk_scaled *s = tk_scaled_of(input->matrix);
    bool ok = true;
    for (size_t plane = 0; s && ok && plane < s->base->dims[2]; plane++) {
        tk_plane_gradient p;
        ok = tk_gradient_of_plane(input, input->rotated, outputs, plane, &scales->gathered, &p,
                                  report) &&
             add_plane(scales, s, plane, p.x, p.dy.values, report);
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
