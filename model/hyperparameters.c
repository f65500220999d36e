#include "model/hyperparameters.h"

#include "gguf/names.h"
#include "model/names.h"

#include <math.h>
#include <string.h>

/* clang-format off */
static const tk_parameter_info parameters[TK_PARAMETER_COUNT] = {
    [TK_PARAMETER_LAYERS]             = {"block_count",                          TK_TAKES_SIZE,      TK_ALWAYS,                TK_ALWAYS},
    [TK_PARAMETER_CONTEXT]            = {"context_length",                       TK_TAKES_COUNT,     TK_ALWAYS,                TK_ALWAYS},
    [TK_PARAMETER_WIDTH]              = {"embedding_length",                     TK_TAKES_SIZE,      TK_ALWAYS,                TK_ALWAYS},
    [TK_PARAMETER_FEED]               = {"feed_forward_length",                  TK_TAKES_PER_LAYER, TK_ALWAYS,                TK_DENSE},
    [TK_PARAMETER_HEADS]              = {"attention.head_count",                 TK_TAKES_HEADS,     TK_ALWAYS,                TK_ALWAYS},
    [TK_PARAMETER_KV_HEADS]           = {"attention.head_count_kv",              TK_TAKES_HEADS,     TK_ALWAYS,                TK_NEVER},
    [TK_PARAMETER_KEY_SIZE]           = {"attention.key_length",                 TK_TAKES_SIZE,      TK_ALWAYS,                TK_NEVER},
    [TK_PARAMETER_VALUE_SIZE]         = {"attention.value_length",               TK_TAKES_SIZE,      TK_ALWAYS,                TK_NEVER},
    [TK_PARAMETER_EPSILON]            = {"attention.layer_norm_rms_epsilon",     TK_TAKES_REAL,      TK_ALWAYS,                TK_ALWAYS},
    [TK_PARAMETER_ROPE_SIZE]          = {"rope.dimension_count",                 TK_TAKES_COUNT,     TK_ALWAYS,                TK_NEVER},
    [TK_PARAMETER_ROPE_BASE]          = {"rope.freq_base",                       TK_TAKES_REAL,      TK_ALWAYS,                TK_NEVER},
    [TK_PARAMETER_ROPE_SECTIONS]      = {"rope.dimension_sections",              TK_TAKES_SECTIONS,  TK_ROPE_SECTIONS,         TK_ALWAYS},
    [TK_PARAMETER_MTP_LAYERS]         = {"nextn_predict_layers",                 TK_TAKES_COUNT,     TK_COUNTS_MTP,            TK_NEVER},
    [TK_PARAMETER_EXPERTS]            = {"expert_count",                         TK_TAKES_COUNT,     TK_ALWAYS,                TK_SPARSE},
    [TK_PARAMETER_EXPERTS_USED]       = {"expert_used_count",                    TK_TAKES_PER_LAYER, TK_ALWAYS,                TK_SPARSE},
    [TK_PARAMETER_EXPERT_FEED]        = {"expert_feed_forward_length",           TK_TAKES_PER_LAYER, TK_EXPERT_LENGTH,         TK_NEVER},
    [TK_PARAMETER_SHARED_FEED]        = {"expert_shared_feed_forward_length",    TK_TAKES_COUNT,     TK_SHARED_EXPERT,         TK_NEVER},
    [TK_PARAMETER_DELTA_TAPS]         = {"ssm.conv_kernel",                      TK_TAKES_SIZE,      TK_HYBRID,                TK_ALWAYS},
    [TK_PARAMETER_DELTA_WIDTH]        = {"ssm.inner_size",                       TK_TAKES_SIZE,      TK_HYBRID,                TK_ALWAYS},
    [TK_PARAMETER_DELTA_SIZE]         = {"ssm.state_size",                       TK_TAKES_SIZE,      TK_HYBRID,                TK_ALWAYS},
    [TK_PARAMETER_DELTA_VALUE_HEADS]  = {"ssm.time_step_rank",                   TK_TAKES_SIZE,      TK_HYBRID,                TK_ALWAYS},
    [TK_PARAMETER_DELTA_KEY_HEADS]    = {"ssm.group_count",                      TK_TAKES_SIZE,      TK_HYBRID,                TK_ALWAYS},
    [TK_PARAMETER_ATTENTION_INTERVAL] = {"full_attention_interval",              TK_TAKES_SIZE,      TK_HYBRID,                TK_NEVER},
    [TK_PARAMETER_DELTA_LAYERS]       = {"attention.recurrent_layers",           TK_TAKES_PER_LAYER, TK_HYBRID | TK_NEW_BUILD, TK_NEVER},
    [TK_PARAMETER_CAUSAL]             = {"attention.causal",                     TK_TAKES_FLAG,      TK_ALWAYS,                TK_NEVER},
    [TK_PARAMETER_ROPE_SCALING]       = {"rope.scaling.type",                    TK_TAKES_TEXT,      TK_ALWAYS,                TK_NEVER, "none linear yarn longrope "},
    [TK_PARAMETER_ROPE_STRETCH]       = {"rope.scaling.factor",                  TK_TAKES_REAL,      TK_ALWAYS,                TK_NEVER},
    [TK_PARAMETER_ROPE_OLD_STRETCH]   = {"rope.scale_linear",                    TK_TAKES_REAL,      TK_ALWAYS,                TK_NEVER},
    [TK_PARAMETER_ROPE_GAIN]          = {"rope.scaling.attn_factor",             TK_TAKES_REAL,      TK_ALWAYS,                TK_NEVER},
    [TK_PARAMETER_ROPE_CONTEXT]       = {"rope.scaling.original_context_length", TK_TAKES_COUNT,     TK_ALWAYS,                TK_NEVER},
    [TK_PARAMETER_EXPERT_GROUPS]      = {"expert_group_count",                   TK_TAKES_COUNT,     TK_ALWAYS,                TK_NEVER},
    [TK_PARAMETER_EXPERT_GROUPS_USED] = {"expert_group_used_count",              TK_TAKES_COUNT,     TK_ALWAYS,                TK_NEVER},
    [TK_PARAMETER_VOCABULARY]         = {"vocab_size",                           TK_TAKES_COUNT,     TK_SIZED_BY_VOCABULARY,   TK_NEVER},
    [TK_PARAMETER_SECTION_ORDER]      = {"rope.section_order",                   TK_TAKES_TEXT,      TK_NEW_BUILD,             TK_NEVER, "tyxz zyxt "},
    [TK_PARAMETER_OUTPUT_WIDTH]       = {"embedding_length_out",                 TK_TAKES_COUNT,     TK_ALWAYS,                TK_NEVER},
    [TK_PARAMETER_WINDOW_KEY_SIZE]    = {"attention.key_length_swa",             TK_TAKES_COUNT,     TK_ALWAYS,                TK_NEVER},
    [TK_PARAMETER_WINDOW_VALUE_SIZE]  = {"attention.value_length_swa",           TK_TAKES_COUNT,     TK_ALWAYS,                TK_NEVER},
    [TK_PARAMETER_WINDOW_ROPE_SIZE]   = {"rope.dimension_count_swa",             TK_TAKES_COUNT,     TK_ALWAYS,                TK_NEVER},
    [TK_PARAMETER_ROPE_TUNED]         = {"rope.scaling.finetuned",               TK_TAKES_FLAG,      TK_ALWAYS,                TK_NEVER},
    [TK_PARAMETER_ROPE_ALPHA]         = {"rope.scaling.alpha",                   TK_TAKES_REAL,      TK_ALWAYS,                TK_NEVER},
    [TK_PARAMETER_POOLING]            = {"pooling_type",                         TK_TAKES_COUNT,     TK_ALWAYS,                TK_NEVER},
    [TK_PARAMETER_LABELS]             = {"classifier.output_labels",             TK_TAKES_TEXTS,     TK_ALWAYS,                TK_NEVER},
    [TK_PARAMETER_LABEL_POOLING]      = {"classifier.pooling_type",              TK_TAKES_COUNT,     TK_NEW_BUILD,             TK_NEVER},
    [TK_PARAMETER_LABEL_ACTIVATION]   = {"classifier.activation",                TK_TAKES_TEXT,      TK_NEW_BUILD,             TK_NEVER, "gelu silu tanh "},
    [TK_PARAMETER_DECISIONS]          = {"decision.labels",                      TK_TAKES_TEXTS,     TK_NEW_BUILD,             TK_NEVER},
};
/* clang-format on */

