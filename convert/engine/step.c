/* Running one step of a plan.
 *
 * A sweep (quant/source.h) cuts the source into chunks, and shares them among the threads. A thread
 * scans its chunk for damage, runs the step's operations on it (operations.c), and hands the bytes
 * to the sink. So the source is read once, and memory is a few buffers for each thread.
 *
 * Each thread keeps a tally of the loss, and of the misfits: blocks or rows that are not on the
 * levels of an exact encoding. If the step has a fallback, the first misfit ends the sweep, and the
 * caller runs the step again. If it has none, the sweep goes on only to count the misfits, for the
 * error message.
 *
 * The method absmean needs the mean magnitude of the whole tensor, and so takes two sweeps. */
#include "convert/engine/step.h"

#include "convert/engine/findings.h"
#include "convert/engine/operations.h"
#include "core/bytes.h"
#include "gguf/provider.h"

#include <assert.h>
#include <stdlib.h>

enum { SAMPLES = 8 };

struct tk_engine {
    tk_sweep *sweep;
    tk_worker workers[TK_MAX_THREADS];
    tk_stats source; /* of the tensor that was read last */
};

typedef struct sweep_job {
    tk_engine *engine;
    const tk_sink *sink;
    tk_operations operations;
    tk_tensor result;
    bool scans; /* whether to scan the source for damage */
} sweep_job;

tk_engine *tk_engine_new(tk_work *work, tk_report *report)
{
    tk_engine *engine = tk_alloc(1, sizeof *engine, report);
    if (engine && (engine->sweep = tk_sweep_new(work, report)))
        return engine;
    free(engine);
    return NULL;
}

void tk_engine_free(tk_engine *engine)
{
    if (!engine)
        return;
    for (tk_worker *w = engine->workers; w < engine->workers + TK_MAX_THREADS; w++) {
        tk_buffer_free(&w->floats);
        tk_buffer_free(&w->encoded);
        tk_buffer_free(&w->result);
    }
    tk_sweep_free(engine->sweep);
    free(engine);
}

static bool convert_chunk(void *context, const tk_chunk *chunk, tk_report *report)
{
    const sweep_job *j = context;
    tk_worker *w = &j->engine->workers[chunk->worker];
    w->tally.weights += chunk->count;
    if (j->scans) /* a conversion notices NaN and infinity by itself */
        tk_stats_scan(&w->source, chunk, !tk_step_converts(j->operations.step));
    tk_chunk made = {&j->result, chunk->first, chunk->count,
                     tk_run_operations(&j->operations, w, chunk, report), chunk->worker};
    if (!made.blocks)
        return false;
    if (tk_tally_has_misfits(&w->tally))
        return !j->operations.stops_at_misfit;
    bool is_unchanged =
        j->operations.count == 0 && tk_tensor_is_as_stored(chunk->tensor) && !chunk->tensor->layout;
    if (is_unchanged && j->sink && j->sink->copy)
        return j->sink->copy(j->sink->context, chunk, report);
    return !j->sink || j->sink->write(j->sink->context, &made, report);
}

/* Adds a count of misfits, and keeps the lowest place. A worker gets its chunks in rising order, so
 * its first misfit is its lowest. */
static void add_first(uint64_t *count, uint64_t *first, uint64_t more, uint64_t their_first)
{
    if (more > 0 && (*count == 0 || their_first < *first))
        *first = their_first;
    *count += more;
}

static tk_tally sum_tallies(tk_engine *engine)
{
    tk_tally sum = {0};
    for (unsigned i = 0; i < tk_sweep_workers(engine->sweep); i++) {
        tk_tally *t = &engine->workers[i].tally;
        tk_loss_add(&sum.loss, t->loss);
        sum.weights += t->weights;
        tk_stats_add(&engine->source, &engine->workers[i].source);
        sum.cleared += t->cleared;
        sum.magnitudes += t->magnitudes;
        add_first(&sum.rows, &sum.first_row, t->rows, t->first_row);
        for (tk_misfit kind = 0; kind < TK_MISFIT_COUNT; kind++)
            add_first(&sum.blocks.count[kind], &sum.blocks.first[kind], t->blocks.count[kind],
                      t->blocks.first[kind]);
        *t = (tk_tally){0};
    }
    return sum;
}

/* Stopping at a misfit fails the sweep, but adds no finding. */
static bool sweep_source(sweep_job *j, size_t samples, tk_tally *tally, tk_report *report)
{
    tk_chunking cut = {j->operations.unit,
                       j->sink && j->sink->widest ? j->sink->widest : j->result.type, samples};
    if (j->sink && j->sink->needs_rows)
        cut.unit = tk_max(cut.unit, j->result.dims[0]); /* one divides the other */
    for (unsigned i = 0; i < tk_sweep_workers(j->engine->sweep); i++)
        j->engine->workers[i].source = tk_empty_stats;
    tk_report *found = tk_report_begin(report);
    if (found)
        tk_sweep_tensor(j->engine->sweep, j->operations.step->source, cut, convert_chunk, j, found);
    *tally = sum_tallies(j->engine);
    return tk_report_end(report, found);
}

