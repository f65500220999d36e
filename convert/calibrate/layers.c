/* The order of the work: each layer's matrices as the forward pass uses them, and then the head.
 * Once a stage is done, the quantized model runs with its results, so every later matrix is fitted
 * to the inputs that it will really get. */
#include "convert/calibrate/stage.h"

#include "core/bytes.h"

static const tk_stage stages[] = {
    {TK_SUBLAYER_MIXER,
     TK_FFN_NONE,
     TK_MATCH_OUTPUTS,
     {TK_ROLE_QUERY, TK_ROLE_KEY, TK_ROLE_VALUE, TK_ROLE_QKV, TK_ROLE_CONV_IN, TK_ROLE_DELTA_QKV,
      TK_ROLE_DELTA_QKVZ, TK_ROLE_DELTA_GATE, TK_ROLE_DELTA_BETA, TK_ROLE_DELTA_ALPHA,
      TK_ROLE_DELTA_BETA_ALPHA}},
    {TK_SUBLAYER_MIXER,
     TK_FFN_NONE,
     TK_MATCH_RESIDUAL,
     {TK_ROLE_ATTENTION_OUT, TK_ROLE_DELTA_OUT, TK_ROLE_CONV_OUT}},
    {TK_SUBLAYER_MIXER, TK_FFN_NONE, TK_MATCH_OUTPUTS, {TK_ROLE_ATTENTION_OUT}, true},
    {TK_SUBLAYER_FFN, TK_FFN_NONE, TK_MATCH_OUTPUTS, {TK_ROLE_GATE, TK_ROLE_UP, TK_ROLE_GATE_UP}},
    {TK_SUBLAYER_FFN, TK_FFN_EXPERTS, TK_MATCH_WEIGHTS, {TK_ROLE_DOWN}},
    {TK_SUBLAYER_FFN, TK_FFN_EXPERTS, TK_MATCH_OUTPUTS, {TK_ROLE_SHARED_GATE, TK_ROLE_SHARED_UP}},
    {TK_SUBLAYER_FFN, TK_FFN_EXPERTS, TK_MATCH_OUTPUTS, {TK_ROLE_SHARED_DOWN}},
    {TK_SUBLAYER_FFN, TK_FFN_DENSE, TK_MATCH_RESIDUAL, {TK_ROLE_DOWN}},
    {TK_SUBLAYER_FFN, TK_FFN_DENSE, TK_MATCH_OUTPUTS, {TK_ROLE_DOWN}, true},
    {TK_SUBLAYER_HEAD, TK_FFN_NONE, TK_MATCH_OUTPUTS, {TK_ROLE_OUTPUT}},
};

static bool applies(const tk_stage *s, const tk_layer *layer)
{
    return (s->ffn == TK_FFN_NONE || s->ffn == layer->ffn.kind) &&
           (layer->has_post_norms ? s->objective != TK_MATCH_RESIDUAL : !s->is_before_norm);
}

const tk_stage *tk_next_stage(const tk_calibration *c, size_t layer, const tk_stage *previous)
{
    for (const tk_stage *s = previous ? previous + 1 : stages; s < stages + TK_COUNT(stages); s++)
        if (applies(s, &tk_layer_at(c->networks[TK_ORIGINAL], layer)->description))
            return s;
    return NULL;
}

bool tk_can_calibrate(tk_role role)
{
    for (const tk_stage *s = stages; s < stages + TK_COUNT(stages); s++)
        for (const tk_role *r = s->roles; *r != TK_ROLE_NONE; r++)
            if (*r == role)
                return true;
    return false;
}

size_t tk_widest_kept_input(const tk_calibration *c)
{
    size_t widest = 0;
    for (size_t layer = 0; layer < c->layer_count; layer++)
        for (const tk_stage *s = NULL; (s = tk_next_stage(c, layer, s));)
            for (const tk_role *role = s->roles; *role != TK_ROLE_NONE; role++)
                if (s->objective == TK_MATCH_RESIDUAL && c->by_role[layer][*role])
                    widest = tk_max(widest, c->by_role[layer][*role]->result.dims[0]);
    return widest;
}

/* Runs either the sublayer's stages that match the residual, or all of its others. */
static bool run_stages(tk_calibration *c, size_t layer, tk_sublayer sublayer, bool residual,
                       tk_report *report)
{
    for (const tk_stage *s = NULL; (s = tk_next_stage(c, layer, s));)
        if (s->sublayer == sublayer && (s->objective == TK_MATCH_RESIDUAL) == residual &&
            !tk_calibrate_stage(c, layer, s, report))
            return false;
    return true;
}

/* The inner matrices need the original's hidden states from before the sublayer, and the one that
 * adds to the residual needs those from after it. */