const tk_parameter_info *tk_parameter_about(tk_parameter parameter)
{
    return &parameters[parameter];
}

tk_parameter tk_parameter_named(const char *suffix)
{
    tk_parameter parameter = 0;
    while (parameter < TK_PARAMETER_COUNT && strcmp(parameters[parameter].suffix, suffix) != 0)
        parameter++;
    return parameter;
}

tk_label tk_parameter_key(const tk_header *header, tk_parameter parameter)
{
    return tk_arch_key(header, parameters[parameter].suffix);
}

const tk_value *tk_parameter_value(const tk_header *header, tk_parameter parameter)
{
    return tk_header_get_arch(header, parameters[parameter].suffix);
}

uint64_t tk_parameter_at(const tk_header *header, tk_parameter parameter, uint64_t layer)
{
    const tk_value *value = tk_parameter_value(header, parameter);
    uint64_t size = 0;
    if (!value || value->type != TK_VALUE_ARRAY)
        return tk_value_uint(value, &size) ? size : 0;
    size_t width = tk_value_type_width(value->item_type);
    if (parameters[parameter].form < TK_TAKES_PER_LAYER || width == 0 || layer >= value->count)
        return 0;
    tk_value item = {value->item_type, .data = value->data + layer * width, .size = width};
    return tk_value_uint(&item, &size) ? size : tk_value_is_true(&item);
}

