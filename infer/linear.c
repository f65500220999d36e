/* Reading weights from disk, and multiplying by them as they come. */
#include "infer/steps.h"

#include "quant/matmul/tiles.h"

#include <assert.h>

enum {
    CHUNK_BYTES = 1 << 18, /* of weights: they are still in L2 when the kernel reads them */
    SLAB_BYTES = 1 << 25,  /* of mapped weights that are in memory at once */
    FAULT_BYTES = 1 << 15, /* half of what Linux maps around a page fault */
    CHUNKS_PER_THREAD = 4, /* at least, so that threads end together */
};

const float *tk_pass_vector(tk_pass *pass, const tk_tensor *tensor)
{
    float *values = tk_pass_room(pass, tensor->count * sizeof *values);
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

/* Matrices that take the same input in the same basis, as q, k and v do, share its folded and
 * rounded copies. A backward step runs inputs again that the observer has seen. */
bool tk_pass_take_input(tk_pass *pass, tk_role role, const float *x, size_t count,
                        const tk_routing *routing)
{
    tk_role_tensors linear = pass->roles[role];
    const tk_batch plain = {x, linear.weight->dims[0], count, {1, 1}};
    tk_input input = {pass->layer->index,
                      role,
                      linear.weight,
                      tk_basis_of(pass->network, linear),
                      plain,
                      plain,
                      routing};
    bool is_loaded = x == pass->values && x == pass->loaded.plain.values &&
                     tk_basis_equal(&input.basis, &pass->loaded.basis);
    if (is_loaded) {
        input.rotated = pass->loaded.rotated;
    } else if (input.basis.block > 0) {
        folding f = {
            pass, input.basis, x,
            tk_buffer_scratch(&pass->folded, count * plain.width * sizeof(float), pass->report)};
        if (!f.folded || !tk_parallel(pass->work, count, fold_input, &f, pass->report))
            return false;
        input.rotated.values = f.folded;
    }
    if (!is_loaded || routing || linear.weight->type != pass->loaded.matrix->type)
        pass->input = NULL;
    pass->loaded = input;
    const tk_observer *observer = &pass->options.observer;
    return !observer->input || pass->is_backward ||
           observer->input(observer->context, &pass->loaded, pass->report);
}

/* The input of ffn_down is a product, with a few peaks over small values. Unless a rotation spreads
 * them, the long groups of low-bit kernels lose as much there as in all other matrices together. */
static bool set_activations(tk_pass *pass, const tk_batch *batch)
{
    const tk_input *in = &pass->loaded;
    bool is_peaky = (in->role == TK_ROLE_DOWN || in->role == TK_ROLE_SHARED_DOWN) &&
                    in->basis.block == 0 && tk_type_is_low_bit(in->matrix->type);
    pass->input = is_peaky ? pass->floats : pass->usual;
    return tk_activations_set(pass->input, in->matrix->type, batch, pass->work, pass->report);
}

bool tk_pass_load(tk_pass *pass, tk_role role, const float *x, size_t count)
{
    return tk_pass_take_input(pass, role, x, count, NULL) &&
           (pass->input || set_activations(pass, &pass->loaded.rotated));
}

/* Some rows of a matrix, from the byte `start`. */
typedef struct product {
    tk_pass *pass;
    const tk_tensor *matrix;
    size_t row_bytes, chunk_rows, stride;
    uint64_t start;
    size_t rows;
    const char *mapped; /* those rows, or NULL if they must be read */
    float *y;
} product;

static bool multiply_chunk(void *context, uint64_t chunk, unsigned worker, tk_report *report)
{
    const product *p = context;
    size_t first = chunk * p->chunk_rows, rows = tk_min(p->chunk_rows, p->rows - first);
    size_t at = first * p->row_bytes, size = rows * p->row_bytes;
    void *room = p->mapped ? NULL : tk_buffer_scratch(&p->pass->chunks[worker], size, report);
    if (!p->mapped && !(room && tk_tensor_read(p->matrix, p->start + at, room, size, report)))
        return false;
    /* The kernels prefetch, which is slow and useless where no fault has mapped the page yet. */
    for (size_t page = 0; p->mapped && page < size; page += FAULT_BYTES)
        (void)*(const volatile char *)(p->mapped + at + page);
    const tk_tensor *m = p->matrix;
    tk_matrix w = {m->type, m->layout, p->mapped ? p->mapped + at : room, m->dims[0], rows, {1, 1}};
    return tk_matmul_slice_with_scratch(&p->pass->tables[worker], &w, p->pass->input, p->y + first,
                                        p->stride, report) &&
           tk_work_advance(p->pass->work, size, report);
}

static const char *mapped_rows(const product *p)
{
    const tk_tensor *m = p->matrix;
    return tk_tensor_is_as_stored(m)
               ? tk_file_mapped(m->file, m->position + p->start, p->rows * p->row_bytes)
               : NULL;
}

static bool multiply_slab(product *p)
{
    p->mapped = mapped_rows(p);
    bool ok = tk_parallel(p->pass->work, tk_divide_up(p->rows, p->chunk_rows), multiply_chunk, p,
                          p->pass->report);
    if (p->mapped)
        tk_file_release(p->matrix->file, p->matrix->position + p->start, p->rows * p->row_bytes);
    return ok;
}

bool tk_pass_apply_factor(tk_pass *pass, size_t expert, float *y, size_t count)
{
    const tk_tensor *factors = pass->roles[pass->loaded.role].factors;
    float factor = 1;
    if (factors && !tk_read_floats(pass->reader, factors, expert, 1, &factor, pass->report))
        return false;
    if (factors)
        pass->math->scale(y, factor, count);
    return true;
}

bool tk_pass_multiply(tk_pass *pass, const tk_tensor *matrix, size_t first_row, size_t rows,
                      float *y)
{
    product p = {pass, matrix, tk_type_size(matrix->type, matrix->dims[0]), .stride = rows};
    assert(matrix->dims[1] > 0);
    size_t threads = tk_work_threads(pass->work), share = rows / threads / CHUNKS_PER_THREAD;
    size_t unit = tk_round_up(TK_PANEL_ROWS, matrix->layout ? matrix->layout->rows : 1);
    p.chunk_rows =
        tk_table_task_rows(pass->input->format, rows, pass->input->shape.columns, threads);
    size_t most = mapped_rows(&p) ? SLAB_BYTES / threads / CHUNKS_PER_THREAD : CHUNK_BYTES;
    if (p.chunk_rows == 0)
        p.chunk_rows = tk_round_up(tk_max(tk_min(most / p.row_bytes, share), 1), unit);
    size_t slab = tk_round_up(tk_divide_up(SLAB_BYTES, p.row_bytes), threads * p.chunk_rows);
    for (size_t done = 0; done < rows; done += slab) {
        p.start = (first_row + done) * p.row_bytes;
        p.rows = tk_min(slab, rows - done);
        p.y = y + done;
        if (!multiply_slab(&p))
            return false;
    }
    return tk_pass_apply_factor(pass, first_row / matrix->dims[1], y,
                                rows * pass->input->shape.columns);
}

bool tk_pass_add_bias(tk_pass *pass, tk_role role, float *y)
{
    const tk_tensor *tensor = pass->roles[role].bias;
    if (!tensor)
        return true;
    const float *bias = tk_pass_vector(pass, tensor);
    for (size_t token = 0; bias && token < pass->tokens; token++)
        pass->math->add_scaled(y + token * tensor->count, bias, 1, tensor->count);
    return bias && tk_pass_observe_product(pass, role, true, y, tensor->count);
}

bool tk_pass_project(tk_pass *pass, tk_role role, const float *x, float *y)
{
    const tk_tensor *matrix = pass->roles[role].weight;
    return tk_pass_load(pass, role, x, pass->tokens) &&
           tk_pass_multiply(pass, matrix, 0, matrix->dims[1], y) &&
           tk_pass_observe_product(pass, role, false, y, matrix->dims[1]) &&
           tk_pass_add_bias(pass, role, y);
}

/* An expert takes all of its tokens at once, so that its weights are read once, or never. */
static bool run_expert(tk_pass *pass, size_t expert, float *y)
{
    const tk_input *in = &pass->loaded;
    const tk_routing *routing = in->routing;
    size_t width = in->plain.width, rows = in->matrix->dims[1], count = 0;
    if (routing->first[expert] == TK_NO_CHOICE)
        return tk_work_advance(pass->work, in->matrix->size / in->matrix->dims[2], pass->report);
    for (uint32_t r = routing->first[expert]; r != TK_NO_CHOICE; r = routing->next[r])
        count++;
    float *room = tk_buffer_scratch(&pass->gathered, count * tk_max(width, rows) * sizeof *room,
                                    pass->report);
    if (!room)
        return false;
    tk_batch batch = tk_gather_expert(in, in->rotated.values, expert, room);
    if (!set_activations(pass, &batch) ||
        !tk_pass_multiply(pass, in->matrix, expert * rows, rows, room))
        return false;
    for (uint32_t r = routing->first[expert]; r != TK_NO_CHOICE; r = routing->next[r], room += rows)
        memcpy(y + r * rows, room, rows * sizeof *y);
    return true;
}

tk_batch tk_gather_expert(const tk_input *input, const float *columns, size_t expert, float *room)
{
    const tk_routing *routing = input->routing;
    tk_batch batch = {room, input->plain.width, 0, {1, 1}};
    for (uint32_t r = routing->first[expert]; r != TK_NO_CHOICE; r = routing->next[r])
        memcpy(room + batch.columns++ * batch.width,
               columns + tk_column_of_choice(input, r) * batch.width, batch.width * sizeof *room);
    return batch;
}

static bool add_expert_biases(tk_pass *pass, tk_role role, const tk_routing *routing, float *y)
{
    const tk_tensor *tensor = pass->roles[role].bias;
    if (!tensor)
        return true;
    const float *biases = tk_pass_vector(pass, tensor);
    size_t rows = tensor->dims[0];
    for (size_t r = 0; biases && r < routing->count; r++)
        pass->math->add_scaled(y + r * rows, biases + routing->experts[r] * rows, 1, rows);
    return biases && tk_pass_observe_product(pass, role, true, y, routing->used * rows);
}

bool tk_pass_project_experts(tk_pass *pass, tk_role role, const tk_routing *routing, const float *x,
                             size_t columns, float *y)
{
    bool ok = tk_pass_take_input(pass, role, x, columns, routing);
    for (size_t expert = 0; ok && expert < pass->layer->ffn.experts; expert++)
        ok = run_expert(pass, expert, y);
    pass->input = NULL;
    return ok &&
           tk_pass_observe_product(pass, role, false, y,
                                   routing->used * pass->roles[role].weight->dims[1]) &&
           add_expert_biases(pass, role, routing, y);
}
