#include "infer/generate.h"

#include "core/bytes.h"
#include "infer/arithmetic.h"
#include "infer/predict.h"

#include <stdlib.h>

/* Replaces the logits. Gives TK_NO_TOKEN if some are not finite. */
static uint32_t sample(float *logits, size_t count, double temperature, uint64_t *state)
{
    const tk_arithmetic *math = tk_arithmetic_get();
    float top = math->peak(logits, count);
    if (!isfinite(math->masses(logits, logits, count, top).mass))
        return TK_NO_TOKEN;
    uint32_t id = 0;
    while (logits[id] != top)
        id++;
    if (temperature == 0)
        return id;
    math->softmax(logits, count, (float)fmin(1 / temperature, 1e30));
    double left = (double)(tk_random(state) >> 11) * 0x1p-53;
    for (uint32_t other = 0; other < count; other++)
        if ((left -= logits[other]) < 0)
            return other;
    return id;
}

/* `ids` has room for a step of each prompt. */
static bool read_prompts(tk_pass *pass, tk_chunks prompts, size_t step, uint32_t *ids)
{
    for (size_t at = 0, length; at < prompts.length; at += length) {
        length = tk_min(step, prompts.length - at);
        for (size_t i = 0; i < prompts.count; i++)
            memcpy(ids + i * length, prompts.ids + i * prompts.length + at, length * sizeof *ids);
        tk_pass_resize(pass, prompts.count, length);
        if (!tk_pass_run(pass, ids, length - 1))
            return false;
    }
    tk_pass_resize(pass, prompts.count, 1);
    return true;
}

bool tk_generate(const tk_network *network, const tk_generation *job, tk_work *work,
                 tk_report *report)
{
    size_t sequences = job->prompts.count, vocabulary = network->model.vocabulary;
    size_t step = tk_min(job->prompts.length, TK_STEP_TOKENS);
    const tk_pass_options options = {sequences, step, job->precision,
                                     .cache = job->prompts.length + job->count};
    uint32_t *ids = tk_alloc(sequences * step, sizeof *ids, report);
    tk_pass *pass = ids ? tk_pass_new(network, &options, work, report) : NULL;
    bool ok = pass && read_prompts(pass, job->prompts, step, ids), is_done = false;
    uint64_t state = job->seed;
    for (size_t made = 0; ok && !is_done && made < job->count; made++) {
        float *logits =
            made == 0 || tk_pass_run(pass, ids, 0) ? tk_pass_logits(pass, 0, vocabulary) : NULL;
        ok = logits != NULL;
        for (size_t i = 0; ok && i < sequences; i++) {
            ids[i] = sample(logits + i * vocabulary, vocabulary, job->temperature, &state);
            ok = ids[i] != TK_NO_TOKEN || tk_refuse_not_finite(network, report);
        }
        ok = ok && job->take(job->context, ids, &is_done, report);
    }
    tk_pass_free(pass);
    free(ids);
    return ok;
}
