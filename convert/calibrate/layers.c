/* The order of the work: the start, each layer's matrices as they are used, and the head. */
#include "convert/calibrate/stage.h"

#include "core/bytes.h"

typedef struct stage_info {
    tk_half half;
    tk_ffn_kind ffn; /* that the layer must have; TK_FFN_NONE for any */
    tk_aim aim;
    tk_role roles[10];
} stage_info;

/* Within a half, those that aim at the stream come last. */
static const stage_info stages[] = {
    {TK_MIXER,
     0,
     TK_AIM_INPUTS,
     {TK_ROLE_QUERY, TK_ROLE_KEY, TK_ROLE_VALUE, TK_ROLE_DELTA_QKV, TK_ROLE_DELTA_QKVZ,
      TK_ROLE_DELTA_GATE, TK_ROLE_DELTA_BETA, TK_ROLE_DELTA_ALPHA, TK_ROLE_DELTA_BETA_ALPHA}},
    {TK_MIXER, 0, TK_AIM_STREAM, {TK_ROLE_ATTENTION_OUT, TK_ROLE_DELTA_OUT}},
    {TK_FEED_FORWARD, 0, TK_AIM_INPUTS, {TK_ROLE_GATE, TK_ROLE_UP, TK_ROLE_GATE_UP}},
    {TK_FEED_FORWARD, TK_FFN_EXPERTS, TK_AIM_NONE, {TK_ROLE_DOWN}},
    {TK_FEED_FORWARD, TK_FFN_EXPERTS, TK_AIM_INPUTS, {TK_ROLE_SHARED_GATE, TK_ROLE_SHARED_UP}},
    {TK_FEED_FORWARD, TK_FFN_EXPERTS, TK_AIM_INPUTS, {TK_ROLE_SHARED_DOWN}},
    {TK_FEED_FORWARD, TK_FFN_DENSE, TK_AIM_STREAM, {TK_ROLE_DOWN}},
    {TK_HEAD, 0, TK_AIM_INPUTS, {TK_ROLE_OUTPUT}},
};

static bool applies(const tk_calibration *c, size_t layer, const stage_info *s)
{
    return s->ffn == TK_FFN_NONE ||
           s->ffn == tk_layer_at(c->networks[0], layer)->description.ffn.kind;
}

bool tk_role_is_staged(tk_role role)
{
    for (const stage_info *s = stages; s < stages + TK_COUNT(stages); s++)
        for (const tk_role *r = s->roles; *r; r++)
            if (*r == role)
                return true;
    return false;
}

uint64_t tk_layer_cost(const tk_calibration *c, size_t layer, uint64_t *memory)
{
    enum {
        PASSES = 3,
        SOLVING = 3 + TK_SWEEPS,
        TRIALS = 4000 /* as dear as so many, for each weight */
    };
    const tk_hyperparameters *model = &c->networks[0]->model;
    uint64_t tokens = c->text.count * c->text.length, cost = 0;
    for (const stage_info *s = stages; s < stages + TK_COUNT(stages); s++) {
        bool has_sums = false;
        for (const tk_role *role = s->roles; applies(c, layer, s) && *role; role++) {
            const tk_piece *piece = tk_piece_of(c, layer, *role);
            if (!piece)
                continue;
            const tk_tensor *m = &piece->result;
            uint64_t width = m->dims[0], met = tokens * (m->dims[2] > 1 ? model->experts_used : 1);
            cost += s->half == TK_HEAD ? 0 : PASSES * met * width * m->dims[1];
            if (!piece->is_calibrated)
                continue;
            cost += m->count * (SOLVING * width + TRIALS);
            cost += has_sums ? 0
                             : met * width * (width / 2 + m->dims[s->aim == TK_AIM_STREAM]) +
                                   m->dims[2] * width * width * width;
            has_sums = true;
            *memory = tk_max(*memory, tk_stage_floats(m, s->aim) * sizeof(float) +
                                          4 * met / tokens * c->step * c->text.length * width *
                                              sizeof(float) +
                                          tk_work_threads(&c->work) * tk_solving_room(piece));
        }
    }
    return cost;
}

static bool run_stages(tk_calibration *c, tk_station at, bool aims_at_stream, tk_report *report)
{
    for (const stage_info *s = stages; s < stages + TK_COUNT(stages); s++)
        if (s->half == at.half && applies(c, at.layer, s) &&
            (s->aim == TK_AIM_STREAM) == aims_at_stream &&
            !tk_calibrate_stage(c, at, s->roles, s->aim, report))
            return false;
    return true;
}

static bool advance(tk_calibration *c, tk_stream stream, tk_station at, tk_report *report)
{
    for (size_t first = 0; first < c->text.count; first += c->step)
        if (!tk_run_half(c, stream, at, first, report) ||
            !tk_save_stream(c, stream, at.to, first, report))
            return false;
    return true;
}

