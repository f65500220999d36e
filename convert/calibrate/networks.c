/* The plan as two networks: of its steps' sources, and of their results. */
#include "convert/calibrate/calibration.h"

#include "convert/engine/step.h"
#include "convert/plan/planner.h"
#include "core/bytes.h"

#include <stdlib.h>

tk_network_layer *tk_layer_at(tk_network *network, size_t index)
{
    return index < network->layer_count ? &network->layers[index] : &network->ends;
}

static tk_piece *piece_named(const tk_calibration *c, const char *name)
{
    return &c->pieces[tk_header_tensor(c->planned, name) - c->planned->tensors];
}

tk_piece *tk_piece_of(const tk_calibration *c, size_t layer, tk_role role)
{
    const tk_basis *basis = tk_layer_at(c->networks[TK_ORIGINAL], layer)->roles[role].basis;
    return basis ? (tk_piece *)((const char *)basis - offsetof(tk_piece, source_basis)) : NULL;
}

static tk_role_tensors source_of(void *context, const tk_tensor *tensor)
{
    const tk_piece *piece = piece_named(context, tensor->name);
    return (tk_role_tensors){tk_tensor_values(piece->step->source), .basis = &piece->source_basis};
}

void tk_use_result(tk_calibration *c, size_t layer, tk_role role)
{
    tk_piece *piece = tk_piece_of(c, layer, role);
    tk_role_tensors *w = &tk_layer_at(c->networks[TK_QUANTIZED], layer)->roles[role];
    if (piece && tk_step_converts(piece->step)) {
        *w = (tk_role_tensors){&piece->result, w->bias, &piece->basis};
        piece->is_pending = false;
    }
}

bool tk_read_networks(tk_calibration *c, tk_report *report)
{
    tk_plan *plan = c->plan;
    tk_header_free(c->planned);
    c->planned = tk_plan_header(plan, report);
    /* Its findings were reported when the types were planned. */
    const tk_rotation *rotation =
        c->planned
            ? tk_plan_adopt(plan, tk_rotation_read(c->planned, tk_report_quiet(report)), report)
            : NULL;
    for (size_t i = 0; rotation && i < plan->step_count; i++) {
        tk_piece *p = &c->pieces[i];
        p->step = &plan->steps[i];
        p->result = tk_step_result(p->step);
        p->result.layout = NULL;
        p->result.provider = &c->state.provider;
        p->basis = tk_rotation_basis(rotation, &p->result);
        p->source_basis = tk_step_rotates(p->step) ? p->step->unfold : p->basis;
    }
    for (tk_stream s = 0; rotation && s < TK_STREAMS; s++) {
        tk_network *network = c->networks[s] = tk_network_read(c->planned, report);
        if (!network || !tk_arena_adopt(&c->arena, network, report))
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

bool tk_convert_rest(tk_calibration *c, tk_report *report)
{
    tk_engine *engine = tk_engine_new(&c->work, report);
    bool ok = engine != NULL;
    for (tk_piece *p = c->pieces; ok && p < c->pieces + c->plan->step_count; p++) {
        tk_step plain = *p->step;
        plain.layout = NULL;
        if (!p->is_calibrated && !p->is_sealed && tk_step_converts(&plain))
            ok = tk_engine_run(engine, &plain, &(tk_sink){write_chunk, &p->result}, report) ==
                 TK_STEP_DONE;
        p->step->loss = plain.loss;
    }
    tk_engine_free(engine);
    return ok;
}
