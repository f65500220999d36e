#include "infer/score.h"

#include "core/bytes.h"
#include "infer/arithmetic.h"

#include <stdlib.h>

/* One token's logits so far. Sums are relative to the highest, and shrink when that rises. */
typedef struct tally {
    uint32_t best;
    float top;
    float next;  /* the logit of the token that follows */
    double mass; /* Σ exp(logit − top) */
    double lead; /* for a reference: Σ exp(logit − top) × (logit − the other's logit) */
} tally;

typedef struct scoring {
    const tk_forecasting *job;
    tally (*tallies)[TK_MAX_MODELS];
    const float *logits[TK_MAX_MODELS];
    size_t first, rows; /* the slice */
} scoring;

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
    const scoring *s = context;
    size_t next = s->job->next[token];
    for (size_t i = 0; i < s->job->subjects; i++) {
        const float *logits = s->logits[i] + token * s->rows;
        tally *t = &s->tallies[token][i];
        add_logits(t, logits, s->logits[0] + token * s->rows, s->first, s->rows);
        if (next >= s->first && next < s->first + s->rows)
            t->next = logits[next - s->first];
    }
    return true;
}

static bool add_slice(scoring *s, tk_work *work, tk_report *report)
{
    const tk_forecasting *job = s->job;
    for (size_t i = 0; i < job->subjects; i++) {
        if (!(s->logits[i] = tk_pass_logits(job->passes[i], s->first, s->rows)))
            return false;
        if (job->last_logprobs[i])
            memcpy(job->last_logprobs[i] + s->first, s->logits[i] + (job->tokens - 1) * s->rows,
                   s->rows * sizeof(float));
    }
    return tk_parallel(work, job->tokens, tally_token, s, report);
}

static double log_total(const tally *t)
{
    return t->top + log(t->mass);
}

static void conclude(const scoring *s, size_t subject)
{
    const tk_forecasting *job = s->job;
    double total = 0;
    for (size_t token = 0; token < job->tokens; token++) {
        const tally *t = &s->tallies[token][subject], *reference = t + 1;
        total = log_total(t);
        double divergence = subject + 1 < job->subjects
                                ? reference->lead / reference->mass + total - log_total(reference)
                                : 0;
        job->forecasts[subject][token] = (tk_forecast){
            t->best, t->top - total, job->next[token] == TK_NO_TOKEN ? 0 : t->next - total,
            divergence < 0 ? 0 : divergence}; /* by rounding; NaN stays */
    }
    float *logprobs = job->last_logprobs[subject];
    for (size_t id = 0; logprobs && id < job->vocabulary; id++)
        logprobs[id] = (float)(logprobs[id] - total);
}

bool tk_forecast_tokens(const tk_forecasting *job, tk_work *work, tk_report *report)
{
    scoring s = {job, tk_alloc(job->tokens, sizeof *s.tallies, report)};
    bool ok = s.tallies != NULL;
    for (; ok && s.first < job->vocabulary; s.first += s.rows) {
        s.rows = tk_min(TK_LOGIT_SLICE, job->vocabulary - s.first);
        ok = add_slice(&s, work, report);
    }
    for (size_t i = 0; ok && i < job->subjects; i++)
        conclude(&s, i);
    free(s.tallies);
    return ok;
}

static void add_up(const tk_forecasting *job, size_t subject, tk_scores *scores)
{
    scores->is_finite = true;
    for (size_t token = 0; token < job->tokens; token++) {
        const tk_forecast *f = &job->forecasts[subject][token];
        scores->surprisal -= f->next_logprob;
        scores->divergence += f->divergence;
        scores->agreements += f->best == job->forecasts[job->subjects - 1][token].best;
        scores->is_finite &= tk_forecast_is_finite(f);
    }
}

bool tk_score(const tk_subject *subjects, size_t count, const tk_prompt *prompt, tk_scores *scores,
              tk_arena *arena, const char *stage, tk_work *work, tk_report *report)
{
    size_t tokens = prompt->count;
    uint64_t bytes = 0;
    for (size_t i = 0; i < count; i++)
        bytes += tk_pass_bytes(subjects[i].network);
    tk_work_begin(work, stage, bytes);

    uint32_t *next = tk_arena_alloc(arena, tokens, sizeof *next, report);
    tk_forecasting job = {count, subjects[0].network->model.vocabulary, tokens, next};
    bool ok = next != NULL;
    for (size_t token = 0; ok && token < tokens; token++)
        next[token] = token + 1 < tokens ? prompt->ids[token + 1] : TK_NO_TOKEN;
    for (size_t i = 0; ok && i < count; i++) {
        job.forecasts[i] = tk_arena_alloc(arena, tokens, sizeof(tk_forecast), report);
        job.last_logprobs[i] = tk_arena_alloc(arena, job.vocabulary, sizeof(float), report);
        job.passes[i] = tk_pass_new(subjects[i], &(tk_pass_options){1, tokens, prompt->precision},
                                    work, report);
        scores[i] = (tk_scores){job.forecasts[i], job.last_logprobs[i]};
        ok = job.forecasts[i] && job.last_logprobs[i] && job.passes[i] &&
             tk_pass_run(job.passes[i], prompt->ids, 0);
    }
    ok = ok && tk_forecast_tokens(&job, work, report);
    for (size_t i = 0; ok && i < count; i++)
        add_up(&job, i, &scores[i]);
    for (size_t i = 0; i < TK_MAX_MODELS; i++)
        tk_pass_free(job.passes[i]);
    return ok;
}
