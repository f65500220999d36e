/* The plan as two networks. The original reads the steps' sources. The quantized one starts the
 * same, and switches to each result as that is finished. */
#include "convert/calibrate/calibration.h"

#include "convert/engine/step.h"
#include "core/bytes.h"

static tk_calibration_tensor *tensor_named(const tk_calibration *c, const char *name)
{
    return &c->tensors[tk_header_tensor(c->planned, name) - c->planned->tensors];
}

/* Call it while the network still has the planned header's tensors. */
static bool index_roles(tk_calibration *c, tk_network *network, tk_report *report)
{
    c->model = &network->model;
    c->layer_count = network->layer_count;
    c->by_role = tk_arena_alloc(&c->arena, c->layer_count + 1, sizeof *c->by_role, report);
    for (size_t layer = 0; c->by_role && layer <= c->layer_count; layer++) {
        for (tk_role role = 0; role < TK_ROLE_COUNT; role++) {
            const tk_tensor *weight = tk_layer_at(network, layer)->roles[role].weight;
            c->by_role[layer][role] = weight ? tensor_named(c, weight->name) : NULL;
        }
    }
    return c->by_role != NULL;
}

static tk_role_tensors source_of(void *context, const tk_tensor *tensor)
{
    const tk_calibration_tensor *t = tensor_named(context, tensor->name);
    return (tk_role_tensors){tk_tensor_values(t->step->source), .basis = &t->source_basis};
}

void tk_use_result(tk_calibration *c, size_t layer, tk_role role)
{
    tk_calibration_tensor *t = c->by_role[layer][role];
    tk_role_tensors *w = &tk_layer_at(c->networks[TK_QUANTIZED], layer)->roles[role];
    if (t && tk_step_converts(t->step)) {
        *w = (tk_role_tensors){&t->result, w->bias, &t->basis};
        t->is_pending = false;
    }
}

bool tk_read_networks(tk_calibration *c, tk_report *report)
{
    tk_plan *plan = c->plan;
    tk_header_free(c->planned);
    c->planned = tk_plan_header(plan, report);
    /* The rotation's findings were reported when the types were planned. */
    const tk_rotation *rotation =
        c->planned
            ? tk_plan_adopt(plan, tk_rotation_read(c->planned, tk_report_quiet(report)), report)
            : NULL;
    for (size_t i = 0; rotation && i < plan->step_count; i++) {
        tk_calibration_tensor *t = &c->tensors[i];
        t->step = &plan->steps[i];
        t->result = tk_step_result(t->step);
        t->result.layout = NULL;
        t->result.provider = &c->state.provider;
        t->basis = tk_rotation_basis(rotation, &t->result);
        t->source_basis = tk_step_rotates(t->step) ? t->step->unfold : t->basis;
    }
    for (tk_variant v = 0; rotation && v < TK_VARIANT_COUNT; v++) {
        tk_network *network = c->networks[v] = tk_network_read(c->planned, report);
        if (!network || !tk_arena_adopt(&c->arena, network, report) ||
            (v == TK_ORIGINAL && !index_roles(c, network, report)))
            return false;
        tk_network_substitute(network, source_of, c);
    }
    return rotation != NULL;
}

static bool write_chunk(void *context, const tk_chunk *chunk, tk_report *report)
{
    const tk_tensor *result = context;
    return tk_state_write((const tk_state *)result->provider,
                          result->position + tk_type_size(result->type, chunk->first),
                          chunk->blocks, tk_type_size(result->type, chunk->count), report);
}

bool tk_convert_uncalibrated(tk_calibration *c, tk_report *report)
{
    tk_engine *engine = tk_engine_new(&c->work, report);
    bool ok = engine != NULL;
    for (tk_calibration_tensor *t = c->tensors; ok && t < c->tensors + c->plan->step_count; t++) {
        tk_step plain = *t->step;
        plain.layout = NULL;
        plain.is_trained = false;
        if (!t->is_calibrated && !t->is_committed && tk_step_converts(t->step))
            ok = tk_engine_run(engine, &plain, &(tk_sink){write_chunk, &t->result}, report) ==
                 TK_STEP_DONE;
        t->step->loss = plain.loss;
    }
    tk_engine_free(engine);
    return ok;
}
