#include "infer/predict.h"

#include "core/bytes.h"
#include "infer/arithmetic.h"

#include <assert.h>
#include <stdlib.h>

/* One token's logits so far. Sums are relative to the highest, and shrink when that rises. */
typedef struct tally {
    uint32_t best;
    float top;
    float next;  /* the logit of the token that follows */
    double mass; /* Σ exp(logit − top) */
    double lead; /* for a reference: Σ exp(logit − top) × (logit − the other's logit) */
} tally;

typedef struct reducing {
    const tk_predicting *job;
    tally (*tallies)[TK_MAX_MODELS];
    const float *logits[TK_MAX_MODELS];
    size_t first, rows; /* the slice */
} reducing;

static void add_logits(tally *t, const float *logits, const float *others, size_t first,
                       size_t rows)
{
    const tk_arithmetic *math = tk_arithmetic_get();
    float top = math->peak(logits, rows);
    if (first == 0 || top > t->top) {
        double shrink = first == 0 ? 0 : exp((double)t->top - top);
        size_t best = 0;
        while (best + 1 < rows && logits[best] != top)
            best++;
        *t = (tally){(uint32_t)(first + best), top, t->next, t->mass * shrink, t->lead * shrink};
    }
    tk_masses masses = math->masses(logits, others, rows, t->top);
    t->mass += masses.mass;
    t->lead += masses.lead;
}

static bool tally_token(void *context, uint64_t token, unsigned worker, tk_report *report)
{
    (void)worker, (void)report;
    const reducing *s = context;
    size_t next = s->job->next[token];
    for (size_t i = 0; i < s->job->models; i++) {
        const float *logits = s->logits[i] + token * s->rows;
        tally *t = &s->tallies[token][i];
        add_logits(t, logits, s->logits[0] + token * s->rows, s->first, s->rows);
        if (next >= s->first && next < s->first + s->rows)
            t->next = logits[next - s->first];
    }
    return true;
}

static bool add_slice(reducing *s, tk_work *work, tk_report *report)
{
    const tk_predicting *job = s->job;
    assert(job->models > 0);
    for (size_t i = 0; i < job->models; i++)
        if (!(s->logits[i] = tk_pass_logits(job->passes[i], s->first, s->rows)))
            return false;
    if (job->last_logprobs)
        memcpy(job->last_logprobs + s->first, s->logits[0] + (job->tokens - 1) * s->rows,
               s->rows * sizeof(float));
    return tk_parallel(work, job->tokens, tally_token, s, report);
}

static double log_total(const tally *t)
{
    return t->top + log(t->mass);
}

static void conclude(const reducing *s, size_t model)
{
    const tk_predicting *job = s->job;
    double total = 0;
    for (size_t token = 0; token < job->tokens; token++) {
        const tally *t = &s->tallies[token][model], *reference = t + 1;
        total = log_total(t);
        double divergence = model + 1 < job->models
                                ? reference->lead / reference->mass + total - log_total(reference)
                                : 0;
        job->predictions[model][token] = (tk_prediction){
            t->best, t->top - total, job->next[token] == TK_NO_TOKEN ? 0 : t->next - total,
            divergence < 0 ? 0 : divergence}; /* by rounding; NaN stays */
    }
    float *logprobs = model == 0 ? job->last_logprobs : NULL;
    for (size_t id = 0; logprobs && id < job->vocabulary; id++)
        logprobs[id] = (float)(logprobs[id] - total);
}

bool tk_predict(const tk_predicting *job, tk_work *work, tk_report *report)
{
    reducing s = {job, tk_alloc(job->tokens, sizeof *s.tallies, report)};
    bool ok = s.tallies != NULL;
    for (; ok && s.first < job->vocabulary; s.first += s.rows) {
        s.rows = tk_min(TK_LOGIT_SLICE, job->vocabulary - s.first);
        ok = add_slice(&s, work, report);
    }
    for (size_t i = 0; ok && i < job->models; i++)
        conclude(&s, i);
    free(s.tallies);
    return ok;
}
