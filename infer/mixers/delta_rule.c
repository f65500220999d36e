/* Each value head keeps a square state S, and for each token:
 *
 *     n = β(v − eᵍ kᵀS)          S ← eᵍ S + k ⊗ n          o = qᵀS / √size
 *
 * q and k are first scaled to length 1. Each o is normalized, and multiplied by the SiLU of its
 * gate.
 *
 * The backward scan needs each token's S, from the last to the first. It keeps one for each SEGMENT
 * of tokens, and makes those within a segment again when it gets there. */
#include "infer/mixers/delta_rule.h"

#include <math.h>

enum { SEGMENT = 32 };

static bool scale_to_unit(void *context, uint64_t token, unsigned worker, tk_report *report)
{
    (void)worker, (void)report;
    const tk_delta_scan *d = context;
    for (size_t head = 0; head < 2 * d->key_heads; head++) {
        float *x = d->of.qkv + token * d->channels + head * d->size;
        float scale = 1 / sqrtf(d->pass->math->dot(x, x, d->size) + (float)d->pass->model->epsilon);
        for (size_t i = 0; i < d->size; i++)
            x[i] *= scale;
    }
    return true;
}

static size_t key_head_of(const tk_delta_scan *d, size_t head)
{
    return d->pass->layer->delta_net.groups_heads ? head / (d->heads / d->key_heads)
                                                  : head % d->key_heads;
}

static tk_delta_step step_of(const tk_delta_scan *d, size_t token, size_t head)
{
    const float *qkv = d->of.qkv + token * d->channels;
    size_t size = d->size, key_head = key_head_of(d, head), at = token * d->heads + head;
    return (tk_delta_step){qkv + key_head * size, qkv + (d->key_heads + key_head) * size,
                           qkv + (2 * d->key_heads + head) * size, expf(d->of.decays[at]),
                           d->of.betas[at]};
}

/* Of the division by √size, the norm leaves only its effect on epsilon. */
static float output_epsilon(const tk_delta_scan *d)
{
    return (float)d->pass->model->epsilon * (float)d->size;
}

/* Items count value heads, sequence after sequence. */
static bool scan_head(void *context, uint64_t item, unsigned worker, tk_report *report)
{
    (void)report;
    const tk_delta_scan *d = context;
    const tk_pass *pass = d->pass;
    size_t size = d->size, sequence = item / d->heads, head = item % d->heads;
    float *out = d->states + worker * size * (size + 1);
    float *state = d->cache
                       ? d->cache + sequence * tk_delta_net_state_size(&pass->layer->delta_net) +
                             head * size * size
                       : memset(out + size, 0, size * size * sizeof *out);
    for (size_t token = sequence * pass->length; token < (sequence + 1) * pass->length; token++) {
        size_t at = (token * d->heads + head) * size;
        tk_delta_step step = step_of(d, token, head);
        pass->math->delta(state, size, &step, out);
        pass->math->rms_norm(out, d->norm, size, output_epsilon(d), out);
        pass->math->silu(d->of.gates + at, out, size, d->results + at);
    }
    return true;
}

bool tk_scan_delta(const tk_delta_scan *scan)
{
    tk_pass *pass = scan->pass;
    return tk_pass_keep(pass, TK_ROLE_DELTA_QKV, scan->of.qkv, pass->tokens * scan->channels) &&
           tk_parallel(pass->work, pass->tokens, scale_to_unit, (void *)scan, pass->report) &&
           tk_parallel(pass->work, pass->sequences * scan->heads, scan_head, (void *)scan,
                       pass->report);
}

typedef struct reversal {
    const tk_delta_scan *scan;
    const float *dy;
    tk_delta_arrays d;
    float *dqk; /* for each token and value head: its share of dq, and of dk */
} reversal;

/* One head's scratch. */
typedef struct states {
    float *starts; /* S before each segment */
    float *within; /* S before each token of a segment, and after the last */
    float *outs;   /* o of each of those tokens */
    float *ds;     /* the gradient of S */
    float *rows;   /* two */
} states;

/* `s` is the state before the token, and `d_out` the gradient of its o. */
static void step_back(const reversal *r, size_t token, size_t head, const float *s,
                      const float *d_out, states room)
{
    const tk_delta_scan *d = r->scan;
    const tk_arithmetic *math = d->pass->math;
    size_t size = d->size, at = token * d->heads + head;
    tk_delta_step step = step_of(d, token, head);
    float *news = memcpy(room.rows + size, step.value, size * sizeof *news);
    float *dv = r->d.qkv + token * d->channels + (2 * d->key_heads + head) * size;
    float *dq = r->dqk + 2 * at * size, *dk = dq + size;
    for (size_t i = 0; i < size; i++) {
        math->add_scaled(room.ds + i * size, d_out, step.query[i], size);
        math->add_scaled(dv, room.ds + i * size, step.key[i], size);
        math->add_scaled(news, s + i * size, -step.decay * step.key[i], size);
    }
    r->d.betas[at] = math->dot(dv, news, size);
    math->scale(dv, step.beta, size);
    math->scale(news, step.beta, size);
    float along = math->dot(news, d_out, size);
    for (size_t i = 0; i < size; i++, s += size) {
        float *ds = room.ds + i * size;
        dq[i] = step.decay * math->dot(s, d_out, size) + step.key[i] * along;
        dk[i] = math->dot(ds, news, size) - step.decay * math->dot(s, dv, size);
        math->add_scaled(ds, dv, -step.key[i], size);
        math->scale(ds, step.decay, size);
        r->d.decays[at] += math->dot(ds, s, size);
    }
}

