#include "infer/score.h"

#include "core/bytes.h"
#include "infer/pass.h"

#include <math.h>

enum { SLICE_ROWS = 4096, MAX_SUBJECTS = 2 };

/* One token's logits so far. Sums are relative to the highest, and shrink when that rises. */
typedef struct tally {
    uint32_t best;
    double top;
    double next; /* the logit of the token that follows */
    double mass; /* Σ exp(logit − top) */
    double lead; /* for a reference: Σ exp(logit − top) × (logit − the other's logit) */
} tally;

typedef struct scoring {
    const tk_prompt *prompt;
    size_t count;
    tk_pass *passes[MAX_SUBJECTS];
    tally *tallies[MAX_SUBJECTS];
    const float *logits[MAX_SUBJECTS];
    size_t first, rows; /* the slice */
} scoring;

static void add_logits(tally *t, const float *logits, const float *others, size_t first,
                       size_t rows)
{
    size_t best = 0;
    for (size_t i = 1; i < rows; i++)
        best = logits[i] > logits[best] ? i : best;
    if (first == 0 || logits[best] > t->top) {
        double shrink = first == 0 ? 0 : exp(t->top - logits[best]);
        *t = (tally){(uint32_t)(first + best), logits[best], t->next, t->mass * shrink,
                     t->lead * shrink};
    }
    double mass = 0, lead = 0;
    for (size_t i = 0; i < rows; i++) {
        double share = expf(logits[i] - (float)t->top);
        mass += share;
        lead += share * (logits[i] - others[i]);
    }
    t->mass += mass;
    t->lead += lead;
}

static bool tally_token(void *context, uint64_t token, unsigned worker, tk_report *report)
{
    (void)worker, (void)report;
    const scoring *s = context;
    size_t next = token + 1 < s->prompt->count ? s->prompt->ids[token + 1] : SIZE_MAX;
    for (size_t i = 0; i < s->count; i++) {
        const float *logits = s->logits[i] + token * s->rows;
        tally *t = &s->tallies[i][token];
        add_logits(t, logits, s->logits[0] + token * s->rows, s->first, s->rows);
        if (next >= s->first && next < s->first + s->rows)
            t->next = logits[next - s->first];
    }
    return true;
}

static bool add_slice(scoring *s, tk_scores *scores, tk_work *work, tk_report *report)
{
    size_t tokens = s->prompt->count;
    for (size_t i = 0; i < s->count; i++) {
        if (!(s->logits[i] = tk_pass_logits(s->passes[i], s->first, s->rows)))
            return false;
        memcpy(scores[i].last_logprobs + s->first, s->logits[i] + (tokens - 1) * s->rows,
               s->rows * sizeof(float));
    }
    return tk_parallel(work, tokens, tally_token, s, report);
}

static double log_total(const tally *t)
{
    return t->top + log(t->mass);
}

static void conclude(const tally *tallies, size_t tokens, size_t vocabulary, tk_scores *scores)
{
    scores->is_finite = true;
    for (size_t i = 0; i < tokens; i++) {
        const tally *t = &tallies[i];
        double total = log_total(t), next = i + 1 < tokens ? t->next - total : 0;
        scores->forecasts[i] = (tk_forecast){t->best, t->top - total, next};
        scores->surprisal -= next;
        scores->is_finite &= isfinite(total) && isfinite(next);
    }
    double total = log_total(&tallies[tokens - 1]);
    for (size_t id = 0; id < vocabulary; id++)
        scores->last_logprobs[id] = (float)(scores->last_logprobs[id] - total);
}

static void compare(const tally *own, const tally *reference, size_t tokens, tk_scores *scores)
{
    for (const tally *end = own + tokens; own < end; own++, reference++) {
        double divergence =
            reference->lead / reference->mass + log_total(own) - log_total(reference);
        scores->divergence += divergence < 0 ? 0 : divergence; /* rounding; NaN stays */
        scores->agreements += own->best == reference->best;
    }
}

bool tk_score(const tk_subject *subjects, size_t count, const tk_prompt *prompt, tk_scores *scores,
              tk_arena *arena, const char *stage, tk_work *work, tk_report *report)
{
    size_t tokens = prompt->count, vocabulary = subjects[0].network->model.vocabulary;
    uint64_t bytes = 0;
    for (size_t i = 0; i < count; i++)
        bytes += tk_pass_bytes(subjects[i].network);
    tk_work_begin(work, stage, bytes);

    scoring s = {prompt, count};
    bool ok = true;
    for (size_t i = 0; ok && i < count; i++) {
        scores[i] = (tk_scores){tk_arena_alloc(arena, tokens, sizeof(tk_forecast), report),
                                tk_arena_alloc(arena, vocabulary, sizeof(float), report)};
        s.tallies[i] = tk_arena_alloc(arena, tokens, sizeof(tally), report);
        s.passes[i] = tk_pass_new(subjects[i].network, subjects[i].rotation,
                                  &(tk_pass_options){1, tokens, prompt->precision}, work, report);
        ok = scores[i].forecasts && scores[i].last_logprobs && s.tallies[i] && s.passes[i] &&
             tk_pass_run(s.passes[i], prompt->ids);
    }
    for (; ok && s.first < vocabulary; s.first += s.rows) {
        s.rows = tk_min(SLICE_ROWS, vocabulary - s.first);
        ok = add_slice(&s, scores, work, report);
    }
    for (size_t i = 0; ok && i < count; i++)
        conclude(s.tallies[i], tokens, vocabulary, &scores[i]);
    if (ok && count == MAX_SUBJECTS)
        compare(s.tallies[0], s.tallies[1], tokens, scores);
    for (size_t i = 0; i < MAX_SUBJECTS; i++)
        tk_pass_free(s.passes[i]);
    return ok;
}