static bool run_half(tk_calibration *c, tk_station at, tk_report *report)
{
    return run_stages(c, at, false, report) &&
           (at.half == TK_HEAD ||
            (advance(c, TK_ORIGINAL, at, report) && run_stages(c, at, true, report) &&
             advance(c, TK_QUANTIZED, at, report)));
}

static bool run_layer(tk_calibration *c, size_t layer, tk_report *report)
{
    size_t from = layer % 2, to = 1 - from;
    if (layer == c->networks[0]->layer_count)
        return run_half(c, (tk_station){layer, TK_HEAD, from}, report);
    return run_half(c, (tk_station){layer, TK_MIXER, from, to}, report) &&
           run_half(c, (tk_station){layer, TK_FEED_FORWARD, to, to}, report);
}

/* Those that need no calibration, and all of the first `done` layers. */
static void use_results(tk_calibration *c, size_t done)
{
    for (size_t layer = 0; layer <= c->networks[0]->layer_count; layer++) {
        for (tk_role role = 0; role < TK_ROLE_COUNT; role++) {
            tk_piece *piece = tk_piece_of(c, layer, role);
            if (piece && piece->is_calibrated && layer >= done) {
                piece->is_pending = true;
                piece->is_sealed = false;
                piece->plain_experts = 0;
                piece->step->loss = (tk_loss){0};
            } else {
                tk_use_result(c, layer, role);
            }
        }
    }
}

static bool embed(tk_calibration *c, tk_report *report)
{
    bool ok = true;
    for (size_t first = 0; ok && first < c->text.count; first += c->step) {
        for (tk_stream s = 0; ok && s < TK_STREAMS; s++) {
            tk_take_chunks(c, s, first);
            ok = tk_pass_embed(c->passes[s], c->text.ids + first * c->text.length, c->hidden[s]) &&
                 tk_save_stream(c, s, 0, first, report);
        }
    }
    return ok;
}

/* Keeps what is sound in the file, makes the rest up to the streams, and gives the layer that those
 * go into. That may be one that is done: it then has nothing pending, and only moves them on. */
static bool start(tk_calibration *c, size_t *layer, tk_report *report)
{
    bool has_text;
    if (!tk_recover_text(c, &has_text, report) || !tk_recover_pieces(c, report) ||
        !tk_recover_streams(c, layer, report))
        return false;
    if (c->damaged_parts > 0)
        tk_note(report, "calibrate.damaged", tk_nowhere(),
                "%zu part%s of %s had been damaged, and %s made again.", c->damaged_parts,
                tk_plural(c->damaged_parts), c->state.path, c->damaged_parts == 1 ? "was" : "were");
    c->outcome.resumed =
        c->state.is_resumed ? tk_min(c->sealed_layers, c->networks[0]->layer_count) : 0;
    if (!tk_convert_rest(c, report) ||
        (!has_text &&
         !((c->options.path || tk_write_own_text(c, report)) && tk_seal_text(c, report))))
        return false;
    use_results(c, c->sealed_layers);
    bool has_streams = *layer != SIZE_MAX;
    *layer = has_streams ? *layer : 0;
    return (has_streams || embed(c, report)) && tk_seal_progress(c, *layer, report);
}

/* The output is copied from the file, which may have lain on the disk for hours by now. */
static bool check_results(tk_calibration *c, tk_report *report)
{
    c->damaged_parts = 0;
    return tk_recover_pieces(c, report) &&
           (c->damaged_parts == 0 ||
            TK_FAIL(report, "system.io", tk_nowhere(),
                    "%s was changed during the run, by another program or a failing disk. Run the "
                    "command again, to redo what is damaged.",
                    c->state.path));
}

static bool pass_on_input(void *context, const tk_input *input, tk_report *report)
{
    const tk_observer *observer = context;
    return !observer->input || observer->input(observer->context, input, report);
}

bool tk_calibrate_layers(tk_calibration *c, tk_report *report)
{
    const tk_pass_options options = {
        c->step, c->text.length, TK_PRECISION_FAST, {NULL, pass_on_input, &c->observer}};
    size_t layers = c->networks[0]->layer_count;
    size_t first = 0;
    bool ok = true;
    for (tk_stream s = 0; ok && s < TK_STREAMS; s++)
        ok = (c->passes[s] = tk_pass_new(c->networks[s], &options, &c->work, report)) &&
             (c->hidden[s] = tk_arena_alloc(&c->arena, c->step * c->text.length,
                                            c->networks[s]->model.width * sizeof(float), report));
    ok = ok && start(c, &first, report);
    uint64_t total = 0, memory = 0;
    for (size_t layer = first; ok && layer <= layers; layer++)
        total += tk_layer_cost(c, layer, &memory);
    tk_work_begin(c->progress, "calibrating", total);
    for (size_t layer = first; ok && layer <= layers; layer++)
        ok = run_layer(c, layer, report) && tk_seal_progress(c, layer + 1, report) &&
             tk_work_advance(c->progress, tk_layer_cost(c, layer, &memory), report);
    for (tk_stream s = 0; s < TK_STREAMS; s++)
        tk_pass_free(c->passes[s]);
    return ok && check_results(c, report);
}
