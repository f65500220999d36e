/* A mixture of experts. The router scores every expert for each token, which goes to the best few;
 * their results are added with the softmax of those scores as weights. A shared expert, if there is
 * one, takes every token, and is weighted by the sigmoid of a score of its own. */
#include "infer/ffn/dense.h"

#include <math.h>

typedef struct mixture {
    tk_pass *pass;
    tk_routing routing;
    float *scores;            /* by token and expert */
    float *weights, *results; /* by choice */
    float *sums, *shared_weights;
    tk_gated inner;
} mixture;

/* Gives a token its best experts, and weights for them that add up to 1. */
static void choose_experts(const mixture *m, size_t token, uint32_t *experts)
{
    size_t count = m->pass->layer->ffn.experts, used = m->routing.used;
    float *scores = m->scores + token * count, *weights = m->weights + token * used;
    for (size_t slot = 0; slot < used; slot++) {
        uint32_t best = 0;
        for (uint32_t e = 1; e < count; e++)
            best = scores[e] > scores[best] ? e : best;
        experts[token * used + slot] = best;
        weights[slot] = scores[best];
        scores[best] = -INFINITY;
    }
    m->pass->math->softmax(weights, used, 1);
}

static bool run_router(tk_pass *pass, mixture *m)
{
    size_t count = m->routing.count, expert_count = pass->layer->ffn.experts;
    uint32_t *experts =
        tk_arena_alloc(&pass->vectors, 2 * count + expert_count, sizeof *experts, pass->report);
    if (!experts || !tk_pass_project(pass, TK_ROLE_ROUTER, pass->values, m->scores))
        return false;
    uint32_t *next = experts + count,
             *first = memset(next + count, 0xFF, expert_count * sizeof *first);
    for (size_t token = 0; token < pass->tokens; token++)
        choose_experts(m, token, experts);
    for (size_t r = count; r-- > 0;) {
        next[r] = first[experts[r]];
        first[experts[r]] = (uint32_t)r;
    }
    m->routing = (tk_routing){m->routing.used, count, experts, first, next};
    return true;
}

/* A fused matrix gives the gates, then the ups. */
static bool project_gates_and_ups(tk_pass *pass, mixture *m)
{
    const tk_gated *g = &m->inner;
    size_t width = pass->layer->ffn.size, tokens = pass->tokens;
    if (!pass->layer->ffn.is_fused)
        return tk_pass_project_experts(pass, TK_ROLE_GATE, &m->routing, pass->values, tokens,
                                       g->gates) &&
               tk_pass_project_experts(pass, TK_ROLE_UP, &m->routing, pass->values, tokens, g->ups);
    if (!tk_pass_project_experts(pass, TK_ROLE_GATE_UP, &m->routing, pass->values, tokens,
                                 m->results))
        return false;
    tk_split_gated(m->results, m->routing.count, width, *g);
    return true;
}

static bool add_results(void *context, uint64_t token, unsigned worker, tk_report *report)
{
    (void)worker, (void)report;
    const mixture *m = context;
    size_t width = m->pass->model->width, used = m->routing.used;
    float *sum = memset(m->sums + token * width, 0, width * sizeof *sum);
    for (size_t r = token * used; r < (token + 1) * used; r++)
        m->pass->math->add_scaled(sum, m->results + r * width, m->weights[r], width);
    return true;
}

static bool add_shared_expert(tk_pass *pass, mixture *m)
{
    size_t width = pass->model->width;
    m->inner.width = pass->layer->ffn.shared_size;
    if (!tk_pass_project(pass, TK_ROLE_SHARED_ROUTER, pass->values, m->shared_weights) ||
        !tk_pass_gated_ffn(pass, TK_ROLE_SHARED_GATE, TK_ROLE_SHARED_UP, TK_ROLE_SHARED_DOWN,
                           m->inner))
        return false;
    pass->math->sigmoid(m->shared_weights, NULL, pass->tokens, m->shared_weights);
    for (size_t token = 0; token < pass->tokens; token++)
        pass->math->add_scaled(m->sums + token * width, pass->values + token * width,
                               m->shared_weights[token], width);
    return tk_pass_observe(pass, "ffn_out", TK_ROLE_NONE, m->sums, width);
}

static size_t inner_floats(const tk_ffn *ffn)
{
    return tk_max(ffn->experts_used * ffn->size, ffn->has_shared_expert ? ffn->shared_size : 0);
}

static bool forward(tk_pass *pass)
{
    const tk_ffn *ffn = &pass->layer->ffn;
    size_t tokens = pass->tokens, width = pass->model->width, choices = tokens * ffn->experts_used;
    mixture m = {pass, {ffn->experts_used, choices}, .inner.width = ffn->experts_used * ffn->size};
    bool ok = tk_pass_scratch(
                  pass, (tk_scratch_array[]){{&m.scores, tokens * ffn->experts},
                                             {&m.weights, choices},
                                             {&m.results, choices * tk_max(width, 2 * ffn->size)},
                                             {&m.sums, tokens * width},
                                             {&m.shared_weights, tokens},
                                             {&m.inner.gates, tokens * inner_floats(ffn)},
                                             {&m.inner.ups, tokens * inner_floats(ffn)},
                                             {0}}) &&
              run_router(pass, &m) && project_gates_and_ups(pass, &m) &&
              tk_pass_activate(pass, m.inner, "ffn_moe_swiglu") &&
              tk_pass_project_experts(pass, TK_ROLE_DOWN, &m.routing, m.inner.gates, choices,
                                      m.results) &&
              tk_parallel(pass->work, tokens, add_results, &m, pass->report) &&
              tk_pass_observe(pass, "ffn_moe_out", TK_ROLE_NONE, m.sums, width) &&
              (!ffn->has_shared_expert || add_shared_expert(pass, &m));
    if (ok)
        memcpy(pass->values, m.sums, tokens * width * sizeof(float));
    return ok;
}

static size_t token_floats(const tk_layer *layer, size_t width)
{
    return 2 * inner_floats(&layer->ffn) + layer->ffn.experts_used * width + layer->ffn.experts;
}

const tk_sublayer tk_experts_ffn = {forward, token_floats};
