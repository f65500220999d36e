#include "infer/perplexity.h"

#include "core/bytes.h"
#include "core/report/commands.h"

#include <stdlib.h>

typedef struct moments {
    double sum, squares;
} moments;

typedef struct measurer {
    const tk_measuring *options;
    tk_measurement *result;
    tk_work *work;
    size_t skipped, scored; /* in each chunk; its last token is neither */
    uint32_t *next;
    tk_forecast *forecasts[TK_MAX_MODELS];
    moments surprisals[TK_MAX_MODELS], excess, divergence;
    size_t agreements;
    float *divergences;
} measurer;

static void add(moments *m, double x)
{
    m->sum += x;
    m->squares += x * x;
}

static tk_estimate mean_of(moments m, size_t count)
{
    double mean = m.sum / (double)count, variance = m.squares / (double)count - mean * mean;
    return (tk_estimate){mean, sqrt(fmax(variance, 0) / (double)tk_max(count - 1, 1))};
}

static tk_estimate exponential(tk_estimate e)
{
    return (tk_estimate){exp(e.value), exp(e.value) * e.error};
}

bool tk_refuse_not_finite(const tk_network *network, tk_report *report)
{
    const char *file = network->model.header->shell_path;
    tk_error(report, "run.not_finite", tk_nowhere(),
             "%s computes NaN or infinity, so some weight or key is ruined. Find out which, or get "
             "another copy of the file.",
             file);
    tk_offer(report, file, TK_DO_VERIFY, NULL, NULL);
    return false;
}

/* `at` counts through the step's forecasts. */
static bool add_token(measurer *m, size_t at, tk_chunk_score *chunk, tk_report *report)
{
    const tk_batch_job *job = &m->options->job;
    for (size_t i = 0; i < job->subject_count; i++) {
        if (!tk_forecast_is_finite(&m->forecasts[i][at]))
            return tk_refuse_not_finite(job->subjects[i].network, report);
        add(&m->surprisals[i], -m->forecasts[i][at].next_logprob);
        chunk->surprisals[i] -= m->forecasts[i][at].next_logprob / (double)m->scored;
    }
    const tk_forecast *own = &m->forecasts[0][at],
                      *reference = &m->forecasts[job->subject_count - 1][at];
    add(&m->excess, reference->next_logprob - own->next_logprob);
    add(&m->divergence, own->divergence);
    chunk->divergence += own->divergence / (double)m->scored;
    m->agreements += own->best == reference->best;
    m->divergences[m->result->tokens++] = (float)own->divergence;
    return true;
}

static void update(const measurer *m)
{
    tk_measurement *r = m->result;
    for (size_t i = 0; i < m->options->job.subject_count; i++)
        r->perplexities[i] = exponential(mean_of(m->surprisals[i], r->tokens));
    r->ratio = exponential(mean_of(m->excess, r->tokens));
    r->divergence = mean_of(m->divergence, r->tokens);
    r->agreement = (double)m->agreements / (double)r->tokens;
    if (m->options->tell)
        m->options->tell(r);
}

static bool score_step(void *context, tk_pass *const *passes, float *const *hidden, size_t first,
                       size_t count, tk_report *report)
{
    measurer *m = context;
    const tk_batch_job *job = &m->options->job;
    size_t kept = m->scored + 1;
    tk_forecasting f = {job->subject_count, job->subjects[0].network->model.vocabulary,
                        count * kept, m->next};
    for (size_t c = 0; c < count; c++) {
        memcpy(m->next + c * kept,
               job->chunks.ids + (first + c) * job->chunks.length + m->skipped + 1,
               m->scored * sizeof *m->next);
        m->next[c * kept + m->scored] = TK_NO_TOKEN;
    }
    for (size_t i = 0; i < job->subject_count; i++) {
        f.passes[i] = passes[i];
        f.forecasts[i] = m->forecasts[i];
        if (!tk_pass_end(passes[i], hidden[i], m->skipped))
            return false;
    }
    if (!tk_forecast_tokens(&f, m->work, report))
        return false;
    for (size_t c = 0; c < count; c++, m->result->chunk_count++)
        for (size_t i = 0; i < m->scored; i++)
            if (!add_token(m, c * kept + i, &m->result->chunks[first + c], report))
                return false;
    update(m);
    return true;
}

static int rising(const void *a, const void *b)
{
    float x = *(const float *)a, y = *(const float *)b;
    return (x > y) - (x < y);
}

static void rank_divergences(float *values, tk_measurement *result)
{
    size_t last = result->tokens - 1;
    qsort(values, result->tokens, sizeof *values, rising);
    double place = 0.99 * (double)last;
    size_t below = (size_t)place;
    result->divergence_p99 =
        values[below] + (place - (double)below) * (values[tk_min(below + 1, last)] - values[below]);
    result->divergence_max = values[last];
}

bool tk_measure(const tk_measuring *options, tk_measurement *result, tk_arena *arena, tk_work *work,
                tk_report *report)
{
    tk_batch_job job = options->job;
    size_t length = job.chunks.length, most = tk_step_chunks(job.chunks) * length;
    measurer m = {options, result, work, length / 2, length - length / 2 - 1};
    job.end = score_step;
    job.context = &m;
    *result = (tk_measurement){
        .chunks = tk_arena_alloc(arena, job.chunks.count, sizeof *result->chunks, report)};
    bool ok =
        result->chunks && (m.next = tk_arena_alloc(arena, most, sizeof *m.next, report)) &&
        (m.divergences = tk_arena_alloc(arena, job.chunks.count * m.scored, sizeof(float), report));
    for (size_t i = 0; ok && i < job.subject_count; i++)
        ok = (m.forecasts[i] = tk_arena_alloc(arena, most, sizeof(tk_forecast), report)) != NULL;
    if (!ok || !tk_run_batches(&job, "scoring", work, report))
        return false;
    rank_divergences(m.divergences, result);
    return true;
}
