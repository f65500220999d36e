/* Which kind each layer is of, as layer_types and its older forms say; read and written.
 *
 * Older runtimes read only intervals, so a list is written only where one will not do. */
#include "formats/checkpoint/config/settings.h"

#include "core/bytes.h"
#include "formats/checkpoint/describe/describe.h"

#define KINDS "layer_types"
#define ATTENDING "full_attn_idxs"
#define WITH_ROPE "no_rope_layers" /* despite its name */

typedef enum kind { FULL, SLIDING, DELTA_NET, SHORT_CONV } kind;

static const char *const names[] = {"full_attention", "sliding_attention", "linear_attention",
                                    "conv"};

/* What the architecture's other layers may be, besides full attention. */
static kind other_kind(const tk_hyperparameters *m)
{
    return tk_is_hybrid(m)                                        ? DELTA_NET
           : tk_parameter_is_read(m, TK_PARAMETER_CONV_KERNEL)    ? SHORT_CONV
           : tk_parameter_is_read(m, TK_PARAMETER_WINDOW_PATTERN) ? SLIDING
                                                                  : FULL;
}

typedef struct reading {
    tk_checkpoint *c;
    const tk_hyperparameters *model;
    uint64_t layers;
    char is_other[TK_MAX_LAYERS];
} reading;

static bool require_list(const reading *r, const char *name)
{
    const json_t *list = tk_json_get(r->c->config, name);
    return json_array_size(list) == r->layers ||
           tk_bad_setting(r->c, name, list, "a list with an item for each layer");
}

static bool read_kinds(reading *r, const json_t *kinds)
{
    kind other = other_kind(r->model);
    if (!require_list(r, KINDS))
        return false;
    for (uint64_t i = 0; i < r->layers; i++) {
        const json_t *name = json_array_get(kinds, i);
        r->is_other[i] = (char)!tk_json_is_text(name, names[FULL]);
        if (r->is_other[i] && !tk_json_is_text(name, names[other]))
            return tk_refuse_setting(r->c, KINDS, name);
    }
    return true;
}

static bool read_attending(reading *r)
{
    const json_t *list = tk_json_get(r->c->config, ATTENDING);
    memset(r->is_other, list != NULL, r->layers);
    for (size_t i = 0; list && i < tk_max(json_array_size(list), 1); i++) {
        uint64_t layer;
        if (!tk_json_count(json_array_get(list, i), &layer))
            return tk_bad_setting(r->c, ATTENDING, list, "a list of layers");
        if (layer < r->layers)
            r->is_other[layer] = false;
    }
    return true;
}

static bool follows(const reading *r, uint64_t interval)
{
    for (uint64_t i = 0; i < r->layers; i++)
        if (r->is_other[i] != ((i + 1) % interval != 0))
            return false;
    return true;
}

static uint64_t first_interval(const reading *r)
{
    uint64_t interval = 1;
    while (interval <= r->layers && r->is_other[interval - 1])
        interval++;
    return interval;
}

static bool set_list(const reading *r, tk_parameter parameter, const tk_value *list)
{
    return tk_header_set(r->c->header, tk_parameter_key(r->c->header, parameter).text, list,
                         r->c->report);
}

static bool set_flags(const reading *r, tk_parameter parameter)
{
    uint64_t count = r->model->layers;
    return set_list(r, parameter,
                    &(tk_value){TK_VALUE_ARRAY, TK_VALUE_BOOL, count, r->is_other, count});
}

static bool set_delta_nets(const reading *r, bool are_listed)
{
    uint64_t interval = are_listed ? first_interval(r) : 0;
    return (are_listed ||
            tk_size_setting(r->c, r->c->config, "full_attention_interval", &interval)) &&
           tk_set_size(r->c, TK_PARAMETER_ATTENTION_INTERVAL, interval) &&
           (!are_listed || follows(r, interval) || set_flags(r, TK_PARAMETER_DELTA_LAYERS));
}

/* llama.cpp aborts on a window that no layer has. Where it insists on one, that spans the context.
 */
static bool set_no_window(const reading *r)
{
    const tk_hyperparameters *m = r->model;
    if (m->architecture->fallbacks[TK_PARAMETER_WINDOW] != 0 ||
        tk_parameter_is_needed(m, TK_PARAMETER_WINDOW))
        return tk_set_size(r->c, TK_PARAMETER_WINDOW, m->context);
    tk_header_remove(r->c->header, tk_parameter_key(r->c->header, TK_PARAMETER_WINDOW).text);
    return true;
}