/* A sweep that samples counts no progress, so the whole tensor is asked for as samples. */
static bool find_mean(const sweep_job *writing, const tk_step *step, size_t samples, float *mean,
                      tk_report *report)
{
    sweep_job j = {writing->engine, .result = writing->result};
    tk_tally t;
    if (!tk_list_operations(step, true, &j.operations, report) ||
        !sweep_source(&j, samples ? samples : step->source->count, &t, report))
        return false;
    *mean = (float)(t.magnitudes / (double)t.weights);
    return true;
}

/* With 0 `samples`, it runs on the whole tensor. */
static tk_step_outcome run_step(sweep_job j, tk_step *step, size_t samples, tk_report *report)
{
    tk_step read = *step;
    if (tk_step_converts(step)) /* I2_S has no decoder, and is converted from its values */
        read.source = tk_tensor_values(step->source);
    tk_tally t;
    j.engine->source = tk_empty_stats;
    if (step->source->count == 0)
        return TK_STEP_DONE;
    if (!tk_list_operations(&read, false, &j.operations, report))
        return TK_STEP_FAILED;
    j.operations.stops_at_misfit = samples || step->fallback.type != TK_UNKNOWN;
    j.result = tk_step_result(step);
    bool needs_mean = j.operations.tile && step->encoding.method == TK_METHOD_ABSMEAN;
    if ((needs_mean && !find_mean(&j, &read, samples, &j.operations.mean, report)) ||
        !sweep_source(&j, samples, &t, report))
        return TK_STEP_FAILED;
    if (!tk_tally_has_misfits(&t)) {
        double share = (double)t.weights / (double)step->source->count;
        step->loss = (tk_loss){t.loss.error / share, t.loss.signal / share};
        step->cleared = t.cleared;
        return TK_STEP_DONE;
    }
    if (j.operations.stops_at_misfit)
        return TK_STEP_MISSED;
    tk_refuse_blocks(step, &t.blocks, report);
    if (t.rows > 0)
        tk_refuse_rows(step, t.rows, t.first_row, report);
    return TK_STEP_REFUSED;
}

bool tk_engine_scans(const tk_step *step)
{
    const tk_tensor *source = step->source;
    return !step->made && !step->unmerged && !source->values &&
           (tk_can_decode(source->type) || tk_type_about(source->type)->scales > 0);
}

const tk_stats *tk_engine_source_stats(const tk_engine *engine)
{
    return &engine->source;
}

bool tk_engine_survey(tk_engine *engine, const tk_tensor *tensor, tk_report *report)
{
    return tk_tensor_stats(engine->sweep, tensor, TK_STATS_QUICK, &engine->source, report);
}

tk_step_outcome tk_engine_run(tk_engine *engine, tk_step *step, const tk_sink *sink,
                              tk_report *report)
{
    if (step->made) /* only the layout is left to do */
        return run_step(
            (sweep_job){engine, sink},
            &(tk_step){step->made, step->name, .encoding = step->encoding, .layout = step->layout},
            0, report);
    const tk_tensor *source = step->source;
    sweep_job j = {engine, .sink = sink, .scans = tk_engine_scans(step)};
    if (j.scans || tk_step_converts(step) || step->layout != source->layout || source->big_endian ||
        (source->provider && !source->values) || step->clears_scales || (sink && sink->widest))
        return run_step(j, step, 0, report);

    /* Nothing changes, so the tensor is copied as a row of bytes. That also serves an unknown type,
     * and one with a trailer. */
    tk_tensor bytes = *source;
    bytes.count = bytes.dims[0] = source->size;
    tk_tensor_set_type(&bytes, TK_I8, NULL);
    return run_step(j, &(tk_step){.source = &bytes, .encoding.type = TK_I8}, 0, report);
}

tk_step_outcome tk_engine_sample(tk_engine *engine, tk_step *step, tk_report *report)
{
    tk_step_outcome outcome = tk_step_converts(step)
                                  ? run_step((sweep_job){engine}, step, SAMPLES, report)
                                  : TK_STEP_DONE;
    if (outcome == TK_STEP_MISSED && step->fallback.type == TK_UNKNOWN)
        return run_step((sweep_job){engine}, step, 0, report);
    return outcome;
}

void tk_step_fall_back(tk_step *step)
{
    assert(step->fallback.type != TK_UNKNOWN);
    if (step->fallback.type != step->encoding.type) {
        step->reason = TK_OFF_LEVELS;
        step->layout = NULL;
    }
    step->encoding = step->fallback;
    step->fallback.type = TK_UNKNOWN;
}
