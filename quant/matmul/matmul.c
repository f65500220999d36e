/* Checks the shapes of a product, pairs planes with columns, and shares the work among threads. */
#include "quant/codec/codec.h"
#include "quant/matmul/tiles.h"

#include <stdlib.h>

/* A task has whole cache lines of outputs, and enough multiplications to repay handing it out. */
enum { ROW_UNIT = TK_PANEL_ROWS, SMALLEST_TASK = 1 << 17, TASKS_PER_THREAD = 16 };

tk_matrix tk_matrix_of(const tk_tensor *tensor, const void *data)
{
    const uint64_t *dims = tensor->dims;
    tk_matrix w = {tensor->type, tensor->layout, data, dims[0], dims[1], {dims[2], 1}};
    for (size_t i = 3; i < TK_MAX_RANK; i++)
        w.planes[1] *= dims[i];
    return w;
}

static bool check_operands(const tk_matrix *w, const tk_activations *x, tk_report *report)
{
    const tk_type_info *info = tk_type_about(w->type);
    if (!tk_can_decode(w->type))
        return TK_FAIL(report, "matmul.type", tk_nowhere(),
                       "There is no kernel for %s weights. Convert them to F16 or Q8_0 first.",
                       info->name);
    if (w->layout && w->layout->type != w->type)
        return TK_FAIL(report, "matmul.type", tk_nowhere(),
                       "The layout %s does not hold %s weights. Give the tensor's own layout.",
                       w->layout->name, info->name);
    if (w->width != x->shape.width)
        return TK_FAIL(
            report, "matmul.shape", tk_nowhere(),
            "The weights take %zu inputs, but the activations have %zu. They must match.", w->width,
            x->shape.width);
    if (w->width % info->group != 0)
        return TK_FAIL(report, "matmul.shape", tk_nowhere(),
                       "A row of %zu weights is not whole %s blocks. Use a multiple of %u.",
                       w->width, info->name, info->group);
    if (w->layout && w->rows % w->layout->rows != 0)
        return TK_FAIL(report, "matmul.shape", tk_nowhere(),
                       "%zu rows are not whole bands of %s. Use a multiple of %u.", w->rows,
                       w->layout->name, w->layout->rows);
    if (x->format != TK_FORMAT_FLOATS && x->format != tk_format_of(w->type))
        return TK_FAIL(report, "matmul.type", tk_nowhere(),
                       "The activations were rounded for another type. Set them again for %s.",
                       info->name);
    return true;
}

/* Outputs that one plane of weights makes in one pass: `count` of them, from the `first`. */
typedef struct share {
    size_t plane, first, count;
} share;

typedef struct product {
    const tk_matrix *w;
    const tk_activations *x;
    float *y;
    size_t stride;
    const size_t *order; /* the output columns that shares count through; NULL for 0, 1, 2... */
    size_t fan_out;      /* consecutive output columns that have the same input */
    tk_buffer shares;
    size_t task_rows;
    tk_buffer *rooms; /* for each worker's tables, or NULL */
} product;

static bool multiply(const product *p, share s, size_t first_row, size_t end_row, unsigned worker,
                     tk_report *report)
{
    size_t rows = end_row - first_row;
    void *room = NULL;
    if (p->rooms && tk_table_columns(tk_products_get(), p->x->format, rows, s.count) > 0 &&
        !(room = tk_buffer_scratch(&p->rooms[worker], tk_table_room(rows, s.count), report)))
        return false;
    tk_matrix plane = *p->w;
    tk_columns pass;
    plane.data =
        (const char *)plane.data + s.plane * plane.rows * tk_type_size(plane.type, plane.width);
    pass.count = s.count;
    for (size_t c = 0; c < s.count; c++) {
        size_t column = p->order ? p->order[s.first + c] : s.first + c;
        pass.inputs[c] = p->x->data + column / p->fan_out * p->x->column_size;
        pass.outputs[c] = p->y + column * p->stride;
    }
    tk_multiply_rows(tk_products_get(), &plane, first_row, end_row, p->x->format, &pass, room);
    return true;
}

static bool run_task(void *context, uint64_t item, unsigned worker, tk_report *report)
{
    const product *p = context;
    size_t cuts = tk_divide_up(p->w->rows, p->task_rows), row = item % cuts * p->task_rows;
    return multiply(p, ((const share *)p->shares.data)[item / cuts], row,
                    tk_min(row + p->task_rows, p->w->rows), worker, report);
}

static bool add_shares(product *p, size_t plane, size_t first, size_t count, tk_report *report)
{
    for (size_t at = 0; at < count; at += TK_PASS_COLUMNS) {
        share s = {plane, first + at, tk_min(TK_PASS_COLUMNS, count - at)};
        if (!tk_buffer_append(&p->shares, &s, sizeof s, report))
            return false;
    }
    return true;
}

