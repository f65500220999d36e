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
    tk_gated inner, shared;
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
    uint32_t *experts = tk_pass_room(pass, (2 * count + expert_count) * sizeof *experts);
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
    if (!tk_pass_project(pass, TK_ROLE_SHARED_ROUTER, pass->values, m->shared_weights) ||
        !tk_pass_project(pass, TK_ROLE_SHARED_GATE, pass->values, m->shared.gates) ||
        !tk_pass_project(pass, TK_ROLE_SHARED_UP, pass->values, m->shared.ups) ||
        !tk_pass_activate(pass, &m->shared, "ffn_swiglu") ||
        !tk_pass_project(pass, TK_ROLE_SHARED_DOWN, m->shared.results, pass->values) ||
        !tk_pass_keep(pass, TK_ROLE_SHARED_DOWN, pass->values, pass->tokens * width))
        return false;
    pass->math->sigmoid(m->shared_weights, NULL, pass->tokens, m->shared_weights);
    for (size_t token = 0; token < pass->tokens; token++)
        pass->math->add_scaled(m->sums + token * width, pass->values + token * width,
                               m->shared_weights[token], width);
    return tk_pass_observe(pass, "ffn_out", TK_ROLE_NONE, m->sums, width);
}

static size_t shared_width(const tk_ffn *ffn)
{
    return ffn->has_shared_expert ? ffn->shared_size : 0;
}

static bool mix(tk_pass *pass, mixture *m)
{
    const tk_ffn *ffn = &pass->layer->ffn;
    size_t tokens = pass->tokens, width = pass->model->width, choices = tokens * ffn->experts_used;
    *m = (mixture){pass,
                   {ffn->experts_used, choices},
                   .inner.width = ffn->experts_used * ffn->size,
                   .shared.width = shared_width(ffn)};
    bool ok = tk_pass_scratch(
                  pass, (tk_scratch_array[]){{&m->scores, tokens * ffn->experts},
                                             {&m->weights, choices},
                                             {&m->results, choices * tk_max(width, 2 * ffn->size)},
                                             {&m->sums, tokens * width},
                                             {&m->shared_weights, tokens},
                                             {&m->inner.gates, tokens * m->inner.width},
                                             {&m->inner.ups, tokens * m->inner.width},
                                             {&m->shared.gates, tokens * m->shared.width},
                                             {&m->shared.ups, tokens * m->shared.width},
                                             {0}}) &&
              run_router(pass, m) && project_gates_and_ups(pass, m) &&
              tk_pass_activate(pass, &m->inner, "ffn_moe_swiglu") &&
              tk_pass_project_experts(pass, TK_ROLE_DOWN, &m->routing, m->inner.results, choices,
                                      m->results) &&
              tk_parallel(pass->work, tokens, add_results, m, pass->report) &&
              tk_pass_observe(pass, "ffn_moe_out", TK_ROLE_NONE, m->sums, width) &&
              (!ffn->has_shared_expert || add_shared_expert(pass, m));
    if (ok)
        memcpy(pass->values, m->sums, tokens * width * sizeof(float));
    return ok;
}

static bool forward(tk_pass *pass)
{
    mixture m;
    return mix(pass, &m);
}

/* Replaces a token's results and its scores with their gradients, given that of its sum in `sums`.
 * Which experts are chosen has no gradient. */
static bool add_results_back(void *context, uint64_t token, unsigned worker, tk_report *report)
{
    (void)worker, (void)report;
    const mixture *m = context;
    const tk_arithmetic *math = m->pass->math;
    size_t width = m->pass->model->width, used = m->routing.used,
           count = m->pass->layer->ffn.experts;
    const float *dy = m->sums + token * width;
    float *scores = memset(m->scores + token * count, 0, count * sizeof *scores), mean = 0;
    for (size_t r = token * used; r < (token + 1) * used; r++) {
        float *result = m->results + r * width;
        mean += scores[m->routing.experts[r]] = m->weights[r] * math->dot(dy, result, width);
        math->scale(memcpy(result, dy, width * sizeof *dy), m->weights[r], width);
    }
    for (size_t r = token * used; r < (token + 1) * used; r++)
        scores[m->routing.experts[r]] -= m->weights[r] * mean;
    return true;
}

static bool experts_back(tk_pass *pass, const mixture *m, tk_role role, const float *dy)
{
    return dy && tk_pass_multiply_back(pass, role, &m->routing, pass->normalized, pass->tokens, dy,
                                       pass->input_gradient);
}

/* It overwrites the gradient in `sums`. */
static bool add_shared_expert_back(tk_pass *pass, const mixture *m)
{
    size_t width = pass->model->width;
    for (size_t token = 0; token < pass->tokens; token++) {
        float *dy = m->sums + token * width, share = m->shared_weights[token];
        m->shared_weights[token] =
            share * (1 - share) *
            pass->math->dot(dy, pass->kept[TK_ROLE_SHARED_DOWN] + token * width, width);
        pass->math->scale(dy, share, width);
    }
    float *inner = tk_pass_zeros(pass, pass->tokens * m->shared.width);
    return inner && tk_pass_project_back(pass, TK_ROLE_SHARED_ROUTER, m->shared_weights) &&
           tk_pass_multiply_back(pass, TK_ROLE_SHARED_DOWN, NULL, m->shared.results, pass->tokens,
                                 m->sums, inner) &&
           tk_pass_activate_back(pass, m->shared, inner) &&
           tk_pass_project_back(pass, TK_ROLE_SHARED_GATE, m->shared.gates) &&
           tk_pass_project_back(pass, TK_ROLE_SHARED_UP, m->shared.ups);
}

static bool backward(tk_pass *pass)
{
    const tk_ffn *ffn = &pass->layer->ffn;
    mixture m;
    float *inner;
    return mix(pass, &m) && (m.sums = tk_pass_result_gradient(pass)) &&
           tk_parallel(pass->work, pass->tokens, add_results_back, &m, pass->report) &&
           tk_pass_project_back(pass, TK_ROLE_ROUTER, m.scores) &&
           (inner = tk_pass_zeros(pass, pass->tokens * m.inner.width)) &&
           tk_pass_multiply_back(pass, TK_ROLE_DOWN, &m.routing, m.inner.results, m.routing.count,
                                 m.results, inner) &&
           tk_pass_activate_back(pass, m.inner, inner) &&
           (ffn->is_fused ? experts_back(pass, &m, TK_ROLE_GATE_UP,
                                         tk_join_gated(pass, m.routing.count, ffn->size, m.inner))
                          : experts_back(pass, &m, TK_ROLE_GATE, m.inner.gates) &&
                                experts_back(pass, &m, TK_ROLE_UP, m.inner.ups)) &&
           (!ffn->has_shared_expert || add_shared_expert_back(pass, &m));
}

static size_t token_floats(const tk_layer *layer, size_t width)
{
    const tk_ffn *ffn = &layer->ffn;
    return 2 * shared_width(ffn) + ffn->experts_used * (2 * ffn->size + width) + ffn->experts;
}

const tk_sublayer tk_experts_ffn = {forward, backward, token_floats};
