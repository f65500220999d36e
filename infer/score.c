#include "infer/score.h"

#include "core/bytes.h"

#include <assert.h>
#include <stdlib.h>

typedef struct moments {
    size_t count;
    double sum, squares;
} moments;

/* The sums for one model. */
typedef struct subject {
    moments nll[TK_PAIR], excess_nll, divergence, agreement;
    float *divergences;
} subject;

typedef struct scorer {
    const tk_scoring *options;
    tk_scores *scores;
    tk_work *work;
    size_t skipped, kept; /* tokens of each chunk: those that are only context, and the rest */
    size_t count;         /* of models but a reference */
    subject subjects[TK_MAX_MODELS];

    /* For one step of the batch. */
    uint32_t *next;
    tk_prediction *predictions[TK_MAX_MODELS];
    float *last_logprobs;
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

/* `at` counts through the step's predictions, which start with those of chunk `first`. */
static bool add_token(scorer *s, size_t model, size_t first, size_t at, tk_report *report)
{
    const tk_batch_job *job = &s->options->job;
    const size_t pair[TK_PAIR] = {model, job->count - 1};
    const tk_prediction *own = &s->predictions[model][at],
                        *reference = &s->predictions[pair[1]][at];
    subject *sums = &s->subjects[model];
    tk_scores *scores = &s->scores[model];
    tk_chunk_score *chunk = &scores->chunks[first + at / s->kept];
    bool has_next = s->next[at] != TK_NO_TOKEN;
    size_t scored = s->kept - 1, compared = scored + s->options->scores_all;
    for (size_t i = 0; i < tk_min(job->count, TK_PAIR); i++) {
        const tk_prediction *p = i ? reference : own;
        scores->is_finite[i] &= tk_prediction_is_finite(p);
        if (!scores->is_finite[i] && !s->options->allows_nan)
            return tk_refuse_not_finite(job->networks[pair[i]], report);
        if (has_next) {
            add(&sums->nll[i], -p->next_logprob);
            chunk->nll[i] -= p->next_logprob / (double)scored;
        }
    }
    if (has_next)
        add(&sums->excess_nll, reference->next_logprob - own->next_logprob);
    if (has_next || s->options->scores_all) {
        sums->divergences[sums->divergence.count] = (float)own->divergence;
        add(&sums->divergence, own->divergence);
        add(&sums->agreement, own->best == reference->best);
        chunk->divergence += own->divergence / (double)compared;
    }
    return true;
}

static void update_scores(const subject *sums, tk_scores *scores)
{
    scores->tokens = sums->nll[0].count;
    scores->compared = sums->divergence.count;
    for (size_t i = 0; i < TK_PAIR; i++)
        scores->perplexities[i] = exponential(mean_of(sums->nll[i]));
    scores->ratio = exponential(mean_of(sums->excess_nll));
    scores->divergence = mean_of(sums->divergence);
    scores->agreement = mean_of(sums->agreement);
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
    for (size_t model = 0; model < s->count; model++) {
        for (size_t at = 0; at < step.tokens; at++)
            if (!add_token(s, model, first, at, report))
                return false;
        s->scores[model].chunk_count += count;
        s->scores[model].last_predictions = s->predictions[model] + step.tokens - s->kept;
        update_scores(&s->subjects[model], &s->scores[model]);
    }
    if (s->options->on_progress)
        s->options->on_progress(s->scores);
    return true;
}

static int rising(const void *a, const void *b)
{
    float x = *(const float *)a, y = *(const float *)b;
    return (x > y) - (x < y);
}

static double value_at(const float *sorted, size_t last, double place)
{
    place = fmin(fmax(place, 0), (double)last);
    size_t below = (size_t)place;
    return sorted[below] +
           (place - (double)below) * (sorted[tk_min(below + 1, last)] - sorted[below]);
}

/* The count of values under a percentile is binomial, which gives its error in places. */
static bool rank_divergences(tk_scores *scores, tk_report *report)
{
    size_t last = scores->compared - 1;
    float *sorted = tk_alloc(scores->compared, sizeof *sorted, report);
    if (!sorted)
        return false;
    qsort(memcpy(sorted, scores->divergences, scores->compared * sizeof *sorted), scores->compared,
          sizeof *sorted, rising);
    double place = 0.99 * (double)last, error = sqrt(0.01 * place);
    scores->divergence_p99 = (tk_estimate){
        value_at(sorted, last, place),
        (value_at(sorted, last, place + error) - value_at(sorted, last, place - error)) / 2};
    scores->divergence_max = sorted[last];
    free(sorted);
    return true;
}

static bool allocate(scorer *s, tk_arena *arena, tk_report *report)
{
    const tk_batch_job *job = &s->options->job;
    size_t most = tk_step_chunks(job->chunks) * s->kept, chunks = job->chunks.count;
    bool ok = (s->next = tk_arena_alloc(arena, most, sizeof *s->next, report)) &&
              (s->last_logprobs = tk_arena_alloc(arena, job->networks[0]->model.vocabulary,
                                                 sizeof(float), report));
    for (size_t i = 0; ok && i < job->count; i++)
        ok = (s->predictions[i] = tk_arena_alloc(arena, most, sizeof(tk_prediction), report)) !=
             NULL;
    for (size_t i = 0; ok && i < s->count; i++) {
        tk_scores *scores = &s->scores[i];
        *scores = (tk_scores){.is_finite = {true, true}, .last_count = s->kept};
        ok = (scores->chunks = tk_arena_alloc(arena, chunks, sizeof *scores->chunks, report)) &&
             (scores->divergences = s->subjects[i].divergences =
                  tk_arena_alloc(arena, chunks * s->kept, sizeof(float), report));
    }
    return ok;
}

bool tk_score(const tk_scoring *options, tk_scores *scores, tk_arena *arena, tk_work *work,
              tk_report *report)
{
    tk_batch_job job = options->job;
    size_t length = job.chunks.length, skipped = options->scores_all ? 0 : length / 2;
    assert(job.chunks.count > 0 && length >= (options->scores_all ? 1 : TK_SHORTEST_CHUNK));
    scorer s = {options, scores, work, skipped, length - skipped, tk_max(job.count - 1, 1)};
    job.end = score_step;
    job.context = &s;
    bool ok = allocate(&s, arena, report) &&
              tk_run_batches(&job, options->stage ? options->stage : "scoring", work, report);
    scores->last_logprobs = s.last_logprobs;
    for (size_t i = 0; ok && i < s.count; i++)
        ok = !isfinite(scores[i].divergence.value) || rank_divergences(&scores[i], report);
    return ok;
}

/* Neighbouring tokens are alike, so each run of them counts as one sample. The threshold is
 * Student's t, by the first terms of its series in 1 / freedom. */
tk_contrast tk_contrast_of(const tk_scores *a, const tk_scores *b)
{
    enum { RUN = 64, FEWEST_RUNS = 4 };
    assert(a->compared == b->compared);
    size_t runs = tk_max(a->compared / RUN, a->chunk_count);
    moments excess = {0};
    for (size_t run = 0; run < runs; run++) {
        double sum = 0;
        for (size_t i = run * a->compared / runs; i < (run + 1) * a->compared / runs; i++)
            sum += (double)a->divergences[i] - b->divergences[i];
        add(&excess, sum * (double)runs / (double)a->compared);
    }
    tk_estimate e = mean_of(excess);
    double freedom = (double)runs - 1,
           t = 2.576 + (4.917 + (8.83 + 12.1 / freedom) / freedom) / freedom;
    e.error = runs >= FEWEST_RUNS ? e.error : NAN;
    return (tk_contrast){e, fabs(e.value) > t * e.error};
}
