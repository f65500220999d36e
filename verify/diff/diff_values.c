/* Whether two tensors have the same weights, and if not, how many differ and by how much.
 *
 * Most tensors of two editions are equal, so a first pass only asks whether they are. It compares
 * packed blocks without decoding them where it can, and stops at the first difference. Only then
 * does a second pass decode and measure them. Tensors with different rotations go straight to the
 * second pass, which unfolds their rows. */
#include "verify/diff/diff.h"

#include "core/bytes.h"
#include "gguf/provider.h"
#include "quant/codec/kernels.h"
#include "quant/source.h"
#include "verify/digest/canonical.h"

#include <assert.h>
#include <math.h>

enum { TILE = TK_FORM_WEIGHTS, CHUNK_BYTES = 1 << 18 };

/* A quick proof of equality for most tiles of an exact conversion. Failing it proves nothing. */
static bool converts_to(tk_type from, const void *blocks, size_t count, tk_type to,
                        const void *expected)
{
    _Alignas(64) uint8_t converted[TILE];
    return tk_type_is_low_bit(from) && tk_type_is_low_bit(to) && tk_can_encode(to) &&
           tk_transcode(from, blocks, count, to, converted, 0, &(tk_misfits){0}) &&
           memcmp(converted, expected, tk_type_size(to, count)) == 0;
}

static bool same_tile(tk_type a, const void *a_blocks, tk_type b, const void *b_blocks,
                      size_t count)
{
    if (converts_to(a, a_blocks, count, b, b_blocks))
        return true;
    _Alignas(64) tk_form x, y;
    x.number = y.number = 0;
    size_t size = tk_form_fill(&x, a, a_blocks, count);
    return size == tk_form_fill(&y, b, b_blocks, count) &&
           memcmp((const char *)&x, (const char *)&y, size) == 0;
}

/* The first pass. It sets sums.count to 1 if any weight differs. */
static bool detect_difference(void *context, tk_pair_chunk *chunk, tk_report *report)
{
    (void)context, (void)report;
    tk_type a = chunk->pass->tensors[TK_REFERENCE]->type, b = chunk->pass->tensors[TK_TESTED]->type;
    const uint8_t *a_blocks = chunk->blocks[TK_REFERENCE], *b_blocks = chunk->blocks[TK_TESTED];
    if (a == b && memcmp(a_blocks, b_blocks, tk_type_size(a, chunk->count)) == 0)
        return true;
    for (size_t at = 0; at < chunk->count && chunk->sums.count == 0; at += TILE)
        chunk->sums.count =
            !same_tile(a, a_blocks + tk_type_size(a, at), b, b_blocks + tk_type_size(b, at),
                       tk_min(chunk->count - at, TILE));
    return true;
}

/* Counts the levels and scales that differ in the tile that was just decoded. The same weights can
 * be stored in several ways, so groups whose weights are equal are left out. */
static void count_levels(tk_pair_chunk *chunk, size_t at, size_t count)
{
    _Alignas(64) int8_t levels[TK_SIDES][TILE];
    uint16_t scales[TK_SIDES][TK_TILE_GROUPS];
    size_t groups[TK_SIDES];
    for (size_t side = 0; side < TK_SIDES; side++) {
        tk_type type = chunk->pass->tensors[side]->type;
        groups[side] = tk_type_about(type)->group;
        assert(groups[side] > 0);
        tk_unpack(type, chunk->blocks[side] + tk_type_size(type, at), count, levels[side],
                  scales[side]);
    }
    size_t group = tk_min(groups[TK_TESTED], groups[TK_REFERENCE]);
    for (size_t i = 0; i < count; i += group) {
        if (tk_first_difference(chunk->floats[TK_TESTED] + i, chunk->floats[TK_REFERENCE] + i,
                                group) == group)
            continue;
        uint32_t found = 0;
        for (size_t j = i; j < i + group; j++)
            found += levels[TK_TESTED][j] != levels[TK_REFERENCE][j];
        chunk->sums.levels += found;
        chunk->sums.scales += scales[TK_TESTED][i / groups[TK_TESTED]] !=
                              scales[TK_REFERENCE][i / groups[TK_REFERENCE]];
    }
}

