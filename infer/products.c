/* Reading weights from disk, and multiplying by them as they come. */
#include "infer/layer.h"

#include "core/bytes.h"

enum {
    CHUNK_BYTES = 1 << 18, /* of weights: they are still in L2 when the kernel reads them */
    CHUNKS_PER_THREAD = 4, /* at least, so that threads end together */
    TILE_ROWS = 16,
};

const float *tk_pass_vector(tk_pass *pass, const tk_tensor *tensor)
{
    float *values = tk_arena_alloc(&pass->vectors, tensor->count, sizeof *values, pass->report);
    bool ok = values &&
              tk_read_floats(pass->reader, tensor, 0, tensor->count, values, pass->report) &&
              tk_work_advance(pass->work, tensor->size, pass->report);
    return ok ? values : NULL;
}

typedef struct folding {
    tk_pass *pass;
    tk_basis basis;
    const float *x;
    float *folded;
} folding;

static bool fold_input(void *context, uint64_t token, unsigned worker, tk_report *report)
{
    const folding *f = context;
    size_t width = f->basis.width;
    float *scratch = tk_buffer_scratch(&f->pass->chunks[worker], width * sizeof(float), report);
    if (!scratch)
        return false;
    memcpy(f->folded + token * width, f->x + token * width, width * sizeof(float));
    tk_fold_rows(&f->basis, f->folded + token * width, 1, scratch);
    return true;
}

bool tk_pass_load(tk_pass *pass, tk_role role, size_t plane, const float *x, size_t count)
{
    const tk_tensor *matrix = pass->roles[role].weight;
    const tk_observer *observer = &pass->options.observer;
    folding f = {pass, tk_rotation_basis(pass->rotation, matrix), x};
    tk_batch plain = {x, matrix->dims[0], count, {1, 1}}, batch = plain;
    if (f.basis.block > 0) {
        batch.values = f.folded =
            tk_buffer_scratch(&pass->folded, count * batch.width * sizeof(float), pass->report);
        if (!f.folded || !tk_parallel(pass->work, count, fold_input, &f, pass->report))
            return false;
    }
    if (observer->input &&
        !observer->input(observer->context, matrix, plane, &plain, &batch, pass->report))
        return false;

    /* The input of ffn_down is a product, with a few peaks over small values. Unless a rotation
     * spreads them, the long groups of low-bit kernels lose as much there as in all other matrices
     * together. */
    bool is_peaky = role == TK_ROLE_DOWN && f.basis.block == 0 && tk_type_is_low_bit(matrix->type);
    pass->input = is_peaky ? pass->floats : pass->usual;
    return tk_activations_set(pass->input, matrix->type, &batch, pass->work, pass->report);
}

typedef struct product {
    tk_pass *pass;
    const tk_tensor *matrix;
    size_t first_row, rows, row_bytes, chunk_rows;
    float *y;
} product;

static bool multiply_chunk(void *context, uint64_t chunk, unsigned worker, tk_report *report)
{
    const product *p = context;
    size_t first = chunk * p->chunk_rows, rows = tk_min(p->chunk_rows, p->rows - first);
    size_t size = rows * p->row_bytes;
    void *bytes = tk_buffer_scratch(&p->pass->chunks[worker], size, report);
    tk_matrix w = {p->matrix->type, p->matrix->layout, bytes, p->matrix->dims[0], rows, {1, 1}};
    return bytes &&
           tk_tensor_read(p->matrix, (p->first_row + first) * p->row_bytes, bytes, size, report) &&
           tk_matmul_slice(&w, p->pass->input, p->y + first, p->rows, report) &&
           tk_work_advance(p->pass->work, size, report);
}

bool tk_pass_multiply(tk_pass *pass, const tk_tensor *matrix, size_t first_row, size_t rows,
                      float *y)
{
    product p = {pass,  matrix, first_row, rows, tk_type_size(matrix->type, matrix->dims[0]),
                 .y = y};
    size_t share = rows / tk_work_threads(pass->work) / CHUNKS_PER_THREAD;
    size_t unit = tk_round_up(TILE_ROWS, matrix->layout ? matrix->layout->rows : 1);
    p.chunk_rows = tk_round_up(tk_max(tk_min(CHUNK_BYTES / p.row_bytes, share), 1), unit);
    return tk_parallel(pass->work, tk_divide_up(rows, p.chunk_rows), multiply_chunk, &p,
                       pass->report);
}

bool tk_pass_project(tk_pass *pass, tk_role role, size_t plane, const float *x, size_t count,
                     float *y)
{
    tk_weights linear = pass->roles[role];
    size_t rows = linear.weight->dims[1];
    if (!tk_pass_load(pass, role, plane, x, count) ||
        !tk_pass_multiply(pass, linear.weight, plane * rows, rows, y))
        return false;
    const float *bias = linear.bias ? tk_pass_vector(pass, linear.bias) : NULL;
    for (size_t i = 0; bias && i < count; i++)
        tk_add_scaled(y + i * rows, bias, 1, rows);
    return bias || !linear.bias;
}
