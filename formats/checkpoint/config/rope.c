/* RoPE's settings in config.json, read and written.
 *
 * Older configs have rope_theta at the top, and the scaling in rope_scaling. Newer ones have both
 * in rope_parameters. Linear and YaRN scaling become keys, and LongRoPE two tensors. The type
 * "llama3" has no keys: GGUF holds only its result, a tensor with a divisor for each pair of
 * values, so an export must search for settings that give that tensor. */
#include "formats/checkpoint/config/settings.h"

#include "core/bytes.h"
#include "formats/checkpoint/describe/describe.h"
#include "gguf/provider.h"
#include "model/names.h"
#include "model/rope.h"
#include "quant/source.h"

#include <math.h>
#include <stdlib.h>

#define ORIGINAL_CONTEXT "original_max_position_embeddings"

/* The scaling "llama3". Pairs that make fewer than `low` cycles in the original context are slowed
 * by `factor`, those with more than `high` are kept, and those between are interpolated. */
typedef struct rope_bands {
    double factor, low, high, context;
} rope_bands;

static float divisor_of(const rope_bands *b, double base, uint64_t size, uint64_t pair)
{
    double cycles = b->context / (2 * M_PI * pow(base, 2 * (double)pair / (double)size));
    double kept = fmin(fmax((cycles - b->low) / (b->high - b->low), 0), 1);
    return (float)(1 / (kept + (1 - kept) / b->factor));
}

typedef struct reading {
    tk_checkpoint *c;
    const json_t *own; /* rope_parameters or rope_scaling */
    const tk_hyperparameters *model;
    uint64_t size;
    double base;
} reading;

/* The object that has the setting: RoPE's own if it is there, or else the config. */
static const json_t *holder(const reading *r, const char *name)
{
    return tk_json_get(r->own, name) ? r->own : r->c->config;
}

static bool real_of(const reading *r, const char *name, double *number)
{
    return tk_real_setting(r->c, holder(r, name), name, number);
}

static bool set_type(tk_checkpoint *c, const char *type, double factor)
{
    return tk_header_set_text(c->header,
                              tk_parameter_key(c->header, TK_PARAMETER_ROPE_SCALING).text, type,
                              c->report) &&
           tk_set_real(c, TK_PARAMETER_ROPE_FACTOR, factor);
}

static bool set_linear(const reading *r)
{
    double factor = 0;
    return real_of(r, "factor", &factor) && set_type(r->c, "linear", factor);
}

/* llama.cpp rounds the ramp anyway. That is accepted where every model of the class has false. */
static bool set_ramp(const reading *r)
{
    if (!json_is_false(tk_json_get(r->own, "truncate")))
        return true;
    return tk_parameter_is_read(r->model, TK_PARAMETER_ROPE_ROUNDS_RAMP)
               ? tk_header_set_number(
                     r->c->header,
                     tk_parameter_key(r->c->header, TK_PARAMETER_ROPE_ROUNDS_RAMP).text,
                     TK_VALUE_BOOL, false, r->c->report)
               : tk_refuse_setting(r->c, "truncate", json_false());
}

/* llama.cpp reads no key for YaRN's ramp in these architectures, so that must have its defaults.
 * Its attn_factor multiplies the default gain, whereas transformers' attention_factor replaces it.
 */
static bool set_yarn(const reading *r)
{
    static const tk_setting fixed[] = {{"beta_fast", .only = "32"},
                                       {"beta_slow", .only = "1"},
                                       {"mscale_all_dim", .only = "0"},
                                       {0}};
    uint64_t longest = r->model->context, context = longest;
    if (!tk_check_only_values(r->c, r->own, fixed) || !set_ramp(r) ||
        !tk_size_setting(r->c, holder(r, ORIGINAL_CONTEXT), ORIGINAL_CONTEXT, &context))
        return false;
    double factor = (double)longest / (double)context;
    if (!real_of(r, "factor", &factor))
        return false;
    double usual = 1 + tk_yarn_boost(factor), mlx_scale = 1;
    if (r->c->scheme == TK_AFFINE &&
        !real_of(r, "mscale", &mlx_scale)) /* transformers ignores it without mscale_all_dim */
        return false;
    double gain = mlx_scale == 1 ? usual : 1 + (usual - 1) * mlx_scale;
    return real_of(r, "attention_factor", &gain) && set_type(r->c, "yarn", factor) &&
           tk_set_size(r->c, TK_PARAMETER_ROPE_CONTEXT, context) &&
           (gain == usual || tk_set_real(r->c, TK_PARAMETER_ROPE_ATTN_FACTOR, gain / usual));
}

