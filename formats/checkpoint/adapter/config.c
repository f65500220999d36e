/* adapter_config.json. Each member of PEFT's LoraConfig is used, known to be harmless, or refused.
 */
#include "formats/checkpoint/adapter/reader.h"

#include "core/bytes.h"
#include "gguf/names.h"

#include <ctype.h>
#include <math.h>

/* Members that are read here, or that take effect through the arrays that they make PEFT save. */
#define USED                                                                                       \
    "peft_type r rank_pattern lora_alpha alpha_pattern use_rslora use_dora init_lora_weights "     \
    "target_modules exclude_modules layers_to_transform layers_pattern target_parameters "         \
    "modules_to_save trainable_token_indices ensure_weight_tying bias lora_bias "

/* Labels, what only training reads, and the details of what another member switches on. */
#define HARMLESS                                                                                   \
    "task_type auto_mapping peft_version base_model_name_or_path revision inference_mode "         \
    "lora_dropout merge_weights runtime_config velora_config monteclora_config megatron_core "     \
    "qalora_group_size eva_config loftq_config corda_config astra_config lora_ga_config "

/* Values of init_lora_weights that leave the base as it is. */
#define PLAIN_STARTS "gaussian eva orthogonal mica nora "

static bool is_among(const char *word, const char *words)
{
    return tk_value_is_among(&(tk_value){TK_VALUE_STRING, .data = word, .size = strlen(word)},
                             words);
}

static bool is_on(const json_t *value)
{
    return json_is_true(value) || json_number_value(value) != 0 ||
           json_string_length(value) + json_array_size(value) + json_object_size(value) > 0;
}

static bool refuse(const tk_checkpoint *c, const char *name)
{
    return TK_FAIL(c->report, "adapter.unsupported", tk_at_key(name),
                   "In the config of %s, %.60s is %s, and ternkit does not compute that. Merge the "
                   "adapter with the program that trained it, and convert the result.",
                   c->path, name, tk_json_label(tk_json_get(c->config, name)).text);
}

/* A member that is not known is refused unless it is switched off, as a new one is by default. */
static bool check_members(const tk_checkpoint *c)
{
    const char *name;
    json_t *value;
    if (!tk_json_is_text(tk_json_get(c->config, "peft_type"), "LORA"))
        return refuse(c, "peft_type");
    json_object_foreach(c->config, name, value)
    {
        if (is_on(value) && !is_among(name, USED HARMLESS))
            return refuse(c, name);
    }
    return true;
}

/* Of the initializations that change the base, only PiSSA and OLoRA can be repeated. The others
 * need the training's data, its random numbers or its quantizer. */
static bool read_origin(tk_adapter_reading *r)
{
    const char *name = "init_lora_weights";
    const json_t *value = tk_json_get(r->c->config, name);
    tk_label start = tk_label_format("%s", json_is_string(value) ? json_string_value(value) : "");
    for (char *letter = start.text; *letter; letter++)
        *letter = (char)tolower((unsigned char)*letter);
    if (!value || json_is_boolean(value) || is_among(start.text, PLAIN_STARTS))
        return true;
    r->origin = strcmp(start.text, "pissa") == 0   ? TK_PISSA
                : strcmp(start.text, "olora") == 0 ? TK_OLORA
                                                   : TK_WHOLE_BASE;
    return r->origin != TK_WHOLE_BASE ||
           TK_FAIL(r->c->report, "adapter.moved_base", tk_at_key(name),
                   "In the config of %s, %s is %s, so the adapter was trained on a changed base, "
                   "which cannot be rebuilt from its files. Save it with "
                   "path_initial_model_for_weight_conversion, which makes it a plain one; or save "
                   "the changed base, and merge into that with %s set to true.",
                   r->c->path, name, tk_json_label(value).text, name);
}

static bool add_pattern(const tk_checkpoint *c, const char *name, tk_module_patterns *patterns,
                        const char *text, tk_module_syntax syntax, const json_t *entry)
{
    return (text &&
            tk_module_patterns_add(patterns, text, syntax, entry, tk_report_quiet(c->report))) ||
           (!tk_report_blames_environment(c->report) &&
            tk_bad_setting(c, name, tk_json_get(c->config, name),
                           "made of names or regular expressions"));
}

/* A map's keys are expressions for the end of a path, and a list's items are names for it. A string
 * is an expression for all of it. */
static bool read_patterns(const tk_checkpoint *c, const char *name, tk_module_patterns *patterns)
{
    json_t *given = tk_json_get(c->config, name), *value;
    const char *key;
    json_object_foreach(given, key, value)
    {
        if (!add_pattern(c, name, patterns, key, TK_REGULAR_ENDING, value))
            return false;
    }
    for (size_t i = 0; i < json_array_size(given); i++)
        if (!add_pattern(c, name, patterns, json_string_value(json_array_get(given, i)),
                         TK_PLAIN_ENDING, given))
            return false;
    return !json_is_string(given) || tk_json_is_text(given, "all-linear") ||
           add_pattern(c, name, patterns, json_string_value(given), TK_REGULAR_WHOLE, given);
}

static bool read_peft(tk_adapter_reading *r)
{
    const tk_checkpoint *c = r->c;
    r->alpha = 8;
    r->is_dora = json_is_true(tk_json_get(c->config, "use_dora"));
    return check_members(c) && read_origin(r) &&
           tk_real_setting(c, c->config, "lora_alpha", &r->alpha) &&
           read_patterns(c, "alpha_pattern", &r->alphas) &&
           read_patterns(c, "rank_pattern", &r->ranks) &&
           read_patterns(c, "target_modules", &r->targets) &&
           read_patterns(c, "exclude_modules", &r->excluded) &&
           read_patterns(c, "modules_to_save", &r->saved);
}

