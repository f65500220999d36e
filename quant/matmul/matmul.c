/* The entry points of a product. They check its shapes, and cut it into tasks for the threads.
 *
 * Broadcasting and expert routing both come down to the same thing: a list of column ranges, each
 * multiplied by one plane of weights. A task is one range by some rows, and tiles.c computes it. */
#include "quant/codec/codec.h"
#include "quant/matmul/tiles.h"

#include <stdlib.h>

/* A task has whole cache lines of outputs, and enough multiplications to be worth scheduling. */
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
    if (x->format != TK_FORMAT_FLOATS && x->format != tk_format_of(w->type) &&
        !(x->format == TK_FORMAT_BFLOATS && w->type == TK_BF16))
        return TK_FAIL(report, "matmul.type", tk_nowhere(),
                       "The activations were rounded for another type. Set them again for %s.",
                       info->name);
    return true;
}

/* Up to TK_MAX_COLUMNS output columns that use one plane of weights. */
typedef struct column_range {
    size_t plane, first, count;
} column_range;

typedef struct product {
    const tk_matrix *w;
    const tk_activations *x;
    float *y;
    size_t stride;
    const size_t *order; /* the output column at each position; NULL for 0, 1, 2... */
    size_t fan_out;      /* this many consecutive output columns have the same input */
    tk_buffer ranges;    /* of column_range, whose `first` is a position in `order` */
    size_t task_rows;
    tk_buffer *scratches; /* for each worker's tables, or NULL */
} product;

static bool multiply(const product *p, column_range s, size_t first_row, size_t end_row,
                     unsigned worker, tk_report *report)
{
    size_t rows = end_row - first_row;
    void *scratch = NULL;
    if (p->scratches && tk_table_columns(tk_products_get(), p->x->format, rows, s.count) > 0 &&
        !(scratch = tk_buffer_scratch(&p->scratches[worker], tk_table_scratch_size(rows, s.count),
                                      report)))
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
    tk_multiply_rows(tk_products_get(), &plane, first_row, end_row, p->x->format, &pass, scratch);
    return true;
}

static bool run_task(void *context, uint64_t item, unsigned worker, tk_report *report)
{
    const product *p = context;
    size_t row_tasks = tk_divide_up(p->w->rows, p->task_rows),
           row = item % row_tasks * p->task_rows;
    return multiply(p, ((const column_range *)p->ranges.data)[item / row_tasks], row,
                    tk_min(row + p->task_rows, p->w->rows), worker, report);
}

static bool add_ranges(product *p, size_t plane, size_t first, size_t count, tk_report *report)
{
    for (size_t at = 0; at < count; at += TK_MAX_COLUMNS) {
        column_range s = {plane, first + at, tk_min(TK_MAX_COLUMNS, count - at)};
        if (!tk_buffer_append(&p->ranges, &s, sizeof s, report))
            return false;
    }
    return true;
}

static bool run_ranges(product *p, const tk_work *work, tk_report *report)
{
    size_t ranges = p->ranges.size / sizeof(column_range), rows = p->w->rows;
    if (ranges == 0 || rows == 0)
        return true;
    size_t threads = tk_work_threads(work), most_columns = 0;
    for (size_t i = 0; i < ranges; i++)
        most_columns = tk_max(most_columns, ((const column_range *)p->ranges.data)[i].count);
    p->task_rows =
        tk_table_task_rows(p->x->format, rows, most_columns, tk_divide_up(threads, ranges));
    if (p->task_rows > 0 && !(p->scratches = tk_alloc(threads, sizeof *p->scratches, report)))
        return false;
    if (p->task_rows == 0)
        p->task_rows =
            tk_round_up(tk_max(rows / threads / TASKS_PER_THREAD,
                               tk_divide_up(SMALLEST_TASK, tk_max(1, p->w->width * most_columns))),
                        ROW_UNIT);
    bool ok = tk_parallel(work, ranges * tk_divide_up(rows, p->task_rows), run_task, p, report);
    for (size_t i = 0; p->scratches && i < threads; i++)
        tk_buffer_free(&p->scratches[i]);
    free(p->scratches);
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
            ok = add_ranges(&p, outer / (planes[1] / w->planes[1]) * w->planes[0] + inner,
                            (outer * w->planes[0] + inner) * columns, columns, report);
    ok = ok && run_ranges(&p, work, report);
    tk_buffer_free(&p.ranges);
    return ok;
}

bool tk_matmul_slice(const tk_matrix *w, const tk_activations *x, float *y, size_t stride,
                     tk_report *report)
{
    return tk_matmul_slice_with_scratch(NULL, w, x, y, stride, report);
}

bool tk_matmul_slice_with_scratch(tk_buffer *scratch, const tk_matrix *w, const tk_activations *x,
                                  float *y, size_t stride, tk_report *report)
{
    if (!check_operands(w, x, report))
        return false;
    if (w->planes[0] != 1 || w->planes[1] != 1 || stride < w->rows)
        return TK_FAIL(report, "matmul.shape", tk_nowhere(),
                       "A slice has %zu × %zu planes of %zu rows, and a stride of %zu. Give one "
                       "plane, and a stride of at least its rows.",
                       w->planes[0], w->planes[1], w->rows, stride);
    product p = {.w = w, .x = x, .y = y, .stride = stride, .fan_out = 1, .scratches = scratch};
    size_t columns = x->shape.columns * x->shape.planes[0] * x->shape.planes[1];
    for (size_t at = 0; at < columns; at += TK_MAX_COLUMNS)
        if (!multiply(&p, (column_range){0, at, tk_min(TK_MAX_COLUMNS, columns - at)}, 0, w->rows,
                      0, report))
            return false;
    return true;
}

static bool check_expert_ids(const tk_matrix *w, const tk_batch *x, const int32_t *ids, size_t used,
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
    if (!check_operands(w, x, report) || !check_expert_ids(w, &x->shape, ids, used, report))
        return false;
    size_t experts = w->planes[0], outputs = used * x->shape.planes[0];
    size_t *order = tk_alloc(outputs + experts, sizeof *order, report);
    if (!order)
        return false;
    product p = {w, x, y, w->rows, order, x->shape.columns == 1 ? used : 1};

    /* A counting sort of the output columns by expert. */
    size_t *next = order + outputs;
    bool ok = true;
    for (size_t i = 0; i < outputs; i++)
        next[ids[i]]++;
    for (size_t expert = 0, first = 0; expert < experts; expert++) {
        size_t count = next[expert];
        ok = ok && add_ranges(&p, expert, first, count, report);
        next[expert] = first;
        first += count;
    }
    for (size_t i = 0; i < outputs; i++)
        order[next[ids[i]]++] = i;

    ok = ok && run_ranges(&p, work, report);
    tk_buffer_free(&p.ranges);
    free(order);
    return ok;
}