/* The second pass. The context says whether to count levels and scales too. */
static bool measure_difference(void *context, tk_pair_chunk *chunk, tk_report *report)
{
    (void)report;
    const bool *has_levels = context;
    for (size_t at = 0; at < chunk->count; at += chunk->pass->width) {
        size_t count = tk_pair_decode(chunk, at);
        if (tk_difference_add_weights(&chunk->sums, chunk->floats[TK_TESTED],
                                      chunk->floats[TK_REFERENCE], chunk->first + at, count) &&
            *has_levels)
            count_levels(chunk, at, count);
    }
    return true;
}

static bool measure(tk_pair_sweep *sweep, tk_pair_pass pass, tk_tensor_diff *diff,
                    tk_report *report)
{
    pass.visit = measure_difference;
    pass.context = &diff->has_levels;
    tk_difference sums;
    if (!tk_sweep_pair(sweep, &pass, &sums, report))
        return false;
    diff->change = sums.count ? TK_CHANGE_VALUES : TK_CHANGE_NONE;
    diff->first = sums.first;
    diff->count = sums.count;
    diff->relative_error = fabs(tk_relative_error(sums.loss)); /* a NaN may have a sign */
    diff->largest_error = sums.largest;
    diff->levels = sums.levels;
    diff->scales = sums.scales;
    return true;
}

static bool compare_stored(tk_pair_sweep *sweep, const tk_tensor *tested,
                           const tk_tensor *reference, tk_tensor_diff *diff, tk_report *report)
{
    size_t tile_size =
        tk_max(tk_type_size(tested->type, TILE), tk_type_size(reference->type, TILE));
    tk_pair_pass pass = {.tensors = {[TK_TESTED] = tested, [TK_REFERENCE] = reference},
                         .width = TILE,
                         .chunk_rows = CHUNK_BYTES / tile_size,
                         .stops_early = true,
                         .visit = detect_difference};
    tk_difference sums;
    if (!tk_sweep_pair(sweep, &pass, &sums, report))
        return false;
    if (sums.count == 0)
        return true;
    pass.stops_early = false;
    diff->has_levels = tk_type_is_low_bit(tested->type) && tk_type_is_low_bit(reference->type);
    return measure(sweep, pass, diff, report);
}

bool tk_diff_values(tk_pair_sweep *sweep, tk_rotation *const rotations[TK_SIDES],
                    tk_tensor_diff *diff, tk_report *report)
{
    assert(tk_tensor_same_shape(diff->a, diff->b));
    if (diff->a->count == 0)
        return true;
    const tk_tensor *tested = tk_tensor_values(diff->b), *reference = tk_tensor_values(diff->a);
    tk_pair_pass pass = {.tensors = {[TK_TESTED] = tested, [TK_REFERENCE] = reference}};
    if (rotations[TK_TESTED] && rotations[TK_REFERENCE])
        for (size_t side = 0; side < TK_SIDES; side++)
            pass.bases[side] = tk_rotation_basis(rotations[side], pass.tensors[side]);
    bool same_basis = tk_basis_equal(&pass.bases[TK_TESTED], &pass.bases[TK_REFERENCE]);
    bool can_decode = tk_can_decode(tested->type) && tk_can_decode(reference->type);
    if (can_decode && same_basis)
        return compare_stored(sweep, tested, reference, diff, report);
    if (can_decode) {
        pass.width = diff->a->dims[0];
        pass.chunk_rows = tk_max(CHUNK_BYTES / sizeof(float) / pass.width, 1);
        diff->unfolded = true;
        return tk_require_short_rows(diff->a, report) && measure(sweep, pass, diff, report);
    }

    bool same_bytes = false;
    if (same_basis && !tk_same_bytes(diff->a, diff->b, &same_bytes, report))
        return false;
    diff->change = same_bytes ? TK_CHANGE_NONE : TK_CHANGE_BYTES;
    return true;
}