/* Adds a tensor with a divisor for each pair, and gives those for the caller to fill. */
static float *add_table(const reading *r, const char *name)
{
    uint64_t pairs = r->size / 2;
    float *divisors;
    const tk_provider *provider =
        tk_provide_floats(tk_header_arena(r->c->header), pairs, &divisors, r->c->report);
    if (!provider)
        return NULL;
    tk_tensor tensor = {
        name, 1, {pairs, 1, 1, 1, 1, 1, 1, 1}, pairs, .file = r->c->folder, .provider = provider};
    tk_tensor_set_type(&tensor, TK_F32, NULL);
    return tk_header_add_tensor(r->c->header, &tensor, r->c->report) ? divisors : NULL;
}

static bool add_divisors(const reading *r)
{
    rope_bands bands = {8, 1, 4, 8192};
    float *divisors = add_table(r, TK_ROPE_FREQS);
    if (!divisors || !real_of(r, "factor", &bands.factor) ||
        !real_of(r, "low_freq_factor", &bands.low) ||
        !real_of(r, "high_freq_factor", &bands.high) ||
        !real_of(r, ORIGINAL_CONTEXT, &bands.context))
        return false;
    for (uint64_t pair = 0; pair < r->size / 2; pair++)
        divisors[pair] = divisor_of(&bands, r->base, r->size, pair);
    return true;
}

static bool add_listed(const reading *r, const char *tensor, const char *setting)
{
    const json_t *list = tk_json_get(r->own, setting);
    float *divisors = add_table(r, tensor);
    for (uint64_t pair = 0; divisors && pair < r->size / 2; pair++) {
        divisors[pair] = (float)json_number_value(json_array_get(list, pair));
        if (json_array_size(list) != r->size / 2 || !isnormal(divisors[pair]) || divisors[pair] < 0)
            return tk_bad_setting(r->c, setting, list,
                                  "a number above 0 for each pair that RoPE rotates");
    }
    return divisors != NULL;
}

/* A class that has the original context among its own settings goes by that one. */
static bool set_long_rope(const reading *r, bool needs_type)
{
    tk_checkpoint *c = r->c;
    uint64_t context = r->model->context;
    if (!tk_size_setting(c,
                         tk_class_setting(c->class, ORIGINAL_CONTEXT) ? c->config
                                                                      : holder(r, ORIGINAL_CONTEXT),
                         ORIGINAL_CONTEXT, &context))
        return false;
    double stretch = (double)r->model->context / (double)context;
    if (!real_of(r, "factor", &stretch))
        return false;
    double gain = sqrt(1 + log(fmax(stretch, 1)) / log((double)context));
    return real_of(r, "attention_factor", &gain) && (!needs_type || set_type(c, "longrope", 1)) &&
           tk_set_size(c, TK_PARAMETER_ROPE_CONTEXT, context) &&
           tk_set_real(c, TK_PARAMETER_ROPE_ATTN_FACTOR, gain) &&
           add_listed(r, TK_LONG_ROPE_FACTORS, "long_factor") &&
           add_listed(r, TK_SHORT_ROPE_FACTORS, "short_factor");
}

/* NULL for plain RoPE. */
static const json_t *scaling_of(const json_t *own)
{
    const json_t *type = tk_json_get(own, "rope_type");
    type = type ? type : tk_json_get(own, "type");
    return tk_json_is_text(type, "default") || tk_json_is_text(type, "mrope") ? NULL : type;
}