static bool set_windows(const reading *r, bool are_listed)
{
    const char *name = "sliding_window_pattern";
    uint64_t usual = r->model->window_pattern, interval = usual;
    if (!are_listed && tk_class_setting(r->c->class, name) &&
        !tk_size_setting(r->c, r->c->config, name, &interval))
        return false;
    if (are_listed && !follows(r, usual))
        interval = first_interval(r);
    if (are_listed && !follows(r, interval))
        return set_flags(r, TK_PARAMETER_WINDOW_PATTERN);
    if (interval == 1)
        return set_no_window(r);
    return interval == usual || tk_set_size(r->c, TK_PARAMETER_WINDOW_PATTERN, interval);
}

static bool set_convolutions(const reading *r)
{
    int32_t heads[TK_MAX_LAYERS];
    for (uint64_t i = 0; i < r->layers; i++)
        heads[i] = r->is_other[i] ? 0 : (int32_t)r->model->kv_heads;
    return set_list(r, TK_PARAMETER_KV_HEADS,
                    &(tk_value){TK_VALUE_ARRAY, TK_VALUE_I32, r->layers, (char *)heads,
                                r->layers * sizeof *heads});
}

/* No key says which layers have no RoPE, so they must be those that runtimes assume. */
static bool check_rope_layers(const reading *r)
{
    const json_t *list = tk_json_get(r->c->config, WITH_ROPE);
    const char *name = list ? WITH_ROPE : "no_rope_layer_interval";
    uint64_t interval = 0;
    if (!tk_class_setting(r->c->class, WITH_ROPE))
        return true;
    if (!list && !tk_size_setting(r->c, r->c->config, name, &interval))
        return false;
    for (uint64_t i = 0; i < r->layers; i++) {
        const json_t *item = json_array_get(list, i);
        bool skips =
            list ? !json_is_true(item) && json_number_value(item) == 0 : (i + 1) % interval == 0;
        if (skips != tk_layer_of(r->model, i).attention.skips_rope)
            return tk_refuse_setting(r->c, name, tk_json_get(r->c->config, name));
    }
    return true;
}

bool tk_checkpoint_set_layers(tk_checkpoint *c, const tk_hyperparameters *model)
{
    reading r = {c, model, tk_trunk_layers(model)};
    const json_t *kinds = tk_json_get(c->config, KINDS);
    if ((kinds && !read_kinds(&r, kinds)) || !check_rope_layers(&r))
        return false;
    switch (other_kind(model)) {
    case DELTA_NET:
        return set_delta_nets(&r, kinds != NULL);
    case SLIDING:
        return set_windows(&r, kinds != NULL);
    case SHORT_CONV:
        return (kinds || read_attending(&r)) && set_convolutions(&r);
    default:
        return true;
    }
}

void tk_describe_layers(const tk_hyperparameters *m, const tk_model_class *class, json_t **config)
{
    kind other = other_kind(m);
    json_t *kinds = json_array(), *attending = json_array(), *with_rope = json_array();
    for (uint64_t i = 0; i < tk_trunk_layers(m); i++) {
        tk_layer layer = tk_layer_of(m, i);
        bool is_other =
            other == SLIDING ? layer.attention.window > 0 : layer.mixer != TK_MIXER_ATTENTION;
        tk_json_push(&kinds, json_string(names[is_other ? other : FULL]));
        tk_json_push(&with_rope, json_integer(!layer.attention.skips_rope));
        if (!is_other)
            tk_json_push(&attending, tk_json_uint(i));
    }
    if (other != FULL)
        tk_json_put(config, KINDS, json_incref(kinds));
    if (tk_class_setting(class, ATTENDING))
        tk_json_put(config, ATTENDING, json_incref(attending));
    if (tk_class_setting(class, WITH_ROPE))
        tk_json_put(config, WITH_ROPE, json_incref(with_rope));
    if (tk_class_setting(class, "sliding_window_pattern") &&
        tk_irregular_layers(m) == TK_PARAMETER_COUNT)
        tk_json_put(config, "sliding_window_pattern",
                    tk_json_uint(m->window == 0      ? 1
                                 : m->window_pattern ? m->window_pattern
                                                     : m->layers + 1));
    json_decref(kinds);
    json_decref(attending);
    json_decref(with_rope);
}
