/* Calibration as a part of a plan. The planner chooses the matrices and reads the text. The work
 * itself is the plan's preparation, which the engine runs just before it writes. calibration.h has
 * the method. */
#include "convert/calibrate/calibration.h"

#include "convert/engine/step.h"
#include "convert/plan/planner.h"
#include "core/bytes.h"
#include "gguf/names.h"
#include "quant/codec/codec.h"
#include "quant/factors.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#define METHOD "asymmetric GPTQ, refined"

/* If plain rounding leaves less than this share of the type's usual error, the weights were on its
 * levels already, and calibration could only move them off. */
#define AS_GOOD_AS_EXACT 0.25

/* Tokens for each weight of the widest row, below which the fit is poor. */
enum { AMPLE_TOKENS = 4 };

/* Above this KL divergence, the model has been changed rather than rounded. */
#define RUINOUS_DIVERGENCE 0.5

static bool is_rounded(const tk_step *step)
{
    return tk_step_encodes_floats(step) && !tk_type_is_float(step->encoding.type) &&
           !tk_demands_fit(step->encoding);
}

/* A least-squares fit is shorter than its original, by the share that is error. In queries and keys
 * that flattens the attention, so the queries are lengthened, unless a norm sets their length. */
static float gain_for(const tk_calibration *c, size_t layer, tk_role role, tk_loss plain)
{
    bool needs_gain = role == TK_ROLE_QUERY && !c->by_role[layer][TK_ROLE_QUERY_NORM];
    return needs_gain ? (float)(1 / (1 - fmin(plain.error / plain.signal, 0.5))) : 1;
}

/* Decides from a sample of its rows whether the tensor in this role is to be calibrated. A matrix
 * with factors of its own is not. Nor is a head that is also the embedding, unless a sensitivity
 * tells how much the lookups need the rows themselves. */
static bool choose_matrix(tk_calibration *c, tk_engine *engine, size_t layer, tk_role role,
                          tk_report *report)
{
    tk_calibration_tensor *t = c->by_role[layer][role];
    if (!t || !tk_can_calibrate(role) || tk_factor_of(c->model->header, t->result.name) ||
        (t == c->by_role[c->layer_count][TK_ROLE_EMBEDDING] && !tk_knows_lookups(c, t)))
        return true;
    /* A step may try for an exact fit first, and otherwise round to the same type. */
    tk_step *step = t->step, trial = *step;
    tk_step_outcome outcome = step->fallback.type == step->encoding.type
                                  ? tk_engine_sample(engine, &trial, report)
                                  : TK_STEP_DONE;
    if (outcome == TK_STEP_MISSED)
        tk_step_fall_back(step);
    if (outcome == TK_STEP_FAILED || !is_rounded(step))
        return outcome != TK_STEP_FAILED;
    trial = *step;
    if (tk_engine_sample(engine, &trial, report) != TK_STEP_DONE)
        return false;
    t->is_calibrated = step->is_calibrated =
        tk_relative_error(trial.loss) > AS_GOOD_AS_EXACT * tk_usual_error(trial.encoding.type);
    t->gain = gain_for(c, layer, role, trial.loss);
    return true;
}

static bool choose_matrices(tk_calibration *c, size_t *widest, tk_report *report)
{
    tk_engine *engine = tk_engine_new(&c->work, report);
    bool ok = engine != NULL;
    for (size_t layer = 0; layer <= c->layer_count; layer++)
        for (tk_role role = 0; ok && role < TK_ROLE_COUNT; role++)
            ok = choose_matrix(c, engine, layer, role, report);
    tk_engine_free(engine);
    for (tk_calibration_tensor *t = c->tensors; t < c->tensors + c->plan->step_count; t++) {
        c->outcome.matrices += t->is_calibrated;
        *widest = tk_max(*widest, t->is_calibrated ? t->result.dims[0] : 0);
    }
    return ok;
}

static void report_outcome(const tk_calibration *c, tk_report *report)
{
    const tk_calibration_outcome *o = &c->outcome;
    if (o->plain_experts > 0)
        tk_note(
            report, "calibrate.rare_experts", tk_nowhere(),
            "%zu of the experts' matrices met fewer tokens than their rows have weights, and got "
            "the plain fit. A longer or more varied text would reach more.",
            o->plain_experts);
    if (o->held.divergence.value > RUINOUS_DIVERGENCE)
        tk_warning(
            report, "quantize.lossy", tk_nowhere(),
            "Even %s, the model has %.3g times the %s's perplexity, and a KL divergence of %.3g. "
            "For one that is closer, %schoose a wider type.",
            o->distiller ? "distilled" : "calibrated", o->held.ratio.value,
            c->teacher ? "teacher" : "original", o->held.divergence.value,
            !o->distiller     ? ""
            : o->matrices > 0 ? "give more --chunks, distill on more tokens, or "
                              : "distill on more tokens, or ");
}