static uint64_t size_of(const tk_header *header, tk_parameter parameter, uint64_t fallback)
{
    return tk_parameter_value(header, parameter) ? tk_parameter_at(header, parameter, 0) : fallback;
}

static double real_of(const tk_header *header, tk_parameter parameter, double fallback)
{
    const tk_value *value = tk_parameter_value(header, parameter);
    double number = value ? NAN : fallback;
    tk_value_real(value, &number);
    return number;
}

static tk_rope read_rope(const tk_header *h, const tk_hyperparameters *m)
{
    const tk_value *type = tk_parameter_value(h, TK_PARAMETER_ROPE_SCALING);
    bool is_off = tk_value_is_text(type, "none");
    double stretch =
        real_of(h, TK_PARAMETER_ROPE_STRETCH, real_of(h, TK_PARAMETER_ROPE_OLD_STRETCH, 0));
    return (tk_rope){
        .size = size_of(h, TK_PARAMETER_ROPE_SIZE, m->key_size),
        .base = real_of(h, TK_PARAMETER_ROPE_BASE, 10000),
        .scaling = !type || is_off || tk_value_is_text(type, "linear") ? TK_SCALING_LINEAR
                   : tk_value_is_text(type, "yarn")                    ? TK_SCALING_YARN
                                                                       : TK_SCALING_OTHER,
        .stretch = stretch == 0 || is_off ? 1 : stretch,
        .gain = real_of(h, TK_PARAMETER_ROPE_GAIN, 1),
        .context = size_of(h, TK_PARAMETER_ROPE_CONTEXT, m->context),
    };
}

static void read_mixers(const tk_header *h, tk_hyperparameters *m)
{
    m->heads = size_of(h, TK_PARAMETER_HEADS, 0);
    uint64_t share = m->heads ? m->width / m->heads : 0;
    m->kv_heads = size_of(h, TK_PARAMETER_KV_HEADS, m->heads);
    m->key_size = size_of(h, TK_PARAMETER_KEY_SIZE, share);
    m->value_size = size_of(h, TK_PARAMETER_VALUE_SIZE, share);
    const tk_value *causal = tk_parameter_value(h, TK_PARAMETER_CAUSAL);
    m->is_causal = !causal || tk_value_is_true(causal);
    m->rope = read_rope(h, m);

    m->delta_key_heads = size_of(h, TK_PARAMETER_DELTA_KEY_HEADS, 0);
    m->delta_value_heads = size_of(h, TK_PARAMETER_DELTA_VALUE_HEADS, 0);
    m->delta_size = size_of(h, TK_PARAMETER_DELTA_SIZE, 0);
    m->delta_taps = size_of(h, TK_PARAMETER_DELTA_TAPS, 0);
    m->attention_interval = size_of(h, TK_PARAMETER_ATTENTION_INTERVAL, 4);
}

static void read_feed_forward(const tk_header *h, tk_hyperparameters *m)
{
    m->feed = size_of(h, TK_PARAMETER_FEED, 0);
    m->experts = size_of(h, TK_PARAMETER_EXPERTS, 0);
    m->experts_used = size_of(h, TK_PARAMETER_EXPERTS_USED, 0);
    uint64_t share = m->experts_used ? m->feed / m->experts_used : 0;
    uint64_t own = size_of(h, TK_PARAMETER_EXPERT_FEED, 0),
             shared = size_of(h, TK_PARAMETER_SHARED_FEED, 0);
    m->expert_feed = !(m->traits & TK_EXPERT_LENGTH) ? m->feed : own ? own : share;
    m->shared_feed = shared ? shared : m->feed;
    if (tk_has_traits(m->traits, TK_DENSE | TK_SPARSE))
        m->traits ^= m->experts ? TK_DENSE : TK_SPARSE;
}

