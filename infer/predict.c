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
    double lead; /* with the reference's logits r and top: Σ exp(r − top) × (r − logit) */
} tally;

typedef struct reducing {
    const tk_predicting *job;
    tally *tallies; /* by token and model */
    const float *logits[TK_MAX_MODELS];
    size_t first, rows; /* the slice */
} reducing;

/* Returns what the sums so far must be multiplied by. */
static double raise_top(tally *t, const float *logits, size_t first, size_t rows)
{
    float top = tk_arithmetic_get()->peak(logits, rows);
    if (first > 0 && !(top > t->top))
        return 1;
    double shrink = first == 0 ? 0 : exp((double)t->top - top);
    size_t best = 0;
    while (best + 1 < rows && logits[best] != top)
        best++;
    t->best = (uint32_t)(first + best);
    t->top = top;
    t->mass *= shrink;
    return shrink;
}

static uint32_t next_of(const tk_predicting *job, size_t token)
{
    return job->next ? job->next[token] : TK_NO_TOKEN;
}

/* Until the end, the shares are logits. Few pass the first test, so the insertions cost little. */
static void rank_guesses(tk_best_guesses *g, const float *logits, size_t first, size_t rows)
{
    for (size_t i = 0; first == 0 && i < TK_BEST_GUESSES; i++) {
        g->ids[i] = TK_NO_TOKEN;
        g->shares[i] = -INFINITY;
    }
    for (size_t i = 0; i < rows; i++) {
        size_t at = TK_BEST_GUESSES - 1;
        if (!(logits[i] > g->shares[at]))
            continue;
        for (; at > 0 && logits[i] > g->shares[at - 1]; at--) {
            g->ids[at] = g->ids[at - 1];
            g->shares[at] = g->shares[at - 1];
        }
        g->ids[at] = (uint32_t)(first + i);
        g->shares[at] = logits[i];
    }
}

static bool tally_token(void *context, uint64_t token, unsigned worker, tk_report *report)
{
    (void)worker, (void)report;
    const reducing *s = context;
    const tk_arithmetic *math = tk_arithmetic_get();
    size_t next = next_of(s->job, token), last = s->job->models - 1, rows = s->rows;
    tally *tallies = s->tallies + token * s->job->models, *reference = &tallies[last];
    const float *theirs = s->logits[last] + token * rows;
    double shrink = raise_top(reference, theirs, s->first, rows);
    for (size_t i = 0; i < tk_max(last, 1); i++) {
        const float *logits = s->logits[i] + token * rows;
        tk_masses masses = math->masses(theirs, logits, rows, reference->top);
        reference->mass += i == 0 ? masses.mass : 0;
        if (i == last)
            break;
        tallies[i].lead = tallies[i].lead * shrink + masses.lead;
        raise_top(&tallies[i], logits, s->first, rows);
        tallies[i].mass += math->masses(logits, logits, rows, tallies[i].top).mass;
    }
    for (size_t i = 0; i <= last && next >= s->first && next < s->first + rows; i++)
        tallies[i].next = s->logits[i][token * rows + next - s->first];
    if (s->job->guesses)
        rank_guesses(&s->job->guesses[token], s->logits[0] + token * rows, s->first, rows);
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
        const tally *t = &s->tallies[token * job->models + model];
        const tally *reference = &s->tallies[(token + 1) * job->models - 1];
        total = log_total(t);
        double divergence =
            model + 1 < job->models ? t->lead / reference->mass + total - log_total(reference) : 0;
        job->predictions[model][token] = (tk_prediction){
            t->best, t->top - total, next_of(job, token) == TK_NO_TOKEN ? 0 : t->next - total,
            divergence < 0 ? 0 : divergence}; /* by rounding; NaN stays */
        for (size_t i = 0; job->guesses && model == 0 && i < TK_BEST_GUESSES; i++)
            job->guesses[token].shares[i] = expf((float)(job->guesses[token].shares[i] - total));
    }
    float *logprobs = model == 0 ? job->last_logprobs : NULL;
    for (size_t id = 0; logprobs && id < job->vocabulary; id++)
        logprobs[id] = (float)(logprobs[id] - total);
}

bool tk_predict(const tk_predicting *job, tk_work *work, tk_report *report)
{
    reducing s = {job, tk_alloc(job->tokens * job->models, sizeof *s.tallies, report)};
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
