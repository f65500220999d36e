#include "convert/edit/known_keys.h"

#include "core/advice.h"
#include "core/bytes.h"
#include "gguf/names.h"

#include <string.h>

#define CHAT_TEMPLATE "tokenizer.chat_template"

static const struct known {
    const char *key;
    const char *type;
} known_keys[] = {
    {"general.name", "string"},
    {"general.author", "string"},
    {"general.basename", "string"},
    {"general.description", "string"},
    {"general.finetune", "string"},
    {"general.languages", "string[]"},
    {"general.license", "string"},
    {"general.organization", "string"},
    {"general.quantized_by", "string"},
    {"general.repo_url", "string"},
    {"general.size_label", "string"},
    {"general.tags", "string[]"},
    {"general.url", "string"},
    {"general.version", "string"},
    {CHAT_TEMPLATE, "string"},
    {"tokenizer.chat_templates", "string[]"},
    {"tokenizer.ggml.pre", "string"},
    {"tokenizer.ggml.add_bos_token", "bool"},
    {"tokenizer.ggml.add_eos_token", "bool"},
    {"tokenizer.ggml.add_space_prefix", "bool"},
    {"tokenizer.ggml.bos_token_id", "u32"},
    {"tokenizer.ggml.eom_token_id", "u32"},
    {"tokenizer.ggml.eos_token_id", "u32"},
    {"tokenizer.ggml.eot_token_id", "u32"},
    {"tokenizer.ggml.padding_token_id", "u32"},
    {"tokenizer.ggml.unknown_token_id", "u32"},
};

bool tk_literal_known_type(tk_literal *literal)
{
    for (const struct known *k = known_keys; k < known_keys + TK_COUNT(known_keys); k++)
        if (strcmp(k->key, literal->key) == 0)
            return tk_literal_name_type(literal, k->type, strlen(k->type));
    return false;
}

void tk_offer_known_keys(tk_nearest *nearest)
{
    for (size_t i = 0; i < TK_COUNT(known_keys); i++)
        tk_nearest_offer(nearest, known_keys[i].key);
}

static void check_template(const tk_value *text, tk_report *report)
{
    json_error_t error;
    json_t *json = json_loadb(text->data, text->size, JSON_ALLOW_NUL, &error);
    if (!json && tk_json_lacked_memory(&error))
        tk_out_of_memory(report);
    else if (json_is_object(json))
        TK_ERROR_WITH(json_object_get(json, "chat_template") ? TK_CURE_TAKE_TEMPLATE_OUT
                                                             : TK_CURE_FIND_TEMPLATE,
                      report, "edit.template_is_json", tk_at_key(CHAT_TEMPLATE),
                      CHAT_TEMPLATE " would be a whole JSON object, such as tokenizer_config.json, "
                                    "and not a Jinja template.");
    json_decref(json);
}

static bool is_reported(const tk_report *report, const char *key)
{
    for (size_t i = 0; i < tk_report_size(report); i++) {
        const char *place = tk_report_at(report, i)->place.key;
        if (place && strcmp(place, key) == 0)
            return true;
    }
    return false;
}

void tk_check_known_keys(const tk_header *input, const tk_header *result, tk_report *report)
{
    for (const struct known *k = known_keys; k < known_keys + TK_COUNT(known_keys); k++) {
        const tk_value *value = tk_header_get(result, k->key);
        if (!value || tk_value_equal(value, tk_header_get(input, k->key)) ||
            is_reported(report, k->key))
            continue;
        tk_label type = tk_value_type_label(value);
        if (strcmp(type.text, k->type) != 0)
            tk_warning(report, "edit.key_type", tk_at_key(k->key),
                       "%s is stored as %s, but its readers expect %s, and may ignore the key or "
                       "refuse the file. Set it as %s=%s:VALUE.",
                       k->key, type.text, k->type, k->key, k->type);
        else if (strcmp(k->key, CHAT_TEMPLATE) == 0)
            check_template(value, report);
    }
}
