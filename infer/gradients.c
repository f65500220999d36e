#include "infer/gradients.h"

#include "core/bytes.h"
#include "core/io/file.h"
#include "infer/batches.h"

#include <stdlib.h>

typedef struct runner {
    const tk_gradient_job *job;
    tk_pass *pass;
    tk_file *store;     /* has the states that go into each half of each layer */
    size_t first, size; /* the step's first token, and the bytes of its states */
    float *hidden, *gradient;
    tk_report *report;
} runner;

static bool run_forward(const runner *r)
{
    bool ok = tk_pass_embed(r->pass, r->job->chunks.ids + r->first, r->hidden);
    for (size_t half = 0; ok && half < 2 * r->job->network->layer_count; half++)
        ok = tk_file_write_scratch(r->store, half * r->size, r->hidden, r->size, r->report) &&
             (half % 2 ? tk_pass_ffn : tk_pass_mixer)(r->pass, half / 2, r->hidden);
    return ok;
}

static void start_gradient(void *context, size_t token, float *logits, size_t count)
{
    const runner *r = context;
    r->job->loss(r->job->observer.context, r->first + token, logits, count);
}

static bool run_backward(runner *r)
{
    bool ok = tk_pass_end_back(r->pass, r->hidden, start_gradient, r, r->gradient);
    for (size_t half = 2 * r->job->network->layer_count; ok && half-- > 0;)
        ok = tk_file_read(r->store, half * r->size, r->hidden, r->size, r->report) &&
             (half % 2 ? tk_pass_ffn_back : tk_pass_mixer_back)(r->pass, half / 2, r->hidden,
                                                                r->gradient);
    float scale = (float)tk_embedding_scale(&r->job->network->model);
    for (size_t i = 0; i < r->size / sizeof(float); i++)
        r->gradient[i] *= scale;
    return ok;
}

bool tk_run_gradients(const tk_gradient_job *job, const char *stage, tk_work *work,
                      tk_report *report)
{
    enum { READINGS = 3 }; /* of most weights: forward, again, and transposed */
    tk_chunks chunks = job->chunks;
    size_t step = tk_step_chunks(chunks), width = job->network->model.width;
    size_t floats = step * chunks.length * width;
    const tk_pass_options options = {step, chunks.length, job->precision, job->observer};
    runner r = {job, .report = report};
    tk_work_begin(work, stage,
                  READINGS * tk_divide_up(chunks.count, step) * tk_pass_bytes(job->network));
    bool ok = (r.pass = tk_pass_new(job->network, &options, work, report)) &&
              (r.store = tk_file_new_scratch(2 * job->network->layer_count * floats * sizeof(float),
                                             report)) &&
              (r.hidden = tk_alloc(floats, sizeof(float), report)) &&
              (r.gradient = tk_alloc(floats, sizeof(float), report));
    for (size_t chunk = 0; ok && chunk < chunks.count; chunk += step) {
        size_t count = tk_min(step, chunks.count - chunk), tokens = count * chunks.length;
        r.first = chunk * chunks.length;
        r.size = tokens * width * sizeof(float);
        tk_pass_resize(r.pass, count, chunks.length);
        ok = run_forward(&r) && run_backward(&r) &&
             job->end(job->observer.context, r.first, tokens, r.gradient, report);
    }
    tk_pass_free(r.pass);
    tk_file_close(r.store);
    free(r.hidden);
    free(r.gradient);
    return ok;
}
