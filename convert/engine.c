/* A step takes one of three routes. Bytes are copied. Levels and scale bits carry over between
 * low-bit types. Everything else goes through floats, a tile at a time, so that decoding,
 * rotating and encoding all happen in the L1 cache. */
#include "convert/engine.h"

#include "convert/refusal.h"
#include "core/bytes.h"
#include "core/memory.h"
#include "quant/kernels.h"
#include "ternkit/quant/interleave.h"
#include "ternkit/quant/source.h"
#include "ternkit/verify/stats.h"

#include <math.h>
#include <stdlib.h>

enum { TILE = 4096, SAMPLES = 8 };

typedef enum { COPY, LEVELS, FLOATS } route;

typedef struct tally {
    tk_loss loss;
    uint64_t weights;
    uint64_t zeroed; /* bytes of the source */
    tk_misfits blocks;
    uint64_t rows; /* that do not fit, and the first of them */
    uint64_t first_row;
} tally;

typedef struct worker {
    tk_buffer floats, encoded, interleaved;
    tally tally;
    char apart[64]; /* from the next worker's cache lines */
} worker;

struct tk_engine {
    tk_sweep *sweep;
    worker workers[TK_MAX_THREADS];
};

typedef struct job {
    tk_engine *engine;
    const tk_step *step;
    const tk_sink *sink;
    route route;
    size_t tile; /* weights that go through floats at once */
    bool judges_rows;
    bool stops_at_misfit;
    bool is_low_bit; /* the source is, so that a stretch of zero bytes is damage */
} job;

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
    for (worker *w = engine->workers; w < engine->workers + TK_MAX_THREADS; w++) {
        tk_buffer_free(&w->floats);
        tk_buffer_free(&w->encoded);
        tk_buffer_free(&w->interleaved);
    }
    tk_sweep_free(engine->sweep);
    free(engine);
}

static bool has_misfits(const tally *t)
{
    uint64_t count = t->rows;
    for (tk_misfit kind = 0; kind < TK_MISFIT_COUNT; kind++)
        count += t->blocks.count[kind];
    return count > 0;
}

/* The factors for whole rows from weight `first` on. */
static const float *spread_importance(const tk_step *step, uint64_t first, size_t count,
                                      float *room)
{
    if (!step->importance)
        return NULL;
    uint64_t width = step->source->dims[0], plane = width * step->source->dims[1];
    for (size_t at = 0; at < count; at += width)
        memcpy(room + at, step->importance + (first + at) / plane * width, width * sizeof *room);
    return room;
}

/* `floats` has room for two tiles. */
static bool encode_tile(const job *j, tally *t, const void *blocks, uint64_t first, size_t count,
                        float *floats, void *out, tk_report *report)
{
    const tk_step *step = j->step;
    size_t width = step->source->dims[0];
    float *spare = floats + j->tile;
    tk_decode(step->source->type, blocks, count, floats);
    tk_unfold_rows(&step->unfold, floats, count / width, spare);
    tk_fold_rows(&step->fold, floats, count / width, spare);
    tk_loss loss = tk_encode(step->encoding.type, step->encoding.method, floats,
                             spread_importance(step, first, count, spare), count, out);

    bool too_large = !isfinite(loss.error) && isfinite(loss.signal);
    if (!isfinite(loss.error) && !(too_large && j->judges_rows)) {
        tk_decode(step->source->type, blocks, count, floats);
        tk_refuse_values(step, floats, count, first, report);
        return false;
    }
    if (j->judges_rows && !(tk_relative_error(loss) <= TK_ROW_TOLERANCE) && t->rows++ == 0)
        t->first_row = first / width;
    t->loss.error += loss.error;
    t->loss.signal += loss.signal;
    return true;
}

/* Between F16 and levels, exact weights need not become floats. */
static bool take_short_cut(const tk_step *step, const tk_chunk *chunk, void *out, double *signal)
{
    tk_type from = step->source->type, to = step->encoding.type;
    if (tk_step_rotates(step))
        return false;
    if (from == TK_F16)
        return tk_pack_ternary_f16(chunk->blocks, chunk->count, to, out, signal);
    return to == TK_F16 && tk_unpack_to_f16(from, chunk->blocks, chunk->count, out, signal);
}