static bool run_sublayer(tk_calibration *c, size_t layer, tk_sublayer sublayer, tk_report *report)
{
    return run_stages(c, layer, sublayer, false, report) &&
           tk_advance_hidden(c, TK_ORIGINAL, layer, sublayer, report) &&
           run_stages(c, layer, sublayer, true, report) &&
           tk_advance_hidden(c, TK_QUANTIZED, layer, sublayer, report);
}

static bool run_layer(tk_calibration *c, size_t layer, tk_report *report)
{
    if (layer == c->layer_count) {
        bool ok = run_stages(c, layer, TK_SUBLAYER_HEAD, false, report);
        if (ok) /* which has waited until now, if it is the head */
            tk_use_result(c, layer, TK_ROLE_EMBEDDING);
        return ok;
    }
    return run_sublayer(c, layer, TK_SUBLAYER_MIXER, report) &&
           run_sublayer(c, layer, TK_SUBLAYER_FFN, report);
}

/* Marks the matrices to calibrate beyond the committed layers as pending, and has the quantized
 * model use every other result. */
static void mark_pending(tk_calibration *c)
{
    for (size_t layer = 0; layer <= c->layer_count; layer++) {
        for (tk_role role = 0; role < TK_ROLE_COUNT; role++) {
            tk_calibration_tensor *t = c->by_role[layer][role];
            if (t && t->is_calibrated && layer >= c->committed_layers) {
                t->is_pending = true;
                t->is_committed = false;
                t->plain_experts = 0;
                t->step->loss = (tk_loss){0};
            } else {
                tk_use_result(c, layer, role);
            }
        }
    }
}

static bool keep_text(void *context, tk_report *report)
{
    tk_calibration *c = context;
    return c->has_own_text = tk_commit_text(c, report);
}

/* Recovers what it can from the state file, makes whatever else the layers need, and gives the
 * layer to start at. That may be a committed one, whose outputs were lost: it then has nothing
 * pending, and only advances the hidden states. */
static bool start(tk_calibration *c, size_t *layer, tk_report *report)
{
    if (!tk_recover_text(c, report) || !tk_recover_tensors(c, report) ||
        !tk_recover_hidden(c, layer, report))
        return false;
    if (c->damaged_parts > 0)
        tk_note(report, "calibrate.damaged", tk_nowhere(),
                "%zu part%s of %s had been damaged, and %s made again.", c->damaged_parts,
                tk_plural(c->damaged_parts), c->state.path, c->damaged_parts == 1 ? "was" : "were");
    c->outcome.resumed = c->state.is_resumed ? tk_min(c->committed_layers, c->layer_count) : 0;
    if (!tk_convert_uncalibrated(c, report) ||
        !tk_corpus_write(c->corpus, tk_whole_corpus(c->corpus), c->distiller.teacher, keep_text, c,
                         c->progress, report) ||
        !tk_commit_text(c, report))
        return false;
    mark_pending(c);
    if (c->outcome.matrices == 0) /* there is only a distillation to do */
        return tk_commit_progress(c, *layer = c->layer_count + 1, report);
    bool has_hidden = *layer != SIZE_MAX;
    *layer = has_hidden ? *layer : 0;
    return (has_hidden || tk_embed_text(c, report)) && tk_commit_progress(c, *layer, report);
}

/* A pass's observer is fixed when the pass is made, so this one defers to c->observer. */
static bool forward_input(void *context, const tk_input *input, tk_report *report)
{
    const tk_observer *observer = context;
    return !observer->input || observer->input(observer->context, input, report);
}

bool tk_calibrate_layers(tk_calibration *c, tk_report *report)
{
    const tk_pass_options options = {
        c->batch_chunks, c->text.length, TK_PRECISION_FAST, {NULL, forward_input, &c->observer}};
    size_t layers = c->layer_count;
    size_t first = 0;
    bool ok = true;
    for (tk_variant v = 0; ok && v < TK_VARIANT_COUNT; v++)
        ok = (c->passes[v] = tk_pass_new(c->networks[v], &options, &c->work, report)) &&
             (c->hidden[v] = tk_arena_alloc(&c->arena, c->batch_chunks * c->text.length,
                                            c->model->width * sizeof(float), report));
    ok = ok && start(c, &first, report);
    uint64_t total = 0, memory = 0;
    for (size_t layer = first; ok && layer <= layers; layer++)
        total += tk_layer_cost(c, layer, &memory);
    tk_work_begin(c->progress, "calibrating", total);
    for (size_t layer = first; ok && layer <= layers; layer++)
        ok = run_layer(c, layer, report) && tk_commit_progress(c, layer + 1, report) &&
             tk_work_advance(c->progress, tk_layer_cost(c, layer, &memory), report);
    for (tk_variant v = 0; v < TK_VARIANT_COUNT; v++)
        tk_pass_free(c->passes[v]);
    return ok;
}
