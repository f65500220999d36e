#include "infer/mixers/convolution.h"

typedef struct convolving {
    const tk_pass *pass;
    const tk_convolution *job;
    size_t channels;
    size_t lag;         /* how many earlier tokens it sees */
    float *taps;        /* all channels' first, then their second... */
    float *before_silu; /* NULL, or gets the outputs as they are then */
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
    if (c->before_silu)
        memcpy(c->before_silu + token * row, y, row * sizeof *y);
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

static bool read_taps(tk_pass *pass, const tk_convolution *job, convolving *c)
{
    const tk_tensor *tensor = pass->roles[job->role].weight;
    size_t taps = tensor->dims[0];
    const float *stored = tk_pass_vector(pass, tensor);
    *c = (convolving){pass, job, tensor->dims[1], taps - 1,
                      stored ? tk_pass_zeros(pass, tensor->count) : NULL};
    for (size_t tap = 0; c->taps && tap < taps; tap++)
        for (size_t channel = 0; channel < c->channels; channel++)
            c->taps[tap * c->channels + channel] = stored[channel * taps + tap];
    return c->taps != NULL;
}

bool tk_pass_convolve(tk_pass *pass, const tk_convolution *convolution)
{
    convolving c;
    if (!read_taps(pass, convolution, &c) ||
        (pass->is_backward && convolution->has_silu &&
         !(pass->kept[convolution->role] = c.before_silu =
               tk_pass_zeros(pass, pass->tokens * c.channels))) ||
        !tk_parallel(pass->work, pass->tokens, convolve_token, &c, pass->report))
        return false;
    keep_inputs(&c);
    return true;
}

/* An input has gone into the outputs of its own token and the next few. */
static bool spread_token(void *context, uint64_t token, unsigned worker, tk_report *report)
{
    (void)worker, (void)report;
    const convolving *c = context;
    size_t row = c->channels, left = c->pass->length - token % c->pass->length;
    for (size_t ahead = 0; ahead <= c->lag && ahead < left; ahead++)
        c->pass->math->add_products(c->job->outputs + token * row,
                                    c->job->inputs + (token + ahead) * row,
                                    c->taps + (c->lag - ahead) * row, row);
    return true;
}

float *tk_pass_convolve_back(tk_pass *pass, const tk_convolution *convolution, const float *dy)
{
    tk_convolution back = {convolution->role, dy};
    convolving c;
    if (!read_taps(pass, &back, &c) ||
        !(back.outputs = tk_pass_zeros(pass, pass->tokens * c.channels)))
        return NULL;
    if (convolution->has_silu) {
        float *gates = pass->kept[convolution->role];
        pass->math->activate_back(TK_SILU, dy, pass->tokens * c.channels, gates, NULL);
        back.inputs = gates;
    }
    return tk_parallel(pass->work, pass->tokens, spread_token, &c, pass->report) ? back.outputs
                                                                                 : NULL;
}
