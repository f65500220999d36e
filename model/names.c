#include "model/names.h"

#include "core/bytes.h"
#include "model/tensors.h"

#include <inttypes.h>
#include <stdlib.h>

const char *tk_name_in_layer(const char *name, uint64_t *layer)
{
    if (!tk_starts_with(name, "blk."))
        return NULL;
    const char *digits = name + strlen("blk.");
    size_t length = strspn(digits, "0123456789");
    if (length == 0 || length > 9 || digits[length] != '.')
        return NULL;
    *layer = strtoull(digits, NULL, 10);
    return digits + length + 1;
}

tk_label tk_name_for_layer(uint64_t layer, const char *rest)
{
    return tk_label_format("blk.%" PRIu64 ".%s", layer, rest);
}

static bool holds_any(const char *name, const char *const *parts, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (strstr(name, parts[i]))
            return true;
    return false;
}

/* "conv" also starts the names of plain matrices, such as shortconv.in_proj and convnext.0.pw1. */
static bool is_convolution(const char *name)
{
    static const char *const parts[] = {".conv.", "conv1", "conv2", "conv_dw", "norm_conv", ".dw."};
    return holds_any(name, parts, TK_COUNT(parts));
}

/* ffn_norm_ada_up and its kin are the matrices that make a norm's gains. */
static bool is_norm(const char *name)
{
    return strstr(name, "norm") && !strstr(name, "norm_ada_");
}

bool tk_name_is_lookup(const char *name)
{
    static const char *const tables[] = {"token_embd.", "position_embd.", "pos_embd.",
                                         "token_types.", "embed_tokens."};
    tk_use use = tk_name_about(name).use;
    return use ? use == TK_USE_LOOKUP : holds_any(name, tables, TK_COUNT(tables));
}

bool tk_name_is_elementwise(const char *name)
{

    tk_use use = tk_name_about(name).use;
    return use ? tk_use_is_elementwise(use)
               : is_norm(name) || strstr(name, ".bias") || is_convolution(name);
}

bool tk_tensor_is_quantizable(const tk_tensor *tensor)
{
    static const char *const delicate[] = {
        "ffn_gate_inp",     "ffn_gate_tid2eid",
        "engram_gate",      "ssm_alpha",
        "ssm_beta",         "ssm_ba.",
        "position_embd",    "pos_embd",
        "token_types",      "patch_embd",
        "patch_merger",     "attn_rel_b",
        "rel_pos",          "altup",
        "laurel",           "per_layer_model_proj",
        "indexer.k_proj",   "indexer.q_proj",
        "sam.neck.",        "sam.net_",
        "a.gen.wav.quant.", "a.rvq.codebook",
        "mm.a.code_embd",   "time_mix_first",
        "time_mix_lerp",    "time_mix_decay",
        "time_mix_w0",      "time_mix_w1",
        "time_mix_w2",      "time_mix_v0",
        "time_mix_v1",      "time_mix_v2",
        "time_mix_a0",      "time_mix_a1",
        "time_mix_a2",      "time_mix_g1",
        "time_mix_g2",      "mm.input_projection",
    };
    if (tensor->rank < 2 || tensor->count == 0 ||
        tk_type_about(tensor->type)->class == TK_CLASS_OTHER)
        return false;
    tk_use use = tk_name_about(tensor->name).use;
    return use ? !tk_use_is_elementwise(use) && use != TK_USE_DELICATE
               : tk_ends_with(tensor->name, "weight") && !tk_name_is_elementwise(tensor->name) &&
                     !holds_any(tensor->name, delicate, TK_COUNT(delicate));
}
