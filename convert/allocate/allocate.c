/* Lists each tensor's options, finds what all else in the file takes, and has knapsack.c spend the
 * rest. A tensor that the user's rules give a type has no options, and counts among all else. */
#include "convert/allocate/allocate.h"

#include "convert/allocate/costs.h"
#include "core/bytes.h"
#include "gguf/provider.h"
#include "gguf/writer.h"

#include <float.h>
#include <stdlib.h>

/* For a matrix that the pass does not run, such as an MTP layer's. */
#define UNMEASURED_TYPE TK_Q4_K

typedef struct allocator {
    tk_plan *plan;
    const tk_goal *goal;
    const tk_survey *survey;
    tk_header *planned;
    tk_item *items; /* for each step */
    tk_type *types;
    tk_report *report;
} allocator;

static bool can_keep(const allocator *a, const tk_step *step)
{
    return !tk_step_awaits_type(step) && tk_runtime_has_type(a->goal->runtime, step->encoding.type);
}

/* Types that are no smaller than one that holds the weights exactly would buy nothing. */
static bool is_option(const allocator *a, size_t index, tk_type type)
{
    const tk_step *step = &a->plan->steps[index];
    const tk_tensor *tensor = &a->planned->tensors[index];
    bool has_levels = a->survey->weights[index] != TK_ORDINARY;
    if (can_keep(a, step) && !tk_type_is_narrower(type, step->encoding.type))
        return type == step->encoding.type;
    if (has_levels && !tk_type_is_narrower(type, a->survey->smallest))
        return type == a->survey->smallest;
    bool may_be_low_bit = a->goal->options.method != TK_METHOD_EXACT && !tk_is_embedding(tensor) &&
                          !tk_is_head(tensor);
    return tk_can_encode(type) && type != TK_F32 && tk_runtime_has_type(a->goal->runtime, type) &&
           tk_tensor_fits(tensor, type, NULL) && (may_be_low_bit || !tk_type_is_low_bit(type));
}

static bool is_exact(const allocator *a, size_t index, tk_type type)
{
    const tk_step *step = &a->plan->steps[index];
    return (can_keep(a, step) && type == step->encoding.type) ||
           (a->survey->weights[index] != TK_ORDINARY && type == a->survey->smallest);
}

/* The costs are those of weights that all matter alike. */
static void list_options(const allocator *a, size_t index)
{
    const tk_tensor *tensor = &a->planned->tensors[index];
    tk_item *item = &a->items[index];
    for (tk_type type = TK_F32; type < TK_TYPE_COUNT; type++) {
        double error = tk_type_is_low_bit(type) ? 0.5 : tk_usual_error(type);
        if (is_option(a, index, type))
            item->sizes[type] =
                tk_round_up(tk_type_size(type, tensor->count), tk_header_alignment(a->planned));
        item->costs[type] = (float)(error * error * (double)tensor->count);
    }
}

static tk_type type_without_options(const allocator *a, size_t index)
{
    const tk_tensor *tensor = &a->planned->tensors[index];
    if (a->survey->weights[index] != TK_ORDINARY)
        return a->survey->smallest;
    tk_type type = tk_tensor_fits(tensor, UNMEASURED_TYPE, NULL) ? UNMEASURED_TYPE
                                                                 : tk_stand_in_for(UNMEASURED_TYPE);
    return tk_tensor_is_quantizable(tensor) && is_option(a, index, type) ? type : TK_UNKNOWN;
}

static void list_layer(const allocator *a, const tk_network_layer *layer,
                       const tk_type_choice *ruled)
{
    for (const tk_role_tensors *w = layer->roles; w < layer->roles + TK_ROLE_COUNT; w++) {
        if (!w->weight || !tk_tensor_is_quantizable(w->weight))
            continue;
        size_t index =
            (size_t)(tk_header_tensor(a->planned, w->weight->name) - a->planned->tensors);
        if (!ruled[index].is_named && ruled[index].type == a->types[index])
            list_options(a, index);
    }
}

/* The rules' warnings come when the types are planned. */
static bool list_items(const allocator *a)
{
    for (size_t i = 0; i < a->plan->step_count; i++)
        a->types[i] = TK_F32;
    const tk_type_request request = {a->goal->options, .types = a->types};
    tk_network *network = tk_network_read(a->planned, a->report);
    const tk_type_choice *ruled =
        network ? tk_choose_types(a->plan, a->planned, &request, tk_report_quiet(a->report)) : NULL;
    for (size_t layer = 0; ruled && layer <= network->layer_count; layer++)
        list_layer(a, tk_layer_at(network, layer), ruled);
    tk_network_free(network);
    return ruled != NULL;
}

