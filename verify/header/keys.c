/* The rules that llama.cpp has for any key, and the findings on keys that other rules share. */
#include "verify/rules.h"

#include "core/bytes.h"
#include "core/report/commands.h"
#include "gguf/names.h"
#include "model/tokenizers.h"

#include <inttypes.h>

void tk_offer_u32(tk_report *report, const tk_header *header, const char *key, uint64_t number)
{
    tk_offer(report, header->shell_path, TK_DO_SET, key,
             tk_label_format("u32:%" PRIu64, number).text);
}

void tk_offer_string(tk_report *report, const tk_header *header, const char *key, const char *text)
{
    tk_offer(report, header->shell_path, TK_DO_SET, key, tk_label_format("string:%s", text).text);
}

bool tk_check_key_type(const tk_header *header, const char *key, const char *types, bool is_misread,
                       tk_report *report)
{
    const tk_value *value = tk_header_get(header, key);
    if (!value)
        return true;
    tk_label type = tk_value_type_label(value);
    if (tk_value_is_among(
            &(tk_value){TK_VALUE_STRING, .data = type.text, .size = strlen(type.text)}, types))
        return true;

    tk_label usual = tk_label_format("%.*s", (int)strcspn(types, " "), types);
    tk_error(report, "key.type", tk_at_key(key),
             "%s is stored as %s, and llama.cpp %s %s." TK_CURE "Set it again with gguf-edit.", key,
             type.text,
             !is_misread ? "refuses any type but"
                         : "refuses that in new builds, while old ones read its bytes as",
             usual.text);

    uint64_t shards = 0;
    tk_value_uint(tk_header_get(header, TK_KEY_SPLIT_COUNT), &shards);
    if (shards > 1 && tk_starts_with(key, "split."))
        tk_offer(report, header->shell_path, TK_DO_MERGE, NULL, NULL);
    else if (tk_converts_to(value, usual.text))
        tk_offer(report, header->shell_path, TK_DO_RETYPE, key, usual.text);
    return false;
}

bool tk_key_is_known(const tk_header *header, const char *key)
{
    tk_label prefix = tk_arch_key(header, "");
    for (const tk_vocabulary_key *k = tk_vocabulary_keys; k->name; k++)
        if (strcmp(k->name, key) == 0)
            return true;
    return tk_starts_with(key, prefix.text) &&
           tk_parameter_named(key + strlen(prefix.text)) != TK_PARAMETER_COUNT;
}

bool tk_report_missing_key(const tk_header *header, const char *key, tk_report *report)
{
    tk_nearest nearest = {.word = key};
    for (size_t i = 0; i < header->key_count; i++)
        if (!tk_key_is_known(header, header->keys[i].name))
            tk_nearest_offer(&nearest, header->keys[i].name);
    if (!nearest.best || nearest.distance > 2)
        return TK_FAIL(report, "model.key_missing", tk_at_key(key),
                       "The key %s is missing, so runtimes refuse the model." TK_CURE_SET_KEY, key);
    tk_error(report, "model.key_missing", tk_at_key(key),
             "The key %s is missing, so runtimes refuse the model. There is a %s: rename it.", key,
             nearest.best);
    tk_offer(report, header->shell_path, TK_DO_RENAME, nearest.best, key);
    return true;
}

/* If the two values differ, only the user knows which is right. If they are equal, renaming the
 * key and renaming it back leaves one copy. */
static void report_repeat(const tk_header *header, const tk_key *key, tk_report *report)
{
    tk_error(report, "key.repeated", tk_at_key(key->name),
             "The key %s is there twice, so runtimes refuse the file." TK_CURE
             "Remove it with gguf-edit, and set it once.",
             key->name);
    if (!tk_value_equal(tk_header_get(header, key->name), &key->value))
        return;
    tk_offer(report, header->shell_path, TK_DO_RENAME, key->name, "once");
    tk_offer(report, header->shell_path, TK_DO_RENAME, "once", key->name);
}

void tk_check_keys(const tk_header *header, tk_report *report)
{
    static const char *const typed[][2] = {
        {TK_KEY_ARCHITECTURE, "string "}, {"general.name", "string "},
        {TK_KEY_FILE_TYPE, "u32 "},       {TK_KEY_SPLIT_NO, "u16 "},
        {TK_KEY_SPLIT_COUNT, "u16 "},     {TK_KEY_SPLIT_TENSORS, "i32 "},
    };
    for (size_t i = 0; i < TK_COUNT(typed); i++)
        tk_check_key_type(header, typed[i][0], typed[i][1], false, report);
    for (const tk_key *key = header->keys; key < header->keys + header->key_count; key++) {
        if (tk_header_get(header, key->name) != &key->value)
            report_repeat(header, key, report);
        if (tk_value_is_array_of(&key->value, TK_VALUE_ARRAY)) {
            tk_error(report, "key.nested_array", tk_at_key(key->name),
                     "%s is an array of arrays, which GGUF allows but llama.cpp refuses." TK_CURE
                     "Remove it with gguf-edit.",
                     key->name);
            tk_offer(report, header->shell_path, TK_DO_REMOVE, key->name, NULL);
        }
    }
    tk_check_alignment(header, report);
}