static bool run_shares(product *p, const tk_work *work, tk_report *report)
{
    size_t shares = p->shares.size / sizeof(share), rows = p->w->rows;
    if (shares == 0 || rows == 0)
        return true;
    size_t threads = tk_work_threads(work), most = 0;
    for (size_t i = 0; i < shares; i++)
        most = tk_max(most, ((const share *)p->shares.data)[i].count);
    p->task_rows = tk_table_task_rows(p->x->format, rows, most, tk_divide_up(threads, shares));
    if (p->task_rows > 0 && !(p->rooms = tk_alloc(threads, sizeof *p->rooms, report)))
        return false;
    if (p->task_rows == 0)
        p->task_rows =
            tk_round_up(tk_max(rows / threads / TASKS_PER_THREAD,
                               tk_divide_up(SMALLEST_TASK, tk_max(1, p->w->width * most))),
                        ROW_UNIT);
    bool ok = tk_parallel(work, shares * tk_divide_up(rows, p->task_rows), run_task, p, report);
    for (size_t i = 0; p->rooms && i < threads; i++)
        tk_buffer_free(&p->rooms[i]);
    free(p->rooms);
    return ok;
}

bool tk_matmul(const tk_matrix *w, const tk_activations *x, float *y, const tk_work *work,
               tk_report *report)
{
    const size_t *planes = x->shape.planes;
    if (!check_operands(w, x, report))
        return false;
    if (!w->planes[0] || !w->planes[1] || planes[0] % w->planes[0] || planes[1] % w->planes[1])
        return TK_FAIL(report, "matmul.shape", tk_nowhere(),
                       "%zu × %zu planes of activations do not pair with %zu × %zu of weights. "
                       "Each count must be a multiple of the weights'.",
                       planes[0], planes[1], w->planes[0], w->planes[1]);

    product p = {.w = w, .x = x, .y = y, .stride = w->rows, .fan_out = 1};
    size_t columns = planes[0] / w->planes[0] * x->shape.columns;
    bool ok = true;
    for (size_t outer = 0; ok && outer < planes[1]; outer++)
        for (size_t inner = 0; ok && inner < w->planes[0]; inner++)
            ok = add_shares(&p, outer / (planes[1] / w->planes[1]) * w->planes[0] + inner,
                            (outer * w->planes[0] + inner) * columns, columns, report);
    ok = ok && run_shares(&p, work, report);
    tk_buffer_free(&p.shares);
    return ok;
}

bool tk_matmul_slice(const tk_matrix *w, const tk_activations *x, float *y, size_t stride,
                     tk_report *report)
{
    return tk_matmul_slice_in(NULL, w, x, y, stride, report);
}

bool tk_matmul_slice_in(tk_buffer *room, const tk_matrix *w, const tk_activations *x, float *y,
                        size_t stride, tk_report *report)
{
    if (!check_operands(w, x, report))
        return false;
    if (w->planes[0] != 1 || w->planes[1] != 1 || stride < w->rows)
        return TK_FAIL(report, "matmul.shape", tk_nowhere(),
                       "A slice has %zu × %zu planes of %zu rows, and a stride of %zu. Give one "
                       "plane, and a stride of at least its rows.",
                       w->planes[0], w->planes[1], w->rows, stride);
    product p = {.w = w, .x = x, .y = y, .stride = stride, .fan_out = 1, .rooms = room};
    size_t columns = x->shape.columns * x->shape.planes[0] * x->shape.planes[1];
    for (size_t at = 0; at < columns; at += TK_PASS_COLUMNS)
        if (!multiply(&p, (share){0, at, tk_min(TK_PASS_COLUMNS, columns - at)}, 0, w->rows, 0,
                      report))
            return false;
    return true;
}

static bool check_routes(const tk_matrix *w, const tk_batch *x, const int32_t *ids, size_t used,
                         tk_report *report)
{
    if (w->planes[1] != 1 || x->planes[1] != 1)
        return TK_FAIL(report, "matmul.shape", tk_nowhere(),
                       "A routed product has no fourth dimension, but the weights have %zu there "
                       "and the activations %zu. Make both 1.",
                       w->planes[1], x->planes[1]);
    if (x->columns != 1 && x->columns != used)
        return TK_FAIL(report, "matmul.shape", tk_nowhere(),
                       "Each token has %zu inputs for its %zu experts. Give one, or one each.",
                       x->columns, used);
    for (size_t i = 0; i < used * x->planes[0]; i++)
        if (ids[i] < 0 || (size_t)ids[i] >= w->planes[0])
            return TK_FAIL(report, "matmul.shape", tk_nowhere(),
                           "Token %zu is routed to expert %d, but there are %zu, counted from 0.",
                           i / used, ids[i], w->planes[0]);
    return true;
}

bool tk_matmul_experts(const tk_matrix *w, const tk_activations *x, const int32_t *ids, size_t used,
                       float *y, const tk_work *work, tk_report *report)
{
    if (!check_operands(w, x, report) || !check_routes(w, &x->shape, ids, used, report))
        return false;
    size_t experts = w->planes[0], routes = used * x->shape.planes[0];
    size_t *order = tk_alloc(routes + experts, sizeof *order, report);
    if (!order)
        return false;
    product p = {w, x, y, w->rows, order, x->shape.columns == 1 ? used : 1};

    /* A counting sort of the routes by expert. */
    size_t *next = order + routes;
    bool ok = true;
    for (size_t i = 0; i < routes; i++)
        next[ids[i]]++;
    for (size_t expert = 0, first = 0; expert < experts; expert++) {
        size_t count = next[expert];
        ok = ok && add_shares(&p, expert, first, count, report);
        next[expert] = first;
        first += count;
    }
    for (size_t i = 0; i < routes; i++)
        order[next[ids[i]]++] = i;

    ok = ok && run_shares(&p, work, report);
    tk_buffer_free(&p.shares);
    free(order);
    return ok;
}
