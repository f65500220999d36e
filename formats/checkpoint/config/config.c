/* What config.json says that the model is, and whether GGUF can express it. */
#include "formats/checkpoint/config/settings.h"

#include "core/bytes.h"
#include "gguf/names.h"
#include "model/projectors.h"

#include <ctype.h>
#include <float.h>
#include <stdlib.h>
#include <string.h>

bool tk_bad_setting(const tk_checkpoint *c, const char *name, const json_t *value,
                    const char *demand)
{
    return TK_FAIL(
        c->report, "checkpoint.config", tk_at_key(name),
        "In the config of %s, %s is %s, and must be %s. Correct it, or download the file again.",
        c->path, name, tk_json_label(value).text, demand);
}

bool tk_refuse_setting(const tk_checkpoint *c, const char *name, const json_t *value)
{
    return TK_FAIL(c->report, "checkpoint.unsupported", tk_at_key(name),
                   "In the config of %s, %s is %s. A GGUF file of this architecture cannot say so, "
                   "and would compute something else. Run the model with transformers.",
                   c->path, name, tk_json_label(value).text);
}

bool tk_size_setting(const tk_checkpoint *c, const json_t *object, const char *name, uint64_t *size)
{
    const json_t *value = tk_json_get(object, name);
    return ((!value || tk_json_count(value, size)) && *size > 0 && *size <= INT32_MAX) ||
           tk_bad_setting(c, name, value, "a whole number from 1 to 2^31");
}

bool tk_real_setting(const tk_checkpoint *c, const json_t *object, const char *name, double *number)
{
    const json_t *value = tk_json_get(object, name);
    *number = value ? json_number_value(value) : *number;
    return (*number >= FLT_MIN && *number <= FLT_MAX) ||
           tk_bad_setting(c, name, value, "a number above 0");
}

static const tk_model_class *find_class(tk_checkpoint *c, const json_t *root)
{
    const json_t *nested = tk_json_get(root, "text_config"), *own = nested ? nested : root;
    const json_t *act = tk_json_get(own, "hidden_act"),
                 *type = tk_json_get(root, "base_model_type");
    const char *name = json_string_value(json_array_get(tk_json_get(root, "architectures"), 0));
    const char *model_type = json_string_value(type ? type : tk_json_get(root, "model_type"));
    if (!name && !model_type)
        return tk_bad_setting(c, "architectures", NULL, "a list with the model's class"), NULL;
    /* Where a class has both activations, its default is the squared ReLU. */
    tk_activation wanted = !act || tk_json_is_text(act, "relu2") ? TK_SQUARED_RELU : TK_SILU;
    c->tower = tk_tower_in(model_type);
    if (c->tower && c->tower->text_type) {
        const char *own_type = json_string_value(tk_json_get(nested, "model_type"));
        model_type = own_type ? own_type : c->tower->text_type;
        name = NULL;
    }
    const tk_model_class *class =
        tk_class_named(type ? NULL : name, model_type ? model_type : "", wanted);
    if (!class) {
        tk_error(c->report, "checkpoint.architecture", tk_at_key("architectures"),
                 "%s is a %.100s model, and ternkit imports only %s. Convert it with llama.cpp's "
                 "convert_hf_to_gguf.py.",
                 c->path, name ? name : model_type, tk_model_type_list().text);
        return NULL;
    }
    /* The classes with other activations do not read hidden_act. */
    tk_activation own_kind = tk_architecture_named(class->architecture)->activation;
    bool agrees = own_kind == TK_SILU
                      ? tk_json_is_text(act, "silu") || tk_json_is_text(act, "swish")
                      : own_kind != TK_SQUARED_RELU || wanted == TK_SQUARED_RELU;
    return !act || agrees || tk_refuse_setting(c, "hidden_act", act) ? class : NULL;
}

/* The class's defaults are overridden by the members of config.json, and those by its text_config.
 */
