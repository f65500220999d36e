/* With the sums A of a matrix's Fisher information along its columns and G along its rows
 * (infer/fisher.c), the cost of an error ΔW is about
 *
 *     ½ Σ G[i] A[j] ΔW[i][j]² / Σ A
 *
 * within each plane. It is estimated by rounding a few rows to each type. They are drawn evenly
 * along the running sum of G, so each stands for an equal share of it. An embedding that is the
 * head too has the cost of both. */
#include "convert/allocate/costs.h"

#include "core/bytes.h"
#include "gguf/names.h"
#include "gguf/provider.h"
#include "quant/codec/kernels.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>

enum { SAMPLED_ROWS = 96 };

/* Files hold it where a type cannot hold a tensor. */
#define NO_COST FLT_MAX

typedef struct predictor {
    const tk_plan *plan;
    const tk_header *planned, *sensitivity;
    const tk_rotation *rotation;
    tk_item *items;
    tk_work *work;
} predictor;

typedef struct sampler {
    const tk_step *step;
    tk_item *item;
    tk_reader *reader;
    float *importance, *in, *out; /* what the rounding goes by; A; G */
    float *row, *spare, *blocks;
} sampler;

static bool add_row(const sampler *s, uint64_t row, double share, tk_report *report)
{
    const tk_tensor *tensor = s->step->source;
    size_t width = tensor->dims[0], plane = row / tensor->dims[1] * width;
    const float *in = s->in + plane;
    if (!tk_step_read_rows(s->step, s->reader, tk_tensor_values(tensor), row, 1, s->row, s->spare,
                           report))
        return false;
    share /= 2 * tk_sum_of_magnitudes(in, width);
    for (tk_type type = 0; type < TK_TYPE_COUNT; type++) {
        if (!s->item->sizes[type])
            continue;
        double sum =
            tk_encode(type, TK_METHOD_BEST, s->row, s->importance + plane, width, s->blocks).error;
        if (isfinite(sum)) {
            tk_decode(type, s->blocks, width, s->spare);
            sum = 0;
            for (size_t j = 0; j < width; j++)
                sum += in[j] * (s->row[j] - s->spare[j]) * (s->row[j] - s->spare[j]);
        }
        s->item->costs[type] = (float)fmin(s->item->costs[type] + share * sum, NO_COST);
    }
    return true;
}

static bool add_rows(const sampler *s, tk_report *report)
{
    uint64_t rows = tk_tensor_rows(s->step->source);
    double share = tk_sum_of_magnitudes(s->out, rows) / SAMPLED_ROWS, ahead = 0.5;
    for (uint64_t row = 0; share > 0 && row < rows; row++) {
        ahead += s->out[row] / share;
        double draws = floor(ahead);
        ahead -= draws;
        if (draws > 0 && !add_row(s, row, draws * share, report))
            return false;
    }
    return true;
}

static bool sample_costs(const predictor *p, size_t index, tk_report *report)
{
    const tk_step *step = &p->plan->steps[index];
    const tk_tensor *tensor = step->source, *in[2], *out[2];
    tk_basis basis = tk_rotation_basis(p->rotation, &p->planned->tensors[index]);
    size_t width = tensor->dims[0], inputs = tensor->count / tensor->dims[1],
           rows = tk_tensor_rows(tensor);
    float *room = tk_require_short_rows(tensor, report)
                      ? tk_alloc(2 * inputs + rows + 3 * width, sizeof *room, report)
                      : NULL;
    if (!room)
        return false;
    float *row = room + 2 * inputs + rows;
    sampler s = {step, &p->items[index], tk_reader_new(report),
                 room, room + inputs,    room + 2 * inputs,
                 row,  row + width,      row + 2 * width};
    tk_find_fisher(p->sensitivity, p->planned, step->name, TK_IN_FISHER, in);
    tk_find_fisher(p->sensitivity, p->planned, step->name, TK_OUT_FISHER, out);
    bool ok = s.reader && tk_read_importance(in, tensor, basis, s.importance, report);
    for (size_t i = 0; ok && i < 2 && in[i] && out[i]; i++)
        ok = tk_read_importance((const tk_tensor *[]){in[i], NULL}, tensor, basis, s.in, report) &&
             tk_imatrix_read(out[i], step->name, rows, s.out, report) && add_rows(&s, report);
    tk_reader_free(s.reader);
    free(room);
    return ok;
}

