/* What the state file holds, and which of that a later run can use.
 *
 * After the header come, in this order:
 *
 *     the commit records   one for each of the parts below
 *     the token ids        of the whole text, with the chunks that are held out
 *     two slots            each with the hidden states of both variants, for the whole text
 *     some inputs          see tk_keep_inputs; they are never committed
 *     the tensors          the result of each step that converts its source, before any training
 *     the distillation's   see distill/store.c
 *
 * The hidden states that go into layer n are in slot n mod 2, and the slot's commit record has n.
 * After each layer, its matrices and the slot that it wrote are committed.
 *
 * A matrix depends on all before it. So a run that resumes keeps the calibrated matrices only up to
 * the first layer with one that is missing or damaged. It starts from the latest slot that is not
 * beyond that layer, or else from the token ids. */
#include "convert/calibrate/calibration.h"

#include "core/bytes.h"

/* The indices of the commit records are part of the file's format. */
enum { SLOTS = 2, TEXT_RECORD = 0, FIRST_SLOT_RECORD = 1, FIRST_TENSOR_RECORD = 3 };

static uint64_t record_offset(size_t index)
{
    return sizeof(tk_state_header) + index * sizeof(tk_commit);
}

void tk_lay_out_state(tk_calibration *c)
{
    uint64_t tokens = c->outcome.matrices ? c->text.count * c->text.length : 0;
    c->hidden_size = tokens * c->model->width * sizeof(float);
    c->offsets.tokens = record_offset(FIRST_TENSOR_RECORD + c->plan->step_count);
    c->offsets.hidden = c->offsets.tokens + tk_corpus_bytes(c->corpus);
    c->offsets.inputs = c->offsets.hidden + SLOTS * TK_VARIANT_COUNT * c->hidden_size;
    c->offsets.end = c->offsets.inputs + tokens * tk_widest_kept_input(c) * sizeof(float);
    for (tk_calibration_tensor *t = c->tensors; t < c->tensors + c->plan->step_count; t++) {
        t->result.position = c->offsets.end;
        c->offsets.end += tk_step_converts(t->step) ? t->result.size : 0;
    }
    c->distiller.offset = c->offsets.end;
    c->offsets.end += c->distiller.options.tokens ? tk_distill_disk(&c->distiller) : 0;
}

/* The text is written a batch at a time, and only as far as it is counts. */
static tk_state_part text_part(const tk_calibration *c, uint64_t chunks)
{
    uint64_t size = tk_min(chunks, tk_corpus_count(c->corpus)) * c->text.length * sizeof(uint32_t);
    return (tk_state_part){c->offsets.tokens, size, record_offset(TEXT_RECORD)};
}

static tk_state_part slot_part(const tk_calibration *c, size_t slot)
{
    uint64_t size = TK_VARIANT_COUNT * c->hidden_size;
    return (tk_state_part){c->offsets.hidden + slot * size, size,
                           record_offset(FIRST_SLOT_RECORD + slot)};
}

static tk_state_part tensor_part(const tk_calibration *c, const tk_calibration_tensor *t)
{
    return (tk_state_part){t->result.position, t->result.size,
                           record_offset(FIRST_TENSOR_RECORD + (size_t)(t - c->tensors))};
}

uint64_t tk_hidden_offset(const tk_calibration *c, tk_variant variant, size_t layer)
{
    return slot_part(c, layer % SLOTS).offset + (variant == TK_ORIGINAL ? 0 : c->hidden_size);
}

/* The record takes the place of an earlier batch's, so the ids must reach the disk before it. */
bool tk_commit_text(tk_calibration *c, tk_report *report)
{
    tk_state_part part = text_part(c, c->corpus->written);
    return tk_state_write(&c->state, part.offset, c->text.ids, part.size, report) &&
           tk_state_sync(&c->state, report) &&
           tk_state_commit(&c->state, part, (tk_commit){.count = c->corpus->written}, report);
}

bool tk_commit_progress(tk_calibration *c, size_t layer, tk_report *report)
{
    for (tk_calibration_tensor *t = c->tensors; t < c->tensors + c->plan->step_count; t++) {
        if (t->is_committed || t->is_pending || !tk_step_converts(t->step))
            continue;
        const tk_commit record = {.loss = t->step->loss, .count = t->plain_experts};
        if (!tk_state_commit(&c->state, tensor_part(c, t), record, report))
            return false;
        t->is_committed = true;
    }
    /* No hidden states follow the head. */
    if ((layer <= c->layer_count && !tk_state_commit(&c->state, slot_part(c, layer % SLOTS),
                                                     (tk_commit){.count = layer}, report)) ||
        !tk_state_sync(&c->state, report))
        return false;
    c->committed_layers = tk_max(c->committed_layers, layer);
    return true;
}

bool tk_recover_text(tk_calibration *c, tk_report *report)
{
    tk_commit record;
    bool is_valid;
    if (!tk_state_read(&c->state, record_offset(TEXT_RECORD), &record, sizeof record, report))
        return false;
    tk_state_part part = text_part(c, record.count);
    if (!tk_state_verify(&c->state, part, &record, &is_valid, report))
        return false;
    c->damaged_parts += record.checksum && !is_valid;
    if (!is_valid || record.count <= c->corpus->written)
        return true;
    c->corpus->written = tk_min(record.count, tk_corpus_count(c->corpus));
    return tk_state_read(&c->state, part.offset, (uint32_t *)c->text.ids, part.size, report) &&
           tk_check_ids(c->networks[TK_ORIGINAL], c->text.ids, part.size / sizeof(uint32_t),
                        report);
}

static bool is_layer_committed(const tk_calibration *c, size_t layer)
{
    for (tk_role role = 0; role < TK_ROLE_COUNT; role++) {
        const tk_calibration_tensor *t = c->by_role[layer][role];
        if (t && t->is_calibrated && !t->is_committed)
            return false;
    }
    return true;
}

bool tk_recover_tensors(tk_calibration *c, tk_report *report)
{
    for (tk_calibration_tensor *t = c->tensors; t < c->tensors + c->plan->step_count; t++) {
        tk_commit record;
        if (!tk_step_converts(t->step))
            continue;
        if (!tk_state_verify(&c->state, tensor_part(c, t), &record, &t->is_committed, report))
            return false;
        c->damaged_parts += record.checksum && !t->is_committed;
        t->step->loss = t->is_committed ? record.loss : (tk_loss){0};
        t->plain_experts = t->is_committed ? record.count : 0;
    }
    c->committed_layers = 0;
    while (c->committed_layers <= c->layer_count && is_layer_committed(c, c->committed_layers))
        c->committed_layers++;
    return true;
}

/* A slot is overwritten while its old record stands, so a wrong checksum here is not damage. */
bool tk_recover_hidden(tk_calibration *c, size_t *layer, tk_report *report)
{
    *layer = SIZE_MAX;
    for (size_t slot = 0; slot < SLOTS; slot++) {
        tk_commit record;
        bool is_valid;
        if (!tk_state_verify(&c->state, slot_part(c, slot), &record, &is_valid, report))
            return false;
        if (is_valid && record.count <= c->committed_layers &&
            (*layer == SIZE_MAX || record.count > *layer))
            *layer = record.count;
    }
    return true;
}
