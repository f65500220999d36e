/* --metadata and --key. */
#include "cli/gguf-inspect/views.h"

#include "cli/output/json.h"
#include "cli/output/print.h"
#include "core/bytes.h"
#include "core/system/system.h"
#include "gguf/names.h"

#include <inttypes.h>

enum { MOST_ITEMS = 8, MOST_TEXT = 100, MOST_ITEM_TEXT = 40 };

/* The JSON object is built in memory, at some 55 bytes for each item. */
enum { MOST_JSON_ITEMS = 2000000 };

static const char *abridge(cli_app *app, const tk_value *value, size_t longest)
{
    tk_arena *arena = &app->arena;
    if (value->type == TK_VALUE_STRING) {
        size_t size = tk_min(value->size, longest);
        while (size > 0 && size < value->size && (value->data[size] & 0xC0) == 0x80)
            size--;
        const char *text = cli_escape(arena, value->data, size, app->report);
        tk_label more = tk_label_format("... (%zu bytes)", value->size);
        return tk_arena_format(arena, app->report, "\"%s\"%s", text ? text : "",
                               size < value->size ? more.text : "");
    }
    if (value->type != TK_VALUE_ARRAY)
        return tk_arena_format(arena, app->report, "%s", tk_number_label(value).text);

    const char *text = "";
    tk_value rest = *value, item;
    for (size_t i = 0; i < MOST_ITEMS && strlen(text) < longest && tk_value_next(&rest, &item);
         i++) {
        const char *next = abridge(app, &item, MOST_ITEM_TEXT);
        text = cli_join(app, text, ", ", next ? next : "");
    }
    return tk_arena_format(arena, app->report, "[%s%s]", text, rest.count ? ", ..." : "");
}

static void put_value(json_t *entry, const char *key, const tk_value *value, size_t most_items)
{
    cli_put_text(entry, "key", key);
    cli_put_text(entry, "type", tk_value_type_label(value).text);
    if (value->type == TK_VALUE_ARRAY) {
        cli_put_uint(entry, "count", value->count);
        cli_put_bool(entry, "abridged", value->count > most_items);
    }
    cli_put(entry, "value", cli_json_value(value, most_items));
}

void cli_show_metadata(cli_app *app, const tk_model *model)
{
    const tk_header *header = model->header;
    cli_table table = {{"key", "type", "value"}};
    json_t *entries = cli_put_array(app->json, "metadata");
    for (const tk_key *key = header->keys; key < header->keys + header->key_count; key++) {
        const tk_value *value = &key->value;
        if (app->json) {
            put_value(cli_append_object(entries), key->name, value, MOST_ITEMS);
            continue;
        }
        const char *text = abridge(app, value, MOST_TEXT);
        cli_cell(app, &table, "%s", key->name);
        if (value->type == TK_VALUE_ARRAY)
            cli_cell(app, &table, "%s[%" PRIu64 "]", tk_value_type_name(value->item_type),
                     value->count);
        else
            cli_cell(app, &table, "%s", tk_value_type_name(value->type));
        cli_cell(app, &table, "%s", text ? text : "");
    }
    cli_print_table(app, &table);
}

/* A string's own bytes, except that a terminal gets its lines escaped. */
static void print_text(cli_app *app, const char *text, size_t size, bool to_terminal)
{
    if (!to_terminal) {
        fwrite(text, 1, size, stdout);
        return;
    }
    for (size_t at = 0; at < size;) {
        const char *end = memchr(text + at, '\n', size - at);
        size_t length = end ? (size_t)(end - text) - at : size - at;
        const char *line = cli_escape(&app->arena, text + at, length, app->report);
        printf("%s%s", line ? line : "", end ? "\n" : "");
        at += length + 1;
    }
}

/* Prints item by item, so that an array of any length takes no memory. */
static void print_json(const tk_value *value)
{
    if (value->type != TK_VALUE_ARRAY) {
        json_t *json = cli_json_value(value, 0);
        json_dumpf(json, stdout, JSON_ENSURE_ASCII | JSON_ENCODE_ANY);
        json_decref(json);
        return;
    }
    putchar('[');
    for (tk_value rest = *value, item; tk_value_next(&rest, &item);) {
        print_json(&item);
        fputs(rest.count ? ", " : "", stdout);
    }
    putchar(']');
}

/* An array prints one item on each line, and an array within it as JSON. */
static void print_item(cli_app *app, const tk_value *item, bool to_terminal)
{
    if (item->type == TK_VALUE_STRING)
        print_text(app, item->data, item->size, to_terminal);
    else if (item->type == TK_VALUE_ARRAY)
        print_json(item);
    else
        fputs(tk_number_label(item).text, stdout);
}

/* Counts the items of an array, and of the arrays within it. */
static uint64_t count_items(const tk_value *value)
{
    if (value->type != TK_VALUE_ARRAY)
        return 0;
    uint64_t count = value->count;
    for (tk_value rest = *value, item;
         value->item_type == TK_VALUE_ARRAY && tk_value_next(&rest, &item);)
        count += count_items(&item);
    return count;
}

bool cli_show_key(cli_app *app, const tk_model *model)
{
    const char *key = cli_value(app, FLAG_KEY);
    const tk_value *value = tk_require_key(model->header, key, app->report);
    if (!value)
        return false;
    if (app->json && count_items(value) > MOST_JSON_ITEMS)
        return TK_FAIL(app->report, "limit.json", tk_at_key(key),
                       "%s has %" PRIu64 " items, and --json takes at most %d. Leave out --json to "
                       "get them all, one on each line.",
                       key, count_items(value), MOST_JSON_ITEMS);
    bool to_terminal = tk_is_terminal(TK_STDOUT);
    if (app->json) {
        put_value(app->json, key, value, SIZE_MAX);
    } else if (value->type == TK_VALUE_ARRAY) {
        for (tk_value rest = *value, item; tk_value_next(&rest, &item); putchar('\n'))
            print_item(app, &item, to_terminal);
    } else {
        print_item(app, value, to_terminal);
        if (value->type != TK_VALUE_STRING || to_terminal)
            putchar('\n');
    }
    return true;
}
