/* RoPE's settings, which have moved about in config.json over the years. */
#include "formats/checkpoint/settings.h"

#include "core/bytes.h"
#include "gguf/provider.h"
#include "model/names.h"

#include <math.h>

typedef struct reading {
    tk_checkpoint *c;
    const json_t *own; /* rope_parameters or rope_scaling */
    const tk_hyperparameters *model;
    uint64_t size;
    double base;
} reading;

/* The object that has the setting. */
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

/* For these architectures llama.cpp reads no key for the ramp. It multiplies its usual gain by the
 * file's, where transformers replaces it. */
static bool set_yarn(const reading *r)
{
    static const char *const fixed[][2] = {
        {"beta_fast", "32"}, {"beta_slow", "1"}, {"truncate", "true"}, {"mscale_all_dim", "0"}};
    for (size_t i = 0; i < TK_COUNT(fixed); i++) {
        const json_t *value = tk_json_get(r->own, fixed[i][0]);
        if (value && strcmp(tk_json_label(value).text, fixed[i][1]) != 0)
            return tk_refuse_setting(r->c, fixed[i][0], value);
    }
    const char *name = "original_max_position_embeddings";
    uint64_t longest = r->model->context, context = longest;
    if (!tk_size_setting(r->c, holder(r, name), name, &context))
        return false;
    double factor = (double)longest / (double)context;
    if (!real_of(r, "factor", &factor))
        return false;
    double usual = 1 + 0.1 * log(fmax(factor, 1)), mlx_scale = 1;
    if (r->c->scheme == TK_AFFINE &&
        !real_of(r, "mscale", &mlx_scale)) /* only MLX reads it alone */
        return false;
    double gain = mlx_scale == 1 ? usual : 1 + (usual - 1) * mlx_scale;
    return real_of(r, "attention_factor", &gain) && set_type(r->c, "yarn", factor) &&
           tk_set_size(r->c, TK_PARAMETER_ROPE_CONTEXT, context) &&
           (gain == usual || tk_set_real(r->c, TK_PARAMETER_ROPE_ATTN_FACTOR, gain / usual));
}

float tk_rope_divisor(const tk_rope_bands *b, double base, uint64_t size, uint64_t pair)
{
    double cycles = b->context / (2 * M_PI * pow(base, 2 * (double)pair / (double)size));
    double kept = fmin(fmax((cycles - b->low) / (b->high - b->low), 0), 1);
    return (float)(1 / (kept + (1 - kept) / b->factor));
}

typedef struct table {
    tk_provider provider;
    float divisors[];
} table;

static bool read_table(const tk_tensor *tensor, uint64_t start, void *bytes, size_t size,
                       tk_report *report)
{
    (void)report;
    memcpy(bytes, (const char *)((const table *)tensor->provider)->divisors + start, size);
    return true;
}

static bool add_divisors(const reading *r)
{
    tk_rope_bands bands = {8, 1, 4, 8192};
    uint64_t pairs = r->size / 2;
    table *t = tk_arena_alloc(tk_header_arena(r->c->header), 1, sizeof *t + pairs * sizeof(float),
                              r->c->report);
    if (!t || !real_of(r, "factor", &bands.factor) || !real_of(r, "low_freq_factor", &bands.low) ||
        !real_of(r, "high_freq_factor", &bands.high) ||
        !real_of(r, "original_max_position_embeddings", &bands.context))
        return false;
    t->provider.read = read_table;
    for (uint64_t pair = 0; pair < pairs; pair++)
        t->divisors[pair] = tk_rope_divisor(&bands, r->base, r->size, pair);
    tk_tensor tensor = {
        TK_ROPE_FREQS,           1, {pairs, 1, 1, 1, 1, 1, 1, 1}, pairs, .file = r->c->folder,
        .provider = &t->provider};
    tk_tensor_set_type(&tensor, TK_F32, NULL);
    return tk_header_add_tensor(r->c->header, &tensor, r->c->report);
}

static bool set_scaling(const reading *r)
{
    const json_t *type = tk_json_get(r->own, "rope_type");
    type = type ? type : tk_json_get(r->own, "type");
    if (!type || tk_json_is_text(type, "default") || tk_json_is_text(type, "mrope"))
        return true;
    if (tk_json_is_text(type, TK_BANDED_ROPE) &&
        tk_layer_of(r->model, TK_NO_LAYER).ends.rope_factors)
        return add_divisors(r);
    return tk_json_is_text(type, "linear") ? set_linear(r)
           : tk_json_is_text(type, "yarn") ? set_yarn(r)
                                           : tk_refuse_setting(r->c, "rope_type", type);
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
           *own = tk_json_get(c->config, "rope_parameters");
    reading r = {c, json_object_size(old) ? old : own, model, .base = 10000};
    double share = 1;
    if (!real_of(&r, "rope_theta", &r.base) || !real_of(&r, name, &share))
        return false;
    if (tk_json_get(own, "rope_theta") &&
        json_number_value(tk_json_get(own, "rope_theta")) != r.base)
        return TK_FAIL(
            c->report, "checkpoint.config", tk_at_key("rope_scaling"),
            "The config of %s has both rope_scaling and rope_parameters. transformers then "
            "ignores the second, with its rope_theta, which can hardly be meant. Move the "
            "scaling into rope_parameters.",
            c->path);
    if (share > 1 || (share < 1 && !tk_layer_of(model, 0).attention.may_rotate_part))
        return tk_refuse_setting(c, name, tk_json_get(holder(&r, name), name));
    r.size = (uint64_t)((double)model->key_size * share);
    if (r.size == 0 || r.size % 2 != 0)
        return tk_bad_setting(c, "head_dim", tk_json_get(c->config, "head_dim"),
                              "such that RoPE rotates an even number of values");
    return tk_set_size(c, TK_PARAMETER_ROPE_SIZE, r.size) &&
           tk_set_real(c, TK_PARAMETER_ROPE_BASE, r.base) && set_scaling(&r) &&
           (!tk_parameter_is_read(model, TK_PARAMETER_ROPE_SECTIONS) || set_sections(&r));
}
