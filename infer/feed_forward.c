/* The feed-forward, down(f(gate x) ⊙ up x): one for all tokens, or a mixture of experts. */
#include "infer/layer.h"

#include <math.h>

typedef struct gating {
    const tk_pass *pass;
    float *gates; /* which become the results */
    float *ups;
    size_t width; /* for each token */
} gating;

static bool gate_token(void *context, uint64_t token, unsigned worker, tk_report *report)
{
    (void)worker, (void)report;
    const gating *g = context;
    const tk_arithmetic *math = g->pass->math;
    float *gates = g->gates + token * g->width;
    (g->pass->model->architecture->activation == TK_SILU ? math->silu : math->squared_relu)(
        gates, g->ups + token * g->width, g->width, gates);
    return true;
}

static bool apply_gates(tk_pass *pass, gating *g, const char *name)
{
    return tk_parallel(pass->work, pass->tokens, gate_token, g, pass->report) &&
           tk_pass_show(pass, name, TK_ROLE_NONE, g->gates, g->width);
}

/* The roles of up and down follow that of the gate. */
static bool feed(tk_pass *pass, tk_role gate, gating *g)
{
    return tk_pass_project(pass, gate, pass->values, g->gates) &&
           tk_pass_project(pass, gate + 1, pass->values, g->ups) &&
           apply_gates(pass, g, "ffn_swiglu") &&
           tk_pass_normalize(pass, TK_ROLE_FEED_SUB_NORM, "ffn_sub_norm", g->gates, g->width) &&
           tk_pass_project(pass, gate + 2, g->gates, pass->values);
}

typedef struct mixture {
    tk_pass *pass;
    tk_routes routes;
    float *scores;           /* by token and expert */
    float *shares, *results; /* by route */
    float *sums, *shared_shares;
    gating gating;
} mixture;

/* Gives a token its best experts, and shares for them that add up to 1. */
static void choose_experts(const mixture *m, size_t token, uint32_t *experts)
{
    size_t count = m->pass->model->experts, used = m->routes.used;
    float *scores = m->scores + token * count, *shares = m->shares + token * used;
    for (size_t slot = 0; slot < used; slot++) {
        uint32_t best = 0;
        for (uint32_t e = 1; e < count; e++)
            best = scores[e] > scores[best] ? e : best;
        experts[token * used + slot] = best;
        shares[slot] = scores[best];
        scores[best] = -INFINITY;
    }
    m->pass->math->softmax(shares, used, 1);
}

static bool route(tk_pass *pass, mixture *m)
{
    size_t count = m->routes.count, choices = pass->model->experts;
    uint32_t *experts =
        tk_arena_alloc(&pass->vectors, 2 * count + choices, sizeof *experts, pass->report);
    if (!experts || !tk_pass_project(pass, TK_ROLE_ROUTER, pass->values, m->scores))
        return false;
    uint32_t *next = experts + count, *first = memset(next + count, 0xFF, choices * sizeof *first);
    for (size_t token = 0; token < pass->tokens; token++)
        choose_experts(m, token, experts);
    for (size_t r = count; r-- > 0;) {
        next[r] = first[experts[r]];
        first[experts[r]] = (uint32_t)r;
    }
    m->routes = (tk_routes){m->routes.used, count, experts, first, next};
    return true;
}

/* A joint matrix gives the gates, then the ups. */
static bool enter_experts(tk_pass *pass, mixture *m)
{
    const gating *g = &m->gating;
    size_t width = pass->model->expert_feed, tokens = pass->tokens;
    if (!pass->roles[TK_ROLE_GATE_UP].weight)
        return tk_pass_project_experts(pass, TK_ROLE_GATE, &m->routes, pass->values, tokens,
                                       g->gates) &&
               tk_pass_project_experts(pass, TK_ROLE_UP, &m->routes, pass->values, tokens, g->ups);
    if (!tk_pass_project_experts(pass, TK_ROLE_GATE_UP, &m->routes, pass->values, tokens,
                                 m->results))
        return false;
    tk_gather(g->gates, m->results, m->routes.count, width, 2 * width);
    tk_gather(g->ups, m->results + width, m->routes.count, width, 2 * width);
    return true;
}

static bool add_results(void *context, uint64_t token, unsigned worker, tk_report *report)
{
    (void)worker, (void)report;
    const mixture *m = context;
    size_t width = m->pass->model->width, used = m->routes.used;
    float *sum = memset(m->sums + token * width, 0, width * sizeof *sum);
    for (size_t r = token * used; r < (token + 1) * used; r++)
        m->pass->math->add_scaled(sum, m->results + r * width, m->shares[r], width);
    return true;
}

static bool add_shared_expert(tk_pass *pass, mixture *m)
{
    size_t width = pass->model->width;
    m->gating.width = pass->model->shared_feed;
    if (!tk_pass_project(pass, TK_ROLE_SHARED_ROUTER, pass->values, m->shared_shares) ||
        !feed(pass, TK_ROLE_SHARED_GATE, &m->gating))
        return false;
    pass->math->sigmoid(m->shared_shares, NULL, pass->tokens, m->shared_shares);
    for (size_t token = 0; token < pass->tokens; token++)
        pass->math->add_scaled(m->sums + token * width, pass->values + token * width,
                               m->shared_shares[token], width);
    return tk_pass_show(pass, "ffn_out", TK_ROLE_NONE, m->sums, width);
}

static bool mix_experts(tk_pass *pass)
{
    const tk_hyperparameters *model = pass->model;
    size_t tokens = pass->tokens, used = model->experts_used, routes = tokens * used;
    bool has_shared = model->traits & TK_SHARED_EXPERT;
    mixture m = {pass, {used, routes}, .gating = {pass, .width = used * model->expert_feed}};
    size_t inner = tokens * tk_max(m.gating.width, has_shared ? model->shared_feed : 0);
    size_t results = routes * tk_max(model->width, 2 * model->expert_feed);
    bool ok =
        tk_pass_claim(pass, (tk_claim[]){{&m.scores, tokens * model->experts},
                                         {&m.shares, routes},
                                         {&m.results, results},
                                         {&m.sums, tokens * model->width},
                                         {&m.shared_shares, tokens},
                                         {&m.gating.gates, inner},
                                         {&m.gating.ups, inner},
                                         {0}}) &&
        route(pass, &m) && enter_experts(pass, &m) &&
        apply_gates(pass, &m.gating, "ffn_moe_swiglu") &&
        tk_pass_project_experts(pass, TK_ROLE_DOWN, &m.routes, m.gating.gates, routes, m.results) &&
        tk_parallel(pass->work, tokens, add_results, &m, pass->report) &&
        tk_pass_show(pass, "ffn_moe_out", TK_ROLE_NONE, m.sums, model->width) &&
        (!has_shared || add_shared_expert(pass, &m));
    if (ok)
        memcpy(pass->values, m.sums, tokens * model->width * sizeof(float));
    return ok;
}

bool tk_pass_feed_forward(tk_pass *pass)
{
    if (pass->model->traits & TK_SPARSE)
        return mix_experts(pass);
    gating g = {pass, .width = pass->model->feed};
    size_t inner = pass->tokens * g.width;
    return tk_pass_claim(pass, (tk_claim[]){{&g.gates, inner}, {&g.ups, inner}, {0}}) &&
           feed(pass, TK_ROLE_GATE, &g);
}
