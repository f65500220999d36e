/* The parts of the state's file, and their seals. */
#include "convert/calibrate/calibration.h"

enum { TEXT_SEAL, FIRST_STREAMS_SEAL, FIRST_PIECE_SEAL = FIRST_STREAMS_SEAL + 2 };

static tk_state_part part_at(const tk_calibration *c, uint64_t offset, uint64_t size, size_t seal)
{
    return (tk_state_part){offset, size, c->places.seals + seal * sizeof(tk_seal)};
}

static tk_state_part text_part(const tk_calibration *c)
{
    return part_at(c, c->places.tokens, c->places.streams - c->places.tokens, TEXT_SEAL);
}

static tk_state_part streams_part(const tk_calibration *c, size_t copy)
{
    uint64_t size = TK_STREAMS * c->places.stream_size;
    return part_at(c, c->places.streams + copy * size, size, FIRST_STREAMS_SEAL + copy);
}

static tk_state_part piece_part(const tk_calibration *c, const tk_piece *piece)
{
    return part_at(c, piece->result.position, piece->result.size,
                   FIRST_PIECE_SEAL + (size_t)(piece - c->pieces));
}

bool tk_seal_text(tk_calibration *c, tk_report *report)
{
    tk_state_part part = text_part(c);
    return tk_state_write(&c->state, part.offset, c->text.ids, part.size, report) &&
           tk_state_seal(&c->state, part, (tk_seal){0}, report);
}

bool tk_seal_progress(tk_calibration *c, size_t layer, tk_report *report)
{
    for (tk_piece *p = c->pieces; p < c->pieces + c->plan->step_count; p++) {
        if (p->is_sealed || p->is_pending || !tk_step_converts(p->step))
            continue;
        if (!tk_state_seal(&c->state, piece_part(c, p),
                           (tk_seal){.loss = p->step->loss, p->plain_experts}, report))
            return false;
        p->is_sealed = true;
    }
    bool ok =
        (layer > c->networks[0]->layer_count ||
         tk_state_seal(&c->state, streams_part(c, layer % 2), (tk_seal){.count = layer}, report)) &&
        tk_state_sync(&c->state, report);
    c->sealed_layers = ok && layer > c->sealed_layers ? layer : c->sealed_layers;
    return ok;
}

static bool recover(tk_calibration *c, tk_state_part part, tk_seal *seal, bool *holds,
                    tk_report *report)
{
    *holds = false;
    return tk_state_read_seal(&c->state, part.seal, seal, report) &&
           tk_state_test(&c->state, part, *seal, holds, report);
}

bool tk_recover_text(tk_calibration *c, bool *is_recovered, tk_report *report)
{
    tk_state_part part = text_part(c);
    tk_seal seal;
    if (!recover(c, part, &seal, is_recovered, report))
        return false;
    c->damaged_parts += seal.digest && !*is_recovered;
    return !*is_recovered ||
           (tk_state_read(&c->state, part.offset, (uint32_t *)c->text.ids, part.size, report) &&
            tk_check_ids(c->networks[0], c->text.ids, part.size / sizeof(uint32_t), report));
}

static bool is_layer_sealed(const tk_calibration *c, size_t layer)
{
    for (tk_role role = 0; role < TK_ROLE_COUNT; role++) {
        const tk_piece *piece = tk_piece_of(c, layer, role);
        if (piece && piece->is_calibrated && !piece->is_sealed)
            return false;
    }
    return true;
}

bool tk_recover_pieces(tk_calibration *c, tk_report *report)
{
    for (tk_piece *p = c->pieces; p < c->pieces + c->plan->step_count; p++) {
        tk_seal seal;
        if (!tk_step_converts(p->step))
            continue;
        if (!recover(c, piece_part(c, p), &seal, &p->is_sealed, report))
            return false;
        c->damaged_parts += seal.digest && !p->is_sealed;
        p->step->loss = p->is_sealed ? seal.loss : (tk_loss){0};
        p->plain_experts = p->is_sealed ? seal.count : 0;
    }
    c->sealed_layers = 0;
    while (c->sealed_layers <= c->networks[0]->layer_count && is_layer_sealed(c, c->sealed_layers))
        c->sealed_layers++;
    return true;
}

/* A copy is overwritten while its seal still stands, so one that fails need not be damaged. */
bool tk_recover_streams(tk_calibration *c, size_t *layer, tk_report *report)
{
    *layer = SIZE_MAX;
    for (size_t copy = 0; copy < 2; copy++) {
        tk_seal seal;
        bool holds;
        if (!recover(c, streams_part(c, copy), &seal, &holds, report))
            return false;
        if (holds && seal.count <= c->sealed_layers && (*layer == SIZE_MAX || seal.count > *layer))
            *layer = seal.count;
    }
    return true;
}
