/* What a calibration would take. The time is its multiplications, at the rate of a trial. */
#include "convert/calibrate/calibration.h"

#include "core/bytes.h"

#include <math.h>
#include <stdlib.h>

enum { TRIAL_WIDTH = 1536, TRIAL_TOKENS = 512, TRIALS = 3 };

/* Passes and solving reach about this share of the trial's rate, and generation half of that. */
#define EFFICIENCY 0.75

static bool measure_rate(tk_calibration *c, double *rate, tk_report *report)
{
    size_t width = TRIAL_WIDTH;
    float *room = tk_alloc(width * (2 * width + TRIAL_TOKENS), sizeof *room, report);
    if (!room)
        return false;
    tk_sums sums = {0, tk_dense_of(room, width, width),
                    tk_dense_of(room + width * width, width, width)};
    tk_dense inputs = tk_dense_of(room + 2 * width * width, TRIAL_TOKENS, width);
    bool ok = true;
    for (size_t i = 0; ok && i < TRIALS; i++) {
        double started = tk_seconds();
        ok = tk_add_to_sums(&sums, inputs, inputs, &c->work, report);
        *rate =
            fmax(*rate, 1.5 * TRIAL_TOKENS * TRIAL_WIDTH * TRIAL_WIDTH / (tk_seconds() - started));
    }
    free(room);
    return ok;
}

/* For one token of a whole pass. */
static uint64_t pass_cost(const tk_calibration *c)
{
    uint64_t cost = 0;
    for (const tk_piece *p = c->pieces; p < c->pieces + c->plan->step_count; p++)
        cost += p->result.dims[0] * p->result.dims[1] *
                (p->result.dims[2] > 1 ? c->networks[0]->model.experts_used : 1);
    return cost;
}

bool tk_estimate_calibration(tk_calibration *c, tk_report *report)
{
    const tk_network *network = c->networks[TK_ORIGINAL];
    size_t length = c->text.length, written = c->options.path ? 0 : c->text.count + c->held;
    uint64_t memory = tk_min(written * tk_pass_cache_memory(network, length), TK_CACHE_MEMORY);
    double cost = 2.0 * (double)((c->held + written) * length) * (double)pass_cost(c), rate = 0;
    for (size_t layer = 0; layer <= network->layer_count; layer++)
        cost += (double)tk_layer_cost(c, layer, &memory);
    if (!measure_rate(c, &rate, report))
        return false;
    c->outcome.seconds = cost / (EFFICIENCY * rate);
    c->outcome.memory = memory + TK_STREAMS * c->step * length * tk_pass_token_memory(network);
    c->outcome.disk = c->places.end;
    return true;
}
