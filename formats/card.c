/* Cards, in both directions. The keys are those that llama.cpp's converter makes of one. */
#include "formats/card.h"

#include "core/bytes.h"
#include "core/text/textfile.h"
#include "core/text/yaml.h"
#include "formats/metadata.h"
#include "gguf/names.h"

#include <ctype.h>

#define HUB "https://huggingface.co/"
#define FENCE "---\n"
#define SIGNATURE "# From the model's keys, by ternkit.\n"

static const struct field {
    const char *member;   /* for tk_set_metadata */
    const char *names[4]; /* in a card; their values are put together */
    enum { ONE, LIST, SOURCES } form;
} fields[] = {
    {"general.license", {"license"}},
    {"general.license.name", {"license_name"}},
    {"general.license.link", {"license_link"}},
    {"general.base_models", {"base_model", "base_models"}, SOURCES},
    {"general.datasets", {"datasets", "dataset"}, SOURCES},
    {"general.tags", {"tags", "pipeline_tag"}, LIST},
    {"general.languages", {"language", "languages"}, LIST},
};

/* Dashes become spaces, and a word in small letters gets a capital after each character that is no
 * letter, unless it is a number or a version: "Base 3.2 3b v1". */
static json_t *title_of(const char *id, size_t size)
{
    char title[sizeof(tk_label)], *end = title;
    tk_label words = tk_label_format("%.*s", (int)size, id);
    for (char *rest = words.text, *word; (word = tk_next_field(&rest, '-'));) {
        bool is_version =
            *word == 'v' && isdigit((uint8_t)word[1]) && !word[1 + strspn(word + 1, "0123456789.")];
        bool is_kept =
            is_version || isdigit((uint8_t)*word) || strpbrk(word, "ABCDEFGHIJKLMNOPQRSTUVWXYZ");
        if (*word && end > title)
            *end++ = ' ';
        for (const char *c = word; *c; c++)
            *end++ =
                (char)(!is_kept && (c == word || !isalpha((uint8_t)c[-1])) ? toupper((uint8_t)*c)
                                                                           : *c);
    }
    return json_stringn(title, tk_utf8_valid_size(title, (size_t)(end - title)));
}

/* From OWNER/NAME, or an address. */
static json_t *source_of(const char *id)
{
    bool is_address = strstr(id, "://") != NULL;
    const char *path = tk_starts_with(id, HUB) ? id + strlen(HUB) : id;
    const char *slash = strchr(path, ' ') ? NULL : strchr(path, '/'),
               *name = slash ? slash + 1 : path;
    bool has_owner = slash && *path != '.';
    json_t *source = json_object();
    if (!is_address || (path > id && slash && !strchr(name, '/'))) {
        tk_json_put(&source, "name", title_of(name, strlen(name)));
        if (has_owner)
            tk_json_put(&source, "organization", title_of(path, (size_t)(slash - path)));
    }
    if (is_address || has_owner)
        tk_json_put(&source, "repo_url", json_sprintf("%s%s", is_address ? "" : HUB, id));
    return source;
}

/* Several licences become one string, with commas. What is neither a string nor a list of strings
 * is passed on as it is, to be refused. */
static json_t *value_of(const struct field *f, const json_t *card)
{
    json_t *items = json_array(), *item;
    for (const char *const *name = f->names; *name; name++)
        for (size_t i = 0; (item = (json_t *)tk_json_item(tk_json_get(card, *name), i)); i++)
            if (!json_is_null(item))
                tk_json_push(&items, f->form == SOURCES && json_is_string(item)
                                         ? source_of(json_string_value(item))
                                         : json_incref(item));
    if (f->form != ONE || !items || json_array_size(items) > 8)
        return items;
    json_t *joined =
        json_array_size(items) > 0 ? json_incref(json_array_get(items, 0)) : json_null();
    for (size_t i = 1; json_is_string(joined) && json_is_string(item = json_array_get(items, i));
         i++) {
        json_t *longer = json_sprintf("%s,%s", json_string_value(joined), json_string_value(item));
        json_decref(joined);
        joined = longer;
    }
    json_decref(items);
    return joined;
}