static tk_traits traits_of(const tk_header *header, const tk_architecture *architecture,
                           tk_builds builds)
{
    tk_traits traits = architecture ? architecture->traits : 0;
    if ((traits & TK_ROPE_FACTORS) &&
        tk_value_is_text(tk_parameter_value(header, TK_PARAMETER_ROPE_SCALING), "longrope"))
        traits ^= TK_ROPE_FACTORS | TK_LONG_ROPE;
    return builds & TK_BUILD_V0_9 ? traits | TK_NEW_BUILD | TK_COUNTS_MTP : traits;
}

tk_hyperparameters tk_hyperparameters_read(const tk_header *header)
{
    return tk_hyperparameters_read_in(header, TK_ALL_BUILDS);
}

tk_hyperparameters tk_hyperparameters_read_in(const tk_header *header, tk_builds builds)
{
    const tk_architecture *architecture = tk_architecture_of(header);
    tk_traits traits = traits_of(header, architecture, builds);
    const tk_tensor *embedding = tk_header_tensor(header, TK_EMBEDDING);
    tk_hyperparameters m = {
        .header = header,
        .architecture = architecture,
        .traits = traits,
        .layers = size_of(header, TK_PARAMETER_LAYERS, 0),
        .mtp_layers = traits & TK_COUNTS_MTP ? size_of(header, TK_PARAMETER_MTP_LAYERS, 0) : 0,
        .vocabulary = embedding ? embedding->dims[1] : 0,
        .context = size_of(header, TK_PARAMETER_CONTEXT, 0),
        .width = size_of(header, TK_PARAMETER_WIDTH, 0),
        .epsilon = real_of(header, TK_PARAMETER_EPSILON, NAN),
    };
    read_mixers(header, &m);
    read_feed_forward(header, &m);
    return m;
}

uint64_t tk_trunk_layers(const tk_hyperparameters *model)
{
    return model->layers - (model->mtp_layers <= model->layers ? model->mtp_layers : 0);
}

static bool has(const tk_hyperparameters *m, uint64_t layer, const char *name)
{
    return tk_header_tensor(m->header, tk_name_for_layer(layer, name).text) != NULL;
}

/* Where the keys are faulty, the tensors decide. */
static bool is_delta(const tk_hyperparameters *m, uint64_t layer)
{
    if (!(m->traits & TK_HYBRID) || layer >= tk_trunk_layers(m))
        return false;
    const tk_value *listed =
        m->traits & TK_NEW_BUILD ? tk_parameter_value(m->header, TK_PARAMETER_DELTA_LAYERS) : NULL;
    if (listed && listed->type == TK_VALUE_ARRAY && layer < listed->count &&
        tk_value_type_width(listed->item_type) > 0)
        return listed->data[layer * tk_value_type_width(listed->item_type)] != 0;
    return !listed && m->attention_interval ? (layer + 1) % m->attention_interval != 0
                                            : has(m, layer, "ssm_out.weight");
}

tk_traits tk_layer_traits(const tk_hyperparameters *model, uint64_t layer)
{
    bool delta = is_delta(model, layer);
    bool joint = delta ? (model->traits & TK_JOINT_RATES) && has(model, layer, "ssm_in.weight")
                       : has(model, layer, "attn_qkv.weight");
    tk_traits traits = model->traits | TK_LAYER | (layer >= tk_trunk_layers(model) ? TK_MTP : 0) |
                       (delta ? TK_DELTA : TK_ATTENTION) |
                       (joint ? TK_JOINT_MIXER : TK_SPLIT_MIXER);
    if (traits & TK_SPARSE)
        traits |= (traits & TK_HYBRID) && has(model, layer, "ffn_gate_up_exps.weight")
                      ? TK_JOINT_EXPERTS
                      : TK_SPLIT_EXPERTS;
    return traits;
}

bool tk_name_is_mtp(const tk_hyperparameters *model, const char *name)
{
    uint64_t layer, trunk = tk_trunk_layers(model);
    return trunk < model->layers && tk_name_in_layer(name, &layer) && layer >= trunk;
}

bool tk_lacks_mtp(const tk_hyperparameters *model)
{
    uint64_t trunk = tk_trunk_layers(model);
    return trunk < model->layers && !has(model, trunk, "attn_norm.weight") &&
           !has(model, trunk, "nextn.eh_proj.weight");
}

bool tk_is_mtp_alone(const tk_hyperparameters *model)
{
    return tk_trunk_layers(model) < model->layers && !tk_lacks_mtp(model) &&
           !has(model, 0, "attn_norm.weight");
}
