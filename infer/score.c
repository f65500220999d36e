#include "infer/score.h"

#include "core/bytes.h"

#include <assert.h>
#include <stdlib.h>

typedef struct moments {
    size_t count;
    double sum, squares;
} moments;

typedef struct scorer {
    const tk_scoring *options;
    tk_scores *scores;
    tk_work *work;
    size_t skipped, kept; /* tokens of each chunk: those that are only context, and the rest */

    /* For one step of the batch. */
    uint32_t *next;
    tk_prediction *predictions[TK_MAX_MODELS];
    float *last_logprobs;

    moments nll[TK_MAX_MODELS], excess_nll, divergence;
    size_t agreements;
    float *divergences; /* each token's, for the percentile */
} scorer;

static void add(moments *m, double x)
{
    m->count++;
    m->sum += x;
    m->squares += x * x;
}

static tk_estimate mean_of(moments m)
{
    if (m.count == 0)
        return (tk_estimate){NAN, NAN};
    double mean = m.sum / (double)m.count, variance = m.squares / (double)m.count - mean * mean;
    return (tk_estimate){mean, sqrt(fmax(variance, 0) / (double)tk_max(m.count - 1, 1))};
}

static tk_estimate exponential(tk_estimate e)
{
    return (tk_estimate){exp(e.value), exp(e.value) * e.error};
}

/* `at` counts through the step's predictions. */
static bool add_token(scorer *s, size_t at, tk_chunk_score *chunk, tk_report *report)
{
    const tk_batch_job *job = &s->options->job;
    const tk_prediction *own = &s->predictions[0][at],
                        *reference = &s->predictions[job->count - 1][at];
    bool has_next = s->next[at] != TK_NO_TOKEN;
    size_t scored = s->kept - 1, compared = scored + s->options->scores_all;
    for (size_t i = 0; i < job->count; i++) {
        const tk_prediction *p = &s->predictions[i][at];
        s->scores->is_finite[i] &= tk_prediction_is_finite(p);
        if (!s->scores->is_finite[i] && !s->options->allows_nan)
            return tk_refuse_not_finite(job->networks[i], report);
        if (has_next) {
            add(&s->nll[i], -p->next_logprob);
            chunk->nll[i] -= p->next_logprob / (double)scored;
        }
    }
    if (has_next)
        add(&s->excess_nll, reference->next_logprob - own->next_logprob);
    if (has_next || s->options->scores_all) {
        s->divergences[s->divergence.count] = (float)own->divergence;
        add(&s->divergence, own->divergence);
        chunk->divergence += own->divergence / (double)compared;
        s->agreements += own->best == reference->best;
    }
    return true;
}

static void update_scores(const scorer *s)
{
    tk_scores *scores = s->scores;
    scores->tokens = s->nll[0].count;
    for (size_t i = 0; i < s->options->job.count; i++)
        scores->perplexities[i] = exponential(mean_of(s->nll[i]));
    scores->ratio = exponential(mean_of(s->excess_nll));
    scores->divergence = mean_of(s->divergence);
    scores->agreement = (double)s->agreements / (double)s->divergence.count;
    if (s->options->on_progress)
        s->options->on_progress(scores);
}

static bool score_step(void *context, tk_pass *const *passes, float *const *hidden, size_t first,
                       size_t count, tk_report *report)
{
    scorer *s = context;
    const tk_batch_job *job = &s->options->job;
    for (size_t c = 0; c < count; c++) {
        const uint32_t *ids = job->chunks.ids + (first + c) * job->chunks.length + s->skipped;
        memcpy(s->next + c * s->kept, ids + 1, (s->kept - 1) * sizeof *ids);
        s->next[(c + 1) * s->kept - 1] = TK_NO_TOKEN;
    }
    for (size_t i = 0; i < job->count; i++)
        if (!tk_pass_end(passes[i], hidden[i], s->skipped))
            return false;
    bool is_last = first + count == job->chunks.count;
    const tk_predicting step = {
        job->count,     job->networks[0]->model.vocabulary, count * s->kept, s->next, passes,
        s->predictions, is_last ? s->last_logprobs : NULL};
    if (!tk_predict(&step, s->work, report))
        return false;
    for (size_t at = 0; at < step.tokens; at++)
        if (!add_token(s, at, &s->scores->chunks[first + at / s->kept], report))
            return false;
    s->scores->chunk_count += count;
    s->scores->last_predictions = s->predictions[0] + step.tokens - s->kept;
    update_scores(s);
    return true;
}

static int rising(const void *a, const void *b)
{
    float x = *(const float *)a, y = *(const float *)b;
    return (x > y) - (x < y);
}

static void rank_divergences(float *values, size_t count, tk_scores *scores)
{
    size_t last = count - 1;
    qsort(values, count, sizeof *values, rising);
    double place = 0.99 * (double)last;
    size_t below = (size_t)place;
    scores->divergence_p99 =
        values[below] + (place - (double)below) * (values[tk_min(below + 1, last)] - values[below]);
    scores->divergence_max = values[last];
}

bool tk_score(const tk_scoring *options, tk_scores *scores, tk_arena *arena, tk_work *work,
              tk_report *report)
{
    tk_batch_job job = options->job;
    size_t length = job.chunks.length, skipped = options->scores_all ? 0 : length / 2;
    assert(job.chunks.count > 0 && length >= (options->scores_all ? 1 : TK_SHORTEST_CHUNK));
    scorer s = {options, scores, work, skipped, length - skipped};
    size_t most = tk_step_chunks(job.chunks) * s.kept;
    job.end = score_step;
    job.context = &s;
    *scores = (tk_scores){.is_finite = {true, true}, .last_count = s.kept};
    bool ok =
        (scores->chunks =
             tk_arena_alloc(arena, job.chunks.count, sizeof *scores->chunks, report)) &&
        (s.next = tk_arena_alloc(arena, most, sizeof *s.next, report)) &&
        (s.divergences = tk_arena_alloc(arena, job.chunks.count * s.kept, sizeof(float), report)) &&
        (s.last_logprobs =
             tk_arena_alloc(arena, job.networks[0]->model.vocabulary, sizeof(float), report));
    for (size_t i = 0; ok && i < job.count; i++)
        ok =
            (s.predictions[i] = tk_arena_alloc(arena, most, sizeof(tk_prediction), report)) != NULL;
    if (!ok || !tk_run_batches(&job, options->stage ? options->stage : "scoring", work, report))
        return false;
    scores->last_logprobs = s.last_logprobs;
    if (isfinite(scores->divergence.value))
        rank_divergences(s.divergences, s.divergence.count, scores);
    return true;
}
