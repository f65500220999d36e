#include "infer/mixers/convolution.h"

typedef struct convolving {
    const tk_pass *pass;
    const tk_convolution *job;
    size_t channels;
    size_t lag;  /* how many earlier tokens it sees */
    float *taps; /* all channels' first, then their second... */
} convolving;

static bool convolve_token(void *context, uint64_t token, unsigned worker, tk_report *report)
{
    (void)worker, (void)report;
    const convolving *c = context;
    const tk_convolution *job = c->job;
    const tk_pass *pass = c->pass;
    size_t place = token % pass->length, row = c->channels;
    float *y = memset(job->outputs + token * row, 0, row * sizeof *y);
    for (size_t back = 0; back <= c->lag && (back <= place || job->earlier); back++) {
        const float *x = back <= place ? job->inputs + (token - back) * row
                                       : job->earlier + token / pass->length * job->stride +
                                             (c->lag + place - back) * row;
        pass->math->add_products(y, x, c->taps + (c->lag - back) * row, row);
    }
    if (job->has_silu)
        pass->math->silu(y, NULL, row, y);
    return true;
}

static void keep_inputs(const convolving *c)
{
    size_t length = c->pass->length, fresh = tk_min(length, c->lag), row = c->channels;
    for (size_t sequence = 0; c->job->earlier && sequence < c->pass->sequences; sequence++) {
        float *earlier = c->job->earlier + sequence * c->job->stride;
        memmove(earlier, earlier + fresh * row, (c->lag - fresh) * row * sizeof(float));
        memcpy(earlier + (c->lag - fresh) * row,
               c->job->inputs + ((sequence + 1) * length - fresh) * row,
               fresh * row * sizeof(float));
    }
}

bool tk_pass_convolve(tk_pass *pass, const tk_convolution *convolution)
{
    const tk_tensor *tensor = pass->roles[convolution->role].weight;
    size_t taps = tensor->dims[0];
    const float *stored = tk_pass_vector(pass, tensor);
    convolving c = {
        pass, convolution, tensor->dims[1], taps - 1,
        stored ? tk_arena_alloc(&pass->vectors, tensor->count, sizeof(float), pass->report) : NULL};
    if (!c.taps)
        return false;
    for (size_t tap = 0; tap < taps; tap++)
        for (size_t channel = 0; channel < c.channels; channel++)
            c.taps[tap * c.channels + channel] = stored[channel * taps + tap];
    if (!tk_parallel(pass->work, pass->tokens, convolve_token, &c, pass->report))
        return false;
    keep_inputs(&c);
    return true;
}
