/* Statistics of a tensor's weights, gathered in one reading.
 *
 * To keep up with the disk, each type is decoded as little as possible: a low-bit type has its
 * codes counted, another quantized type has only its scales read unless the values are asked for,
 * and floats are checked in whole. Beside that, the raw bytes are searched for long runs of zeros,
 * which is what an unfinished download leaves. */
#include "verify/weights/stats.h"

#include "gguf/provider.h"
#include "quant/codec/half.h"
#include "quant/codec/kernels.h"

#include <math.h>

enum {
    STEP = 512,          /* blocks whose scales are taken at once */
    MIN_ZERO_RUN = 4096, /* bytes */
    CHANCE_ZEROS = 256,  /* this many bytes next to a row of zeros may be zero by chance */
};

typedef struct reading {
    bool decode;
    tk_stats parts[TK_MAX_THREADS];
} reading;

const tk_stats tk_empty_stats = {.scale_min = INFINITY,
                                 .scale_max = -INFINITY,
                                 .first_non_finite = UINT64_MAX,
                                 .first_zeroed = UINT64_MAX};

static void count_non_finite(tk_stats *stats, uint64_t weight)
{
    stats->non_finite++;
    stats->first_non_finite = tk_min(stats->first_non_finite, weight);
}

/* Turns fp16 bits into an integer that orders like the number, and back. */
static inline int16_t flip_negatives(int16_t bits)
{
    return (int16_t)(bits < 0 ? bits ^ TK_HALF_MAGNITUDE : bits);
}

/* `first` is the index of the first scale's first weight. The main loop has no branch, so that it
 * is vectorized. */
static void add_scale_range(tk_stats *stats, const uint16_t *scales, size_t count, uint64_t first,
                            size_t group)
{
    int16_t low = INT16_MAX, high = INT16_MIN, bad = 0;
    for (size_t g = 0; g < count; g++) {
        int16_t key = flip_negatives((int16_t)scales[g]);
        int16_t mask = (int16_t)(tk_half_is_finite(scales[g]) ? 0 : -1);
        int16_t for_low = (int16_t)((key & ~mask) | (INT16_MAX & mask));
        int16_t for_high = (int16_t)((key & ~mask) | (INT16_MIN & mask));
        low = (int16_t)(for_low < low ? for_low : low);
        high = (int16_t)(for_high > high ? for_high : high);
        bad |= mask;
    }
    for (size_t g = 0; bad && g < count; g++)
        if (!tk_half_is_finite(scales[g]))
            count_non_finite(stats, first + g * group);
    if (low > high)
        return;
    float least = tk_half_to_float((uint16_t)flip_negatives(low));
    float most = tk_half_to_float((uint16_t)flip_negatives(high));
    stats->scale_min = least < stats->scale_min ? least : stats->scale_min;
    stats->scale_max = most > stats->scale_max ? most : stats->scale_max;
}

static void gather_scales(const tk_type_info *info, const uint8_t *blocks, size_t count,
                          size_t which, uint16_t *scales)
{
    const uint8_t *at = blocks + info->scale_at + 2 * which;
#pragma GCC unroll 8
    for (size_t g = 0, size = info->bytes; g < count; g++)
        scales[g] = tk_load16(at + g * size);
}

static void add_scales(tk_stats *stats, tk_type type, const uint8_t *blocks, size_t count,
                       uint64_t first)
{
    const tk_type_info *info = tk_type_about(type);
    for (size_t g = 0, groups = count / info->group; g < groups; g += STEP) {
        uint16_t scales[STEP];
        size_t step = tk_min(groups - g, STEP);
        for (size_t which = 0; which < info->scales; which++) {
            gather_scales(info, blocks + g * info->bytes, step, which, scales);
            add_scale_range(stats, scales, step, first + g * info->group, info->group);
        }
    }
}

/* Two-bit codes need no unpacking: count every byte of the blocks as four codes, and then subtract
 * what the bytes of the scales added. */
