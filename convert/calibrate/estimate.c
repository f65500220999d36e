/* What a calibration takes, for a dry run and for the progress bar. All work is counted in
 * multiplications of floats, whose rate a short trial measures on this machine. The other costs are
 * fitted to SmolLM2-135M and 1.7B on Zen 5. */
#include "convert/calibrate/stage.h"

#include "core/bytes.h"
#include "quant/matmul/products.h"

#include <math.h>
#include <stdlib.h>

enum { TRIAL_WIDTH = 1536, TRIAL_TOKENS = 512, FEWEST_TRIALS = 3, MOST_TRIALS = 32 };

enum {
    SOLVE_PRODUCTS = 2 + (TK_SWEEPS + 1) / 2, /* of H with each row */
    SEARCH_COST = 8000,                       /* for one weight's level and scale */
    VALUE_COST = 150,                         /* all else that is done to an input or an output */
    READING_COST = 8,                         /* of a byte of weights, for a step of writing */
    BYTES_AT_ONCE = 3,                        /* products of bytes in the time of one of floats */
};

#define WRITING_PASSES 1.5 /* for a token, which also reads its sequence's caches */

/* How many of the matrix's planes each token goes through. */
static uint64_t planes_used(const tk_hyperparameters *model, const tk_tensor *matrix)
{
    return matrix->dims[2] > 1 ? model->experts_used : 1;
}

/* For one token in a forward pass. */
static uint64_t product_cost(const tk_hyperparameters *model, const tk_tensor *matrix)
{
    uint64_t inputs = matrix->dims[0], outputs = matrix->dims[1];
    uint64_t at_once = tk_format_of(matrix->type) == TK_FORMAT_FLOATS ? 1 : BYTES_AT_ONCE;
    return planes_used(model, matrix) *
           (inputs * outputs / at_once + VALUE_COST * (inputs + outputs));
}

uint64_t tk_layer_cost(const tk_calibration *c, size_t layer, uint64_t *memory)
{
    bool is_paired = tk_sums_in_bfloats(TK_PRECISION_FAST);
    uint64_t cost = 0, sums_at_once = is_paired ? 2 : 1;
    for (const tk_stage *s = NULL; (s = tk_next_stage(c, layer, s));) {
        bool has_sums = false;
        for (const tk_role *role = s->roles; *role != TK_ROLE_NONE; role++) {
            const tk_calibration_tensor *t = c->by_role[layer][*role];
            if (!t)
                continue;
            const tk_tensor *m = &t->result;
            uint64_t width = m->dims[0],
                     chunk_inputs = planes_used(c->model, m) * c->text.length * width;
            uint64_t inputs = c->text.count * chunk_inputs;
            if (s->sublayer != TK_SUBLAYER_HEAD)
                cost += c->text.count * c->text.length *
                        (product_cost(c->model, tk_tensor_values(t->step->source)) +
                         product_cost(c->model, m));
            if (!t->is_calibrated)
                continue;
            cost += m->count * (SOLVE_PRODUCTS * width + SEARCH_COST);
            uint64_t cross_width = s->objective == TK_MATCH_RESIDUAL ? m->dims[1] : width;
            if (!has_sums) /* the sums and H's factor, once for the stage */
                cost += inputs * (width / 2 + cross_width) / sums_at_once +
                        m->dims[2] * width * width * width / 6;
            has_sums = true;
            uint64_t floats = tk_stage_floats(m, s->objective) + 4 * c->batch_chunks * chunk_inputs;
            uint64_t scratch =
                tk_work_threads(&c->work) * tk_solve_scratch_size(m) +
                (is_paired ? tk_bfloat_sums_scratch_size(width, cross_width, &c->work) : 0);
            *memory = tk_max(*memory, floats * sizeof(float) + scratch);
        }
    }
    return cost;
}

/* The first trials are often slow, so a job of this `cost` spends a small share of its time on
 * more. */
static bool measure_rate(tk_calibration *c, double cost, double *rate, tk_report *report)
{
    size_t width = TRIAL_WIDTH;
    float *scratch = tk_alloc(width * (2 * width + TRIAL_TOKENS), sizeof *scratch, report);
    if (!scratch)
        return false;
    tk_sums sums = {0, tk_dense_of(scratch, width, width),
                    tk_dense_of(scratch + width * width, width, width)};
    tk_dense inputs = tk_dense_of(scratch + 2 * width * width, TRIAL_TOKENS, width);
    double each = 1.5 * TRIAL_TOKENS * TRIAL_WIDTH * TRIAL_WIDTH;
    size_t trials = (size_t)fmin(FEWEST_TRIALS + cost / each / 1000, MOST_TRIALS);
    bool ok = true;
    for (size_t i = 0; ok && i < trials; i++) {
        double started = tk_seconds();
        ok = tk_add_to_sums(&sums, inputs, inputs, TK_PRECISION_FLOAT, &c->work, report);
        *rate = fmax(*rate, each / (tk_seconds() - started));
    }
    free(scratch);
    return ok;
}

