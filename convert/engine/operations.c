/* The operations that turn a chunk of a source into the result's bytes. A step takes one of three
 * paths:
 *
 *     through floats   decode, unfold, fold, encode
 *     keeping levels   transcode
 *     copying          nothing, or clear_scales
 *
 * and then interleaves its rows, if it has a layout. The list is worked out once for each tensor.
 * On the first path, the whole list runs on one small tile of the chunk before it goes on to the
 * next, so that the floats stay in the CPU's cache from decoding to encoding. A tile is whole rows
 * if any operation needs that, and otherwise whole blocks. */
#include "convert/engine/operations.h"

#include "convert/engine/findings.h"
#include "convert/plan/planner.h"
#include "core/bytes.h"
#include "quant/search/grids.h"

#include <math.h>

struct tk_tile {
    const tk_operations *operations;
    const tk_step *step;
    tk_tally *tally;
    uint64_t first; /* in weights, as is the count */
    size_t count, width;
    const uint8_t *source;
    float *floats, *spare;
    uint8_t *encoded; /* plain rows of the result's type; the same as `result`, without a layout */
    uint8_t *result;
};

bool tk_tally_has_misfits(const tk_tally *tally)
{
    uint64_t count = tally->rows;
    for (tk_misfit kind = 0; kind < TK_MISFIT_COUNT; kind++)
        count += tally->blocks.count[kind];
    return count > 0;
}

static bool decode(tk_tile *t, tk_report *report)
{
    (void)report;
    tk_decode(t->step->source->type, t->source, t->count, t->floats);
    return true;
}

static bool unfold(tk_tile *t, tk_report *report)
{
    (void)report;
    tk_unfold_rows(&t->step->unfold, t->floats, t->count / t->width, t->spare);
    return true;
}

static bool fold(tk_tile *t, tk_report *report)
{
    (void)report;
    tk_fold_rows(&t->step->fold, t->floats, t->count / t->width, t->spare);
    return true;
}

/* Fills `out` with the importance of each weight, for whole rows from weight `first` on. */
static const float *spread_importance(const tk_step *step, uint64_t first, size_t count, float *out)
{
    if (!step->importance)
        return NULL;
    uint64_t width = step->source->dims[0], plane = width * step->source->dims[1];
    for (size_t at = 0; at < count; at += width)
        memcpy(out + at, step->importance + (first + at) / plane * width, width * sizeof *out);
    return out;
}

static bool encode(tk_tile *t, tk_report *report)
{
    const tk_step *step = t->step;
    bool judges = t->operations->judges_rows;
    size_t run = judges ? t->width : t->count;
    for (size_t at = 0; at < t->count; at += run) {
        tk_loss loss =
            tk_encode_part(step->encoding.type, step->encoding.method, t->floats + at,
                           spread_importance(step, t->first + at, run, t->spare), run,
                           t->operations->mean, t->encoded + tk_type_size(step->encoding.type, at));
        if (!isfinite(loss.error) && !(judges && isfinite(loss.signal))) {
            decode(t, report); /* the message is about the weights before any rotation */
            tk_refuse_values(step, t->floats, t->count, t->first, report);
            return false;
        }
        if (judges && !(tk_relative_error(loss) <= TK_ROW_TOLERANCE) && t->tally->rows++ == 0)
            t->tally->first_row = (t->first + at) / t->width;
        tk_loss_add(&t->tally->loss, loss);
    }
    return true;
}

/* Sums of multiples of one power of two are exact, so the threads may add them in any order. */
static bool add_magnitudes(tk_tile *t, tk_report *report)
{
    (void)report;
    t->tally->magnitudes += rint(tk_sum_of_magnitudes(t->floats, t->count) * 0x1p26) * 0x1p-26;
    return true;
}

/* Levels and scale bits carry over, and no weight becomes a float. */
static bool transcode(tk_tile *t, tk_report *report)
{
    (void)report;
    tk_transcode(t->step->source->type, t->source, t->count, t->step->encoding.type, t->encoded,
                 t->first, &t->tally->blocks);
    return true;
}

static bool clear_scales(tk_tile *t, tk_report *report)
{
    (void)report;
    tk_type type = t->step->source->type;
    memcpy(t->encoded, t->source, tk_type_size(type, t->count));
    t->tally->cleared += tk_clear_idle_scales(type, t->source, t->count, t->encoded);
    return true;
}

