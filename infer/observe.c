/* The names of a pass's values. They are llama.cpp's, but for some that it does not tell apart. */
#include "infer/steps.h"

/* With a bias, the product and the sum may each have another name. */
typedef struct product_names {
    const char *name, *before_bias, *after_bias;
} product_names;

static const product_names products[TK_ROLE_COUNT] = {
    [TK_ROLE_QUERY] = {"Qcur_full", NULL, "Qcur_b"},
    [TK_ROLE_KEY] = {"Kcur_full", NULL, "Kcur_b"},
    [TK_ROLE_VALUE] = {"Vcur", "Vcur_full"},
    [TK_ROLE_QKV] = {"wqkv", NULL, "wqkv_b"},
    [TK_ROLE_ATTENTION_OUT] = {"attn_out", "kqv_wo"},
    [TK_ROLE_DELTA_QKV] = {"linear_attn_qkv_mixed"},
    [TK_ROLE_DELTA_GATE] = {"z"},
    [TK_ROLE_DELTA_ALPHA] = {"alpha", NULL, "alpha_b"},
    [TK_ROLE_DELTA_BETA] = {"beta"},
    [TK_ROLE_DELTA_QKVZ] = {"linear_attn_mixed_qkvz"},
    [TK_ROLE_DELTA_BETA_ALPHA] = {"linear_attn_mixed_ba"},
    [TK_ROLE_DELTA_OUT] = {"linear_attn_out"},
    [TK_ROLE_CONV_IN] = {"conv_in"},
    [TK_ROLE_CONV_OUT] = {"conv_out"},
    [TK_ROLE_ROUTER] = {"ffn_moe_logits", NULL, "ffn_moe_logits_biased"},
    [TK_ROLE_GATE_UP] = {"ffn_up"},
    [TK_ROLE_GATE] = {"ffn_gate", NULL, "ffn_gate_b"},
    [TK_ROLE_UP] = {"ffn_up", NULL, "ffn_up_b"},
    [TK_ROLE_DOWN] = {"ffn_out", "ffn_down"},
    [TK_ROLE_SHARED_ROUTER] = {"shared_expert_gate"},
    [TK_ROLE_SHARED_GATE] = {"ffn_gate"},
    [TK_ROLE_SHARED_UP] = {"ffn_up"},
    [TK_ROLE_SHARED_DOWN] = {"ffn_shexp"},
};

static const product_names expert_products[TK_ROLE_COUNT] = {
    [TK_ROLE_GATE] = {"ffn_moe_gate", NULL, "ffn_moe_gate_biased"},
    [TK_ROLE_UP] = {"ffn_moe_up", NULL, "ffn_moe_up_biased"},
    [TK_ROLE_DOWN] = {"ffn_moe_down", NULL, "ffn_moe_down_biased"},
    [TK_ROLE_GATE_UP] = {"ffn_moe_gate_up"},
};

static bool observe(const tk_pass *pass, const char *name, const tk_tensor *source,
                    const float *values, size_t width)
{
    const tk_observer *observer = &pass->options.observer;
    if (!observer->value || pass->is_backward)
        return true;
    for (const char *const(*pair)[2] = pass->layer->value_names; pair && (*pair)[0]; pair++)
        name = strcmp(name, (*pair)[0]) == 0 ? (*pair)[1] : name;
    const tk_observed observed = {
        name, pass->layer->index, source, {values, width, pass->tokens, {1, 1}}};
    return observer->value(observer->context, &observed, pass->report);
}

bool tk_pass_observe(const tk_pass *pass, const char *name, tk_role role, const float *values,
                     size_t width)
{
    const tk_tensor *own = pass->roles[role].weight;
    return observe(pass, name, own ? own : pass->network->ends.roles[role].weight, values, width);
}

bool tk_pass_observe_product(const tk_pass *pass, tk_role role, bool has_bias, const float *values,
                             size_t width)
{
    tk_role_tensors linear = pass->roles[role];
    bool is_expert = pass->layer->ffn.kind == TK_FFN_EXPERTS && expert_products[role].name;
    const product_names *names = is_expert ? &expert_products[role] : &products[role];
    const char *name = has_bias ? names->after_bias : linear.bias ? names->before_bias : NULL;
    return observe(pass, name ? name : names->name, has_bias ? linear.bias : linear.weight, values,
                   width);
}
