/* What a calibration takes, for a dry run and for the progress bar. The time is the count of its
 * multiplications, divided by the rate that a short trial reaches on this machine. */
#include "convert/calibrate/stage.h"

#include "core/bytes.h"

#include <math.h>
#include <stdlib.h>

enum { TRIAL_WIDTH = 1536, TRIAL_TOKENS = 512, TRIALS = 3 };

/* In units of: forward passes over the text; products of H with each row; and multiplications that
 * take as long as the search for one weight's level and scale. */
enum { PASSES = 2, SOLVE_PRODUCTS = 2 + (TK_SWEEPS + 1) / 2, SEARCH_COST = 4000 };

/* While the model writes, reading its weights for a step takes as long as this many tokens. */
enum { READING_COST = 8 };

/* How many of the matrix's planes each token goes through. */
static uint64_t planes_used(const tk_calibration *c, const tk_tensor *matrix)
{
    return matrix->dims[2] > 1 ? c->model->experts_used : 1;
}

uint64_t tk_layer_cost(const tk_calibration *c, size_t layer, uint64_t *memory)
{
    uint64_t cost = 0, sums_at_once = tk_sums_in_bfloats(TK_PRECISION_FAST) ? 2 : 1;
    for (const tk_stage *s = NULL; (s = tk_next_stage(c, layer, s));) {
        bool has_sums = false;
        for (const tk_role *role = s->roles; *role != TK_ROLE_NONE; role++) {
            const tk_calibration_tensor *t = c->by_role[layer][*role];
            if (!t)
                continue;
            const tk_tensor *m = &t->result;
            uint64_t width = m->dims[0], chunk_inputs = planes_used(c, m) * c->text.length * width;
            uint64_t inputs = c->text.count * chunk_inputs;
            cost += s->sublayer == TK_SUBLAYER_HEAD ? 0 : PASSES * inputs * m->dims[1];
            if (!t->is_calibrated)
                continue;
            cost += m->count * (SOLVE_PRODUCTS * width + SEARCH_COST);
            uint64_t cross_width = s->objective == TK_MATCH_RESIDUAL ? m->dims[1] : width;
            if (!has_sums) /* the sums and H's factor, once for the stage */
                cost += inputs * (width / 2 + cross_width) / sums_at_once +
                        m->dims[2] * width * width * width / 6;
            has_sums = true;
            uint64_t floats = tk_stage_floats(m, s->objective) + 4 * c->batch_chunks * chunk_inputs;
            *memory = tk_max(*memory, floats * sizeof(float) +
                                          tk_work_threads(&c->work) * tk_solve_scratch_size(m));
        }
    }
    return cost;
}

static bool measure_rate(tk_calibration *c, double *rate, tk_report *report)
{
    size_t width = TRIAL_WIDTH;
    float *scratch = tk_alloc(width * (2 * width + TRIAL_TOKENS), sizeof *scratch, report);
    if (!scratch)
        return false;
    tk_sums sums = {0, tk_dense_of(scratch, width, width),
                    tk_dense_of(scratch + width * width, width, width)};
    tk_dense inputs = tk_dense_of(scratch + 2 * width * width, TRIAL_TOKENS, width);
    bool ok = true;
    for (size_t i = 0; ok && i < TRIALS; i++) {
        double started = tk_seconds();
        ok = tk_add_to_sums(&sums, inputs, inputs, TK_PRECISION_FLOAT, &c->work, report);
        *rate =
            fmax(*rate, 1.5 * TRIAL_TOKENS * TRIAL_WIDTH * TRIAL_WIDTH / (tk_seconds() - started));
    }
    free(scratch);
    return ok;
}

/* The multiplications for one token in a whole forward pass. */
static uint64_t pass_cost(const tk_calibration *c)
{
    uint64_t cost = 0;
    for (const tk_calibration_tensor *t = c->tensors; t < c->tensors + c->plan->step_count; t++)
        cost += t->result.dims[0] * t->result.dims[1] * planes_used(c, &t->result);
    return cost;
}

/* In forward passes of one token, and what it adds to the memory. */
static double training_passes(const tk_distiller *d, uint64_t *memory)
{
    enum { A_STEP = 3, COPIES = 4 };
    size_t length = d->text.length, tokens = tk_distill_step_tokens(d);
    uint64_t logits = tk_min(tokens, TK_HEAD_TOKENS) * d->student->model.vocabulary;
    *memory = tk_max(*memory, d->factor_count * TK_BYTES_A_FACTOR + logits * sizeof(float) +
                                  COPIES * tokens * tk_pass_token_memory(d->student));
    return (double)(A_STEP * tk_distill_steps(d) * tokens + d->text.count * length +
                    2 * tk_distill_checks(d) * d->corpus->held_out * length);
}

bool tk_estimate_calibration(tk_calibration *c, tk_report *report)
{
    const tk_network *network = c->networks[TK_ORIGINAL], *author = c->distiller.teacher;
    size_t length = c->text.length,
           generated = tk_corpus_unwritten(c->corpus, tk_corpus_count(c->corpus));
    size_t batch = tk_author_batch(author, length, c->corpus->options.memory);
    uint64_t memory = tk_min(generated, batch) * tk_draft_memory(author, length);
    double writing = (double)(length * (generated + READING_COST * tk_divide_up(generated, batch)));
    double passes = writing + TK_PAIR * (double)(c->corpus->held_out * length) +
                    (c->outcome.distiller ? training_passes(&c->distiller, &memory) : 0);
    double cost = passes * (double)pass_cost(c), rate = 0;
    for (size_t layer = 0; c->outcome.matrices > 0 && layer <= network->layer_count; layer++)
        cost += (double)tk_layer_cost(c, layer, &memory);
    if (!measure_rate(c, &rate, report))
        return false;
    c->outcome.seconds = cost / rate;
    c->outcome.token_seconds = (double)pass_cost(c) / rate;
    c->outcome.text_seconds = writing * c->outcome.token_seconds;
    c->outcome.memory =
        memory + TK_VARIANT_COUNT * c->batch_chunks * length * tk_pass_token_memory(network);
    c->outcome.disk = c->offsets.end;
    return true;
}
