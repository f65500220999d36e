/* A quick pass asks whether two tensors differ at all, and stops at the first sign that they do.
 * Only then does a second one decode them, to say by how much. */
#include "verify/compare/diff_values.h"

#include "core/memory.h"
#include "gguf/provider.h"
#include "quant/codec/half.h"
#include "quant/codec/kernels.h"
#include "quant/source.h"
#include "ternkit/hadamard/plain.h"
#include "verify/compare/canonical.h"
#include "verify/compare/same_bytes.h"

#include <math.h>
#include <stdatomic.h>
#include <stdlib.h>

enum {
    TILE = TK_FORM_WEIGHTS,
    CHUNK_BYTES = 1 << 18,
    /* Each stripe of a tensor has sums of its own, so that no sum depends on the threads. */
    STRIPES = TK_MAX_THREADS,
};

typedef struct tally {
    uint64_t first, count, levels, scales;
    float largest;
    tk_loss loss;
} tally;

typedef struct side {
    tk_reader *reader;
    tk_buffer scratch;
} side;

/* Compares `count` units from `first`: weights or rows. */
typedef bool chunk_task(tk_differ *d, side sides[2], uint64_t first, size_t count, tally *sums,
                        tk_report *report);

struct tk_differ {
    const tk_rotation *rotations[2];
    tk_work *work;
    side sides[TK_MAX_THREADS][2];

    /* The pass under way. */
    const tk_tensor *tensors[2];
    chunk_task *task;
    uint64_t units, chunk_units, stripe_units;
    atomic_bool differs; /* it ends a quick pass */
    tally stripes[STRIPES];
};

tk_differ *tk_differ_new(const tk_rotation *a, const tk_rotation *b, tk_work *work,
                         tk_report *report)
{
    tk_differ *d = tk_alloc(1, sizeof *d, report);
    if (!d)
        return NULL;
    d->rotations[0] = a;
    d->rotations[1] = b;
    d->work = work;
    for (unsigned i = 0; i < 2 * tk_work_threads(work); i++) {
        if (!(d->sides[i / 2][i % 2].reader = tk_reader_new(report))) {
            tk_differ_free(d);
            return NULL;
        }
    }
    return d;
}

void tk_differ_free(tk_differ *differ)
{
    for (unsigned i = 0; differ && i < 2 * TK_MAX_THREADS; i++) {
        tk_reader_free(differ->sides[i / 2][i % 2].reader);
        tk_buffer_free(&differ->sides[i / 2][i % 2].scratch);
    }
    free(differ);
}

static bool read_both(tk_differ *d, side sides[2], uint64_t first, size_t count,
                      const uint8_t *blocks[2], tk_report *report)
{
    for (size_t i = 0; i < 2; i++)
        if (!(blocks[i] = tk_read_blocks(sides[i].reader, d->tensors[i], first, count, report)))
            return false;
    return true;
}

/* A quick proof for most tiles of an exact conversion. Failing it proves nothing. */
static bool converts_to(tk_type from, const void *blocks, size_t count, tk_type to,
                        const void *expected)
{
    _Alignas(64) uint8_t converted[TILE];
    return tk_type_is_low_bit(from) && tk_type_is_low_bit(to) && tk_can_encode(to) &&
           tk_transcode(from, blocks, count, to, converted, 0, &(tk_misfits){0}) &&
           memcmp(converted, expected, tk_type_size(to, count)) == 0;
}

static bool same_values(tk_type a, const void *ours, tk_type b, const void *theirs, size_t count)
{
    if (converts_to(a, ours, count, b, theirs))
        return true;
    _Alignas(64) tk_form x, y;
    x.number = y.number = 0;
    size_t size = tk_form_fill(&x, a, ours, count);
    return size == tk_form_fill(&y, b, theirs, count) &&
           memcmp((const char *)&x, (const char *)&y, size) == 0;
}

static bool spot_in_weights(tk_differ *d, side sides[2], uint64_t first, size_t count, tally *sums,
                            tk_report *report)
{
    (void)sums;
    const uint8_t *blocks[2];
    if (!read_both(d, sides, first, count, blocks, report))
        return false;
    tk_type a = d->tensors[0]->type, b = d->tensors[1]->type;
    bool same = a == b && memcmp(blocks[0], blocks[1], tk_type_size(a, count)) == 0;
    for (size_t at = 0; !same && !d->differs && at < count; at += TILE)
        if (!same_values(a, blocks[0] + tk_type_size(a, at), b, blocks[1] + tk_type_size(b, at),
                         tk_min(count - at, TILE)))
            d->differs = true;
    return true;
}

