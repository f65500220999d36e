/* Preparing activations: they are quantized or copied once, for all the products that read them. */
#include "quant/matmul/tiles.h"

#include "quant/codec/codec.h"

#include <stdlib.h>

/* A task with fewer inputs would be done before another thread could wake. */
enum { INPUTS_PER_TASK = 1 << 15, CACHE_LINE = 64 };

bool tk_matmul_quantizes(tk_type type)
{
    return tk_format_of(type) != TK_FORMAT_FLOATS;
}

tk_activations *tk_activations_new(tk_precision precision, tk_report *report)
{
    tk_activations *activations = tk_alloc(1, sizeof *activations, report);
    if (activations)
        activations->precision = precision;
    return activations;
}

void tk_activations_free(tk_activations *activations)
{
    if (activations)
        tk_buffer_free(&activations->memory);
    free(activations);
}

typedef struct job {
    const tk_activations *to;
    const float *values;
    size_t columns, per_task;
} job;

static bool fill_columns(void *context, uint64_t item, unsigned worker, tk_report *report)
{
    (void)worker, (void)report;
    const job *j = context;
    size_t width = j->to->shape.width, end = tk_min(j->columns, (item + 1) * j->per_task);
    for (size_t c = item * j->per_task; c < end; c++) {
        const float *inputs = j->values + c * width;
        char *out = j->to->data + c * j->to->column_size;
        if (j->to->format == TK_FORMAT_FLOATS)
            memcpy(out, inputs, width * sizeof(float));
        else if (j->to->format == TK_FORMAT_BFLOATS)
            tk_encode(TK_BF16, TK_METHOD_ABSMAX, inputs, NULL, width, out);
        else
            tk_products_get()->quantize(j->to->format, inputs, width, out);
    }
    return true;
}

static tk_format format_for(tk_precision precision, tk_type type, const tk_batch *batch)
{
    if (precision != TK_PRECISION_FAST)
        return TK_FORMAT_FLOATS;
    bool takes_pairs = type == TK_BF16 && tk_products_get()->multiply_bfloats &&
                       batch->width % 2 == 0 && batch->columns >= TK_FEWEST_PANEL_COLUMNS;
    return takes_pairs ? TK_FORMAT_BFLOATS : tk_format_of(type);
}

bool tk_activations_set(tk_activations *activations, tk_type type, const tk_batch *batch,
                        const tk_work *work, tk_report *report)
{
    tk_activations *x = activations;
    x->shape = (tk_batch){0};
    x->format = format_for(x->precision, type, batch);
    size_t size = tk_type_size(x->format == TK_FORMAT_BFLOATS ? TK_BF16 : TK_F32, batch->width);
    if (x->format < TK_FORMAT_COUNT) {
        size_t group = tk_format_about(x->format).group;
        if (batch->width % (group * tk_format_about(x->format).span) != 0)
            return TK_FAIL(report, "matmul.shape", tk_nowhere(),
                           "Activations of width %zu cannot meet %s weights. Use a multiple of %u.",
                           batch->width, tk_type_name(type), tk_type_about(type)->group);
        size = batch->width / group * (sizeof(tk_q8_block) + group);
    }
    /* An odd number of cache lines keeps neighbouring columns out of each other's cache sets. */
    x->column_size = (tk_divide_up(size, CACHE_LINE) | 1) * CACHE_LINE;

    job j = {x, batch->values, batch->columns * batch->planes[0] * batch->planes[1],
             tk_divide_up(INPUTS_PER_TASK, tk_max(batch->width, 1))};
    x->data = tk_buffer_scratch(&x->memory, j.columns * x->column_size, report);
    if (!x->data)
        return false;
    x->shape = *batch;
    x->shape.values = NULL;
    if (batch->width == 0 ||
        tk_parallel(work, tk_divide_up(j.columns, j.per_task), fill_columns, &j, report))
        return true;
    x->shape = (tk_batch){0};
    return false;
}
