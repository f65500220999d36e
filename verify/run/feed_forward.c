/* The feed-forward, down(silu(gate x) ⊙ up x): one for all tokens, or a mixture of experts. */
#include "verify/run/pass.h"

#include <string.h>

typedef struct gating {
    float *gates;
    const float *ups;
    size_t width;
} gating;

static bool gate_token(void *context, uint64_t token, unsigned worker, tk_report *report)
{
    (void)worker, (void)report;
    const gating *g = context;
    for (size_t i = token * g->width; i < (token + 1) * g->width; i++)
        g->gates[i] = tk_silu(g->gates[i]) * g->ups[i];
    return true;
}

/* Replaces `count` inputs. `room` holds twice the inner width for each. */
static bool feed(tk_pass *pass, const tk_layer *layers, size_t expert, float *x, size_t count,
                 float *room)
{
    size_t width = pass->network->feed_width;
    float *gates = room, *ups = room + count * width;
    return tk_pass_project(pass, layers[TK_ROLE_GATE], expert, x, count, gates) &&
           tk_pass_project(pass, layers[TK_ROLE_UP], expert, x, count, ups) &&
           tk_parallel(pass->work, count, gate_token, &(gating){gates, ups, width}, pass->report) &&
           tk_pass_project(pass, layers[TK_ROLE_DOWN], expert, gates, count, x);
}

/* Turns a token's scores into shares, which are 0 for all but the best experts. */
static void route(const tk_network *n, float *scores)
{
    tk_softmax(scores, n->experts);
    float total = 0;
    for (size_t chosen = 0; chosen < n->experts_used; chosen++) {
        size_t best = 0;
        for (size_t e = 1; e < n->experts; e++)
            best = scores[e] > scores[best] ? e : best;
        total += fmaxf(scores[best], 0);
        scores[best] = -fabsf(scores[best]); /* the sign marks it as chosen */
    }
    for (size_t e = 0; e < n->experts; e++)
        scores[e] = scores[e] >= 0 ? 0 : -scores[e] / total;
}

typedef struct mixture {
    float *shares, *inputs, *batch, *room;
} mixture;

/* Runs one expert on the tokens that chose it, so that its weights are read once, or never. */
static bool add_expert(tk_pass *pass, const tk_layer *layers, const mixture *m, size_t expert)
{
    const tk_network *n = pass->network;
    size_t width = n->width, count = 0;
    for (size_t token = 0; token < pass->tokens; token++)
        if (m->shares[token * n->experts + expert] != 0)
            memcpy(m->batch + count++ * width, m->inputs + token * width, width * sizeof(float));
    if (count == 0) {
        uint64_t all = layers[TK_ROLE_GATE].weight->size + layers[TK_ROLE_UP].weight->size +
                       layers[TK_ROLE_DOWN].weight->size;
        return tk_work_advance(pass->work, all / layers[TK_ROLE_UP].weight->dims[2], pass->report);
    }
    if (!feed(pass, layers, expert, m->batch, count, m->room))
        return false;
    for (size_t token = 0, next = 0; token < pass->tokens; token++) {
        float share = m->shares[token * n->experts + expert];
        if (share != 0)
            tk_add_scaled(pass->values + token * width, m->batch + next++ * width, share, width);
    }
    return true;
}

static bool mix_experts(tk_pass *pass, const tk_layer *layers)
{
    const tk_network *n = pass->network;
    size_t tokens = pass->tokens, stream = tokens * n->width, inner = 2 * tokens * n->feed_width;
    float *room = tk_pass_room(pass, inner + 2 * stream + tokens * n->experts);
    if (!room)
        return false;
    mixture m = {room + inner + 2 * stream, room + inner + stream, room + inner, room};
    memcpy(m.inputs, pass->values, stream * sizeof(float));
    memset(pass->values, 0, stream * sizeof(float));
    if (!tk_pass_project(pass, layers[TK_ROLE_ROUTER], 0, m.inputs, tokens, m.shares))
        return false;
    for (size_t token = 0; token < tokens; token++)
        route(n, m.shares + token * n->experts);
    for (size_t expert = 0; expert < n->experts; expert++)
        if (!add_expert(pass, layers, &m, expert))
            return false;
    return true;
}

bool tk_pass_feed_forward(tk_pass *pass, const tk_layer *layers)
{
    if (pass->network->experts)
        return mix_experts(pass, layers);
    float *room = tk_pass_room(pass, 2 * pass->tokens * pass->network->feed_width);
    return room && feed(pass, layers, 0, pass->values, pass->tokens, room);
}
