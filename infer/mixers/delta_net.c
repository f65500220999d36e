/* The gated delta net of hybrid models. Each value head keeps a square state S, and for each token:
 *
 *     S ← eᵍ S          S ← S + k ⊗ β(v − kᵀS)          o = qᵀS / √size
 *
 * q, k and v come from one projection, a short causal convolution over the tokens, and SiLU; q and
 * k are then scaled to length 1. g = ssm_a × softplus(alpha + bias), and β = sigmoid(beta). Each
 * head's o is normalized, and multiplied by the SiLU of its gate z.
 */
#include "infer/mixers/convolution.h"

#include <math.h>

typedef struct delta_net {
    tk_pass *pass;
    size_t size, heads, key_heads;
    size_t channels; /* for each token: the query heads, the key heads, the value heads */
    const float *norm;
    float *qkv, *convolved, *alphas, *betas, *fused;
    float *gates;  /* which become the results */
    float *states; /* for each worker: S, and one row more */
    float *cache;  /* or NULL. For each sequence: every S, then the last few of qkv */
} delta_net;

static size_t cache_floats(const tk_layer *layer, size_t width, size_t positions)
{
    (void)width, (void)positions;
    return tk_delta_net_state_size(&layer->delta_net);
}

static size_t token_floats(const tk_layer *layer, size_t width)
{
    (void)width;
    return 4 * (layer->delta_net.value_heads + layer->delta_net.key_heads) *
           layer->delta_net.head_size;
}

/* A head's state in the cache. With `head` past the last it gives the convolution's earlier inputs.
 */
static float *cached(const delta_net *d, size_t sequence, size_t head)
{
    return d->cache + sequence * cache_floats(d->pass->layer, 0, 0) + head * d->size * d->size;
}

static bool convolve(tk_pass *pass, const delta_net *d)
{
    return tk_pass_convolve(pass, &(tk_convolution){TK_ROLE_DELTA_CONV, d->qkv, d->convolved, true,
                                                    d->cache ? cached(d, 0, d->heads) : NULL,
                                                    cache_floats(pass->layer, 0, 0)}) &&
           tk_pass_observe(pass, "conv_output_silu", TK_ROLE_DELTA_CONV, d->convolved, d->channels);
}

static bool scale_to_unit(void *context, uint64_t token, unsigned worker, tk_report *report)
{
    (void)worker, (void)report;
    const delta_net *d = context;
    for (size_t head = 0; head < 2 * d->key_heads; head++) {
        float *x = d->convolved + token * d->channels + head * d->size;
        float scale = 1 / sqrtf(d->pass->math->dot(x, x, d->size) + (float)d->pass->model->epsilon);
        for (size_t i = 0; i < d->size; i++)
            x[i] *= scale;
    }
    return true;
}

/* Items count value heads, sequence after sequence. */
static bool scan_head(void *context, uint64_t item, unsigned worker, tk_report *report)
{
    (void)report;
    const delta_net *d = context;
    const tk_pass *pass = d->pass;
    size_t size = d->size, sequence = item / d->heads, head = item % d->heads;
    size_t key_head = pass->layer->delta_net.groups_heads ? head / (d->heads / d->key_heads)
                                                          : head % d->key_heads;
    float *out = d->states + worker * size * (size + 1);
    float *state =
        d->cache ? cached(d, sequence, head) : memset(out + size, 0, size * size * sizeof *out);
    for (size_t token = sequence * pass->length; token < (sequence + 1) * pass->length; token++) {
        size_t at = token * d->heads + head;
        const float *qkv = d->convolved + token * d->channels;
        tk_delta_step step = {qkv + key_head * size, qkv + (d->key_heads + key_head) * size,
                              qkv + (2 * d->key_heads + head) * size, expf(d->alphas[at]),
                              d->betas[at]};
        pass->math->delta(state, size, &step, out);
        /* Of the division by √size, the norm leaves only its effect on epsilon. */
        pass->math->rms_norm(out, d->norm, size, (float)pass->model->epsilon * (float)size, out);
        pass->math->silu(d->gates + at * size, out, size, d->gates + at * size);
    }
    return true;
}

