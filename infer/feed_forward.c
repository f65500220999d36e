/* The feed-forward, down(f(gate x) ⊙ up x): one for all tokens, or a mixture of experts. */
#include "infer/layer.h"

#include <string.h>

typedef struct gating {
    float *gates;
    const float *ups;
    size_t width;
    tk_activation activation;
} gating;

static bool gate_token(void *context, uint64_t token, unsigned worker, tk_report *report)
{
    (void)worker, (void)report;
    const gating *g = context;
    for (size_t i = token * g->width; i < (token + 1) * g->width; i++)
        g->gates[i] =
            (g->activation == TK_SILU ? tk_silu(g->gates[i]) : tk_squared_relu(g->gates[i])) *
            g->ups[i];
    return true;
}

static size_t feed_width(const tk_hyperparameters *model)
{
    return model->traits & TK_SPARSE ? model->expert_feed : model->feed;
}

/* Replaces `count` inputs. `room` holds twice the inner width for each. */
static bool feed(tk_pass *pass, size_t expert, float *x, size_t count, float *room)
{
    size_t width = feed_width(pass->model);
    float *gates = room, *ups = room + count * width;
    gating g = {gates, ups, width, pass->model->architecture->activation};
    return tk_pass_project(pass, TK_ROLE_GATE, expert, x, count, gates) &&
           tk_pass_project(pass, TK_ROLE_UP, expert, x, count, ups) &&
           tk_parallel(pass->work, count, gate_token, &g, pass->report) &&
           tk_pass_sub_norm(pass, TK_ROLE_FEED_SUB_NORM, gates, count) &&
           tk_pass_project(pass, TK_ROLE_DOWN, expert, gates, count, x);
}

/* Turns a token's scores into shares, which are 0 for all but the best experts. */
static void route(const tk_hyperparameters *model, float *scores)
{
    tk_softmax(scores, model->experts);
    float total = 0;
    for (size_t chosen = 0; chosen < model->experts_used; chosen++) {
        size_t best = 0;
        for (size_t e = 1; e < model->experts; e++)
            best = scores[e] > scores[best] ? e : best;
        total += fmaxf(scores[best], 0);
        scores[best] = -fabsf(scores[best]); /* the sign marks it as chosen */
    }
    for (size_t e = 0; e < model->experts; e++)
        scores[e] = scores[e] >= 0 ? 0 : -scores[e] / total;
}

typedef struct mixture {
    float *shares, *inputs, *batch, *room;
} mixture;

/* Runs one expert on the tokens that chose it, so that its weights are read once, or never. */
static bool add_expert(tk_pass *pass, const mixture *m, size_t expert)
{
    const tk_hyperparameters *model = pass->model;
    size_t width = model->width, count = 0;
    for (size_t token = 0; token < pass->tokens; token++)
        if (m->shares[token * model->experts + expert] != 0)
            memcpy(m->batch + count++ * width, m->inputs + token * width, width * sizeof(float));
    if (count == 0) {
        uint64_t all = pass->roles[TK_ROLE_GATE].weight->size +
                       pass->roles[TK_ROLE_UP].weight->size +
                       pass->roles[TK_ROLE_DOWN].weight->size;
        return tk_work_advance(pass->work, all / pass->roles[TK_ROLE_UP].weight->dims[2],
                               pass->report);
    }
    if (!feed(pass, expert, m->batch, count, m->room))
        return false;
    for (size_t token = 0, next = 0; token < pass->tokens; token++) {
        float share = m->shares[token * model->experts + expert];
        if (share != 0)
            tk_add_scaled(pass->values + token * width, m->batch + next++ * width, share, width);
    }
    return true;
}

static bool mix_experts(tk_pass *pass)
{
    const tk_hyperparameters *model = pass->model;
    size_t tokens = pass->tokens, stream = tokens * model->width,
           inner = 2 * tokens * feed_width(model);
    float *room = tk_pass_room(pass, inner + 2 * stream + tokens * model->experts);
    if (!room)
        return false;
    mixture m = {room + inner + 2 * stream, room + inner + stream, room + inner, room};
    memcpy(m.inputs, pass->values, stream * sizeof(float));
    memset(pass->values, 0, stream * sizeof(float));
    if (!tk_pass_project(pass, TK_ROLE_ROUTER, 0, m.inputs, tokens, m.shares))
        return false;
    for (size_t token = 0; token < tokens; token++)
        route(model, m.shares + token * model->experts);
    for (size_t expert = 0; expert < model->experts; expert++)
        if (!add_expert(pass, &m, expert))
            return false;
    return true;
}

bool tk_pass_feed_forward(tk_pass *pass)
{
    if (pass->model->traits & TK_SPARSE)
        return mix_experts(pass);
    float *room = tk_pass_room(pass, 2 * pass->tokens * feed_width(pass->model));
    return room && feed(pass, 0, pass->values, pass->tokens, room);
}