static bool measure_items(const allocator *a, tk_work *work)
{
    const tk_header *sensitivity = a->goal->weighing.imatrix;
    for (size_t i = 0; i < a->plan->step_count; i++) {
        const char *name = a->plan->steps[i].name;
        if (tk_choose_smallest(&a->items[i], 1) > 0 &&
            !(tk_sensitivity_array(sensitivity, name, TK_IN_FISHER) &&
              tk_sensitivity_array(sensitivity, name, TK_OUT_FISHER)))
            return TK_FAIL(a->report, "imatrix.mismatch", tk_at_tensor(name),
                           "The sensitivity file has nothing for %s. Make it again, with gguf-run "
                           "sensitivity.",
                           name);
    }
    return tk_predict_costs(a->plan, a->planned, sensitivity, a->items, work, a->report);
}

static void finish_costs(const allocator *a)
{
    for (size_t i = 0; i < a->plan->step_count; i++) {
        tk_item *item = &a->items[i];
        for (tk_type type = 0; type < TK_TYPE_COUNT; type++) {
            item->costs[type] = is_exact(a, i, type) ? 0 : item->costs[type];
            item->sizes[type] = item->costs[type] < FLT_MAX ? item->sizes[type] : 0;
        }
    }
}

/* Returns the sum of the costs. */
static double take_choice(const allocator *a)
{
    double cost = 0;
    for (size_t i = 0; i < a->plan->step_count; i++) {
        const tk_item *item = &a->items[i];
        const tk_step *step = &a->plan->steps[i];
        tk_type type = item->chosen ? item->chosen : type_without_options(a, i);
        a->types[i] = can_keep(a, step) && type == step->encoding.type ? TK_UNKNOWN : type;
        cost += item->chosen ? item->costs[item->chosen] : 0;
    }
    return cost;
}

/* Plans the types on a branch, for the bytes of the file and of its tensors. */
static bool find_sizes(const allocator *a, uint64_t *file, uint64_t *tensors)
{
    tk_type_request request = tk_request_for_types(a->plan, a->goal, a->types);
    tk_report *found = tk_report_begin(a->report);
    tk_plan *branch = found ? tk_plan_branch(a->plan, found) : NULL;
    tk_header *header = branch ? tk_plan_request(branch, &request, found) : NULL;
    if (header) {
        *file = tk_header_lay_out(header) + a->goal->more_bytes;
        *tensors = *file - a->goal->more_bytes - header->tensors[0].position;
    }
    tk_header_free(header);
    tk_plan_free(branch);
    tk_report_end(header ? NULL : a->report, found);
    return header != NULL;
}

static bool allocate(const allocator *a, tk_choice *choice, tk_work *work)
{
    const tk_goal *goal = a->goal;
    size_t count = a->plan->step_count;
    uint64_t file, tensors;
    if (!list_items(a) || (tk_is_sensitivity(goal->weighing.imatrix) && !measure_items(a, work)))
        return false;
    finish_costs(a);
    tk_choose_smallest(a->items, count);
    take_choice(a);
    if (!find_sizes(a, &file, &tensors))
        return false;
    double weights = (double)tk_plan_weights(a->plan);
    choice->smallest =
        (tk_route){{"a mix of the narrowest types"}, file, .bits = 8 * (double)tensors / weights};
    uint64_t least = goal->bits > 0 ? tensors : file;
    uint64_t most = goal->bits > 0 ? (uint64_t)(goal->bits * weights / 8) : goal->most_bytes;
    tk_spend(a->items, count, tk_max(most, least) - least);
    choice->divergence = take_choice(a);
    return true;
}

bool tk_allocate_types(tk_plan *plan, const tk_goal *goal, const tk_survey *survey, tk_type *types,
                       tk_choice *choice, tk_work *work, tk_report *report)
{
    allocator a = {plan, goal, survey, tk_plan_header(plan, report), .types = types, report};
    bool ok = a.planned && (a.items = tk_alloc(plan->step_count, sizeof *a.items, report)) &&
              allocate(&a, choice, work);
    free(a.items);
    tk_header_free(a.planned);
    return ok;
}