/* Sets `*has_all` unless the sensitivity lacks the cost of some option. */
static bool read_costs(const predictor *p, size_t index, bool *has_all, tk_report *report)
{
    const tk_step *step = &p->plan->steps[index];
    const tk_tensor *array = tk_sensitivity_array(p->sensitivity, step->name, TK_COSTS);
    const tk_value *types = tk_header_get(p->sensitivity, TK_KEY_SENSITIVITY_TYPES);
    float costs[TK_TYPE_COUNT], *cost = costs;
    tk_item item = p->items[index], lacking = item;
    *has_all = false;
    if (!array || tk_step_rotates(step) || !tk_value_is_array_of(types, TK_VALUE_STRING) ||
        types->count > TK_TYPE_COUNT)
        return true;
    if (!tk_imatrix_read(array, step->name, types->count, costs, report))
        return false;
    for (tk_value rest = *types, name; tk_value_next(&rest, &name); cost++) {
        tk_type type = tk_type_from_name(tk_text_label(&name).text);
        item.costs[type] = *cost;
        lacking.sizes[type] = 0;
    }
    if ((*has_all = tk_choose_smallest(&lacking, 1) == 0))
        p->items[index] = item;
    return true;
}

static bool predict_step(void *context, uint64_t index, unsigned worker, tk_report *report)
{
    (void)worker;
    const predictor *p = context;
    tk_item *item = &p->items[index];
    bool is_stored;
    memset(item->costs, 0, sizeof item->costs);
    if (tk_choose_smallest(item, 1) > 0 && (!read_costs(p, index, &is_stored, report) ||
                                            (!is_stored && !sample_costs(p, index, report))))
        return false;
    return tk_work_advance(p->work, 1, report);
}

bool tk_predict_costs(const tk_plan *plan, const tk_header *planned, const tk_header *sensitivity,
                      tk_item *items, tk_work *work, tk_report *report)
{
    tk_rotation *rotation = tk_rotation_read(planned, report);
    predictor p = {plan, planned, sensitivity, rotation, items, work};
    tk_work_begin(work, "trying types", plan->step_count);
    bool ok = rotation && tk_parallel(work, plan->step_count, predict_step, &p, report);
    tk_rotation_free(rotation);
    return ok;
}

static bool is_stored_type(tk_type type)
{
    return tk_can_encode(type) && type != TK_F32;
}

static bool store_items(const tk_plan *plan, tk_item *items, tk_header *sensitivity,
                        tk_report *report)
{
    const char *names[TK_TYPE_COUNT];
    size_t count = 0;
    for (tk_type type = 0; type < TK_TYPE_COUNT; type++)
        if (is_stored_type(type))
            names[count++] = tk_type_name(type);
    for (size_t i = 0; i < plan->step_count; i++) {
        if (tk_choose_smallest(&items[i], 1) == 0)
            continue;
        float *costs = tk_imatrix_add(
            sensitivity, tk_label_format("%s" TK_COSTS, plan->steps[i].name), count, 1, report);
        if (!costs)
            return false;
        for (tk_type type = 0; type < TK_TYPE_COUNT; type++)
            if (is_stored_type(type))
                *costs++ = items[i].sizes[type] ? items[i].costs[type] : NO_COST;
    }
    return tk_header_set_texts(sensitivity, TK_KEY_SENSITIVITY_TYPES, names, count, report);
}

bool tk_store_costs(const tk_plan *plan, tk_header *sensitivity, tk_work *work, tk_report *report)
{
    tk_header *planned = tk_plan_header(plan, report);
    tk_item *items = planned ? tk_alloc(plan->step_count, sizeof *items, report) : NULL;
    for (size_t i = 0; items && i < plan->step_count; i++) {
        const tk_tensor *tensor = &planned->tensors[i];
        bool counts = tk_tensor_is_quantizable(tensor) &&
                      tk_sensitivity_array(sensitivity, tensor->name, TK_IN_FISHER);
        for (tk_type type = 0; counts && type < TK_TYPE_COUNT; type++)
            items[i].sizes[type] = is_stored_type(type) && tk_tensor_fits(tensor, type, NULL);
    }
    bool ok = items && tk_predict_costs(plan, planned, sensitivity, items, work, report) &&
              store_items(plan, items, sensitivity, report);
    free(items);
    tk_header_free(planned);
    return ok;
}
