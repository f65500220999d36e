/* The gated delta net of hybrid models. Each value head keeps a square state S, and for each token:
 *
 *     S ← eᵍ S          S ← S + k ⊗ β(v − kᵀS)          o = qᵀS / √size
 */
#include "infer/layer.h"

#include <string.h>

typedef struct delta_net {
    const tk_pass *pass;
    size_t size;     /* of a head */
    size_t channels; /* for each token: the query heads, the key heads, the value heads */
    const float *taps, *rates, *norm;
    float *qkv, *alphas, *betas;
    float *gates;  /* which become the results */
    float *states; /* for each worker: S, and one row more */
} delta_net;

/* The causal convolution of one head, in place: so from the last token back. */
static bool convolve_head(void *context, uint64_t head, unsigned worker, tk_report *report)
{
    (void)worker, (void)report;
    const delta_net *d = context;
    const tk_hyperparameters *model = d->pass->model;
    for (size_t token = d->pass->tokens; token-- > 0;) {
        size_t position = token % d->pass->options.length;
        float *x = d->qkv + token * d->channels + head * d->size;
        for (size_t i = 0; i < d->size; i++) {
            const float *taps = d->taps + (head * d->size + i) * model->delta_taps;
            float sum = 0;
            for (size_t back = 0; back < model->delta_taps && back <= position; back++)
                sum += taps[model->delta_taps - 1 - back] * (x - back * d->channels)[i];
            x[i] = tk_silu(sum);
        }
        if (head >= 2 * model->delta_key_heads)
            continue;
        float scale = 1 / sqrtf(tk_dot(x, x, d->size) + (float)model->epsilon);
        for (size_t i = 0; i < d->size; i++)
            x[i] *= scale;
    }
    return true;
}

static float softplus(float x)
{
    return x > 20 ? x : log1pf(expf(x));
}

/* Takes in a token. It replaces `value`, and leaves qᵀS in `out`. */
static void step(float *restrict state, size_t size, const float *query, const float *key,
                 float *restrict value, float decay, float beta, float *restrict out)
{
    for (size_t i = 0; i < size; i++)
        tk_add_scaled(value, state + i * size, -decay * key[i], size);
    memset(out, 0, size * sizeof *out);
    for (size_t i = 0; i < size; i++, state += size) {
        float k = beta * key[i], q = query[i];
        for (size_t j = 0; j < size; j++) {
            state[j] = decay * state[j] + k * value[j];
            out[j] += q * state[j];
        }
    }
}

static bool scan_head(void *context, uint64_t head, unsigned worker, tk_report *report)
{
    (void)report;
    const delta_net *d = context;
    const tk_hyperparameters *model = d->pass->model;
    size_t size = d->size, keys = model->delta_key_heads;
    float *state = d->states + worker * size * (size + 1), *out = state + size * size;
    for (size_t token = 0; token < d->pass->tokens; token++) {
        if (token % d->pass->options.length == 0)
            memset(state, 0, size * size * sizeof *state);
        size_t at = token * model->delta_value_heads + head;
        float *qkv = d->qkv + token * d->channels, *gate = d->gates + at * size;
        const float *query = qkv + head % keys * size, *key = query + keys * size;
        step(state, size, query, key, qkv + (2 * keys + head) * size,
             expf(d->rates[head] * softplus(d->alphas[at])), tk_sigmoid(d->betas[at]), out);
        /* Of the division by √size, the norm leaves only its effect on epsilon. */
        tk_rms_norm(out, d->norm, size, (float)model->epsilon * (float)size, out);
        for (size_t i = 0; i < size; i++)
            gate[i] = out[i] * tk_silu(gate[i]);
    }
    return true;
}

static bool prepare(tk_pass *pass, delta_net *d)
{
    size_t qkv = pass->tokens * d->channels;
    size_t heads = pass->tokens * pass->model->delta_value_heads;
    size_t states = tk_work_threads(pass->work) * d->size * (d->size + 1);
    if (!(d->qkv = tk_pass_room(pass, qkv + heads * d->size + states + 2 * heads)))
        return false;
    d->gates = d->qkv + qkv;
    d->states = d->gates + heads * d->size;
    d->alphas = d->states + states;
    d->betas = d->alphas + heads;
    return (d->taps = tk_pass_vector(pass, pass->roles[TK_ROLE_DELTA_TAPS].weight)) &&
           (d->rates = tk_pass_vector(pass, pass->roles[TK_ROLE_DELTA_RATE].weight)) &&
           (d->norm = tk_pass_vector(pass, pass->roles[TK_ROLE_DELTA_NORM].weight));
}

bool tk_pass_delta_net(tk_pass *pass)
{
    const tk_hyperparameters *model = pass->model;
    size_t tokens = pass->tokens;
    delta_net d = {pass, model->delta_size, pass->roles[TK_ROLE_DELTA_QKV].weight->dims[1]};
    return prepare(pass, &d) &&
           tk_pass_project(pass, TK_ROLE_DELTA_QKV, 0, pass->values, tokens, d.qkv) &&
           tk_pass_project(pass, TK_ROLE_DELTA_GATE, 0, pass->values, tokens, d.gates) &&
           tk_pass_project(pass, TK_ROLE_DELTA_ALPHA, 0, pass->values, tokens, d.alphas) &&
           tk_pass_project(pass, TK_ROLE_DELTA_BETA, 0, pass->values, tokens, d.betas) &&
           tk_parallel(pass->work, d.channels / d.size, convolve_head, &d, pass->report) &&
           tk_parallel(pass->work, model->delta_value_heads, scan_head, &d, pass->report) &&
           tk_pass_project(pass, TK_ROLE_DELTA_OUT, 0, d.gates, tokens, pass->values);
}
