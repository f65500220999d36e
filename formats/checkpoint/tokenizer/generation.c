/* generation_config.json, in both directions: where an answer ends, and how it is sampled. */
#include "formats/checkpoint/describe/describe.h"

#include "core/bytes.h"
#include "gguf/names.h"

#include <math.h>
#include <stdlib.h>

static const struct {
    const char *name, *key;
    bool needs_sampling, is_count;
} settings[] = {
    {"temperature", TK_SAMPLING_PREFIX "temp", true},
    {"top_k", TK_SAMPLING_PREFIX "top_k", true, true},
    {"top_p", TK_SAMPLING_PREFIX "top_p", true},
    {"min_p", TK_SAMPLING_PREFIX "min_p", true},
    {"repetition_penalty", TK_SAMPLING_PREFIX "penalty_repeat"},
};

/* A top_k below 0 switches it off, as 0 does. */
static bool set_sampling(tk_checkpoint *c, const json_t *file)
{
    bool samples = json_is_true(tk_json_get(file, "do_sample")), ok = true;
    for (size_t i = 0; ok && i < TK_COUNT(settings); i++) {
        const json_t *value = tk_json_get(file, settings[i].name);
        double number = json_number_value(value);
        if (!value || (settings[i].needs_sampling && !samples))
            continue;
        if (!json_is_number(value) || number > INT32_MAX || (number < 0 && !settings[i].is_count))
            return TK_FAIL(c->report, "checkpoint.config", tk_at_key(settings[i].name),
                           "In %s/" TK_GENERATION_FILE
                           ", %s is %s, and must be a number from 0 on. Correct it.",
                           c->path, settings[i].name, tk_json_label(value).text);
        ok = settings[i].is_count
                 ? tk_header_set_number(c->header, settings[i].key, TK_VALUE_I32,
                                        (uint64_t)fmax(number, 0), c->report)
                 : tk_header_set_real(c->header, settings[i].key, number, c->report);
    }
    return ok;
}

/* Ollama reads the whole list. llama.cpp reads the first token's key, knows some others by their
 * text, and has two more keys for the rest. */
static bool set_end_tokens(const tk_token_table *v, const tk_end_tokens *ends)
{
    static const char *const keys[] = {TK_KEY_TURN_END_TOKEN, TK_KEY_MESSAGE_END_TOKEN};
    tk_checkpoint *c = v->c;
    size_t used = 0;
    for (size_t i = 1; i < ends->count; i++) {
        const tk_token_entry *token = &v->tokens[ends->ids[i]];
        if (tk_is_end_by_text(
                c->header, &(tk_value){TK_VALUE_STRING, .data = token->text, .size = token->size}))
            continue;
        if (used == TK_COUNT(keys))
            return TK_FAIL(c->report, "checkpoint.unsupported", tk_at_key("eos_token_id"),
                           "%s has more end tokens than llama.cpp has keys for, so an answer would "
                           "run past token %u. Keep in " TK_GENERATION_FILE
                           " only those that the model uses.",
                           c->path, (unsigned)ends->ids[i]);
        if (!tk_header_set_number(c->header, keys[used++], TK_VALUE_U32, ends->ids[i], c->report))
            return false;
    }
    tk_value list = {TK_VALUE_ARRAY, TK_VALUE_I32, ends->count, (const char *)ends->ids,
                     ends->count * sizeof *ends->ids};
    return ends->count < 2 || tk_header_set(c->header, TK_KEY_END_TOKENS, &list, c->report);
}

/* The tokenizer's end token comes first. An adapter's model also stops where its base does. */
bool tk_import_generation(tk_token_table *v)
{
    tk_checkpoint *c = v->c;
    const json_t *file = tk_checkpoint_json(c, TK_GENERATION_FILE, false);
    tk_end_tokens ends = tk_end_tokens_of(c->header, TK_ENDS_BY_KEYS),
                  inherited =
                      v->base ? tk_end_tokens_of(v->base, TK_ENDS_BY_KEYS) : (tk_end_tokens){0};
    for (size_t i = 0; i < inherited.count; i++)
        if (inherited.ids[i] < v->count)
            tk_end_tokens_add(&ends, inherited.ids[i]);
    const json_t *given = tk_json_get(json_is_object(file) ? file : c->config, "eos_token_id");
    uint64_t id;
    for (size_t i = 0; tk_json_item(given, i); i++)
        if (tk_json_count(tk_json_item(given, i), &id) && id < v->count)
            tk_end_tokens_add(&ends, (uint32_t)id);
    return file && set_sampling(c, file) && set_end_tokens(v, &ends) &&
           (ends.count == 0 || tk_header_set_number(c->header, TK_KEY_END_TOKEN, TK_VALUE_U32,
                                                    ends.ids[0], c->report));
}

json_t *tk_describe_generation(const tk_header *header)
{
    tk_end_tokens ends = tk_end_tokens_of(header, TK_ENDS_IN_CHAT);
    json_t *file = json_object(), *ids = ends.count > 0 ? json_array() : NULL;
    for (size_t i = 0; i < ends.count; i++)
        tk_json_push(&ids, json_integer(ends.ids[i]));
    if (ends.count > 0)
        tk_json_put(&file, "eos_token_id", ids);
    for (size_t i = 0; i < TK_COUNT(settings); i++) {
        const tk_value *value = tk_header_get(header, settings[i].key);
        double number;
        if (!tk_value_real(value, &number) || !(fabs(number) <= INT32_MAX))
            continue;
        number = strtod(tk_number_label(value).text, NULL); /* 0.7, not 0.699999988 */
        tk_json_put(&file, settings[i].name,
                    settings[i].is_count ? json_integer((json_int_t)number) : json_real(number));
        if (settings[i].needs_sampling)
            tk_json_put(&file, "do_sample", json_true());
    }
    return file;
}