static void add_two_bit_codes(tk_stats *stats, tk_type type, const uint8_t *blocks, size_t count,
                              uint64_t first)
{
    const tk_type_info *info = tk_type_about(type);
    uint64_t of_scales[4] = {0};
    for (size_t g = 0, groups = count / info->group; g < groups; g += STEP) {
        uint16_t scales[STEP];
        size_t step = tk_min(groups - g, STEP);
        tk_codecs_get()->tally_two_bit(blocks + g * info->bytes, step * info->bytes, stats->levels);
        gather_scales(info, blocks + g * info->bytes, step, 0, scales);
        tk_codecs_get()->tally_two_bit((const uint8_t *)scales, 2 * step, of_scales);
        add_scale_range(stats, scales, step, first + g * info->group, info->group);
    }
    for (size_t code = 0; code < 4; code++)
        stats->levels[code] -= of_scales[code];
}

static void add_levels(tk_stats *stats, tk_type type, const uint8_t *blocks, size_t count,
                       uint64_t first)
{
    _Alignas(64) int8_t levels[TK_TILE];
    uint16_t scales[TK_TILE_GROUPS];
    size_t group = tk_type_about(type)->group;
    tk_unpack(type, blocks, count, levels, scales);
    tk_codecs_get()->tally(levels, count, stats->levels);
    add_scale_range(stats, scales, count / group, first, group);
}

static void add_values(tk_stats *stats, tk_type type, const uint8_t *blocks, size_t count,
                       uint64_t first)
{
    const tk_codecs *codecs = tk_codecs_get();
    _Alignas(64) float values[TK_TILE];
    tk_decode(type, blocks, count, values);
    size_t padded = tk_round_up(count, TK_SMALLEST_GROUP);
    memset(values + count, 0, (padded - count) * sizeof *values);

    bool finite = codecs->all_finite(values, count);
    for (size_t i = 0; !finite && i < count; i++) {
        if (isfinite(values[i]))
            continue;
        if (tk_type_about(type)->scales == 0)
            count_non_finite(stats, first + i);
        values[i] = 0;
    }
    stats->largest = fmaxf(stats->largest, fabsf(codecs->peak(values, padded)));
    stats->squares += codecs->distance(values, values, count).signal;
}

/* Whether a byte offset is well away from both ends of its row. */
static bool is_inside_row(const tk_tensor *tensor, uint64_t offset)
{
    uint64_t row = tk_type_size(tensor->type, tensor->dims[0]);
    return offset % row > CHANCE_ZEROS && row - offset % row > CHANCE_ZEROS;
}

/* Probes one word in every MIN_ZERO_RUN / 2 bytes, since a run that is long enough must cover one
 * of them, and only then looks for the ends of the run. */
static void add_zero_runs(tk_stats *stats, const tk_chunk *chunk)
{
    const uint8_t *bytes = chunk->blocks;
    uint64_t size = tk_type_size(chunk->tensor->type, chunk->count),
             offset = tk_type_size(chunk->tensor->type, chunk->first);
    for (size_t at = 0; at + 8 <= size; at += MIN_ZERO_RUN / 2) {
        if (tk_load64(bytes + at) != 0)
            continue;
        size_t start = at;
        while (start > 0 && bytes[start - 1] == 0)
            start--;
        while (at + 8 <= size && tk_load64(bytes + at) == 0)
            at += 8;
        while (at < size && bytes[at] == 0)
            at++;
        if (at - start < MIN_ZERO_RUN)
            continue;
        stats->zeroed += at - start;
        stats->first_zeroed = tk_min(stats->first_zeroed, offset + start);
        stats->has_torn_row |= (start > 0 && is_inside_row(chunk->tensor, offset + start)) ||
                               (at < size && is_inside_row(chunk->tensor, offset + at));
    }
}

/* Tests eight bytes of floats at once: adding 1 to an exponent of all ones carries into the sign
 * bit. A size that is no multiple of 8 gives true. */
static bool may_be_non_finite(tk_type type, const uint8_t *bytes, size_t size)
{
    uint64_t exponents = type == TK_F16    ? 0x7C007C007C007C00
                         : type == TK_BF16 ? 0x7F807F807F807F80
                                           : 0x7F8000007F800000;
    uint64_t ones = exponents & ~(exponents << 1), carries = 0;
    for (size_t at = 0; at + 8 <= size; at += 8)
        carries |= (tk_load64(bytes + at) & exponents) + ones;
    return size % 8 != 0 || (carries & ~exponents) != 0;
}

