/* The gated delta net of hybrid models: its projections. delta_rule.c has the scan between them.
 *
 * q, k and v come from one projection, a short causal convolution over the tokens, and SiLU. The
 * decay is g = ssm_a × softplus(alpha + bias), and β = sigmoid(beta). */
#include "infer/mixers/convolution.h"
#include "infer/mixers/delta_rule.h"

#include <math.h>

typedef struct delta_net {
    tk_delta_scan scan;
    tk_delta_arrays projected; /* the scan's, but for `qkv`, which is not yet convolved */
    tk_convolution convolution;
    const float *rates; /* ssm_a */
    float *fused;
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

/* A sequence's cache has the heads' states, and then the convolution's earlier inputs. */
static bool prepare(tk_pass *pass, delta_net *d)
{
    const tk_delta_net *net = &pass->layer->delta_net;
    tk_delta_scan *s = &d->scan;
    *s = (tk_delta_scan){pass, net->head_size, net->value_heads, net->key_heads,
                         tk_delta_net_channels(net)};
    size_t qkv = pass->tokens * s->channels, heads = pass->tokens * s->heads,
           stride = tk_delta_net_state_size(net);
    size_t fused = net->is_fused ? qkv + heads * s->size : 0;
    float *projected;
    if (!(s->norm = tk_pass_vector(pass, pass->roles[TK_ROLE_DELTA_NORM].weight)) ||
        !(d->rates = tk_pass_vector(pass, pass->roles[TK_ROLE_DELTA_DECAY].weight)) ||
        !tk_pass_scratch(pass, (tk_scratch_array[]){{&projected, qkv},
                                                    {&s->of.qkv, qkv},
                                                    {&s->of.gates, heads * s->size},
                                                    {&s->of.decays, heads},
                                                    {&s->of.betas, heads},
                                                    {&s->states, tk_work_threads(pass->work) *
                                                                     s->size * (s->size + 1)},
                                                    {&d->fused, tk_max(fused, 2 * heads)},
                                                    {0}}) ||
        !(s->results = pass->is_backward ? tk_pass_zeros(pass, heads * s->size) : s->of.gates) ||
        (pass->options.cache && !(s->cache = tk_pass_cache(pass, pass->sequences * stride))))
        return false;
    d->projected = s->of;
    d->projected.qkv = projected;
    d->convolution = (tk_convolution){TK_ROLE_DELTA_CONV,
                                      projected,
                                      s->of.qkv,
                                      true,
                                      s->cache ? s->cache + s->heads * s->size * s->size : NULL,
                                      stride};
    return true;
}

/* tk_gather out of a fused matrix's outputs, or in a backward step tk_scatter into them. */
static void move(float *own, float *fused, size_t count, size_t size, size_t stride,
                 bool is_backward)
{
    if (is_backward)
        tk_scatter(fused, own, count, size, stride);
    else
        tk_gather(own, fused, count, size, stride);
}

/* A fused matrix gives, for each key head: its query, its key, its values and their gates. */
static void move_heads(const delta_net *d, tk_delta_arrays a, bool is_backward)
{
    const tk_delta_scan *s = &d->scan;
    size_t size = s->size, keys = s->key_heads, values = s->heads / keys * size,
           stride = 2 * (size + values);
    for (size_t token = 0; token < s->pass->tokens; token++) {
        float *fused = d->fused + token * keys * stride, *own = a.qkv + token * s->channels;
        move(own, fused, keys, size, stride, is_backward);
        move(own + keys * size, fused + size, keys, size, stride, is_backward);
        move(own + 2 * keys * size, fused + 2 * size, keys, values, stride, is_backward);
    }
    move(a.gates, d->fused + 2 * size + values, s->pass->tokens * keys, values, stride,
         is_backward);
}

/* Another gives, for each key head: its betas, then its alphas. */
static void move_rates(const delta_net *d, tk_delta_arrays a, bool is_backward)
{
    size_t runs = d->scan.pass->tokens * d->scan.key_heads, run = d->scan.heads / d->scan.key_heads;
    move(a.betas, d->fused, runs, run, 2 * run, is_backward);
    move(a.decays, d->fused + run, runs, run, 2 * run, is_backward);
}

static bool project_heads(tk_pass *pass, const delta_net *d)
{
    if (!pass->layer->delta_net.is_fused)
        return tk_pass_project(pass, TK_ROLE_DELTA_QKV, pass->values, d->projected.qkv) &&
               tk_pass_project(pass, TK_ROLE_DELTA_GATE, pass->values, d->projected.gates);
    if (!tk_pass_project(pass, TK_ROLE_DELTA_QKVZ, pass->values, d->fused))
        return false;
    move_heads(d, d->projected, false);
    return true;
}

static bool project_rates(tk_pass *pass, const delta_net *d)
{
    if (!pass->layer->delta_net.has_fused_rates)
        return tk_pass_project(pass, TK_ROLE_DELTA_BETA, pass->values, d->projected.betas) &&
               tk_pass_project(pass, TK_ROLE_DELTA_ALPHA, pass->values, d->projected.decays);
    if (!tk_pass_project(pass, TK_ROLE_DELTA_BETA_ALPHA, pass->values, d->fused))
        return false;
    move_rates(d, d->projected, false);
    return tk_pass_add_bias(pass, TK_ROLE_DELTA_ALPHA, d->projected.decays);
}

/* Turns the alphas into g, and the betas into β. */
static bool finish_rates(tk_pass *pass, const delta_net *d)
{
    size_t heads = d->scan.heads, count = pass->tokens * heads;
    float *decays = d->projected.decays;
    if (!tk_pass_keep(pass, TK_ROLE_DELTA_ALPHA, decays, count))
        return false;
    for (size_t i = 0; i < count; i++)
        decays[i] = d->rates[i % heads] * (decays[i] > 20 ? decays[i] : log1pf(expf(decays[i])));
    pass->math->sigmoid(d->projected.betas, NULL, count, d->projected.betas);
    return tk_pass_observe(pass, "gate", TK_ROLE_DELTA_DECAY, decays, heads);
}

/* All but the last projection. */
static bool mix(tk_pass *pass, delta_net *d)
{
    const tk_delta_scan *s = &d->scan;
    return prepare(pass, d) && project_heads(pass, d) && project_rates(pass, d) &&
           finish_rates(pass, d) && tk_pass_convolve(pass, &d->convolution) &&
           tk_pass_observe(pass, "conv_output_silu", TK_ROLE_DELTA_CONV, s->of.qkv, s->channels) &&
           tk_scan_delta(s) &&
           tk_pass_observe(pass, "final_output", TK_ROLE_DELTA_NORM, s->results,
                           s->heads * s->size);
}

static bool forward(tk_pass *pass)
{
    delta_net d;
    return mix(pass, &d) && tk_pass_project(pass, TK_ROLE_DELTA_OUT, d.scan.results, pass->values);
}

/* The slope of softplus is the sigmoid. */
static bool project_rates_back(tk_pass *pass, const delta_net *d, tk_delta_arrays dy)
{
    size_t heads = d->scan.heads, count = pass->tokens * heads;
    pass->math->sigmoid(pass->kept[TK_ROLE_DELTA_ALPHA], dy.decays, count, dy.decays);
    for (size_t i = 0; i < count; i++) {
        dy.decays[i] *= d->rates[i % heads];
        dy.betas[i] *= d->projected.betas[i] * (1 - d->projected.betas[i]);
    }
    if (!pass->layer->delta_net.has_fused_rates)
        return tk_pass_project_back(pass, TK_ROLE_DELTA_BETA, dy.betas) &&
               tk_pass_project_back(pass, TK_ROLE_DELTA_ALPHA, dy.decays);
    move_rates(d, dy, true);
    return tk_pass_project_back(pass, TK_ROLE_DELTA_BETA_ALPHA, d->fused);
}

static bool project_heads_back(tk_pass *pass, const delta_net *d, tk_delta_arrays dy)
{
    if (!pass->layer->delta_net.is_fused)
        return tk_pass_project_back(pass, TK_ROLE_DELTA_QKV, dy.qkv) &&
               tk_pass_project_back(pass, TK_ROLE_DELTA_GATE, dy.gates);
    move_heads(d, dy, true);
    return tk_pass_project_back(pass, TK_ROLE_DELTA_QKVZ, d->fused);
}

static bool backward(tk_pass *pass)
{
    delta_net d;
    tk_delta_arrays dy;
    const float *results =
        mix(pass, &d) ? tk_pass_last_back(pass, TK_ROLE_DELTA_OUT, d.scan.results) : NULL;
    size_t heads = pass->tokens * d.scan.heads;
    return results && (dy.qkv = tk_pass_zeros(pass, pass->tokens * d.scan.channels)) &&
           (dy.decays = tk_pass_zeros(pass, heads)) && (dy.betas = tk_pass_zeros(pass, heads)) &&
           (dy.gates = tk_pass_zeros(pass, heads * d.scan.size)) &&
           tk_scan_delta_back(&d.scan, results, dy) &&
           (dy.qkv = tk_pass_convolve_back(pass, &d.convolution, dy.qkv)) &&
           project_rates_back(pass, &d, dy) && project_heads_back(pass, &d, dy);
}

const tk_sublayer tk_delta_net_mixer = {forward, backward, token_floats, cache_floats};