/* As integers, the bits of magnitudes order like the floats, with NaN on top. */
static inline int32_t magnitude(float value)
{
    return (int32_t)(tk_float_bits(value) & TK_FLOAT_MAGNITUDE);
}

/* It has no branch, so that loops over it become vectors. */
static inline uint32_t unequal(float a, float b)
{
    const int32_t infinity = (int32_t)TK_FLOAT_INFINITY;
    return (uint32_t)(a != b) &
           ((uint32_t)(magnitude(a) <= infinity) | (uint32_t)(magnitude(b) <= infinity));
}

static inline float larger(float a, float b)
{
    return magnitude(a) > magnitude(b) ? a : b;
}

/* Returns how many weights differ. */
static uint32_t measure_floats(const float *a, const float *b, uint64_t first, size_t count,
                               tally *sums)
{
    tk_loss loss = tk_codecs_get()->distance(a, b, count);
    sums->loss.error += loss.error;
    sums->loss.signal += loss.signal;
    if (loss.error == 0)
        return 0;
    uint32_t found = 0;
    int32_t largest = magnitude(sums->largest);
    for (size_t j = 0; j < count; j++) {
        int32_t error = magnitude(a[j] - b[j]);
        largest = error > largest ? error : largest;
        found += unequal(a[j], b[j]);
    }
    sums->largest = tk_float_from_bits((uint32_t)largest);
    for (size_t j = count; found > 0 && sums->count == 0 && j-- > 0;)
        sums->first = unequal(a[j], b[j]) ? first + j : sums->first;
    sums->count += found;
    return found;
}

typedef struct tile {
    _Alignas(64) float weights[TILE];
    int8_t levels[TILE];
    uint16_t scales[TK_TILE_GROUPS];
    size_t group;
} tile;

static void count_levels(const tile *a, const tile *b, size_t count, tally *sums)
{
    size_t group = tk_min(a->group, b->group);
    for (size_t at = 0; at < count; at += group) {
        size_t same = 0;
        while (same < group && !unequal(a->weights[at + same], b->weights[at + same]))
            same++;
        if (same == group)
            continue;
        uint32_t levels = 0;
        for (size_t j = at; j < at + group; j++)
            levels += a->levels[j] != b->levels[j];
        sums->levels += levels;
        sums->scales += a->scales[at / a->group] != b->scales[at / b->group];
    }
}

static bool both_low_bit(const tk_differ *d)
{
    return tk_type_is_low_bit(d->tensors[0]->type) && tk_type_is_low_bit(d->tensors[1]->type);
}

static bool measure_weights(tk_differ *d, side sides[2], uint64_t first, size_t count, tally *sums,
                            tk_report *report)
{
    const uint8_t *blocks[2];
    if (!read_both(d, sides, first, count, blocks, report))
        return false;
    for (size_t at = 0; at < count; at += TILE) {
        tile tiles[2];
        size_t weights = tk_min(count - at, TILE);
        for (size_t i = 0; i < 2; i++) {
            tk_type type = d->tensors[i]->type;
            tk_decode(type, blocks[i] + tk_type_size(type, at), weights, tiles[i].weights);
        }
        if (measure_floats(tiles[0].weights, tiles[1].weights, first + at, weights, sums) == 0 ||
            !both_low_bit(d))
            continue;
        for (size_t i = 0; i < 2; i++) {
            tk_type type = d->tensors[i]->type;
            tiles[i].group = tk_type_about(type)->group;
            tk_unpack(type, blocks[i] + tk_type_size(type, at), weights, tiles[i].levels,
                      tiles[i].scales);
        }
        count_levels(&tiles[0], &tiles[1], weights, sums);
    }
    return true;
}

static bool measure_plain_rows(tk_differ *d, side sides[2], uint64_t first, size_t count,
                               tally *sums, tk_report *report)
{
    float *rows[2];
    size_t width = d->tensors[0]->dims[0];
    for (size_t i = 0; i < 2; i++)
        if (!(rows[i] =
                  tk_buffer_scratch(&sides[i].scratch, count * width * sizeof(float), report)) ||
            !tk_read_plain_rows(sides[i].reader, d->rotations[i], d->tensors[i], first, count,
                                rows[i], report))
            return false;
    measure_floats(rows[0], rows[1], first * width, count * width, sums);
    return true;
}

