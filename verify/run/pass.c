/* What the parts of a pass share: memory, products with weights on disk, and small arithmetic. */
#include "verify/run/pass.h"

#include "core/bytes.h"

#include <stdlib.h>

enum {
    CHUNK_BYTES = 1 << 18, /* of weights: they are still in L2 when the kernel reads them */
    CHUNKS_PER_THREAD = 4, /* at least, so that threads end together */
    TILE_ROWS = 16,
    LANES = 8,
};

tk_pass *tk_pass_new(const tk_network *network, const tk_rotation *rotation, size_t tokens,
                     tk_precision precision, tk_work *work, tk_report *report)
{
    tk_pass *pass = tk_alloc(1, sizeof *pass, report);
    if (!pass)
        return NULL;
    *pass = (tk_pass){network, rotation, tokens, work, report};
    pass->stream = tk_arena_alloc(&pass->arena, tokens * network->width, sizeof(float), report);
    pass->values = tk_arena_alloc(&pass->arena, tokens * network->width, sizeof(float), report);
    pass->reader = tk_reader_new(report);
    pass->usual = tk_activations_new(precision, report);
    pass->floats = precision == TK_PRECISION_FLOAT ? pass->usual
                                                   : tk_activations_new(TK_PRECISION_FLOAT, report);
    if (pass->stream && pass->values && pass->reader && pass->usual && pass->floats)
        return pass;
    tk_pass_free(pass);
    return NULL;
}

void tk_pass_free(tk_pass *pass)
{
    if (!pass)
        return;
    tk_arena_free(&pass->arena);
    tk_arena_free(&pass->vectors);
    tk_buffer_free(&pass->room);
    tk_buffer_free(&pass->folded);
    tk_reader_free(pass->reader);
    if (pass->floats != pass->usual)
        tk_activations_free(pass->floats);
    tk_activations_free(pass->usual);
    for (size_t i = 0; i < TK_MAX_THREADS; i++)
        tk_buffer_free(&pass->chunks[i]);
    free(pass);
}

float *tk_pass_room(tk_pass *pass, size_t count)
{
    return tk_buffer_scratch(&pass->room, count * sizeof(float), pass->report);
}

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

/* The input of ffn_down is a product, with a few peaks over small values. Unless a rotation spreads
 * them, the long groups of low-bit kernels lose as much there as in all other matrices together. */
static bool has_peaky_input(const tk_tensor *matrix)
{
    return tk_type_is_low_bit(matrix->type) && strstr(matrix->name, ".ffn_down");
}

bool tk_pass_load(tk_pass *pass, const tk_tensor *matrix, const float *x, size_t count)
{
    folding f = {pass, tk_rotation_basis(pass->rotation, matrix), x};
    tk_batch batch = {x, matrix->dims[0], count, {1, 1}};
    if (f.basis.block > 0) {
        batch.values = f.folded =
            tk_buffer_scratch(&pass->folded, count * batch.width * sizeof(float), pass->report);
        if (!f.folded || !tk_parallel(pass->work, count, fold_input, &f, pass->report))
            return false;
    }
    pass->input = f.basis.block == 0 && has_peaky_input(matrix) ? pass->floats : pass->usual;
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

bool tk_pass_project(tk_pass *pass, tk_layer layer, size_t plane, const float *x, size_t count,
                     float *y)
{
    size_t rows = layer.weight->dims[1];
    if (!tk_pass_load(pass, layer.weight, x, count) ||
        !tk_pass_multiply(pass, layer.weight, plane * rows, rows, y))
        return false;
    const float *bias = layer.bias ? tk_pass_vector(pass, layer.bias) : NULL;
    for (size_t i = 0; bias && i < count; i++)
        tk_add_scaled(y + i * rows, bias, 1, rows);
    return bias || !layer.bias;
}

/* Separate sums, which the compiler may keep in one vector. */
float tk_dot(const float *a, const float *b, size_t size)
{
    float sums[LANES] = {0}, total = 0;
    size_t whole = size - size % LANES;
    for (size_t i = 0; i < whole; i += LANES)
        for (size_t lane = 0; lane < LANES; lane++)
            sums[lane] += a[i + lane] * b[i + lane];
    for (size_t i = whole; i < size; i++)
        total += a[i] * b[i];
    for (size_t lane = 0; lane < LANES; lane++)
        total += sums[lane];
    return total;
}

void tk_add_scaled(float *restrict y, const float *restrict x, float factor, size_t size)
{
    for (size_t i = 0; i < size; i++)
        y[i] += factor * x[i];
}

void tk_rms_norm(const float *x, const float *weights, size_t size, float epsilon, float *y)
{
    float scale = 1 / sqrtf(tk_dot(x, x, size) / (float)size + epsilon);
    for (size_t i = 0; i < size; i++)
        y[i] = x[i] * scale * weights[i];
}

void tk_softmax(float *values, size_t size)
{
    float top = values[0], sum = 0;
    for (size_t i = 1; i < size; i++)
        top = values[i] > top ? values[i] : top;
    for (size_t i = 0; i < size; i++)
        sum += values[i] = expf(values[i] - top);
    for (size_t i = 0; i < size; i++)
        values[i] /= sum;
}