/* LongRoPE's first configs called it su or yarn. */
static bool set_scaling(const reading *r)
{
    const json_t *type = scaling_of(r->own);
    tk_ends ends = tk_layer_of(r->model, TK_NO_LAYER).ends;
    if (!type)
        return true;
    if (tk_json_is_text(type, "llama3") && ends.rope_factors)
        return add_divisors(r);
    if (ends.long_rope ? tk_json_is_text(type, "longrope") || tk_json_is_text(type, "su") ||
                             tk_json_is_text(type, "yarn")
                       : ends.rope_factors && tk_json_is_text(type, "longrope"))
        return set_long_rope(r, !ends.long_rope);
    return tk_json_is_text(type, "linear") ? set_linear(r)
           : tk_json_is_text(type, "yarn") ? set_yarn(r)
                                           : tk_refuse_setting(r->c, "rope_type", type);
}

/* Layers with a window have a base of their own, and can have no scaling but the others' gain. */
static bool set_window_base(tk_checkpoint *c, const json_t *own)
{
    bool is_nested = tk_json_get(own, "rope_theta");
    double base = 0;
    if (scaling_of(own) || tk_parameter_value(c->header, TK_PARAMETER_ROPE_ATTN_FACTOR))
        return tk_refuse_setting(c, "sliding_attention", own);
    return tk_real_setting(c, is_nested ? own : c->config,
                           is_nested ? "rope_theta" : TK_WINDOW_ROPE_BASE, &base) &&
           tk_set_real(c, TK_PARAMETER_WINDOW_ROPE_BASE, base);
}

static bool set_sections(const reading *r)
{
    const json_t *given = tk_json_get(holder(r, "mrope_section"), "mrope_section");
    int32_t sections[4] = {11, 11, 10};
    for (size_t i = 0; given && i < TK_COUNT(sections); i++) {
        uint64_t pairs = 0;
        if ((i == 0 || i < json_array_size(given)) &&
            (!tk_json_count(json_array_get(given, i), &pairs) || pairs > UINT16_MAX))
            return tk_bad_setting(r->c, "mrope_section", given, "a list of counts");
        sections[i] = (int32_t)pairs;
    }
    tk_value list = {TK_VALUE_ARRAY, TK_VALUE_I32, TK_COUNT(sections), (char *)sections,
                     sizeof sections};
    return tk_header_set(r->c->header,
                         tk_parameter_key(r->c->header, TK_PARAMETER_ROPE_SECTIONS).text, &list,
                         r->c->report);
}

/* Of rope_scaling and its newer name rope_parameters, transformers lets the first win. */
bool tk_checkpoint_set_rope(tk_checkpoint *c, const tk_hyperparameters *model)
{
    const char *name = "partial_rotary_factor";
    json_t *old = tk_json_get(c->config, "rope_scaling"),
           *both = tk_json_get(c->config, "rope_parameters");
    bool has_two = tk_class_setting(c->class, TK_WINDOW_ROPE_BASE);
    json_t *own = has_two ? tk_json_get(both, "full_attention") : both;
    reading r = {c, json_object_size(old) ? old : own, model, .base = 10000};
    double share = 1;
    if (!real_of(&r, "rope_theta", &r.base) || !real_of(&r, name, &share))
        return false;
    if (tk_json_get(own, "rope_theta") &&
        json_number_value(tk_json_get(own, "rope_theta")) != r.base)
        return TK_FAIL(c->report, "checkpoint.config", tk_at_key("rope_scaling"),
                       "The config of %s has both rope_scaling and rope_parameters. transformers "
                       "then ignores the second, with its rope_theta, which can hardly be meant. "
                       "Move the scaling into rope_parameters.",
                       c->path);
    if (share > 1 || (share < 1 && !tk_class_setting(c->class, name)))
        return tk_refuse_setting(c, name, tk_json_get(holder(&r, name), name));
    r.size = (uint64_t)((double)model->key_size * share);
    if (r.size == 0 || r.size % 2 != 0)
        return tk_bad_setting(c, "head_dim", tk_json_get(c->config, "head_dim"),
                              "such that RoPE rotates an even number of values");
    return tk_set_size(c, TK_PARAMETER_ROPE_SIZE, r.size) &&
           tk_set_real(c, TK_PARAMETER_ROPE_BASE, r.base) && set_scaling(&r) &&
           (!has_two || set_window_base(c, tk_json_get(both, "sliding_attention"))) &&
           (!tk_parameter_is_read(model, TK_PARAMETER_ROPE_SECTIONS) || set_sections(&r));
}