static bool run_stripe(void *context, uint64_t stripe, unsigned worker, tk_report *report)
{
    tk_differ *d = context;
    tally sums = {0};
    uint64_t first = stripe * d->stripe_units, end = tk_min(first + d->stripe_units, d->units);
    for (; first < end && !d->differs; first += d->chunk_units)
        if (!d->task(d, d->sides[worker], first, tk_min(end - first, d->chunk_units), &sums,
                     report))
            return false;
    d->stripes[stripe] = sums;
    return tk_work_advance(d->work, 0, report);
}

static bool run_pass(tk_differ *d, chunk_task *task, uint64_t units, uint64_t chunk_units,
                     tk_report *report)
{
    d->task = task;
    d->units = units;
    d->chunk_units = chunk_units;
    d->stripe_units = tk_round_up(tk_divide_up(units, STRIPES), chunk_units);
    d->differs = false;
    return tk_parallel(d->work, tk_divide_up(units, d->stripe_units), run_stripe, d, report);
}

static void add_stripes(const tk_differ *d, tk_tensor_diff *diff)
{
    tk_loss loss = {0};
    float largest = 0;
    for (const tally *t = d->stripes; t < d->stripes + tk_divide_up(d->units, d->stripe_units);
         t++) {
        diff->first = diff->count ? diff->first : t->first;
        diff->count += t->count;
        diff->levels += t->levels;
        diff->scales += t->scales;
        loss.error += t->loss.error;
        loss.signal += t->loss.signal;
        largest = larger(largest, t->largest);
    }
    diff->change = diff->count ? TK_CHANGE_VALUES : TK_CHANGE_NONE;
    diff->relative_error = fabs(tk_relative_error(loss));
    diff->largest_error = largest;
}

static bool compare_bytes(tk_differ *d, tk_tensor_diff *diff, tk_report *report)
{
    bool same;
    bool ok = tk_same_bytes(d->tensors[0], d->tensors[1], &same, report);
    diff->change = same ? TK_CHANGE_NONE : TK_CHANGE_BYTES;
    return ok;
}

static bool compare_unfolded(tk_differ *d, tk_tensor_diff *diff, tk_report *report)
{
    size_t rows = tk_max(CHUNK_BYTES / sizeof(float) / diff->a->dims[0], 1);
    if (!tk_require_short_rows(diff->a, report) ||
        !run_pass(d, measure_plain_rows, tk_tensor_rows(diff->a), rows, report))
        return false;
    diff->unfolded = true;
    add_stripes(d, diff);
    return true;
}

static bool compare_stored(tk_differ *d, tk_tensor_diff *diff, tk_report *report)
{
    size_t widest = tk_max(tk_type_size(diff->a->type, TILE), tk_type_size(diff->b->type, TILE));
    size_t chunk = CHUNK_BYTES / widest * TILE;
    if (!run_pass(d, spot_in_weights, diff->a->count, chunk, report))
        return false;
    if (!d->differs)
        return true;
    if (!run_pass(d, measure_weights, diff->a->count, chunk, report))
        return false;
    diff->has_levels = both_low_bit(d);
    add_stripes(d, diff);
    return true;
}

static bool same_basis(const tk_differ *d)
{
    if (!d->rotations[0] || !d->rotations[1])
        return true;
    tk_basis a = tk_rotation_basis(d->rotations[0], d->tensors[0]);
    tk_basis b = tk_rotation_basis(d->rotations[1], d->tensors[1]);
    return tk_basis_equal(&a, &b);
}

bool tk_diff_values(tk_differ *differ, tk_tensor_diff *diff, tk_report *report)
{
    if (diff->a->count == 0)
        return true;
    const tk_tensor *a = tk_tensor_values(diff->a), *b = tk_tensor_values(diff->b);
    bool decodable = tk_can_decode(a->type) && tk_can_decode(b->type), ok = true;
    differ->tensors[0] = decodable ? a : diff->a;
    differ->tensors[1] = decodable ? b : diff->b;
    if (same_basis(differ))
        ok = (decodable ? compare_stored : compare_bytes)(differ, diff, report);
    else if (decodable)
        ok = compare_unfolded(differ, diff, report);
    else
        diff->change = TK_CHANGE_BYTES;
    return ok && tk_work_advance(differ->work, diff->a->size, report);
}