static void segment_back(const reversal *r, size_t first, size_t count, size_t head, states room)
{
    const tk_delta_scan *d = r->scan;
    const tk_arithmetic *math = d->pass->math;
    size_t size = d->size, square = size * size;
    for (size_t i = 0; i < count; i++) {
        tk_delta_step step = step_of(d, first + i, head);
        math->delta(memcpy(room.within + (i + 1) * square, room.within + i * square,
                           square * sizeof(float)),
                    size, &step, room.outs + i * size);
    }
    for (size_t i = count; i-- > 0;) {
        size_t at = ((first + i) * d->heads + head) * size;
        float *d_out = room.rows,
              *gates = memcpy(r->d.gates + at, d->of.gates + at, size * sizeof *gates);
        math->rms_norm(room.outs + i * size, d->norm, size, output_epsilon(d), d_out);
        math->activate_back(TK_SILU, r->dy + at, size, gates, d_out);
        tk_norm_back(room.outs + i * size, d->norm, size, output_epsilon(d), d_out);
        step_back(r, first + i, head, room.within + i * square, d_out, room);
    }
}

/* Items count value heads, sequence after sequence. */
static bool scan_head_back(void *context, uint64_t item, unsigned worker, tk_report *report)
{
    const reversal *r = context;
    const tk_delta_scan *d = r->scan;
    size_t size = d->size, square = size * size, length = d->pass->length, head = item % d->heads;
    size_t first = item / d->heads * length, segments = tk_divide_up(length, SEGMENT);
    states room = {tk_buffer_scratch(
        &d->pass->chunks[worker],
        ((segments + SEGMENT + 2) * square + (SEGMENT + 2) * size) * sizeof(float), report)};
    if (!room.starts)
        return false;
    room.within = room.starts + segments * square;
    room.ds = memset(room.within + (SEGMENT + 1) * square, 0, square * sizeof(float));
    room.outs = room.ds + square;
    room.rows = room.outs + SEGMENT * size;
    float *state = memset(room.starts, 0, square * sizeof *state);
    for (size_t i = 0; i < (segments - 1) * SEGMENT; i++) {
        tk_delta_step step = step_of(d, first + i, head);
        if (i % SEGMENT == 0)
            state = memcpy(state + square, state, square * sizeof *state);
        d->pass->math->delta(state, size, &step, room.rows);
    }
    for (size_t i = segments; i-- > 0;) {
        memcpy(room.within, room.starts + i * square, square * sizeof(float));
        segment_back(r, first + i * SEGMENT, tk_min(SEGMENT, length - i * SEGMENT), head, room);
    }
    return true;
}

/* Adds up the value heads' shares. Scaling to length 1 is a norm, divided by √size. */
static bool scale_to_unit_back(void *context, uint64_t token, unsigned worker, tk_report *report)
{
    (void)worker, (void)report;
    const reversal *r = context;
    const tk_delta_scan *d = r->scan;
    size_t size = d->size, first = token * d->channels;
    for (size_t i = 0; i < 2 * d->heads; i++)
        d->pass->math->add_scaled(
            r->d.qkv + first + (i % 2 * d->key_heads + key_head_of(d, i / 2)) * size,
            r->dqk + (2 * token * d->heads + i) * size, 1 / sqrtf((float)size), size);
    for (size_t at = first; at < first + 2 * d->key_heads * size; at += size)
        tk_norm_back(d->pass->kept[TK_ROLE_DELTA_QKV] + at, NULL, size,
                     (float)d->pass->model->epsilon / (float)size, r->d.qkv + at);
    return true;
}

bool tk_scan_delta_back(const tk_delta_scan *scan, const float *dy, tk_delta_arrays gradients)
{
    tk_pass *pass = scan->pass;
    reversal r = {scan, dy, gradients,
                  tk_pass_zeros(pass, 2 * pass->tokens * scan->heads * scan->size)};
    return r.dqk &&
           tk_parallel(pass->work, pass->sequences * scan->heads, scan_head_back, &r,
                       pass->report) &&
           tk_parallel(pass->work, pass->tokens, scale_to_unit_back, &r, pass->report);
}