/* The quantized network reads the sources until its results are made, so its own weights would have
 * the wrong types. */
static const tk_tensor *weight_of(const tk_calibration *c, const tk_network *network, size_t layer,
                                  tk_role role)
{
    if (network != c->networks[TK_QUANTIZED])
        return tk_layer_at((tk_network *)network, layer)->roles[role].weight;
    return c->by_role[layer][role] ? &c->by_role[layer][role]->result : NULL;
}

/* For one token. */
static double pass_cost(const tk_calibration *c, const tk_network *network)
{
    uint64_t cost = 0;
    for (size_t layer = 0; layer <= network->layer_count; layer++) {
        for (tk_role role = 0; role < TK_ROLE_COUNT; role++) {
            const tk_tensor *weight = weight_of(c, network, layer, role);
            if (weight && role != TK_ROLE_EMBEDDING)
                cost += product_cost(&network->model, weight);
        }
    }
    return (double)cost;
}

/* This and the next two raise `memory` to what they need. */
static double writing_cost(const tk_calibration *c, uint64_t *memory)
{
    const tk_network *author = c->distiller.teacher;
    size_t length = c->text.length,
           chunks = tk_corpus_unwritten(c->corpus, tk_corpus_count(c->corpus));
    size_t batch = tk_author_batch(author, length, c->corpus->options.memory);
    *memory = tk_max(*memory, tk_min(chunks, batch) * tk_draft_memory(author, length));
    return (double)length *
           (WRITING_PASSES * (double)chunks * pass_cost(c, author) +
            READING_COST * (double)(tk_divide_up(chunks, batch) * tk_pass_bytes(author)));
}

static double rounding_cost(const tk_calibration *c, uint64_t *memory)
{
    double cost = 0;
    for (size_t layer = 0; c->outcome.matrices > 0 && layer <= c->layer_count; layer++)
        cost += (double)tk_layer_cost(c, layer, memory);
    return cost;
}

static double training_cost(const tk_calibration *c, uint64_t *memory)
{
    enum { A_STEP = 3, COPIES = 4 };
    const tk_distiller *d = c->outcome.distiller;
    if (!d)
        return 0;
    size_t tokens = tk_distill_step_tokens(d);
    uint64_t logits = tk_min(tokens, TK_HEAD_TOKENS) * d->student->model.vocabulary;
    *memory = tk_max(*memory, d->factor_count * TK_BYTES_A_FACTOR + logits * sizeof(float) +
                                  COPIES * tokens * tk_pass_token_memory(d->student));
    return (double)(A_STEP * tk_distill_steps(d) * tokens) * pass_cost(c, d->student) +
           (double)(d->text.count * d->text.length) * pass_cost(c, d->teacher);
}

static double scoring_cost(const tk_calibration *c)
{
    size_t times = 1 + (c->outcome.distiller ? tk_distill_checks(&c->distiller) : 0);
    return (double)(times * c->corpus->held_out * c->text.length) *
           (pass_cost(c, c->networks[TK_QUANTIZED]) + pass_cost(c, c->distiller.teacher));
}

bool tk_estimate_calibration(tk_calibration *c, tk_report *report)
{
    const tk_network *network = c->networks[TK_ORIGINAL];
    uint64_t memory = 0;
    double writing = writing_cost(c, &memory), rounding = rounding_cost(c, &memory),
           training = training_cost(c, &memory);
    double cost = writing + rounding + training + scoring_cost(c), rate = 0;
    if (!measure_rate(c, cost, &rate, report))
        return false;
    c->outcome.seconds = cost / rate;
    c->outcome.token_seconds = pass_cost(c, network) / rate;
    c->outcome.text_seconds = writing / rate;
    c->outcome.memory = memory + TK_VARIANT_COUNT * c->batch_chunks * c->text.length *
                                     tk_pass_token_memory(network);
    c->outcome.disk = c->offsets.end;
    return true;
}