static bool interleave(tk_tile *t, tk_report *report)
{
    (void)report;
    tk_interleave(t->step->layout, t->operations->count > 1 ? t->encoded : t->source, t->width,
                  t->count / t->width, t->result);
    return true;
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

bool tk_list_operations(const tk_step *step, bool measures, tk_operations *operations,
                        tk_report *report)
{
    bool converts = tk_step_converts(step), has_floats = tk_step_encodes_floats(step);
    const struct {
        tk_operation *operation;
        bool applies;
    } all[] = {
        {decode, has_floats},
        {unfold, step->unfold.block > 0},
        {fold, step->fold.block > 0},
        {measures ? add_magnitudes : encode, has_floats},
        {transcode, converts && !has_floats},
        {clear_scales, step->clears_scales && !converts},
        {interleave, step->layout && !measures},
    };
    tk_operations o = {step};
    for (size_t i = 0; i < TK_COUNT(all); i++)
        if (all[i].applies)
            o.list[o.count++] = all[i].operation;

    o.judges_rows = has_floats && tk_demands_fit(step->encoding);
    bool needs_rows =
        o.judges_rows || tk_step_makes_weights(step) || step->importance || step->layout;
    if (!check_step(step, report) || (needs_rows && !tk_require_short_rows(step->source, report)))
        return false;
    o.unit = needs_rows ? step->source->dims[0] * (step->layout ? step->layout->rows : 1)
                        : tk_type_about(step->encoding.type)->group;
    /* The search takes many blocks at once, and an odd few at the end of a tile cost as much. */
    size_t tile = needs_rows && tk_grid_of(step->encoding.type) ? 8 * TK_TILE : TK_TILE;
    o.tile = !has_floats ? 0 : o.judges_rows ? o.unit : tk_max(tile / o.unit, 1) * o.unit;
    *operations = o;
    return true;
}

/* A fast path between 16-bit floats and a low-bit type, for weights that are exactly on the levels.
 * Returns false if it does not apply. */
static bool convert_directly(const tk_operations *o, const tk_chunk *chunk, void *result,
                             tk_tally *tally)
{
    tk_type from = o->step->source->type, to = o->step->encoding.type;
    double signal;
    if (o->count != 2 || o->list[1] != encode || o->step->encoding.method == TK_METHOD_ABSMEAN ||
        !(from == TK_F16 || from == TK_BF16
              ? tk_pack_ternary_16(from, chunk->blocks, chunk->count, to, result, &signal)
              : to == TK_F16 &&
                    tk_unpack_to_f16(from, chunk->blocks, chunk->count, result, &signal)))
        return false;
    tally->loss.signal += signal;
    return true;
}

const void *tk_run_operations(const tk_operations *operations, tk_worker *worker,
                              const tk_chunk *chunk, tk_report *report)
{
    if (operations->count == 0)
        return chunk->blocks;
    const tk_step *step = operations->step;
    tk_type from = step->source->type, to = step->encoding.type;
    uint8_t *result = tk_buffer_scratch(&worker->result, tk_type_size(to, chunk->count), report);
    if (!result || convert_directly(operations, chunk, result, &worker->tally))
        return result;

    size_t size = operations->tile ? operations->tile : chunk->count;
    bool needs_plain_rows = step->layout && operations->count > 1;
    float *floats =
        tk_buffer_scratch(&worker->floats, 2 * operations->tile * sizeof *floats, report);
    uint8_t *encoded =
        tk_buffer_scratch(&worker->encoded, needs_plain_rows ? tk_type_size(to, size) : 0, report);
    if (!floats || !encoded)
        return NULL;
    tk_tile t = {operations,       step,
                 &worker->tally,   .width = step->source->dims[0],
                 .floats = floats, .spare = floats + operations->tile};
    for (size_t at = 0; at < chunk->count && !(operations->stops_at_misfit && t.tally->rows > 0);
         at += size) {
        t.first = chunk->first + at;
        t.count = tk_min(chunk->count - at, size);
        t.source = (const uint8_t *)chunk->blocks + tk_type_size(from, at);
        t.result = result + tk_type_size(to, at);
        t.encoded = needs_plain_rows ? encoded : t.result;
        for (size_t i = 0; i < operations->count; i++)
            if (!operations->list[i](&t, report))
                return NULL;
    }
    return result;
}