static bool encode_chunk(const job *j, worker *w, const tk_chunk *chunk, uint8_t *out,
                         tk_report *report)
{
    tk_type from = j->step->source->type, to = j->step->encoding.type;
    if (j->route == LEVELS) {
        tk_transcode(from, chunk->blocks, chunk->count, to, out, chunk->first, &w->tally.blocks);
        return true;
    }
    double signal;
    if (take_short_cut(j->step, chunk, out, &signal)) {
        w->tally.loss.signal += signal;
        return true;
    }
    float *floats = tk_buffer_scratch(&w->floats, 2 * j->tile * sizeof *floats, report);
    bool ok = floats != NULL;
    for (size_t at = 0; ok && at < chunk->count; at += j->tile) {
        ok = encode_tile(j, &w->tally, (const uint8_t *)chunk->blocks + tk_type_size(from, at),
                         chunk->first + at, tk_min(chunk->count - at, j->tile), floats,
                         out + tk_type_size(to, at), report);
        if (j->stops_at_misfit && w->tally.rows > 0)
            break;
    }
    return ok;
}

static bool visit(void *context, const tk_chunk *chunk, tk_report *report)
{
    const job *j = context;
    worker *w = &j->engine->workers[chunk->worker];
    tk_type type = j->step->encoding.type;
    size_t size = tk_type_size(type, chunk->count), width = chunk->tensor->dims[0];
    const void *bytes = chunk->blocks;
    w->tally.weights += chunk->count;
    if (j->sink && j->is_low_bit)
        w->tally.zeroed += tk_count_zeroed(chunk, &(uint64_t){0});
    if (j->route != COPY) {
        uint8_t *out = tk_buffer_scratch(&w->encoded, size, report);
        if (!out || !encode_chunk(j, w, chunk, out, report))
            return false;
        bytes = out;
    }
    if (has_misfits(&w->tally))
        return !j->stops_at_misfit;
    if (!j->sink)
        return true;
    if (j->step->layout) {
        uint8_t *out = tk_buffer_scratch(&w->interleaved, size, report);
        if (!out)
            return false;
        tk_interleave(j->step->layout, bytes, width, chunk->count / width, out);
        bytes = out;
    }
    return j->sink->write(j->sink->context, tk_type_size(type, chunk->first), bytes, size, report);
}

/* A worker meets its chunks in rising order, so its first misfit is its lowest. */
static void add_first(uint64_t *count, uint64_t *first, uint64_t more, uint64_t their_first)
{
    if (more > 0 && (*count == 0 || their_first < *first))
        *first = their_first;
    *count += more;
}

static tally collect(tk_engine *engine)
{
    tally sum = {0};
    for (unsigned i = 0; i < tk_sweep_workers(engine->sweep); i++) {
        tally *t = &engine->workers[i].tally;
        sum.loss.error += t->loss.error;
        sum.loss.signal += t->loss.signal;
        sum.weights += t->weights;
        sum.zeroed += t->zeroed;
        add_first(&sum.rows, &sum.first_row, t->rows, t->first_row);
        for (tk_misfit kind = 0; kind < TK_MISFIT_COUNT; kind++)
            add_first(&sum.blocks.count[kind], &sum.blocks.first[kind], t->blocks.count[kind],
                      t->blocks.first[kind]);
        *t = (tally){0};
    }
    return sum;
}

static route choose_route(const tk_step *step)
{
    tk_type to = step->encoding.type;
    if (!tk_step_converts(step))
        return COPY;
    bool exact = !tk_type_is_low_bit(to) || step->encoding.method == TK_METHOD_EXACT;
    return tk_type_is_low_bit(step->source->type) && !tk_type_is_float(to) && exact &&
                   !tk_step_rotates(step)
               ? LEVELS
               : FLOATS;
}