static bool score_held_out(tk_calibration *c, tk_report *report)
{
    return tk_score_student(&c->distiller, false, &c->outcome.held, c->progress, report);
}

/* The output is copied from the file, which may have lain on the disk for hours by now. */
static bool check_results(tk_calibration *c, tk_report *report)
{
    c->damaged_parts = 0;
    return tk_recover_tensors(c, report) &&
           (c->damaged_parts == 0 || tk_refuse_changed_state(&c->state, report));
}

/* The types have been settled since the plan was made, so the networks are read again. */
static bool prepare(void *context, const char *path, const tk_write_options *options, tk_work *work,
                    tk_report *report)
{
    tk_calibration *c = context;
    uint64_t job;
    c->progress = work;
    c->work = tk_work_within(work);
    if (options->only_shard)
        return TK_FAIL(report, "usage.shard", tk_nowhere(),
                       "A calibration takes the whole model in one run. Write all of its shards.");
    if (!tk_read_networks(c, report))
        return false;
    tk_choose_trained(c);
    tk_lay_out_state(c);
    if (options->dry_run)
        return tk_estimate_calibration(c, report);

    const char *state_path = tk_arena_format(&c->arena, report, "%s" TK_CALIBRATION_SUFFIX, path);
    c->state.no_sync = options->no_sync;
    if (!state_path || !tk_plan_may_replace(c->plan, state_path, report) ||
        !tk_plan_digest(c->plan, true, &job, report) ||
        !tk_state_open(&c->state, state_path, job, c->offsets.end, c->plan->size, report) ||
        !tk_calibrate_layers(c, report) ||
        !(c->outcome.distiller ? tk_train : score_held_out)(c, report) || !check_results(c, report))
        return false;
    for (tk_calibration_tensor *t = c->tensors; t < c->tensors + c->plan->step_count; t++) {
        t->step->made =
            tk_step_converts(t->step) ? tk_scaled_tensor(&c->distiller.scales, &t->result) : NULL;
        c->outcome.plain_experts += t->plain_experts;
    }
    report_outcome(c, report);
    return true;
}

static bool open_text(tk_calibration *c, size_t widest, tk_report *report)
{
    const tk_corpus_options *o = &c->corpus->options;
    if (!tk_corpus_open(c->corpus, c->teacher ? c->teacher : c->networks[TK_ORIGINAL],
                        c->plan->allows_errors, report))
        return false;
    for (size_t i = 0; i < o->path_count; i++)
        if (!tk_plan_protect(c->plan, o->paths[i], report))
            return false;
    c->text = c->corpus->chunks;
    size_t tokens = c->text.count * c->text.length;
    if (tokens == 0 && widest == 0)
        return TK_FAIL(report, "calibrate.little_text", tk_nowhere(),
                       "The text has only the chunk that is held back. Give a longer one.");
    if (tokens >= AMPLE_TOKENS * widest)
        return true;
    (tokens < widest ? tk_error : tk_warning)(
        report, "calibrate.little_text", tk_nowhere(),
        "%zu chunk%s of %zu tokens, after those held back, are %s to calibrate rows of %zu "
        "weights." TK_CURE "Give --chunks %" PRIu64 " or more, or a longer --context%s.",
        c->text.count, tk_plural(c->text.count), c->text.length,
        tokens < widest ? "too few" : "few", widest,
        tk_divide_up(AMPLE_TOKENS * widest, c->text.length),
        c->corpus->author ? "" : ", and a text that long or --calibrate self");
    return tokens >= widest;
}

static bool set_keys(const tk_calibration *c, tk_report *report)
{
    tk_header *keys = c->plan->keys;
    bool distills = c->distiller.options.tokens > 0;
    const char *method = distills ? METHOD ", distilled" : METHOD;
    return tk_header_set_text(keys, TK_KEY_CALIBRATION_METHOD,
                              c->outcome.matrices ? method : "distilled", report) &&
           (!distills || tk_set_training_keys(c, report)) &&
           tk_header_set_text(keys, TK_CALIBRATION_PREFIX "text", c->corpus->source, report) &&
           tk_header_set_number(keys, TK_CALIBRATION_PREFIX "chunks", TK_VALUE_U32, c->text.count,
                                report) &&
           tk_header_set_number(keys, TK_CALIBRATION_PREFIX "context", TK_VALUE_U32, c->text.length,
                                report);
}

