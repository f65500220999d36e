#include "convert/quantize/choose.h"

#include "model/adapter.h"
#include "model/projectors.h"

typedef struct chooser {
    const tk_type_request *request;
    const tk_quantize_options *options;
    bool spares_plain;
    const tk_header *header;
    tk_mix_state mix;
} chooser;

/* What a rule needs of a tensor. It is small, since every rule goes through all of them. */
typedef struct matrix {
    const char *name;
    uint32_t length, index;
    bool is_ordinary, matches;
} matrix;

/* A rule takes norms and other delicate matrices only if it matches no ordinary one. */
static bool apply_rule(const tk_type_rule *rule, matrix *first, matrix *end,
                       tk_type_choice *choices, tk_report *report)
{
    bool is_used = false, is_general = false;
    for (matrix *m = first; m < end; m++) {
        if (!tk_pattern_test(rule->pattern, m->name, m->length, &m->matches, report))
            return false;
        is_used |= m->matches;
        is_general |= m->matches && m->is_ordinary;
    }
    for (const matrix *m = first; m < end; m++)
        if (m->matches && (m->is_ordinary || !is_general) && !choices[m->index].is_named)
            choices[m->index] = (tk_type_choice){rule->type, rule->type != TK_UNKNOWN};
    if (!is_used)
        tk_warning(report, "quantize.rule_unused", tk_nowhere(),
                   "The pattern '%s' matches no matrix." TK_CURE
                   "See gguf-inspect --tensors for the names.",
                   tk_pattern_text(rule->pattern));
    return true;
}

static bool apply_rules(tk_arena *arena, const tk_quantize_options *options,
                        const tk_header *header, tk_type_choice *choices, tk_report *report)
{
    size_t count = options->rule_count ? header->tensor_count : 0;
    matrix *matrices = tk_arena_alloc(arena, count, sizeof *matrices, report), *end = matrices;
    for (size_t i = 0; matrices && i < count; i++) {
        const tk_tensor *tensor = &header->tensors[i];
        if (tensor->rank >= 2)
            *end++ = (matrix){tensor->name, (uint32_t)strlen(tensor->name), (uint32_t)i,
                              tk_tensor_is_quantizable(tensor)};
    }
    for (size_t r = 0; matrices && r < options->rule_count; r++)
        if (!apply_rule(&options->rules[r], matrices, end, choices, report))
            return false;
    return matrices != NULL;
}

static tk_type type_in_mix(const chooser *c, const tk_step *step, const tk_tensor *tensor)
{
    bool is_large =
        tk_large_mix_name(c->options->mix) && (tk_is_embedding(tensor) || tk_is_head(tensor));
    tk_type type = c->options->pure ? c->options->type
                   : is_large       ? TK_Q8_0
                                    : tk_mix_type_of(&c->mix, tensor);
    if (tk_type_has_levels(tensor->type) || tk_step_awaits_type(step))
        return type;
    /* A pack's embedding is often quantized already, and would only be rounded again. */
    bool is_kept = c->spares_plain && !c->options->pure &&
                   tk_type_about(tensor->type)->class == TK_CLASS_QUANTIZED &&
                   !tk_type_is_narrower(type, tensor->type);
    return tk_mix_takes(tensor) && !is_kept ? type : TK_UNKNOWN;
}

static bool takes_the_one_type(const chooser *c, const tk_step *step, const tk_tensor *tensor)
{
    if (tk_type_has_levels(tensor->type) || tk_step_awaits_type(step))
        return true;
    if (tk_ends_with(tensor->name, TK_LORA_A) || tk_ends_with(tensor->name, TK_LORA_B))
        return tk_type_is_float(c->options->type);
    bool is_lossy = c->options->method != TK_METHOD_EXACT;
    bool is_asked =
        !c->spares_plain || c->options->pure || (is_lossy && tk_type_is_float(tensor->type));
    return is_asked && tk_tensor_is_quantizable(tensor);
}

static tk_type_choice choose(const chooser *c, const tk_step *step, const tk_tensor *tensor,
                             size_t index, tk_type_choice by_rule)
{
    const tk_quantize_options *o = c->options;
    if (tk_is_embedding(tensor) && o->embedding_type != TK_UNKNOWN)
        return (tk_type_choice){o->embedding_type, .is_named = true};
    if (tk_is_head(tensor) && o->output_type != TK_UNKNOWN)
        return (tk_type_choice){o->output_type, .is_named = true};
    if (by_rule.is_named)
        return by_rule;
    if (tk_is_head(tensor) && o->leave_output)
        return (tk_type_choice){TK_UNKNOWN};
    tk_type fixed = tk_vision_type_for(c->header, tensor->name, o->type);
    if (fixed != TK_UNKNOWN)
        return (tk_type_choice){fixed};
    if (c->request->types)
        return (tk_type_choice){c->request->types[index]};
    if (c->request->mix)
        return (tk_type_choice){type_in_mix(c, step, tensor)};
    return (tk_type_choice){takes_the_one_type(c, step, tensor) ? o->type : TK_UNKNOWN};
}

bool tk_spares_plain_tensors(const tk_header *planned, const tk_quantize_options *options)
{
    for (size_t i = 0; i < planned->tensor_count; i++)
        if (tk_type_has_levels(planned->tensors[i].type))
            return true;
    return options->spare_plain;
}

const tk_type_choice *tk_choose_types(tk_plan *plan, const tk_header *planned,
                                      const tk_type_request *request, tk_report *report)
{
    chooser c = {request, &request->options, tk_spares_plain_tensors(planned, &request->options),
                 planned};
    tk_type_choice *choices =
        tk_arena_alloc(&plan->arena, plan->step_count, sizeof *choices, report);
    if (!choices || !apply_rules(&plan->arena, c.options, planned, choices, report))
        return NULL;
    if (request->mix)
        tk_mix_start(&c.mix, request->mix, planned, c.options->imatrix != NULL);
    for (size_t i = 0; i < plan->step_count; i++)
        choices[i] = choose(&c, &plan->steps[i], &planned->tensors[i], i, choices[i]);
    return choices;
}

/* `most` wins where no type has more weights than it. */
static tk_type commonest_type(const tk_plan *plan, bool only_new_weights, tk_type most)
{
    uint64_t weights[TK_TYPE_COUNT] = {0};
    for (const tk_step *step = plan->steps; step < plan->steps + plan->step_count; step++) {
        tk_type type = step->encoding.type;
        weights[type] += !only_new_weights || tk_step_makes_weights(step) ? step->source->count : 0;
        most = weights[type] > weights[most] ? type : most;
    }
    return most;
}

tk_type tk_plan_float_type(const tk_plan *plan)
{
    return tk_float_type_for(commonest_type(plan, true, TK_F16));
}

tk_type tk_plan_main_type(const tk_plan *plan)
{
    return commonest_type(plan, false, TK_F32);
}
