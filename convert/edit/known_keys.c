/* The types of optional keys that people often set by hand. They let an edit add such a key without
 * naming its type, and catch a wrong type. */
#include "convert/edit/known_keys.h"

#include "core/bytes.h"
#include "gguf/names.h"
#include "model/tokenizers.h"

#include <string.h>

static const struct known {
    const char *key;
    const char *type;
} known_keys[] = {
    {"general.name", "string"},         {"general.author", "string"},
    {"general.basename", "string"},     {"general.description", "string"},
    {"general.finetune", "string"},     {"general.languages", "string[]"},
    {"general.license", "string"},      {"general.organization", "string"},
    {"general.quantized_by", "string"}, {"general.repo_url", "string"},
    {"general.size_label", "string"},   {"general.tags", "string[]"},
    {"general.url", "string"},          {"general.version", "string"},
    {TK_KEY_CHAT_TEMPLATE, "string"},   {"tokenizer.chat_templates", "string[]"},
    {TK_KEY_PRETOKENIZER, "string"},    {TK_KEY_ADDS_START, "bool"},
    {TK_KEY_ADDS_END, "bool"},          {TK_KEY_ADDS_SPACE, "bool"},
    {TK_KEY_START_TOKEN, "u32"},        {TK_KEY_MESSAGE_END_TOKEN, "u32"},
    {TK_KEY_END_TOKEN, "u32"},          {TK_KEY_TURN_END_TOKEN, "u32"},
    {TK_KEY_PADDING_TOKEN, "u32"},      {"tokenizer.ggml.unknown_token_id", "u32"},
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
            tk_error(report, "edit.key_type", tk_at_key(k->key),
                     "%s is stored as %s, but its readers expect %s, and may ignore the key or "
                     "refuse the file. Set it as %s=%s:VALUE.",
                     k->key, type.text, k->type, k->key, k->type);
    }
}