static bool plan_calibration(tk_plan *plan, const tk_header *planned, const void *options,
                             tk_report *report)
{
    (void)planned, (void)options;
    tk_calibration *c = plan->preparation.context;
    size_t widest = 0;
    if (!(c->tensors =
              tk_arena_alloc(&c->arena, c->plan->step_count, sizeof *c->tensors, report)) ||
        !tk_read_networks(c, report) || !choose_matrices(c, &widest, report))
        return false;
    if (c->distiller.options.tokens > 0 && !tk_plan_training(c, report))
        return false;
    if (c->distiller.options.tokens == 0 && c->outcome.matrices == 0) {
        tk_note(report, "calibrate.unused", tk_nowhere(),
                "Nothing was calibrated: every matrix keeps its levels, its type or a float type.");
        return true;
    }
    if (!tk_algebra_load(report) || !open_text(c, widest, report) || !set_keys(c, report))
        return false;
    c->batch_chunks = tk_step_chunks(c->text);
    c->outcome.corpus = c->corpus;
    c->plan->preparation.run = prepare;
    return true;
}

/* Unless the output was written, any progress is kept for the next run. */
static void finish(void *context, bool is_written, tk_report *report)
{
    tk_calibration *c = context;
    bool keeps = !is_written && c->state.path &&
                 (c->committed_layers > 0 || c->has_own_text || c->state.is_resumed);
    if (keeps)
        tk_note(report, "calibrate.resumable", tk_nowhere(),
                "The work that is done is kept in %s. The same command goes on from there; "
                "otherwise delete it.",
                c->state.path);
    tk_state_close(&c->state, keeps);
}

static void free_calibration(void *context)
{
    tk_calibration *c = context;
    tk_header_free(c->planned);
    tk_network_free(c->teacher);
    tk_scales_free(&c->distiller.scales);
    for (size_t i = 0; i < TK_MAX_THREADS; i++)
        tk_buffer_free(&c->scratch[i]);
    tk_arena_free(&c->arena);
    tk_arena_free(&c->own_corpus.arena);
    free(c);
}

static bool check_options(const tk_plan *plan, const tk_corpus_options *o, bool is_measured,
                          tk_report *report)
{
    if (plan->preparation.context)
        return TK_FAIL(report, "usage.plan", tk_nowhere(),
                       "The plan has a calibration already. Give it only one.");
    if ((o->context && o->context < TK_SHORTEST_CHUNK) || o->context > TK_MAX_CONTEXT ||
        o->chunks > TK_MAX_CALIBRATION_CHUNKS)
        return TK_FAIL(
            report, "usage.text", tk_nowhere(),
            "A calibration takes up to %d chunks, of %d to %d tokens. Give sizes within those.",
            TK_MAX_CALIBRATION_CHUNKS, TK_SHORTEST_CHUNK, TK_MAX_CONTEXT);
    for (const tk_step *step = plan->steps; step < plan->steps + plan->step_count; step++)
        if (step->encoding.method == TK_METHOD_ABSMAX ||
            step->fallback.method == TK_METHOD_ABSMEAN || (step->importance && !is_measured))
            return TK_FAIL(report, "usage.plan", tk_nowhere(),
                           "A calibration chooses the scales itself, so it takes no importance "
                           "matrix, and neither absmax nor absmean. Leave those out.");
    return true;
}

/* Without a `corpus`, it has one of its own, by these options. */
static bool start(tk_plan *plan, tk_corpus_options options, tk_corpus *corpus,
                  const tk_header *sensitivity, tk_distill_options distilling, tk_work *work,
                  tk_report *report)
{
    tk_calibration *c =
        check_options(plan, &options, sensitivity, report) ? tk_alloc(1, sizeof *c, report) : NULL;
    if (!c)
        return false;
    *c = (tk_calibration){corpus ? corpus : &c->own_corpus,
                          {options},
                          sensitivity,
                          .plan = plan,
                          .distiller.options = distilling,
                          .progress = work,
                          .work = tk_work_within(work)};
    plan->preparation = (tk_preparation){NULL, finish, free_calibration, c};
    return tk_plan_apply(plan, plan_calibration, NULL, report);
}

bool tk_plan_calibrate(tk_plan *plan, const tk_calibration_options *options, tk_work *work,
                       tk_report *report)
{
    tk_calibration_options o = options ? *options : (tk_calibration_options){0};
    const tk_corpus_options text = {{o.path}, o.path != NULL, .seed = o.seed, o.chunks, o.context};
    return start(plan, text, NULL, NULL, (tk_distill_options){0}, work, report);
}

bool tk_plan_calibrate_on(tk_plan *plan, tk_corpus *corpus, const tk_header *sensitivity,
                          tk_distill_options distilling, tk_work *work, tk_report *report)
{
    return start(plan, corpus->options, corpus, sensitivity, distilling, work, report);
}

const tk_calibration_outcome *tk_calibration_result(const tk_plan *plan)
{
    const tk_calibration *c = plan->preparation.context;
    return c ? &c->outcome : NULL;
}
