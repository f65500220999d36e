#include "infer/ffn/dense.h"

typedef struct activating {
    const tk_pass *pass;
    tk_gated inner;
} activating;

static bool activate_token(void *context, uint64_t token, unsigned worker, tk_report *report)
{
    (void)worker, (void)report;
    const activating *a = context;
    const tk_arithmetic *math = a->pass->math;
    size_t width = a->inner.width;
    float *gates = a->inner.gates + token * width;
    math->activate(a->pass->layer->ffn.activation, gates, a->inner.ups + token * width, width,
                   gates);
    return true;
}

bool tk_pass_activate(tk_pass *pass, tk_gated inner, const char *name)
{
    return tk_parallel(pass->work, pass->tokens, activate_token, &(activating){pass, inner},
                       pass->report) &&
           tk_pass_observe(pass, name, TK_ROLE_NONE, inner.gates, inner.width);
}

void tk_split_gated(const float *fused, size_t count, size_t width, tk_gated inner)
{
    tk_gather(inner.ups, fused + width, count, width, 2 * width);
    tk_gather(inner.gates, fused, count, width, 2 * width);
}

static bool activate_and_project(tk_pass *pass, tk_role down, tk_gated inner)
{
    return tk_pass_activate(pass, inner, "ffn_swiglu") &&
           tk_pass_normalize(pass, TK_ROLE_FFN_SUB_NORM, "ffn_sub_norm", inner.gates,
                             inner.width) &&
           tk_pass_project(pass, down, inner.gates, pass->values);
}

bool tk_pass_gated_ffn(tk_pass *pass, tk_role gate, tk_role up, tk_role down, tk_gated inner)
{
    return tk_pass_project(pass, gate, pass->values, inner.gates) &&
           tk_pass_project(pass, up, pass->values, inner.ups) &&
           activate_and_project(pass, down, inner);
}

static bool forward(tk_pass *pass)
{
    bool is_fused = pass->layer->ffn.is_fused;
    tk_gated inner = {.width = pass->layer->ffn.size};
    size_t count = pass->tokens * inner.width;
    if (!tk_pass_scratch(pass, (tk_scratch_array[]){{&inner.gates, is_fused ? 2 * count : count},
                                                    {&inner.ups, count},
                                                    {0}}))
        return false;
    if (!is_fused)
        return tk_pass_gated_ffn(pass, TK_ROLE_GATE, TK_ROLE_UP, TK_ROLE_DOWN, inner);
    if (!tk_pass_project(pass, TK_ROLE_GATE_UP, pass->values, inner.gates))
        return false;
    tk_split_gated(inner.gates, pass->tokens, inner.width, inner);
    return activate_and_project(pass, TK_ROLE_DOWN, inner);
}

static size_t token_floats(const tk_layer *layer, size_t width)
{
    (void)width;
    return (layer->ffn.is_fused ? 3 : 2) * layer->ffn.size;
}

const tk_sublayer tk_dense_ffn = {forward, token_floats};
