/* A distillation's part of the state file. It has, in this order:
 *
 *     the commit records   one for each segment and each slot
 *     the segments         the teacher's guesses after each token, a run of chunks in each
 *     the slots            each with a checkpoint: a tk_training, the factors and their squares
 *
 * Three slots are enough for the best checkpoint, the latest, and the one that is being written. */
#include "convert/distill/distill.h"

#include "convert/distill/lesson.h"
#include "core/bytes.h"

#include <xxhash.h>

enum { SEGMENTS = 64, FEWEST_SEGMENT_CHUNKS = 32, RECORDS = SEGMENTS + TK_CHECKPOINT_SLOTS };

static uint64_t guess_offset(const tk_distiller *d, size_t chunk)
{
    return d->offset + RECORDS * sizeof(tk_commit) +
           (uint64_t)chunk * d->text.length * sizeof(tk_best_guesses);
}

static size_t scale_bytes(const tk_distiller *d)
{
    return 2 * d->factor_count * sizeof(float);
}

static tk_state_part slot_part(const tk_distiller *d, size_t slot)
{
    uint64_t size = sizeof(tk_training) + scale_bytes(d);
    return (tk_state_part){guess_offset(d, d->text.count) + slot * size, size,
                           d->offset + (SEGMENTS + slot) * sizeof(tk_commit)};
}

uint64_t tk_distill_disk(const tk_distiller *d)
{
    return slot_part(d, TK_CHECKPOINT_SLOTS).offset - d->offset;
}

typedef struct segment {
    const tk_distiller *d;
    tk_state_part part;
} segment;

static bool write_guesses(void *context, size_t first, size_t count, const tk_best_guesses *guesses,
                          tk_report *report)
{
    const segment *s = context;
    return tk_state_write(s->d->state, s->part.offset + first * sizeof *guesses, guesses,
                          count * sizeof *guesses, report) &&
           tk_work_advance(s->d->progress, count, report);
}

bool tk_store_guesses(const tk_distiller *d, tk_report *report)
{
    size_t total = d->text.count, length = d->text.length;
    size_t each = tk_max(tk_divide_up(total, SEGMENTS), FEWEST_SEGMENT_CHUNKS);
    bool ok = true, has_begun = false;
    for (size_t first = 0; ok && first < total; first += each) {
        size_t count = tk_min(each, total - first);
        segment s = {d,
                     {guess_offset(d, first), count * length * sizeof(tk_best_guesses),
                      d->offset + first / each * sizeof(tk_commit)}};
        /* A text that was damaged may come out otherwise when it is written again. */
        tk_chunks text = tk_chunks_from(d->text, first, count);
        tk_commit found,
            record = {.count = XXH3_64bits(text.ids, count * length * sizeof *text.ids)};
        bool is_valid;
        if (!tk_state_verify(d->state, s.part, &found, &is_valid, report))
            return false;
        is_valid &= found.count == record.count;
        if (!is_valid && !has_begun)
            tk_work_begin(d->progress, "asking the teacher", (total - first) * length);
        has_begun |= !is_valid;
        ok = is_valid || (tk_ask_teacher(d->teacher, text, TK_PRECISION_FAST, write_guesses, &s,
                                         d->work, report) &&
                          tk_state_commit(d->state, s.part, record, report));
    }
    return ok;
}

/* The ids are used as indices, and the file may have lain on the disk for hours. */
bool tk_load_guesses(const tk_distiller *d, size_t chunk, size_t count, tk_best_guesses *guesses,
                     tk_report *report)
{
    size_t tokens = count * d->text.length, vocabulary = d->student->model.vocabulary;
    if (!tk_state_read(d->state, guess_offset(d, chunk), guesses, tokens * sizeof *guesses, report))
        return false;
    for (const tk_best_guesses *g = guesses; g < guesses + tokens; g++)
        for (size_t i = 0; i < tk_min(vocabulary, TK_BEST_GUESSES); i++)
            if (g->ids[i] >= vocabulary)
                return tk_refuse_changed_state(d->state, report);
    return true;
}

bool tk_save_checkpoint(tk_distiller *d, bool is_best, tk_report *report)
{
    tk_training *t = &d->training;
    size_t slot = 0;
    while (slot == d->slot || slot == t->best_slot)
        slot++;
    d->slot = slot;
    t->best_slot = is_best ? slot : t->best_slot;
    tk_state_part part = slot_part(d, slot);
    return tk_state_write(d->state, part.offset, t, sizeof *t, report) &&
           tk_state_write(d->state, part.offset + sizeof *t, d->scales.factors, scale_bytes(d),
                          report) &&
           tk_state_commit(d->state, part, (tk_commit){0}, report) &&
           tk_state_sync(d->state, report);
}

bool tk_load_scales(tk_distiller *d, size_t slot, tk_report *report)
{
    if (slot == TK_START_SLOT) {
        tk_scales_reset(&d->scales);
        return true;
    }
    tk_state_part part = slot_part(d, slot);
    bool is_valid;
    return tk_state_verify(d->state, part, &(tk_commit){0}, &is_valid, report) &&
           (is_valid || tk_refuse_changed_state(d->state, report)) &&
           tk_state_read(d->state, part.offset + sizeof(tk_training), d->scales.factors,
                         scale_bytes(d), report);
}

bool tk_resume_training(tk_distiller *d, tk_report *report)
{
    tk_training saved[TK_CHECKPOINT_SLOTS + 1] = {0};
    bool is_valid[TK_CHECKPOINT_SLOTS + 1] = {[TK_START_SLOT] = true};
    for (size_t slot = 0; slot < TK_CHECKPOINT_SLOTS; slot++)
        if (!tk_state_verify(d->state, slot_part(d, slot), &(tk_commit){0}, &is_valid[slot],
                             report) ||
            !tk_state_read(d->state, slot_part(d, slot).offset, &saved[slot], sizeof *saved,
                           report))
            return false;
    d->slot = TK_START_SLOT;
    for (size_t slot = 0; slot < TK_CHECKPOINT_SLOTS; slot++) {
        const tk_training *t = &saved[slot];
        if (is_valid[slot] && t->best_slot <= TK_START_SLOT && is_valid[t->best_slot] &&
            saved[t->best_slot].steps == t->best.steps && t->check_count <= TK_MOST_CHECKS &&
            t->steps + t->check_count > saved[d->slot].steps + saved[d->slot].check_count)
            d->slot = slot;
    }
    if (d->slot != TK_START_SLOT)
        d->training = saved[d->slot];
    d->resumed_steps = d->training.steps;
    return tk_load_scales(d, d->slot, report);
}
