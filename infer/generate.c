#include "infer/generate.h"

#include "core/bytes.h"
#include "infer/arithmetic.h"
#include "infer/predict.h"
#include "quant/codec/kernels.h"

#include <stdlib.h>

/* Replaces the logits. Gives TK_NO_TOKEN if some are not finite. */
static uint32_t sample(float *logits, size_t count, const tk_generation *job, uint64_t *state)
{
    const tk_arithmetic *math = tk_arithmetic_get();
    float top = math->peak(logits, count);
    if (!isfinite(math->masses(logits, logits, count, top).mass))
        return TK_NO_TOKEN;
    uint32_t id = 0;
    while (logits[id] != top)
        id++;
    if (job->temperature == 0)
        return id;
    math->softmax(logits, count, (float)fmin(1 / job->temperature, 1e30));
    float least = (float)job->min_p * logits[id];
    for (size_t i = 0; i < count; i++)
        logits[i] = logits[i] < least ? 0 : logits[i];
    double left = (double)(tk_random(state) >> 11) * 0x1p-53 * tk_sum_of_magnitudes(logits, count);
    for (uint32_t other = 0; other < count; other++)
        if ((left -= logits[other]) < 0)
            return other;
    return id;
}

typedef struct generator {
    const tk_network *network;
    const tk_generation *job;
    tk_pass *pass;
    uint32_t *texts;     /* each sequence so far, `room` apart */
    size_t room, length; /* of a sequence */
    uint32_t *ids;       /* for a step of each */
} generator;

/* Runs the texts so far through a new pass. */
static bool start(generator *g, tk_work *work, tk_report *report)
{
    size_t sequences = g->job->prompts.count, step = tk_min(g->length, TK_STEP_TOKENS);
    const tk_pass_options options = {sequences, step, g->job->precision, .cache = g->room,
                                     .whole_length = g->length};
    tk_pass_free(g->pass);
    if (!(g->pass = tk_pass_new(g->network, &options, work, report)))
        return false;
    for (size_t at = 0, length; at < g->length; at += length) {
        length = tk_min(step, g->length - at);
        for (size_t i = 0; i < sequences; i++)
            memcpy(g->ids + i * length, g->texts + i * g->room + at, length * sizeof *g->ids);
        tk_pass_resize(g->pass, sequences, length);
        if (!tk_pass_run(g->pass, g->ids, length - 1))
            return false;
    }
    tk_pass_resize(g->pass, sequences, 1);
    return true;
}

/* Adds a token to each text, and leaves those in g->ids. */
static bool choose_next(generator *g, uint64_t *state, bool *is_done, tk_report *report)
{
    const tk_generation *job = g->job;
    size_t vocabulary = g->network->model.vocabulary;
    float *logits = tk_pass_logits(g->pass, 0, vocabulary);
    for (size_t i = 0; logits && i < job->prompts.count; i++)
        if ((g->ids[i] = sample(logits + i * vocabulary, vocabulary, job, state)) == TK_NO_TOKEN)
            return tk_refuse_not_finite(g->network, report);
    if (!logits || !job->take(job->context, g->ids, is_done, report))
        return false;
    for (size_t i = 0; i < job->prompts.count; i++)
        g->texts[i * g->room + g->length] = g->ids[i];
    g->length++;
    return true;
}

bool tk_generate(const tk_network *network, const tk_generation *job, tk_work *work,
                 tk_report *report)
{
    tk_chunks prompts = job->prompts;
    generator g = {network, job, .room = prompts.length + job->count, prompts.length};
    bool ok = (g.texts = tk_alloc(prompts.count * g.room, sizeof *g.texts, report)) &&
              (g.ids = tk_alloc(prompts.count * TK_STEP_TOKENS, sizeof *g.ids, report)),
         is_done = false;
    for (size_t i = 0; ok && i < prompts.count; i++)
        memcpy(g.texts + i * g.room, prompts.ids + i * prompts.length,
               prompts.length * sizeof *g.texts);
    uint64_t state = job->seed;
    while (ok && !is_done && g.length < g.room) {
        bool is_fresh = !g.pass || g.length - 1 == tk_network_turning_point(network);
        ok = (is_fresh ? start(&g, work, report) : tk_pass_run(g.pass, g.ids, 0)) &&
             choose_next(&g, &state, &is_done, report);
    }
    tk_pass_free(g.pass);
    free(g.texts);
    free(g.ids);
    return ok;
}