static bool bands_give(const rope_bands *bands, const tk_rope *rope, const float *divisors)
{
    for (uint64_t pair = 0; pair < rope->size / 2; pair++)
        if (!(fabsf(divisor_of(bands, rope->base, rope->size, pair) / divisors[pair] - 1) < 1e-4F))
            return false;
    return true;
}

/* The factor is the slowest pair's divisor, and `low` is taken as 1. For `high` and the context it
 * tries powers of two, starting from the defaults: the contexts go from 2^13 up to 2^19, and then
 * from 2^4. */
static bool search_bands(const tk_rope *rope, const float *divisors, double factor,
                         rope_bands *bands)
{
    static const double highs[] = {4, 8, 16, 32, 2};
    for (size_t i = 0; factor >= 1 && i < TK_COUNT(highs); i++) {
        for (unsigned step = 0; step < 16; step++) {
            *bands = (rope_bands){factor, 1, highs[i], 16 << (9 + step) % 16};
            if (bands_give(bands, rope, divisors))
                return true;
        }
    }
    return false;
}

static float *read_divisors(const tk_tensor *tensor, tk_report *report)
{
    tk_reader *reader = tk_reader_new(report);
    float *divisors = reader ? tk_alloc(tensor->count, sizeof *divisors, report) : NULL;
    bool ok = divisors && tk_read_floats(reader, tensor, 0, tensor->count, divisors, report);
    tk_reader_free(reader);
    if (!ok)
        free(divisors);
    return ok ? divisors : NULL;
}

static bool find_bands(const tk_hyperparameters *m, const tk_tensor *tensor, rope_bands *bands,
                       tk_report *report)
{
    float *divisors = read_divisors(tensor, report);
    bool ok = divisors && (search_bands(&m->rope, divisors, divisors[tensor->count - 1], bands) ||
                           tk_refuse_to_describe(m->header, tensor->name, report));
    free(divisors);
    return ok;
}

/* llama.cpp takes a tensor that is absent for ones. */
static bool put_listed(json_t **object, const char *name, const tk_hyperparameters *m,
                       const tk_tensor *tensor, tk_report *report)
{
    float *divisors = tensor ? read_divisors(tensor, report) : NULL;
    if (tensor && !divisors)
        return false;
    json_t *list = json_array();
    bool ok = true;
    for (uint64_t pair = 0; ok && pair < m->rope.size / 2; pair++)
        if ((ok = !tensor || isfinite(divisors[pair]) ||
                  tk_refuse_to_describe(m->header, tensor->name, report)))
            tk_json_push(&list, tk_json_f32(tensor ? divisors[pair] : 1));
    tk_json_put(object, name, list);
    free(divisors);
    return ok;
}

static bool describe_long_rope(const tk_hyperparameters *m, const tk_rope_tensors *tensors,
                               json_t **own, tk_report *report)
{
    *own = json_pack("{sssssososI}", "rope_type", "longrope", "type", "longrope", "factor",
                     tk_json_f32(fmax((double)m->context / (double)tk_max(m->rope.context, 1), 1)),
                     "attention_factor", tk_json_f32(m->rope.attn_factor), ORIGINAL_CONTEXT,
                     (json_int_t)m->rope.context);
    return put_listed(own, "long_factor", m, tensors->long_factors, report) &&
           put_listed(own, "short_factor", m, tensors->short_factors, report);
}