static bool merge_settings(tk_checkpoint *c, json_t *root)
{
    static const char *const aliases[][2] = {{"num_local_experts", "num_experts"},
                                             {"block_ff_dim", "intermediate_size"},
                                             {"tie_embedding", "tie_word_embeddings"}};
    json_t *config = json_object(), *nested = tk_json_get(root, "text_config");
    for (const tk_setting *s = c->class->settings; s->name; s++)
        tk_json_put(&config, s->name, json_loads(s->fallback, JSON_DECODE_ANY, NULL));
    bool ok = json_object_update(config, root) == 0 &&
              (!json_is_object(nested) || json_object_update(config, nested) == 0);
    if (json_is_true(tk_json_get(root, "tie_word_embeddings")))
        tk_json_put(&config, "tie_word_embeddings", json_true());
    for (size_t i = 0; i < TK_COUNT(aliases); i++)
        if (tk_json_get(config, aliases[i][0]))
            tk_json_put(&config, aliases[i][1], json_incref(tk_json_get(config, aliases[i][0])));
    if (!ok || !config)
        tk_out_of_memory(c->report);
    return (c->config = tk_checkpoint_keep(c, config)) && ok;
}

bool tk_check_only_values(const tk_checkpoint *c, const json_t *object, const tk_setting *settings)
{
    for (const tk_setting *s = settings; s->name; s++) {
        const json_t *value = tk_json_get(object, s->name);
        if (s->only && value &&
            (json_is_number(value) ? json_number_value(value) != strtod(s->only, NULL) ||
                                         !isdigit((unsigned char)*s->only)
                                   : strcmp(tk_json_label(value).text, s->only) != 0))
            return tk_refuse_setting(c, s->name, value);
    }
    return true;
}

/* A folder may bring Python code that computes anything under a stock class's name. Only the code
 * of the first BitNet models, and a class's own_code, are known to agree with ours. */
static bool check_own_code(const tk_checkpoint *c)
{
    const char *name;
    json_t *classes = c->class->is_bitnet ? NULL : tk_json_get(c->config, "auto_map"), *value;
    json_object_foreach(classes, name, value)
    {
        const char *class = json_is_string(value) ? json_string_value(value) : "";
        tk_label file = tk_label_format("%.*s.py", (int)strcspn(class, "."), class);
        bool is_known = c->class->own_code && strcmp(file.text, c->class->own_code) == 0;
        if (tk_starts_with(name, "AutoModel") && !is_known && tk_checkpoint_has(c, file.text))
            return TK_FAIL(
                c->report, "checkpoint.unsupported", tk_at_key("auto_map"),
                "%s brings code of its own, in %s, which may compute something else than the stock "
                "class. If it does not, remove auto_map from " TK_CONFIG_FILE ".",
                c->path, file.text);
    }
    return true;
}

/* The config may name the file of the weights. */
static bool read_weights_name(tk_checkpoint *c)
{
    const json_t *given = tk_json_get(c->config, "transformers_weights");
    const char *name = json_string_value(given);
    if (given && (!name || strpbrk(name, "/\\:")))
        return tk_bad_setting(c, "transformers_weights", given, "a file of the same folder");
    c->weights_file = c->weights_file ? c->weights_file : name;
    return true;
}

bool tk_checkpoint_read_config(tk_checkpoint *c)
{
    static const tk_setting of_any_class[] = {
        {"use_sliding_window", .only = "false"},
        {"is_causal", .only = "true"},
        {"rope_traditional", .only = "false"},
        {0},
    };
    json_t *root = tk_checkpoint_json(c, TK_CONFIG_FILE, true);
    c->class = root ? find_class(c, root) : NULL;
    return c->class && merge_settings(c, root) &&
           tk_check_only_values(c, c->config, c->class->settings) &&
           tk_check_only_values(c, c->config, of_any_class) && check_own_code(c) &&
           read_weights_name(c) &&
           tk_header_set_text(c->header, TK_KEY_ARCHITECTURE, c->class->architecture, c->report) &&
           tk_header_set_text(c->header, TK_KEY_KIND, "model", c->report);
}
