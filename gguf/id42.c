/* Type id 42 has three meanings, and general.file_type does not tell them apart: mainline's
 * Q2_0, with groups of 64; Prism's older type, with groups of 128 and the scale first; and
 * OxiBonsai's, with groups of 128 and the scale last.
 *
 * The two group sizes give a tensor different sizes, so the room up to the next tensor usually
 * settles the group. Small tensors may be padded to the same room; then bytes other than zeros,
 * where only groups of 64 would reach, speak for those. The rest is decided by reading the first
 * blocks of some tensors under each meaning, and counting the scales that are implausibly large.
 * OxiBonsai's keys break a tie, and make the result ambiguous if the bytes contradict them. */
#include "gguf/reader.h"

#include "core/bytes.h"
#include "gguf/names.h"

#include <stdlib.h>

enum {
    MEANINGS = 3,
    FIRST_OF_128 = 1,
    SAMPLE_BYTES = 18 * 34 * 8, /* whole blocks of either size */
    SAMPLED_TENSORS = 16,
    TAIL_BYTES = 8,
    STREAM_LOOKAHEAD = 1 << 24,
    LARGEST_PLAUSIBLE_SCALE = 0x4C00, /* 16 in fp16; code bytes pass this about half the time */
};

/* Those with groups of 128 come last, from FIRST_OF_128. */
static const tk_type meanings[MEANINGS] = {TK_Q2_0, TK_Q2_0_LEGACY, TK_Q2_0_OXI};

typedef struct evidence {
    size_t tensors;
    size_t group_64; /* tensors that only one group size explains */
    size_t group_128;
    size_t sampled;
    size_t padded; /* sampled tensors with only zeros where just groups of 64 would reach */
    size_t implausible[MEANINGS];
} evidence;

static bool is_id42(const tk_tensor *tensor)
{
    return tensor->id == tk_type_about(TK_Q2_0)->id;
}

static bool fills(const tk_shard *shard, const tk_tensor *tensor, tk_type type, uint64_t end)
{
    uint64_t last = tensor->position + tk_type_size(type, tensor->count);
    return tk_tensor_fits(tensor, type, NULL) && end >= last &&
           end <= tk_round_up(last, tk_header_alignment(shard->header));
}

static void weigh_room(const tk_shard *shard, const tk_tensor *tensor, uint64_t end, evidence *e)
{
    bool as_64 = fills(shard, tensor, TK_Q2_0, end) || !tk_tensor_fits(tensor, TK_PQ2_0, NULL);
    bool as_128 = fills(shard, tensor, TK_PQ2_0, end);
    e->group_64 += as_64 && !as_128;
    e->group_128 += as_128 && !as_64;
}

static bool weigh_rooms(const tk_shard *shard, evidence *e, tk_report *report)
{
    size_t count = shard->header->tensor_count;
    tk_tensor **sorted = tk_tensors_by_offset(shard, report);
    if (!sorted)
        return false;
    for (size_t i = 0; i < count; i++) {
        if (!is_id42(sorted[i]))
            continue;
        e->tensors++;
        /* A cut file may end anywhere, so its length counts only where nothing else does. */
        if (i + 1 < count)
            weigh_room(shard, sorted[i], sorted[i + 1]->position, e);
        else if (e->group_64 + e->group_128 == 0 && tk_file_size_is_final(shard->file))
            weigh_room(shard, sorted[i], tk_file_size(shard->file), e);
    }
    free(sorted);
    return true;
}

static void weigh_scales(const uint8_t *bytes, size_t size, bool big_endian, evidence *e)
{
    for (size_t m = 0; m < MEANINGS; m++) {
        const tk_type_info *info = tk_type_about(meanings[m]);
        for (size_t at = info->scale_at; at + 2 <= size; at += info->bytes) {
            uint16_t scale = tk_load16(bytes + at);
            scale = big_endian ? __builtin_bswap16(scale) : scale;
            e->implausible[m] += (scale & 0x7FFF) > LARGEST_PLAUSIBLE_SCALE;
        }
    }
}

static bool weigh_tail(const tk_tensor *tensor, evidence *e, tk_report *report)
{
    uint8_t bytes[TAIL_BYTES] = {0};
    uint64_t start = tk_type_size(TK_PQ2_0, tensor->count),
             end = tk_type_size(TK_Q2_0, tensor->count);
    size_t size = tk_min(end - start, sizeof bytes);
    if (tensor->position + start + size > tk_file_size(tensor->file)) {
        e->padded++;
        return true;
    }
    if (!tk_file_read(tensor->file, tensor->position + start, bytes, size, report))
        return false;
    e->padded += tk_load64(bytes) == 0;
    return true;
}

