#include "infer/gradients.h"

#include "core/bytes.h"
#include "infer/batches.h"

#include <stdlib.h>

typedef struct runner {
    const tk_gradient_job *job;
    tk_gradient_room *room;
    size_t first, size; /* the step's first token, and the bytes of its states */
    tk_report *report;
} runner;

static bool run_forward(const runner *r)
{
    bool ok = tk_pass_embed(r->room->pass, r->job->chunks.ids + r->first, r->room->hidden);
    for (size_t half = 0; ok && half < 2 * r->job->network->layer_count; half++)
        ok = tk_file_write_scratch(r->room->store, half * r->size, r->room->hidden, r->size,
                                   r->report) &&
             (half % 2 ? tk_pass_ffn : tk_pass_mixer)(r->room->pass, half / 2, r->room->hidden);
    return ok;
}

static void start_gradient(void *context, size_t token, float *logits, size_t count)
{
    const runner *r = context;
    r->job->loss(r->job->observer.context, r->first + token, logits, count);
}

static bool run_backward(runner *r)
{
    bool ok =
        tk_pass_end_back(r->room->pass, r->room->hidden, start_gradient, r, r->room->gradient);
    for (size_t half = 2 * r->job->network->layer_count; ok && half-- > 0;)
        ok = tk_file_read(r->room->store, half * r->size, r->room->hidden, r->size, r->report) &&
             (half % 2 ? tk_pass_ffn_back : tk_pass_mixer_back)(r->room->pass, half / 2,
                                                                r->room->hidden, r->room->gradient);
    float scale = (float)tk_embedding_scale(&r->job->network->model);
    for (size_t i = 0; i < r->size / sizeof(float); i++)
        r->room->gradient[i] *= scale;
    return ok;
}

static bool make_room(const tk_gradient_job *job, tk_gradient_room *room, tk_work *work,
                      tk_report *report)
{
    size_t step = tk_step_chunks(job->chunks), length = job->chunks.length;
    size_t floats = step * length * job->network->model.width;
    const tk_pass_options options = {step, length, job->precision, job->observer};
    return (room->pass = tk_pass_new(job->network, &options, work, report)) &&
           (room->store = tk_file_new_scratch(
                2 * job->network->layer_count * floats * sizeof(float), report)) &&
           (room->hidden = tk_alloc(floats, sizeof(float), report)) &&
           (room->gradient = tk_alloc(floats, sizeof(float), report));
}

void tk_gradient_room_free(tk_gradient_room *room)
{
    tk_pass_free(room->pass);
    tk_file_close(room->store);
    free(room->hidden);
    free(room->gradient);
    *room = (tk_gradient_room){0};
}

bool tk_run_gradients(const tk_gradient_job *job, const char *stage, tk_work *work,
                      tk_report *report)
{
    enum { READINGS = 3 }; /* of most weights: forward, again, and transposed */
    tk_chunks chunks = job->chunks;
    size_t step = tk_step_chunks(chunks);
    tk_gradient_room own = {0};
    runner r = {job, job->room ? job->room : &own, .report = report};
    tk_work_begin(work, stage,
                  READINGS * tk_divide_up(chunks.count, step) * tk_pass_bytes(job->network));
    bool ok = r.room->pass || make_room(job, r.room, work, report);
    for (size_t chunk = 0; ok && chunk < chunks.count; chunk += step) {
        size_t count = tk_min(step, chunks.count - chunk), tokens = count * chunks.length;
        r.first = chunk * chunks.length;
        r.size = tokens * job->network->model.width * sizeof(float);
        tk_pass_resize(r.room->pass, count, chunks.length);
        ok = run_forward(&r) && run_backward(&r) &&
             job->end(job->observer.context, r.first, tokens, r.room->gradient, report);
    }
    if (!ok || !job->room)
        tk_gradient_room_free(r.room);
    return ok;
}
