/* Experts for a class that has gates and ups alternate, and a row for each input. Such an array is
 * presented as one tensor of floats, which reads the columns of the model's. */
#include "convert/export/checkpoint/exporter.h"

#include "core/bytes.h"
#include "core/io/columns.h"
#include "gguf/provider.h"
#include "quant/source.h"

#include <stdlib.h>

typedef struct joined {
    tk_provider provider;
    tk_tensor tensor;
    const tk_tensor *sides[2]; /* the gates and the ups, or the downs alone */
    size_t side_count;
    size_t inputs, outputs; /* of one expert in one side; a bias has one input */
    tk_column_cache *cache;
} joined;

/* A table's start is its expert. The reads are widened to whole blocks. */
static bool read_inputs(const tk_table *table, uint64_t row, uint64_t first, size_t count,
                        void *items, tk_report *report)
{
    const joined *j = table->source;
    const tk_tensor *side = j->sides[row % j->side_count];
    uint64_t at = (table->start * j->outputs + row / j->side_count) * j->inputs + first,
             group = tk_type_about(side->type)->group;
    float weights[TK_MOST_SLAB_COLUMNS + 2 * TK_MAX_GROUP];
    tk_reader *reader = tk_reader_new(report);
    bool ok = reader && tk_read_floats(reader, side, at - at % group,
                                       tk_round_up(at % group + count, group), weights, report);
    if (ok)
        memcpy(items, weights + at % group, count * sizeof *weights);
    tk_reader_free(reader);
    return ok;
}

static bool make_rows(const tk_provider *provider, uint64_t first, size_t count, void *rows,
                      tk_report *report)
{
    const joined *j = (const joined *)provider;
    size_t width = j->tensor.dims[0];
    for (uint64_t at = first, part; at < first + count; at += part) {
        part = tk_min(first + count - at, j->inputs - at % j->inputs);
        const tk_table table = {read_inputs, j, at / j->inputs, width, j->inputs, sizeof(float)};
        if (!tk_read_columns(j->cache, &table, at % j->inputs, part,
                             (float *)rows + (at - first) * width, report))
            return false;
    }
    return true;
}

static bool read_joined(const tk_tensor *tensor, uint64_t start, void *bytes, size_t size,
                        tk_report *report)
{
    return tk_read_by_rows(tensor->provider, make_rows, tensor->dims[0] * sizeof(float), start,
                           bytes, size, report);
}

static bool join(const tk_folder_export *e, tk_column_cache *cache, tk_step *step,
                 const tk_step *ups, tk_report *report)
{
    const tk_tensor *own = tk_tensor_values(step->source);
    bool is_bias = tk_name_about(step->name).use == TK_USE_BIAS;
    joined *j = tk_arena_alloc(e->arena, 1, sizeof *j, report);
    if (!j)
        return false;
    *j = (joined){{read_joined},
                  {own->name, own->rank, .file = own->file, .provider = &j->provider},
                  {own, ups ? tk_tensor_values(ups->source) : NULL},
                  ups ? 2 : 1,
                  is_bias ? 1 : own->dims[0],
                  own->dims[!is_bias],
                  cache};
    memcpy(j->tensor.dims, own->dims, sizeof own->dims);
    j->tensor.dims[0] = j->side_count * j->outputs;
    j->tensor.dims[1] = is_bias ? own->dims[1] : j->inputs;
    j->tensor.count = j->side_count * own->count;
    tk_tensor_set_type(&j->tensor, TK_F32, NULL);
    step->source = &j->tensor;
    if (ups && ups->encoding.type != step->encoding.type)
        step->encoding.type = TK_F32;
    return tk_require_short_rows(&j->tensor, report);
}

static const tk_step *ups_of(const tk_plan *plan, const tk_step *gates)
{
    const char *word = strstr(gates->name, "gate");
    tk_label name =
        tk_label_format("%.*sup%s", (int)(word - gates->name), gates->name, word + strlen("gate"));
    const tk_step *step = plan->steps;
    while (strcmp(step->name, name.text) != 0)
        step++;
    return step;
}

bool tk_alternate_experts(tk_folder_export *e, const tk_hyperparameters *model, tk_report *report)
{
    tk_plan *plan = e->plan;
    tk_column_cache *cache = tk_column_cache_new(e->arena, report);
    tk_counterpart part;
    bool ok = cache != NULL;
    for (tk_step *step = plan->steps; ok && step < plan->steps + plan->step_count; step++) {
        tk_role role = tk_name_about(step->name).role;
        if (tk_counterpart_of(model, step->name, &part) && part.alternates && role != TK_ROLE_UP)
            ok = join(e, cache, step, role == TK_ROLE_GATE ? ups_of(plan, step) : NULL, report);
    }
    size_t kept = 0;
    for (const tk_step *step = plan->steps; step < plan->steps + plan->step_count; step++)
        if (tk_name_about(step->name).role != TK_ROLE_UP)
            plan->steps[kept++] = *step;
    plan->step_count = kept;
    return ok;
}