static bool check_step(const tk_step *step, tk_report *report)
{
    const tk_tensor *source = step->source;
    tk_type type = step->encoding.type;
    if (tk_step_converts(step) && !tk_require_decodable(source, report))
        return false;
    return (tk_tensor_fits(source, type, step->layout) &&
            (!tk_step_converts(step) || tk_can_encode(type)) &&
            (!step->layout || step->layout->type == type)) ||
           TK_FAIL(report, "usage.plan", tk_at_tensor(source->name),
                   "The plan asks for %s as %s, which cannot be written with its shape. Choose "
                   "another type or layout.",
                   source->name, step->layout ? step->layout->name : tk_type_name(type));
}

/* Decides how the tensor is cut. */
static bool prepare(job *j, tk_cut *cut, tk_report *report)
{
    const tk_step *step = j->step;
    size_t width = step->source->dims[0];
    j->route = choose_route(step);
    j->judges_rows = j->route == FLOATS && tk_type_is_low_bit(step->encoding.type) &&
                     step->encoding.method == TK_METHOD_EXACT;
    bool needs_rows = j->judges_rows || tk_step_rotates(step) || step->importance || step->layout;
    if (!check_step(step, report) || (needs_rows && !tk_require_short_rows(step->source, report)))
        return false;

    j->tile = j->judges_rows ? width : needs_rows ? tk_max(TILE / width, 1) * width : TILE;
    cut->widest = step->encoding.type;
    cut->unit = !needs_rows ? tk_type_about(step->encoding.type)->group
                            : width * (step->layout ? step->layout->rows : 1);
    return true;
}

static tk_outcome sweep(job j, tk_step *step, size_t samples, tk_report *report)
{
    tk_engine *engine = j.engine;
    j.step = step;
    j.stops_at_misfit = samples || step->fallback.type != TK_UNKNOWN;
    tk_cut cut = {.samples = samples};
    if (step->source->count == 0)
        return TK_STEP_DONE;
    if (!prepare(&j, &cut, report))
        return TK_STEP_FAILED;

    /* Stopping at a misfit fails the sweep, but adds no finding. */
    tk_report *found = tk_report_begin(report);
    if (found)
        tk_sweep_tensor(engine->sweep, step->source, cut, visit, &j, found);
    tally t = collect(engine);
    if (!tk_report_end(report, found))
        return TK_STEP_FAILED;
    if (!has_misfits(&t)) {
        if (t.zeroed > 0)
            tk_warn_of_zeroed(step, t.zeroed, report);
        double share = (double)t.weights / (double)step->source->count;
        step->loss = (tk_loss){t.loss.error / share, t.loss.signal / share};
        return TK_STEP_DONE;
    }
    if (j.stops_at_misfit)
        return TK_STEP_MISSED;
    tk_refuse_blocks(step, &t.blocks, report);
    if (t.rows > 0)
        tk_refuse_rows(step, t.rows, t.first_row, report);
    return TK_STEP_REFUSED;
}

tk_outcome tk_engine_run(tk_engine *engine, tk_step *step, const tk_sink *sink, tk_report *report)
{
    const tk_tensor *source = step->source;
    job j = {engine, .sink = sink, .is_low_bit = tk_type_is_low_bit(source->type)};
    if (tk_step_converts(step) || step->layout != source->layout || source->big_endian)
        return sweep(j, step, 0, report);

    /* Nothing changes, so even an unknown type can go as one long row of bytes. */
    tk_tensor bytes = *source;
    bytes.count = bytes.dims[0] = source->size;
    tk_tensor_set_type(&bytes, TK_I8, NULL);
    return sweep(j, &(tk_step){.source = &bytes, .encoding.type = TK_I8}, 0, report);
}

tk_outcome tk_engine_sample(tk_engine *engine, tk_step *step, tk_report *report)
{
    tk_outcome outcome =
        tk_step_converts(step) ? sweep((job){engine}, step, SAMPLES, report) : TK_STEP_DONE;
    if (outcome == TK_STEP_MISSED && step->fallback.type == TK_UNKNOWN)
        return sweep((job){engine}, step, 0, report);
    return outcome;
}