static bool weigh_bytes(const tk_shard *shard, evidence *e, tk_report *report)
{
    if (!tk_file_reach(shard->file, shard->data_position + STREAM_LOOKAHEAD, report))
        return false;
    uint64_t available = tk_file_size(shard->file);
    for (size_t i = 0; i < shard->header->tensor_count && e->sampled < SAMPLED_TENSORS; i++) {
        const tk_tensor *tensor = &shard->header->tensors[i];
        if (!is_id42(tensor) || tensor->position >= available)
            continue;
        uint8_t bytes[SAMPLE_BYTES];
        size_t size = tk_min(tk_min(sizeof bytes, available - tensor->position),
                             tk_type_size(TK_PQ2_0, tensor->count));
        if (!tk_file_read(shard->file, tensor->position, bytes, size, report) ||
            !weigh_tail(tensor, e, report))
            return false;
        weigh_scales(bytes, size, shard->big_endian, e);
        e->sampled++;
    }
    return true;
}

/* The meaning, from `first` on, whose scales are far more plausible than the others'. */
static tk_type judge_bytes(const evidence *e, size_t first)
{
    for (size_t m = first; m < MEANINGS; m++) {
        bool wins = true;
        for (size_t other = first; other < MEANINGS; other++)
            wins &= other == m || 8 * e->implausible[m] + 1 < e->implausible[other];
        if (wins)
            return meanings[m];
    }
    return TK_UNKNOWN;
}

/* Leaves `*meaning` TK_UNKNOWN where the evidence does not decide. */
static bool judge(const tk_model *model, evidence *e, tk_type *meaning, tk_report *report)
{
    if (e->group_64 > e->group_128) {
        *meaning = TK_Q2_0;
        return true;
    }
    for (size_t i = 0; i < model->shard_count; i++)
        if (!weigh_bytes(&model->shards[i], e, report))
            return false;
    if (e->group_128 > e->group_64)
        *meaning = judge_bytes(e, FIRST_OF_128);
    else if (e->padded < e->sampled && e->implausible[0] == 0)
        *meaning = TK_Q2_0;
    else
        *meaning = judge_bytes(e, 0);
    if (tk_is_marked_oxibonsai(model->shards[0].header))
        *meaning = *meaning == TK_UNKNOWN || *meaning == TK_Q2_0_OXI ? TK_Q2_0_OXI : TK_UNKNOWN;
    return true;
}

/* The user decides only what the evidence leaves open. */
static bool apply_override(const evidence *e, tk_type forced, tk_type *meaning, tk_report *report)
{
    size_t agree = forced == TK_Q2_0 ? e->group_64 : e->group_128;
    if (agree == 0 && e->group_64 + e->group_128 > 0)
        return TK_FAIL(
            report, "type.id42_contradicted", tk_nowhere(),
            "The sizes of the tensors show that id 42 has groups of %d here, so it cannot "
            "be %s." TK_CURE "Leave out --id42.",
            forced == TK_Q2_0 ? 128 : 64, tk_type_name(forced));
    if (*meaning != TK_UNKNOWN && *meaning != forced)
        return TK_FAIL(
            report, "type.id42_doubtful", tk_nowhere(),
            "Id 42 would be read as %s, but the file's bytes are those of %s, so every weight "
            "would come out wrong." TK_CURE "Leave out --id42.",
            tk_type_name(forced), tk_type_name(*meaning));
    *meaning = forced;
    return true;
}

bool tk_resolve_id42(tk_model *model, const tk_open_options *options, tk_report *report)
{
    evidence e = {0};
    for (size_t i = 0; i < model->shard_count; i++)
        if (!weigh_rooms(&model->shards[i], &e, report))
            return false;
    if (e.tensors == 0)
        return true;

    tk_type meaning = TK_UNKNOWN;
    if (!judge(model, &e, &meaning, report))
        return false;
    bool forced = options->id42 != TK_UNKNOWN && (!options->id42_yields || meaning == TK_UNKNOWN);
    if (forced && !apply_override(&e, options->id42, &meaning, report))
        return false;
    model->id42_is_ambiguous = meaning == TK_UNKNOWN;
    if (model->id42_is_ambiguous)
        meaning = e.group_128 > e.group_64 ? TK_Q2_0_LEGACY : TK_Q2_0;

    for (size_t i = 0; i < model->shard_count; i++) {
        tk_header *header = model->shards[i].header;
        for (size_t t = 0; t < header->tensor_count; t++)
            if (is_id42(&header->tensors[t]))
                tk_tensor_set_type(&header->tensors[t], meaning, NULL);
    }
    return true;
}
