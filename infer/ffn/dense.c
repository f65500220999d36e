#include "infer/ffn/dense.h"

typedef struct activating {
    const tk_pass *pass;
    tk_gated inner;
    const float *dy; /* in a backward step */
} activating;

static bool activate_token(void *context, uint64_t token, unsigned worker, tk_report *report)
{
    (void)worker, (void)report;
    const activating *a = context;
    tk_activation f = a->pass->layer->ffn.activation;
    size_t width = a->inner.width, at = token * width;
    if (a->dy)
        a->pass->math->activate_back(f, a->dy + at, width, a->inner.gates + at, a->inner.ups + at);
    else
        a->pass->math->activate(f, a->inner.gates + at, a->inner.ups + at, width,
                                a->inner.results + at);
    return true;
}

bool tk_pass_activate(tk_pass *pass, tk_gated *inner, const char *name)
{
    inner->results = pass->is_backward
                         ? tk_pass_room(pass, pass->tokens * inner->width * sizeof(float))
                         : inner->gates;
    return inner->results &&
           tk_parallel(pass->work, pass->tokens, activate_token, &(activating){pass, *inner},
                       pass->report) &&
           tk_pass_observe(pass, name, TK_ROLE_NONE, inner->results, inner->width);
}

bool tk_pass_activate_back(tk_pass *pass, tk_gated inner, const float *dy)
{
    return tk_parallel(pass->work, pass->tokens, activate_token, &(activating){pass, inner, dy},
                       pass->report);
}

void tk_split_gated(const float *fused, size_t count, size_t width, tk_gated inner)
{
    tk_gather(inner.ups, fused + width, count, width, 2 * width);
    tk_gather(inner.gates, fused, count, width, 2 * width);
}

float *tk_join_gated(tk_pass *pass, size_t count, size_t width, tk_gated inner)
{
    float *fused = tk_pass_zeros(pass, 2 * count * width);
    if (fused) {
        tk_scatter(fused, inner.gates, count, width, 2 * width);
        tk_scatter(fused + width, inner.ups, count, width, 2 * width);
    }
    return fused;
}

static bool project(tk_pass *pass, tk_gated inner)
{
    if (!pass->layer->ffn.is_fused)
        return tk_pass_project(pass, TK_ROLE_GATE, pass->values, inner.gates) &&
               tk_pass_project(pass, TK_ROLE_UP, pass->values, inner.ups);
    if (!tk_pass_project(pass, TK_ROLE_GATE_UP, pass->values, inner.gates))
        return false;
    tk_split_gated(inner.gates, pass->tokens, inner.width, inner);
    return true;
}

/* All but the last projection. */
static bool expand(tk_pass *pass, tk_gated *inner)
{
    *inner = (tk_gated){.width = pass->layer->ffn.size};
    size_t count = pass->tokens * inner->width;
    return tk_pass_scratch(
               pass,
               (tk_scratch_array[]){{&inner->gates, pass->layer->ffn.is_fused ? 2 * count : count},
                                    {&inner->ups, count},
                                    {0}}) &&
           project(pass, *inner) && tk_pass_activate(pass, inner, "ffn_swiglu") &&
           tk_pass_normalize(pass, TK_ROLE_FFN_SUB_NORM, "ffn_sub_norm", inner->results,
                             inner->width);
}

static bool forward(tk_pass *pass)
{
    tk_gated inner;
    return expand(pass, &inner) && tk_pass_project(pass, TK_ROLE_DOWN, inner.results, pass->values);
}

static bool backward(tk_pass *pass)
{
    tk_gated inner;
    float *dy = expand(pass, &inner) ? tk_pass_last_back(pass, TK_ROLE_DOWN, inner.results) : NULL;
    if (!dy || !tk_pass_normalize_back(pass, TK_ROLE_FFN_SUB_NORM, dy, inner.width) ||
        !tk_pass_activate_back(pass, inner, dy))
        return false;
    if (!pass->layer->ffn.is_fused)
        return tk_pass_project_back(pass, TK_ROLE_GATE, inner.gates) &&
               tk_pass_project_back(pass, TK_ROLE_UP, inner.ups);
    dy = tk_join_gated(pass, pass->tokens, inner.width, inner);
    return dy && tk_pass_project_back(pass, TK_ROLE_GATE_UP, dy);
}

static size_t token_floats(const tk_layer *layer, size_t width)
{
    (void)width;
    return (layer->ffn.is_fused ? 3 : 2) * layer->ffn.size;
}

const tk_sublayer tk_dense_ffn = {forward, backward, token_floats};
