#include "infer/batches.h"

#include "core/bytes.h"

#include <stdlib.h>

typedef struct runner {
    const tk_batch_job *job;
    size_t step, batch; /* in chunks, at most */
    tk_pass *passes[TK_MAX_MODELS];
    float *hidden[TK_MAX_MODELS];
} runner;

size_t tk_step_chunks(tk_chunks chunks)
{
    return tk_min(tk_max(TK_STEP_TOKENS / chunks.length, 1), chunks.count);
}

bool tk_check_chunk_fits(size_t length, uint64_t size, uint64_t memory, tk_report *report)
{
    return memory == 0 || size <= memory ||
           TK_FAIL(report, "usage.memory", tk_nowhere(),
                   "One chunk of %zu tokens takes more than %s." TK_CURE
                   "Give --memory %s, or a shorter --context.",
                   length, tk_size_label(memory).text, tk_limit_label(size).text);
}

/* Models that are no larger than the memory stay in the system's cache, and need no batch. */
static bool choose_sizes(runner *r, uint64_t model_bytes, tk_report *report)
{
    const tk_batch_job *job = r->job;
    uint64_t scratch = 0, stored = 0, memory = job->memory ? job->memory : TK_USUAL_MEMORY;
    for (size_t i = 0; i < job->count; i++) {
        const tk_network *network = job->networks[i];
        scratch += job->chunks.length * tk_pass_token_memory(network);
        stored += job->chunks.length * network->model.width * sizeof(float);
    }
    if (!tk_check_chunk_fits(job->chunks.length, scratch + stored, job->memory, report))
        return false;
    memory = tk_max(memory, scratch + stored);
    r->step = tk_min(tk_step_chunks(job->chunks), memory / tk_max(scratch + stored, 1));
    r->batch = model_bytes <= memory ? r->step : (memory - r->step * scratch) / tk_max(stored, 1);
    r->batch = tk_min(r->batch, job->chunks.count);
    return true;
}

static float *states_of(const runner *r, size_t which, size_t chunk)
{
    return r->hidden[which] + chunk * r->job->chunks.length * r->job->networks[which]->model.width;
}

static bool run_layers(const runner *r, size_t which, size_t first, size_t count)
{
    const tk_chunks *chunks = &r->job->chunks;
    tk_pass *pass = r->passes[which];
    for (size_t layer = 0; layer < r->job->networks[which]->layer_count; layer++) {
        for (size_t at = 0; at < count; at += r->step) {
            float *hidden = states_of(r, which, at);
            tk_pass_resize(pass, tk_min(r->step, count - at), chunks->length);
            if ((layer == 0 &&
                 !tk_pass_embed(pass, chunks->ids + (first + at) * chunks->length, hidden)) ||
                !tk_pass_layer(pass, layer, hidden))
                return false;
        }
    }
    return true;
}

static bool run_batch(const runner *r, size_t first, size_t count, tk_report *report)
{
    const tk_batch_job *job = r->job;
    for (size_t i = 0; i < job->count; i++)
        if (!run_layers(r, i, first, count))
            return false;
    for (size_t at = 0; job->end && at < count; at += r->step) {
        float *hidden[TK_MAX_MODELS];
        size_t chunks = tk_min(r->step, count - at);
        for (size_t i = 0; i < job->count; i++) {
            tk_pass_resize(r->passes[i], chunks, job->chunks.length);
            hidden[i] = states_of(r, i, at);
        }
        if (!job->end(job->context, r->passes, hidden, first + at, chunks, report))
            return false;
    }
    return true;
}

bool tk_run_batches(const tk_batch_job *job, const char *stage, tk_work *work, tk_report *report)
{
    runner r = {job};
    uint64_t bytes = 0, head_bytes = 0;
    for (size_t i = 0; i < job->count; i++) {
        bytes += tk_pass_bytes(job->networks[i]);
        head_bytes += job->networks[i]->ends.roles[TK_ROLE_OUTPUT].weight->size;
    }
    if (!choose_sizes(&r, bytes, report))
        return false;
    size_t total = job->chunks.count, length = job->chunks.length;
    tk_work_begin(work, stage, tk_divide_up(total, r.step) * (bytes - (job->end ? 0 : head_bytes)));
    const tk_pass_options options = {r.step, length, job->precision, job->observer};
    bool ok = true;
    for (size_t i = 0; ok && i < job->count; i++)
        ok = (r.passes[i] = tk_pass_new(job->networks[i], &options, work, report)) &&
             (r.hidden[i] = tk_alloc(r.batch * length * job->networks[i]->model.width,
                                     sizeof(float), report));
    /* Batches start small, so that a first result comes soon. */
    for (size_t first = 0, count; ok && first < total; first += count) {
        count = tk_min(tk_min(job->end ? r.step + 3 * first : total, r.batch), total - first);
        ok = run_batch(&r, first, count, report);
    }
    for (size_t i = 0; i < TK_MAX_MODELS; i++) {
        tk_pass_free(r.passes[i]);
        free(r.hidden[i]);
    }
    return ok;
}