/* mlx-lm saves all the arguments of its training, and loads by these alone. */
static bool read_mlx(tk_adapter_reading *r)
{
    tk_checkpoint *c = r->c;
    const json_t *kind = tk_json_get(c->config, "fine_tune_type");
    r->is_mlx = c->norms_include_one = true;
    r->is_dora = tk_json_is_text(kind, "dora");
    r->alpha = tk_json_is_text(kind, "full");
    if (kind && !r->is_dora && r->alpha == 0 && !tk_json_is_text(kind, "lora"))
        return refuse(c, "fine_tune_type");
    return tk_real_setting(c, tk_json_get(c->config, "lora_parameters"), "scale", &r->alpha);
}

bool tk_read_adapter_config(tk_adapter_reading *r)
{
    tk_checkpoint *c = r->c;
    if (!(c->config = tk_checkpoint_json(c, TK_ADAPTER_CONFIG_FILE, true)))
        return false;
    bool is_mlx =
        tk_json_get(c->config, "lora_parameters") || tk_json_get(c->config, "fine_tune_type");
    return is_mlx && !tk_json_get(c->config, "peft_type") ? read_mlx(r) : read_peft(r);
}

/* The path of an array's module, as PEFT's patterns see it, followed by `parameter`. */
static tk_label module_path(const tk_stored *array, const char *parameter)
{
    const char *prefix = "base_model.model.";
    const char *path = array->name + (tk_starts_with(array->name, prefix) ? strlen(prefix) : 0);
    const char *end = strstr(path, ".base_layer.");
    end = end ? end : strstr(path, ".lora_");
    return tk_label_format("%.*s%s", end ? (int)(end - path) : 0, path, parameter);
}

bool tk_targets_parameter(const tk_checkpoint *c, const char *parameter)
{
    const json_t *targets = tk_json_get(c->config, "target_parameters");
    for (size_t i = 0; i < json_array_size(targets); i++) {
        const char *target = json_string_value(json_array_get(targets, i));
        if (target && tk_ends_with(parameter, tk_label_format(".%s", target).text))
            return true;
    }
    return false;
}

/* Whether layers_to_transform admits the module. PEFT does not apply that if target_modules is a
 * regular expression, or names the module in full. */
static bool is_in_chosen_layer(const tk_checkpoint *c, const char *path)
{
    const json_t *chosen = tk_json_get(c->config, "layers_to_transform"),
                 *targets = tk_json_get(c->config, "target_modules");
    const char *layers = strstr(path, "layers.");
    if (!layers || !(json_is_number(chosen) || json_array_size(chosen) > 0))
        return true;
    for (size_t i = 0; tk_json_item(chosen, i); i++) {
        double layer = json_number_value(tk_json_item(chosen, i));
        if (tk_starts_with(layers, tk_label_format("layers.%.0f.", layer).text))
            return true;
    }
    for (size_t i = 0; i < json_array_size(targets); i++)
        if (tk_json_is_text(json_array_get(targets, i), path))
            return true;
    return json_is_string(targets);
}

/* Fails if the config does not target the module. The ends and the experts are exempt, since PEFT
 * adds targets for tied ends, and renames those for experts. */
static bool check_target(const tk_adapter_reading *r, const tk_stored *a, const char *path)
{
    if (r->part.expert || !strstr(path, "layers.") ||
        ((r->targets.entries.size == 0 || tk_module_patterns_find(&r->targets, path)) &&
         !tk_module_patterns_find(&r->excluded, path) && is_in_chosen_layer(r->c, path)))
        return true;
    return TK_FAIL(r->c->report, "checkpoint.tensor_unknown", tk_at_tensor(a->name),
                   "%s has %s, but its config does not target that module, so PEFT would ignore "
                   "it. Get the config that was saved with these weights.",
                   r->c->path, a->name);
}

/* Replaces the stored rank by the config's, which the scale goes by. They must agree, except that
 * PiSSA and OLoRA store less for a small matrix. */
static bool find_rank(const tk_adapter_reading *r, const tk_stored *a, const char *path,
                      double *rank)
{
    const json_t *given = tk_module_patterns_find(&r->ranks, path);
    given = given ? given : tk_json_get(r->c->config, "r");
    double stored = *rank;
    *rank = given ? json_number_value(given) : stored;
    return stored == *rank || (stored < *rank && r->origin != TK_WHOLE_BASE) ||
           TK_FAIL(r->c->report, "checkpoint.shape", tk_at_tensor(a->name),
                   "%s has the rank %.0f, and the config of %s gives it %s, so its scale is in "
                   "doubt. Get the config that was saved with these weights.",
                   a->name, stored, r->c->path, tk_json_label(given).text);
}

bool tk_find_alpha(const tk_adapter_reading *r, const tk_stored *a, const char *parameter,
                   uint64_t rank, double *alpha)
{
    *alpha = r->alpha * (double)rank;
    if (r->is_mlx)
        return true;
    if (!*parameter &&
        tk_targets_parameter(r->c, tk_label_format(".%s", module_path(a, ".weight").text).text))
        parameter = ".weight";
    tk_label path = module_path(a, parameter);
    const json_t *own = tk_module_patterns_find(&r->alphas, path.text);
    double divisor = (double)rank;
    if (!find_rank(r, a, path.text, &divisor) || (!*parameter && !check_target(r, a, path.text)))
        return false;
    divisor = json_is_true(tk_json_get(r->c->config, "use_rslora")) ? sqrt(divisor) : divisor;
    *alpha = (own ? json_number_value(own) : r->alpha) * ((double)rank / divisor);
    return (*alpha >= 0x1p-60 && *alpha <= 0x1p60) ||
           tk_bad_setting(r->c, own ? "alpha_pattern" : "lora_alpha", own, "a number above 0");
}