static json_t *describe_scaling(const tk_rope *rope, const rope_bands *bands)
{
    if (bands->factor > 0)
        return json_pack("{sssosfsfsI}", "rope_type", "llama3", "factor",
                         tk_json_f32(bands->factor), "low_freq_factor", bands->low,
                         "high_freq_factor", bands->high, ORIGINAL_CONTEXT,
                         (json_int_t)bands->context);
    if (rope->scaling != TK_SCALING_YARN)
        return rope->factor == 1 ? json_null()
                                 : json_pack("{ssso}", "rope_type", "linear", "factor",
                                             tk_json_f32(rope->factor));
    json_t *yarn = json_pack("{sssosI}", "rope_type", "yarn", "factor", tk_json_f32(rope->factor),
                             ORIGINAL_CONTEXT, (json_int_t)rope->context);
    if (!rope->rounds_ramp)
        tk_json_put(&yarn, "truncate", json_false());
    /* transformers reads the gain from attention_factor, and MLX from mscale. */
    double boost = tk_yarn_boost(rope->factor), gain = rope->attn_factor * (1 + boost);
    if (rope->attn_factor != 1)
        tk_json_put(&yarn, "attention_factor", tk_json_f32(gain));
    if (rope->attn_factor != 1 && boost != 0)
        tk_json_put(&yarn, "mscale", tk_json_f32((gain - 1) / boost));
    return yarn;
}

static void put_base_and_share(json_t **object, const tk_hyperparameters *m)
{
    const tk_model_class *class = tk_class_of(m, NULL);
    if (tk_class_setting(class, TK_WINDOW_ROPE_BASE))
        tk_json_put(object, TK_WINDOW_ROPE_BASE, tk_json_f32(m->window_rope_base));
    if (tk_class_setting(class, ORIGINAL_CONTEXT))
        tk_json_put(object, ORIGINAL_CONTEXT, tk_json_uint(m->rope.context));
    tk_json_put(object, "rope_theta", tk_json_f32(m->rope.base));
    if (tk_class_setting(class, "partial_rotary_factor"))
        tk_json_put(object, "partial_rotary_factor",
                    json_real((double)m->rope.size / (double)m->key_size));
}

/* Every version of transformers reads the older form, except in the families with sections, which
 * have only ever had rope_parameters. */
bool tk_describe_rope(const tk_hyperparameters *m, const tk_rope_tensors *tensors, json_t **config,
                      tk_report *report)
{
    rope_bands bands = {0};
    if (tensors->divisors && !find_bands(m, tensors->divisors, &bands, report))
        return false;
    json_t *own = tk_has_long_rope(tensors) ? NULL : describe_scaling(&m->rope, &bands);
    if (tk_has_long_rope(tensors) && !describe_long_rope(m, tensors, &own, report)) {
        json_decref(own);
        return false;
    }
    /* For a class that is scaled by default, null would not do. */
    if (json_is_null(own) && tk_class_setting(tk_class_of(m, NULL), "rope_parameters"))
        own = json_pack("{ss}", "rope_type", "default");
    if (!tk_parameter_is_read(m, TK_PARAMETER_ROPE_SECTIONS)) {
        tk_json_put(config, "rope_scaling", own);
        put_base_and_share(config, m);
        return true;
    }
    json_t *sections = json_array();
    for (size_t i = 0; i < 3; i++)
        tk_json_push(&sections,
                     tk_json_uint(tk_parameter_at(m->header, TK_PARAMETER_ROPE_SECTIONS, i)));
    own = json_is_null(own) ? json_pack("{ss}", "rope_type", "default") : own;
    put_base_and_share(&own, m);
    tk_json_put(&own, "mrope_interleaved", json_true());
    tk_json_put(&own, "mrope_section", sections);
    tk_json_put(config, "rope_parameters", own);
    return true;
}
