#include "model/parameters.h"

#include "gguf/names.h"
#include "model/family.h"
#include "model/names.h"

#include <assert.h>
#include <math.h>
#include <string.h>

#define FIELD(name) offsetof(tk_hyperparameters, name)

/* clang-format off */
static const tk_parameter_info parameters[TK_PARAMETER_COUNT] = {
    [TK_PARAMETER_LAYERS]             = {"block_count",                          TK_FORM_SIZE,      TK_KEY_NEEDED_BY_ANY,     TK_CHANGES_TENSORS, FIELD(layers)},
    [TK_PARAMETER_CONTEXT]            = {"context_length",                       TK_FORM_COUNT,     TK_KEY_NEEDED_BY_ANY,     TK_CHANGES_NOTHING, FIELD(context),            0, "max_position_embeddings"},
    [TK_PARAMETER_WIDTH]              = {"embedding_length",                     TK_FORM_SIZE,      TK_KEY_NEEDED_BY_ANY,     TK_CHANGES_OUTPUT,  FIELD(width),              0, "hidden_size"},
    [TK_PARAMETER_FFN_SIZE]           = {"feed_forward_length",                  TK_FORM_PER_LAYER, TK_KEY_NEEDED_BY_DENSE,   TK_CHANGES_TENSORS, FIELD(ffn_size),           0, "intermediate_size"},
    [TK_PARAMETER_HEADS]              = {"attention.head_count",                 TK_FORM_HEADS,     TK_KEY_NEEDED,            TK_CHANGES_OUTPUT,  FIELD(heads),              0, "num_attention_heads"},
    [TK_PARAMETER_KV_HEADS]           = {"attention.head_count_kv",              TK_FORM_HEADS,     TK_KEY_READ,              TK_CHANGES_OUTPUT,  FIELD(kv_heads),           0, "num_key_value_heads"},
    [TK_PARAMETER_KEY_SIZE]           = {"attention.key_length",                 TK_FORM_SIZE,      TK_KEY_READ,              TK_CHANGES_OUTPUT,  FIELD(key_size),           0, "head_dim"},
    [TK_PARAMETER_VALUE_SIZE]         = {"attention.value_length",               TK_FORM_SIZE,      TK_KEY_READ,              TK_CHANGES_OUTPUT,  FIELD(value_size)},
    [TK_PARAMETER_EPSILON]            = {"attention.layer_norm_rms_epsilon",     TK_FORM_REAL,      TK_KEY_NEEDED,            TK_CHANGES_OUTPUT,  FIELD(epsilon),            NAN, "rms_norm_eps"},
    [TK_PARAMETER_WINDOW]             = {"attention.sliding_window",             TK_FORM_COUNT,     TK_KEY_UNREAD,            TK_CHANGES_OUTPUT,  FIELD(window),             0, "sliding_window"},
    [TK_PARAMETER_ROPE_SIZE]          = {"rope.dimension_count",                 TK_FORM_COUNT,     TK_KEY_READ,              TK_CHANGES_OUTPUT,  FIELD(rope.size)},
    [TK_PARAMETER_ROPE_BASE]          = {"rope.freq_base",                       TK_FORM_REAL,      TK_KEY_READ,              TK_CHANGES_OUTPUT,  FIELD(rope.base),          10000},
    [TK_PARAMETER_ROPE_SECTIONS]      = {"rope.dimension_sections",              TK_FORM_SECTIONS,  TK_KEY_UNREAD,            TK_CHANGES_OUTPUT},
    [TK_PARAMETER_MTP_LAYERS]         = {"nextn_predict_layers",                 TK_FORM_COUNT,     TK_KEY_READ_IF_NEW,       TK_CHANGES_TENSORS, FIELD(mtp_layers)},
    [TK_PARAMETER_EXPERTS]            = {"expert_count",                         TK_FORM_COUNT,     TK_KEY_NEEDED_BY_EXPERTS, TK_CHANGES_OUTPUT,  FIELD(experts),            0, "num_experts"},
    [TK_PARAMETER_EXPERTS_USED]       = {"expert_used_count",                    TK_FORM_PER_LAYER, TK_KEY_NEEDED_BY_EXPERTS, TK_CHANGES_OUTPUT,  FIELD(experts_used),       0, "num_experts_per_tok"},
    [TK_PARAMETER_EXPERT_FFN_SIZE]    = {"expert_feed_forward_length",           TK_FORM_PER_LAYER, TK_KEY_UNREAD,            TK_CHANGES_TENSORS, FIELD(expert_ffn_size),    0, "moe_intermediate_size"},
    [TK_PARAMETER_SHARED_FFN_SIZE]    = {"expert_shared_feed_forward_length",    TK_FORM_COUNT,     TK_KEY_UNREAD,            TK_CHANGES_TENSORS, FIELD(shared_ffn_size),    0, "shared_expert_intermediate_size"},
    [TK_PARAMETER_DELTA_CONV_KERNEL]  = {"ssm.conv_kernel",                      TK_FORM_SIZE,      TK_KEY_UNREAD,            TK_CHANGES_OUTPUT,  FIELD(delta_conv_kernel),  0, "linear_conv_kernel_dim"},
    [TK_PARAMETER_DELTA_WIDTH]        = {"ssm.inner_size",                       TK_FORM_SIZE,      TK_KEY_UNREAD,            TK_CHANGES_OUTPUT,  FIELD(delta_width)},
    [TK_PARAMETER_DELTA_HEAD_SIZE]    = {"ssm.state_size",                       TK_FORM_SIZE,      TK_KEY_UNREAD,            TK_CHANGES_OUTPUT,  FIELD(delta_head_size),    0, "linear_key_head_dim"},
    [TK_PARAMETER_DELTA_VALUE_HEADS]  = {"ssm.time_step_rank",                   TK_FORM_SIZE,      TK_KEY_UNREAD,            TK_CHANGES_OUTPUT,  FIELD(delta_value_heads),  0, "linear_num_value_heads"},
    [TK_PARAMETER_DELTA_KEY_HEADS]    = {"ssm.group_count",                      TK_FORM_SIZE,      TK_KEY_UNREAD,            TK_CHANGES_OUTPUT,  FIELD(delta_key_heads),    0, "linear_num_key_heads"},
    [TK_PARAMETER_ATTENTION_INTERVAL] = {"full_attention_interval",              TK_FORM_SIZE,      TK_KEY_UNREAD,            TK_CHANGES_TENSORS, FIELD(attention_interval), 4},
    [TK_PARAMETER_DELTA_LAYERS]       = {"attention.recurrent_layers",           TK_FORM_PER_LAYER, TK_KEY_UNREAD,            TK_CHANGES_TENSORS},
    [TK_PARAMETER_CAUSAL]             = {"attention.causal",                     TK_FORM_FLAG,      TK_KEY_READ,              TK_CHANGES_OUTPUT,  FIELD(is_causal),          1},
    [TK_PARAMETER_ROPE_SCALING]       = {"rope.scaling.type",                    TK_FORM_TEXT,      TK_KEY_READ,              TK_CHANGES_OUTPUT,  .words = "none linear yarn longrope "},
    [TK_PARAMETER_ROPE_FACTOR]        = {"rope.scaling.factor",                  TK_FORM_REAL,      TK_KEY_READ,              TK_CHANGES_OUTPUT,  FIELD(rope.factor)},
    [TK_PARAMETER_ROPE_LINEAR_FACTOR] = {"rope.scale_linear",                    TK_FORM_REAL,      TK_KEY_READ,              TK_CHANGES_OUTPUT},
    [TK_PARAMETER_ROPE_ATTN_FACTOR]   = {"rope.scaling.attn_factor",             TK_FORM_REAL,      TK_KEY_READ,              TK_CHANGES_OUTPUT,  FIELD(rope.attn_factor),   1},
    [TK_PARAMETER_ROPE_CONTEXT]       = {"rope.scaling.original_context_length", TK_FORM_COUNT,     TK_KEY_READ,              TK_CHANGES_OUTPUT,  FIELD(rope.context)},
    [TK_PARAMETER_EXPERT_GROUPS]      = {"expert_group_count",                   TK_FORM_COUNT,     TK_KEY_READ,              TK_CHANGES_OUTPUT,  FIELD(expert_groups)},
    [TK_PARAMETER_EXPERT_GROUPS_USED] = {"expert_group_used_count",              TK_FORM_COUNT,     TK_KEY_READ,              TK_CHANGES_OUTPUT,  FIELD(expert_groups_used)},
    [TK_PARAMETER_VOCABULARY]         = {"vocab_size",                           TK_FORM_COUNT,     TK_KEY_UNREAD,            TK_CHANGES_NOTHING},
    [TK_PARAMETER_SECTION_ORDER]      = {"rope.section_order",                   TK_FORM_TEXT,      TK_KEY_READ_IF_NEW,       TK_CHANGES_OUTPUT,  .words = "tyxz zyxt "},
    [TK_PARAMETER_OUTPUT_WIDTH]       = {"embedding_length_out",                 TK_FORM_COUNT,     TK_KEY_READ,              TK_CHANGES_OUTPUT},
    [TK_PARAMETER_WINDOW_KEY_SIZE]    = {"attention.key_length_swa",             TK_FORM_COUNT,     TK_KEY_READ,              TK_CHANGES_OUTPUT},
    [TK_PARAMETER_WINDOW_VALUE_SIZE]  = {"attention.value_length_swa",           TK_FORM_COUNT,     TK_KEY_READ,              TK_CHANGES_OUTPUT},
    [TK_PARAMETER_WINDOW_ROPE_SIZE]   = {"rope.dimension_count_swa",             TK_FORM_COUNT,     TK_KEY_READ,              TK_CHANGES_OUTPUT},
    [TK_PARAMETER_ROPE_TUNED]         = {"rope.scaling.finetuned",               TK_FORM_FLAG,      TK_KEY_READ,              TK_CHANGES_NOTHING},
    [TK_PARAMETER_ROPE_ALPHA]         = {"rope.scaling.alpha",                   TK_FORM_REAL,      TK_KEY_READ,              TK_CHANGES_OUTPUT},
    [TK_PARAMETER_POOLING]            = {"pooling_type",                         TK_FORM_COUNT,     TK_KEY_READ,              TK_CHANGES_OUTPUT,  FIELD(pooling)},
    [TK_PARAMETER_LABELS]             = {"classifier.output_labels",             TK_FORM_TEXTS,     TK_KEY_READ,              TK_CHANGES_OUTPUT},
    [TK_PARAMETER_LABEL_POOLING]      = {"classifier.pooling_type",              TK_FORM_COUNT,     TK_KEY_READ_IF_NEW,       TK_CHANGES_OUTPUT},
    [TK_PARAMETER_LABEL_ACTIVATION]   = {"classifier.activation",                TK_FORM_TEXT,      TK_KEY_READ_IF_NEW,       TK_CHANGES_OUTPUT,  .words = "gelu silu tanh "},
    [TK_PARAMETER_DECISIONS]          = {"decision.labels",                      TK_FORM_TEXTS,     TK_KEY_READ_IF_NEW,       TK_CHANGES_OUTPUT},
    [TK_PARAMETER_WINDOW_PATTERN]     = {"attention.sliding_window_pattern",     TK_FORM_PER_LAYER, TK_KEY_UNREAD,            TK_CHANGES_OUTPUT,  FIELD(window_pattern)},
    [TK_PARAMETER_WINDOW_ROPE_BASE]   = {"rope.freq_base_swa",                   TK_FORM_REAL,      TK_KEY_UNREAD,            TK_CHANGES_OUTPUT,  FIELD(window_rope_base)},
    [TK_PARAMETER_ROPE_ROUNDS_RAMP]   = {"rope.scaling.yarn_truncate",           TK_FORM_FLAG,      TK_KEY_UNREAD,            TK_CHANGES_OUTPUT,  FIELD(rope.rounds_ramp),   1},
    [TK_PARAMETER_ATTENTION_SCALE]    = {"attention.scale",                      TK_FORM_REAL,      TK_KEY_UNREAD,            TK_CHANGES_OUTPUT,  FIELD(attention_scale),    0, "attention_multiplier"},
    [TK_PARAMETER_ATTENTION_CAP]      = {"attn_logit_softcapping",               TK_FORM_REAL,      TK_KEY_UNREAD,            TK_CHANGES_OUTPUT,  FIELD(attention_cap),      0, "attn_logit_softcapping"},
    [TK_PARAMETER_QUERY_FACTOR]       = {"attention.query_factor",               TK_FORM_REAL,      TK_KEY_UNREAD,            TK_CHANGES_NOTHING, FIELD(query_factor),       1},
    [TK_PARAMETER_EMBEDDING_SCALE]    = {"embedding_scale",                      TK_FORM_REAL,      TK_KEY_UNREAD,            TK_CHANGES_OUTPUT,  FIELD(embedding_scale),    1, "embedding_multiplier"},
    [TK_PARAMETER_RESIDUAL_SCALE]     = {"residual_scale",                       TK_FORM_REAL,      TK_KEY_UNREAD,            TK_CHANGES_OUTPUT,  FIELD(residual_scale),     1, "residual_multiplier"},
    [TK_PARAMETER_LOGIT_DIVISOR]      = {"logit_scale",                          TK_FORM_REAL,      TK_KEY_UNREAD,            TK_CHANGES_OUTPUT,  FIELD(logit_divisor),      1, "logits_scaling"},
    [TK_PARAMETER_LOGIT_CAP]          = {"final_logit_softcapping",              TK_FORM_REAL,      TK_KEY_UNREAD,            TK_CHANGES_OUTPUT,  FIELD(logit_cap),          0, "final_logit_softcapping"},
    [TK_PARAMETER_CONV_KERNEL]        = {"shortconv.l_cache",                    TK_FORM_SIZE,      TK_KEY_UNREAD,            TK_CHANGES_OUTPUT,  FIELD(conv_kernel),        0, "conv_L_cache"},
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

bool tk_parameter_takes_array(tk_parameter parameter)
{
    tk_parameter_form form = parameters[parameter].form;
    return form == TK_FORM_PER_LAYER || form == TK_FORM_HEADS || form == TK_FORM_SECTIONS;
}

uint64_t tk_parameter_at(const tk_header *header, tk_parameter parameter, uint64_t layer)
{
    const tk_value *value = tk_parameter_value(header, parameter);
    uint64_t size = 0;
    if (!value || value->type != TK_VALUE_ARRAY)
        return tk_value_uint(value, &size) ? size : 0;
    size_t width = tk_value_type_width(value->item_type);
    if (!tk_parameter_takes_array(parameter) || width == 0 || layer >= value->count)
        return 0;
    tk_value item = {value->item_type, .data = value->data + layer * width, .size = width};
    return tk_value_uint(&item, &size) ? size : tk_value_is_true(&item);
}

double tk_parameter_get(const tk_hyperparameters *model, tk_parameter parameter)
{
    const tk_parameter_info *info = &parameters[parameter];
    const void *field = (const char *)model + info->field;
    assert(info->field > 0);
    return info->form == TK_FORM_REAL   ? *(const double *)field
           : info->form == TK_FORM_FLAG ? *(const bool *)field
                                        : (double)*(const uint64_t *)field;
}

void tk_parameter_set(tk_hyperparameters *model, tk_parameter parameter, double value)
{
    const tk_parameter_info *info = &parameters[parameter];
    void *field = (char *)model + info->field;
    assert(info->field > 0);
    if (info->form == TK_FORM_REAL)
        *(double *)field = value;
    else if (info->form == TK_FORM_FLAG)
        *(bool *)field = value != 0;
    else
        *(uint64_t *)field = value < 0x1p64 ? (uint64_t)value : UINT64_MAX;
}

static double quotient(uint64_t a, uint64_t b)
{
    uint64_t whole = b ? a / b : 0;
    return (double)whole;
}

/* A few defaults follow from other parameters. */
static double default_of(const tk_hyperparameters *m, tk_parameter parameter)
{
    if (m->architecture && m->architecture->fallbacks[parameter] != 0)
        return m->architecture->fallbacks[parameter];
    switch (parameter) {
    case TK_PARAMETER_WINDOW_ROPE_BASE:
        return m->rope.base;
    case TK_PARAMETER_ATTENTION_SCALE:
        return m->key_size ? 1 / sqrt((double)m->key_size) : 0;
    case TK_PARAMETER_KV_HEADS:
        return (double)m->heads;
    case TK_PARAMETER_KEY_SIZE:
    case TK_PARAMETER_VALUE_SIZE:
        return quotient(m->width, m->heads);
    case TK_PARAMETER_ROPE_SIZE:
        return tk_parameter_value(m->header, TK_PARAMETER_KEY_SIZE) ? (double)m->key_size
                                                                    : quotient(m->width, m->heads);
    case TK_PARAMETER_ROPE_CONTEXT:
        return (double)m->context;
    case TK_PARAMETER_EXPERT_FFN_SIZE:
        return quotient(m->ffn_size, m->experts_used);
    case TK_PARAMETER_SHARED_FFN_SIZE:
        return (double)m->ffn_size;
    default:
        return parameters[parameter].fallback;
    }
}

tk_key_use tk_parameter_use(const tk_hyperparameters *model, tk_parameter parameter)
{
    tk_key_use own = model->architecture ? model->architecture->keys[parameter] : TK_KEY_AS_USUAL;
    return own == TK_KEY_AS_USUAL ? parameters[parameter].use : own;
}

bool tk_parameter_is_read(const tk_hyperparameters *model, tk_parameter parameter)
{
    tk_key_use use = tk_parameter_use(model, parameter);
    return use == TK_KEY_READ_IF_NEW ? model->is_new_build : use != TK_KEY_UNREAD;
}

bool tk_parameter_allows(tk_parameter parameter, double value)
{
    tk_parameter_form form = parameters[parameter].form;
    if (form == TK_FORM_SIZE || form == TK_FORM_HEADS || parameter == TK_PARAMETER_ROPE_BASE ||
        parameter == TK_PARAMETER_WINDOW_ROPE_BASE || parameter == TK_PARAMETER_LOGIT_DIVISOR)
        return isfinite(value) && value > 0;
    return isfinite(value) && (parameter != TK_PARAMETER_EPSILON || value >= 0);
}

static double stored_number(const tk_header *header, tk_parameter parameter)
{
    const tk_value *value = tk_parameter_value(header, parameter);
    double real = NAN;
    if (parameters[parameter].form == TK_FORM_FLAG)
        return tk_value_is_true(value);
    if (parameters[parameter].form != TK_FORM_REAL)
        return (double)tk_parameter_at(header, parameter, 0);
    tk_value_real(value, &real);
    return real;
}

/* The factor has an older key too, and llama.cpp takes a factor of 0 for none. */
static void read_rope_scaling(const tk_header *header, tk_rope *rope)
{
    const tk_value *type = tk_parameter_value(header, TK_PARAMETER_ROPE_SCALING);
    bool is_off = tk_value_is_text(type, "none");
    rope->scaling = !type || is_off || tk_value_is_text(type, "linear") ? TK_SCALING_LINEAR
                    : tk_value_is_text(type, "yarn")                    ? TK_SCALING_YARN
                    : tk_value_is_text(type, "longrope")                ? TK_SCALING_LONG_ROPE
                                                                        : TK_SCALING_OTHER;
    if (!tk_parameter_value(header, TK_PARAMETER_ROPE_FACTOR) &&
        tk_parameter_value(header, TK_PARAMETER_ROPE_LINEAR_FACTOR))
        rope->factor = stored_number(header, TK_PARAMETER_ROPE_LINEAR_FACTOR);
    if (is_off || rope->factor == 0)
        rope->factor = 1;
}

/* A real number or a flag that the loader does not read has no effect, and llama.cpp takes a 0 in
 * some keys for none. */
static bool takes_default(const tk_hyperparameters *m, tk_parameter p, double stored)
{
    static const bool zero_is_absent[TK_PARAMETER_COUNT] = {
        [TK_PARAMETER_EXPERT_FFN_SIZE] = true, [TK_PARAMETER_SHARED_FFN_SIZE] = true,
        [TK_PARAMETER_ATTENTION_SCALE] = true, [TK_PARAMETER_EMBEDDING_SCALE] = true,
        [TK_PARAMETER_RESIDUAL_SCALE] = true,
    };
    bool is_size = parameters[p].form != TK_FORM_REAL && parameters[p].form != TK_FORM_FLAG;
    return !tk_parameter_value(m->header, p) || (zero_is_absent[p] && stored == 0) ||
           (m->is_known && !is_size && !tk_parameter_is_read(m, p));
}

tk_hyperparameters tk_hyperparameters_read_as(const tk_header *header, tk_builds builds)
{
    const tk_architecture *architecture = tk_architecture_of(header);
    const tk_tensor *embedding = tk_header_tensor(header, TK_EMBEDDING);
    tk_hyperparameters m = {header, architecture, tk_architecture_can(architecture, TK_RUNS),
                            (builds & TK_BUILD_V0_9) != 0,
                            .vocabulary = embedding ? embedding->dims[1] : 0};
    bool needs_default[TK_PARAMETER_COUNT] = {0};
    for (tk_parameter p = 0; p < TK_PARAMETER_COUNT; p++) {
        if (!parameters[p].field)
            continue;
        double stored = stored_number(header, p);
        needs_default[p] = takes_default(&m, p, stored);
        tk_parameter_set(&m, p, stored);
    }
    /* A default follows from stored values, and from the defaults before it. */
    for (tk_parameter p = 0; p < TK_PARAMETER_COUNT; p++)
        if (needs_default[p])
            tk_parameter_set(&m, p, default_of(&m, p));
    read_rope_scaling(header, &m.rope);
    if (!tk_parameter_is_read(&m, TK_PARAMETER_MTP_LAYERS))
        m.mtp_layers = 0;
    return m;
}

tk_hyperparameters tk_hyperparameters_read(const tk_header *header)
{
    return tk_hyperparameters_read_as(header, TK_ALL_BUILDS);
}

uint64_t tk_trunk_layers(const tk_hyperparameters *model)
{
    return model->layers - (model->mtp_layers <= model->layers ? model->mtp_layers : 0);
}