void tk_stats_scan(tk_stats *stats, const tk_chunk *chunk, bool finds_non_finite)
{
    tk_type type = chunk->tensor->type;
    bool has_scales = tk_type_about(type)->scales > 0;
    bool decodes_all = finds_non_finite && !has_scales &&
                       (!tk_type_is_float(type) ||
                        may_be_non_finite(type, chunk->blocks, tk_type_size(type, chunk->count)));
    uint64_t known = stats->non_finite;
    if (finds_non_finite && has_scales)
        add_scales(stats, type, chunk->blocks, chunk->count, chunk->first);
    for (size_t at = 0;
         at < chunk->count && tk_can_decode(type) && (decodes_all || stats->largest == 0);
         at += TK_TILE)
        add_values(stats, type, (const uint8_t *)chunk->blocks + tk_type_size(type, at),
                   tk_min(chunk->count - at, TK_TILE), chunk->first + at);
    if (stats->non_finite > known && tk_type_is_low_bit(type))
        stats->idle += tk_clear_idle_scales(type, chunk->blocks, chunk->count, NULL);
    stats->has_values = tk_can_decode(type);
    add_zero_runs(stats, chunk);
}

static bool add_chunk(void *context, const tk_chunk *chunk, tk_report *report)
{
    (void)report;
    reading *r = context;
    tk_stats stats = r->parts[chunk->worker]; /* a copy, away from the other workers' cache lines */
    tk_type type = chunk->tensor->type;
    bool has_two_bit_codes =
        tk_type_is_low_bit(type) && tk_top_level(type) == 2 && tk_codecs_get()->tally_two_bit;
    if (has_two_bit_codes)
        add_two_bit_codes(&stats, type, chunk->blocks, chunk->count, chunk->first);
    for (size_t at = 0; !has_two_bit_codes && at < chunk->count; at += TK_TILE) {
        const uint8_t *blocks = (const uint8_t *)chunk->blocks + tk_type_size(type, at);
        size_t count = tk_min(chunk->count - at, TK_TILE);
        if (tk_type_is_low_bit(type))
            add_levels(&stats, type, blocks, count, chunk->first + at);
        else
            add_scales(&stats, type, blocks, count, chunk->first + at);
        if (r->decode)
            add_values(&stats, type, blocks, count, chunk->first + at);
    }
    if (stats.non_finite > r->parts[chunk->worker].non_finite && tk_type_is_low_bit(type))
        stats.idle += tk_clear_idle_scales(type, chunk->blocks, chunk->count, NULL);
    add_zero_runs(&stats, chunk);
    r->parts[chunk->worker] = stats;
    return true;
}

void tk_stats_add(tk_stats *stats, const tk_stats *part)
{
    for (size_t i = 0; i < TK_COUNT(stats->levels); i++)
        stats->levels[i] += part->levels[i];
    stats->scale_min = fminf(stats->scale_min, part->scale_min);
    stats->scale_max = fmaxf(stats->scale_max, part->scale_max);
    stats->largest = fmaxf(stats->largest, part->largest);
    stats->squares += part->squares;
    stats->non_finite += part->non_finite;
    stats->first_non_finite = tk_min(stats->first_non_finite, part->first_non_finite);
    stats->zeroed += part->zeroed;
    stats->idle += part->idle;
    stats->has_values |= part->has_values;
    stats->has_torn_row |= part->has_torn_row;
    stats->first_zeroed = tk_min(stats->first_zeroed, part->first_zeroed);
}

bool tk_tensor_stats(tk_sweep *sweep, const tk_tensor *tensor, tk_stats_depth depth,
                     tk_stats *stats, tk_report *report)
{
    tensor = tk_tensor_values(tensor);
    const tk_type_info *info = tk_type_about(tensor->type);
    *stats = tk_empty_stats;
    if (!tk_can_decode(tensor->type) &&
        (info->scales == 0 || (tensor->big_endian && !info->swap_width)))
        return true;

    reading r;
    r.decode = tk_can_decode(tensor->type) && info->class != TK_CLASS_LOW_BIT &&
               (info->scales == 0 || depth == TK_STATS_VALUES);
    unsigned workers = tk_sweep_workers(sweep);
    for (unsigned i = 0; i < workers; i++)
        r.parts[i] = tk_empty_stats;
    if (!tk_sweep_tensor(sweep, tensor, (tk_chunking){0}, add_chunk, &r, report))
        return false;
    for (unsigned i = 0; i < workers; i++)
        tk_stats_add(stats, &r.parts[i]);
    stats->was_read = true;
    stats->has_scales = stats->scale_min <= stats->scale_max;
    stats->has_values = r.decode && tensor->count > 0;
    return true;
}