static bool prepare(tk_pass *pass, delta_net *d)
{
    size_t qkv = pass->tokens * d->channels, heads = pass->tokens * d->heads;
    size_t fused = pass->layer->delta_net.is_fused ? qkv + heads * d->size : 0;
    size_t states = tk_work_threads(pass->work) * d->size * (d->size + 1);
    if (!(d->norm = tk_pass_vector(pass, pass->roles[TK_ROLE_DELTA_NORM].weight)) ||
        !tk_pass_scratch(pass, (tk_scratch_array[]){{&d->qkv, qkv},
                                                    {&d->convolved, qkv},
                                                    {&d->gates, heads * d->size},
                                                    {&d->alphas, heads},
                                                    {&d->betas, heads},
                                                    {&d->states, states},
                                                    {&d->fused, tk_max(fused, 2 * heads)},

                                                    {0}}))
        return false;
    return !pass->options.cache ||
           (d->cache = tk_pass_cache(pass, pass->sequences * cache_floats(pass->layer, 0, 0)));
}

/* A fused matrix gives, for each key head: its query, its key, its values and their gates. */
static bool project_heads(tk_pass *pass, const delta_net *d)
{
    if (!pass->layer->delta_net.is_fused)
        return tk_pass_project(pass, TK_ROLE_DELTA_QKV, pass->values, d->qkv) &&
               tk_pass_project(pass, TK_ROLE_DELTA_GATE, pass->values, d->gates);
    if (!tk_pass_project(pass, TK_ROLE_DELTA_QKVZ, pass->values, d->fused))
        return false;
    size_t size = d->size, keys = d->key_heads, values = d->heads / keys * size,
           stride = 2 * (size + values);
    for (size_t token = 0; token < pass->tokens; token++) {
        const float *from = d->fused + token * keys * stride;
        float *to = d->qkv + token * d->channels;
        tk_gather(to, from, keys, size, stride);
        tk_gather(to + keys * size, from + size, keys, size, stride);
        tk_gather(to + 2 * keys * size, from + 2 * size, keys, values, stride);
    }
    tk_gather(d->gates, d->fused + 2 * size + values, pass->tokens * keys, values, stride);
    return true;
}

/* A fused matrix gives, for each key head: its betas, then its alphas. */
static bool project_rates(tk_pass *pass, const delta_net *d)
{
    if (!pass->layer->delta_net.has_fused_rates)
        return tk_pass_project(pass, TK_ROLE_DELTA_BETA, pass->values, d->betas) &&
               tk_pass_project(pass, TK_ROLE_DELTA_ALPHA, pass->values, d->alphas);
    size_t runs = pass->tokens * d->key_heads, run = d->heads / d->key_heads;
    if (!tk_pass_project(pass, TK_ROLE_DELTA_BETA_ALPHA, pass->values, d->fused))
        return false;
    tk_gather(d->betas, d->fused, runs, run, 2 * run);
    tk_gather(d->alphas, d->fused + run, runs, run, 2 * run);
    return tk_pass_add_bias(pass, TK_ROLE_DELTA_ALPHA, d->alphas);
}

/* Turns the alphas into g, and the betas into β. */
static bool finish_rates(tk_pass *pass, const delta_net *d)
{
    const float *rates = tk_pass_vector(pass, pass->roles[TK_ROLE_DELTA_DECAY].weight);
    for (size_t i = 0; rates && i < pass->tokens * d->heads; i++) {
        float alpha = d->alphas[i];
        d->alphas[i] = rates[i % d->heads] * (alpha > 20 ? alpha : log1pf(expf(alpha)));
    }
    pass->math->sigmoid(d->betas, NULL, pass->tokens * d->heads, d->betas);
    return rates && tk_pass_observe(pass, "gate", TK_ROLE_DELTA_DECAY, d->alphas, d->heads);
}

static bool forward(tk_pass *pass)
{
    const tk_delta_net *net = &pass->layer->delta_net;
    delta_net d = {pass, net->head_size, net->value_heads, net->key_heads,
                   tk_delta_net_channels(net)};
    return prepare(pass, &d) && project_heads(pass, &d) && project_rates(pass, &d) &&
           finish_rates(pass, &d) && convolve(pass, &d) &&
           tk_parallel(pass->work, pass->tokens, scale_to_unit, &d, pass->report) &&
           tk_parallel(pass->work, pass->sequences * d.heads, scan_head, &d, pass->report) &&
           tk_pass_observe(pass, "final_output", TK_ROLE_DELTA_NORM, d.gates, d.heads * d.size) &&
           tk_pass_project(pass, TK_ROLE_DELTA_OUT, d.gates, pass->values);
}

const tk_sublayer tk_delta_net_mixer = {forward, token_floats, cache_floats};
