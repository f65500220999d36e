#include "formats/metadata.h"

#include "core/bytes.h"
#include "core/text/json_walk.h"

#include <math.h>
#include <stdlib.h>

#define GENERAL "general."

typedef enum form { TEXT, TEXTS, INTEGER, REAL, SOURCES } form;

static const char *const form_names[] = {
    [TEXT] = "a string",
    [TEXTS] = "a list of strings",
    [INTEGER] = "a whole number",
    [REAL] = "a number",
    [SOURCES] = "a list of objects with strings such as name and repo_url"};

/* clang-format off */
static const struct member {
    const char *name;
    form form;
} members[] = {
    {"name"}, {"author"}, {"version"}, {"organization"}, {"finetune"}, {"basename"}, {"description"},
    {"quantized_by"}, {"size_label"}, {"license"}, {"license.name"}, {"license.link"}, {"url"},
    {"doi"}, {"uuid"}, {"repo_url"}, {"source.url"}, {"source.doi"}, {"source.uuid"},
    {"source.repo_url"}, {"tags", TEXTS}, {"languages", TEXTS},
    {"base_models", SOURCES}, {"datasets", SOURCES},
    {"sampling.sequence"}, {"sampling.top_k", INTEGER}, {"sampling.top_p", REAL},
    {"sampling.min_p", REAL}, {"sampling.temp", REAL}, {"sampling.xtc_probability", REAL},
    {"sampling.xtc_threshold", REAL}, {"sampling.penalty_last_n", INTEGER},
    {"sampling.penalty_repeat", REAL}, {"sampling.mirostat", INTEGER},
    {"sampling.mirostat_tau", REAL}, {"sampling.mirostat_eta", REAL},
};
/* clang-format on */

static bool is_source(const json_t *source)
{
    static const char *const fields[] = {"name", "author", "version", "organization", "description",
                                         "url",  "doi",    "uuid",    "repo_url"};
    size_t known = 0;
    for (size_t i = 0; i < TK_COUNT(fields); i++)
        known += json_is_string(json_object_get(source, fields[i]));
    return json_is_object(source) && known == json_object_size(source);
}

static bool has_form(const json_t *value, form wanted)
{
    double number = json_number_value(value);
    if (wanted == TEXT)
        return json_is_string(value);
    if (wanted == INTEGER || wanted == REAL)
        return json_is_number(value) && fabs(number) <= INT32_MAX &&
               (wanted == REAL || number == floor(number));
    for (size_t i = 0; i < json_array_size(value); i++)
        if (!(wanted == TEXTS ? json_is_string(json_array_get(value, i))
                              : is_source(json_array_get(value, i))))
            return false;
    return json_is_array(value) && json_array_size(value) <= TK_MAX_METADATA_ITEMS;
}

static bool set_texts(tk_header *header, const char *key, const json_t *list, tk_report *report)
{
    size_t count = json_array_size(list);
    const char **texts = tk_alloc(count, sizeof *texts, report);
    for (size_t i = 0; texts && i < count; i++)
        texts[i] = json_string_value(json_array_get(list, i));
    bool ok = texts && tk_header_set_texts(header, key, texts, count, report);
    free((void *)texts);
    return ok;
}

/* The list general.datasets becomes general.dataset.count, general.dataset.0.name and so on. */
static bool set_sources(tk_header *header, const char *name, const json_t *list, tk_report *report)
{
    tk_label prefix = tk_label_format("%.*s.", (int)strlen(name) - 1, name);
    size_t count = json_array_size(list);
    tk_header_remove_prefix(header, prefix.text);
    bool ok =
        count == 0 || tk_header_set_number(header, tk_label_format("%scount", prefix.text).text,
                                           TK_VALUE_U32, count, report);
    for (size_t i = 0; i < count; i++) {
        const char *field;
        json_t *text;
        json_object_foreach(json_array_get(list, i), field, text)
        {
            ok = ok &&
                 tk_header_set_text(header, tk_label_format("%s%zu.%s", prefix.text, i, field).text,
                                    json_string_value(text), report);
        }
    }
    return ok;
}

static const struct member *find_member(const char *name, const char *path, tk_report *report)
{
    tk_nearest nearest = {.word = name + (tk_starts_with(name, GENERAL) ? strlen(GENERAL) : 0)};
    for (const struct member *m = members; m < members + TK_COUNT(members); m++) {
        if (nearest.word > name && strcmp(nearest.word, m->name) == 0)
            return m;
        tk_nearest_offer(&nearest, m->name);
    }
    tk_error(report, "metadata.unknown", tk_at_key(name),
             "%s has the member %.100s, which is none of those that describe a model.%s" TK_CURE
             "Set any other key with --override-kv.",
             path, name,
             nearest.best ? tk_label_format(" Did you mean " GENERAL "%s?", nearest.best).text
                          : "");
    return NULL;
}

bool tk_set_metadata(tk_header *header, const char *name, const json_t *value, const char *path,
                     tk_report *report)
{
    const struct member *m = find_member(name, path, report);
    if (!m)
        return false;
    if (!json_is_null(value) && !has_form(value, m->form))
        return TK_FAIL(report, "metadata.value", tk_at_key(name),
                       "In %s, what is given for %s must be %s.", path, name, form_names[m->form]);
    if (m->form == SOURCES)
        return set_sources(header, name, value, report);
    if (json_is_null(value) || (m->form == TEXTS && json_array_size(value) == 0)) {
        tk_header_remove(header, name);
        return true;
    }
    double number = json_number_value(value);
    return m->form == TEXT    ? tk_header_set_text(header, name, json_string_value(value), report)
           : m->form == TEXTS ? set_texts(header, name, value, report)
           : m->form == REAL  ? tk_header_set_real(header, name, number, report)
                              : tk_header_set_number(header, name, TK_VALUE_I32,
                                                     (uint64_t)(int64_t)number, report);
}

bool tk_import_metadata(tk_header *header, const char *path, const char *text, size_t size,
                        tk_report *report)
{
    tk_arena arena = {0};
    char *copy = tk_arena_copy(&arena, text, size, report); /* which the walk overwrites */
    tk_json_walk walk = {path, copy, copy ? copy + size : NULL, report};
    bool ok = copy && tk_json_enter(&walk, '{');
    for (const char *name; ok && (name = tk_json_next_member(&walk, NULL));) {
        json_t *value = tk_json_take(&walk);
        ok = value && tk_set_metadata(header, name, value, path, report);
        json_decref(value);
    }
    ok = ok && tk_json_finish(&walk);
    tk_arena_free(&arena);
    return ok;
}