/* The line of three dashes that starts at or after `from`, or NULL. */
static char *find_fence(char *from)
{
    for (char *line = from; *line; line += strcspn(line, "\n"), line += *line != '\0')
        if (tk_starts_with(line, "---") && strchr("\n", line[3 + strspn(line + 3, " \t")]))
            return line;
    return NULL;
}

/* Tabs, which YAML forbids for indenting, are common in cards. */
static void read_card(tk_header *header, char *text, const char *path, tk_report *report)
{
    text += strspn(text, " \n");
    if (find_fence(text) != text)
        return;
    const char *end = find_fence(text + 1);
    for (char *tab = text; (tab = strchr(tab, '\t'));)
        *tab = ' ';
    json_t *card = tk_yaml_load(text, end ? (size_t)(end - text) : strlen(text), path, report);
    for (const struct field *f = fields; card && f < fields + TK_COUNT(fields); f++) {
        json_t *value = value_of(f, card);
        if (value)
            tk_set_metadata(header, f->member, value, path, report);
        else
            tk_out_of_memory(report);
        json_decref(value);
    }
    json_decref(card);
}

bool tk_import_card(tk_header *header, const char *path, tk_report *report)
{
    tk_arena arena = {0};
    tk_report *found = tk_report_begin(report);
    char *text = found ? tk_read_text(&arena, path, NULL, found) : NULL;
    if (text)
        read_card(header, text, path, found);
    bool ok = found && !tk_report_blames_environment(found);
    if (ok && tk_report_first_error(found))
        tk_quote(report, TK_WARNING, "checkpoint.card",
                 "The licence or other facts of the model's card are left out. ",
                 tk_report_first_error(found));
    tk_report_end(tk_report_quiet(report), found);
    tk_arena_free(&arena);
    return ok;
}

static json_t *json_of(const tk_value *text)
{
    return json_stringn(text->data, tk_utf8_valid_size(text->data, text->size));
}

/* A source is named as the hub does, if it is there. */
static json_t *describe_sources(const tk_header *header, const char *member)
{
    json_t *ids = json_array();
    for (size_t i = 0; i < TK_MAX_METADATA_ITEMS; i++) {
        tk_label key = tk_label_format("%.*s.%zu.repo_url", (int)strlen(member) - 1, member, i);
        const tk_value *address = tk_header_get(header, key.text);
        if (!address || address->type != TK_VALUE_STRING)
            break;
        size_t skipped = tk_starts_with(tk_text_label(address).text, HUB) ? strlen(HUB) : 0;
        tk_json_push(&ids, json_of(&(tk_value){.data = address->data + skipped,
                                               .size = address->size - skipped}));
    }
    return ids;
}

/* An empty list if the header has nothing for it. */
static json_t *describe(const tk_header *header, const struct field *f)
{
    const tk_value *value = tk_header_get(header, f->member);
    if (f->form == SOURCES)
        return describe_sources(header, f->member);
    if (f->form == ONE && value && value->type == TK_VALUE_STRING)
        return json_of(value);
    json_t *items = json_array();
    if (f->form == LIST && tk_value_is_array_of(value, TK_VALUE_STRING))
        for (tk_value rest = *value, item; tk_value_next(&rest, &item);)
            tk_json_push(&items, json_of(&item));
    return items;
}

/* Each value is JSON, which is YAML too. */
bool tk_describe_card(const tk_header *header, tk_buffer *text, tk_report *report)
{
    bool ok = true;
    for (const struct field *f = fields; ok && f < fields + TK_COUNT(fields); f++) {
        json_t *value = describe(header, f);
        if (json_is_array(value) && json_array_size(value) == 0) {
            json_decref(value);
            continue;
        }
        ok = tk_buffer_format(text, report, "%s%s: ", text->size ? "" : FENCE SIGNATURE,
                              f->names[0]);
        ok = tk_json_append(text, value, report) && ok && tk_buffer_format(text, report, "\n");
    }
    return ok && (text->size == 0 || tk_buffer_format(text, report, FENCE));
}

bool tk_is_bare_card(const char *text)
{
    const char *end = tk_starts_with(text, FENCE SIGNATURE) ? strstr(text, "\n" FENCE) : NULL;
    return end && !end[strlen("\n" FENCE)];
}
