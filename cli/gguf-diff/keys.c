/* The list of keys that differ. */
#include "cli/gguf-diff/views.h"

#include "cli/output/json.h"
#include "cli/output/print.h"
#include "core/bytes.h"
#include "gguf/names.h"

#include <inttypes.h>

enum { MOST_TEXT = 48, TEXT_BEFORE = 12, JSON_ITEMS = 8 };

static size_t character_start(const tk_value *string, size_t at)
{
    while (at > 0 && at < string->size && (string->data[at] & 0xC0) == 0x80)
        at--;
    return at;
}

/* A long string is cut to the part around the byte `near`. */
static tk_label string_label(const tk_value *string, size_t near)
{
    size_t start = string->size > MOST_TEXT && near > TEXT_BEFORE ? near - TEXT_BEFORE : 0;
    start = character_start(string, start);
    size_t end = character_start(string, tk_min(start + MOST_TEXT, string->size));
    return tk_label_format("%s\"%.*s\"%s", start ? "..." : "", (int)(end - start),
                           string->data + start, end < string->size ? "..." : "");
}

static tk_label value_label(const tk_value *value, size_t near)
{
    if (value->type == TK_VALUE_STRING)
        return string_label(value, near);
    if (value->type == TK_VALUE_ARRAY)
        return tk_label_format("%s[%" PRIu64 "]", tk_value_type_name(value->item_type),
                               value->count);
    return tk_number_label(value);
}

static tk_label item_label(const tk_value *array, uint64_t index)
{
    tk_value rest = *array, item;
    for (uint64_t i = 0; tk_value_next(&rest, &item); i++)
        if (i == index)
            return value_label(&item, 0);
    return tk_label_format("nothing");
}

static void describe(cli_app *app, cli_table *table, const tk_key_diff *key)
{
    const tk_value *a = key->a, *b = key->b;
    if (!a || !b)
        cli_cell(app, table, "%s", value_label(a ? a : b, 0).text);
    else if (a->type != b->type && a->type != TK_VALUE_ARRAY && b->type != TK_VALUE_ARRAY)
        cli_cell(app, table, "%s %s → %s %s", tk_value_type_name(a->type), value_label(a, 0).text,
                 tk_value_type_name(b->type), value_label(b, 0).text);
    else if (a->type == TK_VALUE_ARRAY && key->count > 0)
        cli_cell(app, table, "%s → %s, %" PRIu64 " item%s; at %" PRIu64 ": %s → %s",
                 value_label(a, 0).text, value_label(b, 0).text, key->count, tk_plural(key->count),
                 key->first, item_label(a, key->first).text, item_label(b, key->first).text);
    else
        cli_cell(app, table, "%s → %s", value_label(a, key->first).text,
                 value_label(b, key->first).text);
}

static void put_side(json_t *entry, const char *name, const tk_value *value)
{
    if (!value)
        return;
    json_t *side = cli_put_object(entry, name);
    cli_put_text(side, "type", tk_value_type_label(value).text);
    if (value->type == TK_VALUE_ARRAY)
        cli_put_uint(side, "count", value->count);
    cli_put(side, "value", cli_json_value(value, JSON_ITEMS));
}

static void put_key(json_t *entry, const tk_key_diff *key)
{
    cli_put_text(entry, "key", key->name);
    cli_put_text(entry, "change", cli_change_name(key->change));
    cli_put_bool(entry, "label", key->is_label);
    put_side(entry, "a", key->a);
    put_side(entry, "b", key->b);
    if (key->count > 0) {
        cli_put_uint(entry, "first", key->first);
        cli_put_uint(entry, "differing", key->count);
    }
}

void cli_show_key_changes(cli_app *app, const tk_diff *diff)
{
    json_t *list = cli_put_array(app->json, "keys");
    cli_table table = {{"key", "change", "value"}};
    for (const tk_key_diff *key = diff->keys; key < diff->keys + diff->key_count; key++) {
        if (app->json) {
            put_key(cli_append_object(list), key);
        } else if (!key->is_label && !app->quiet) {
            cli_cell(app, &table, "%s", key->name);
            cli_cell(app, &table, "%s", cli_change_name(key->change));
            describe(app, &table, key);
        }
    }
    if (table.cells.size > 0)
        cli_print(app, "%s", "");
    cli_print_table(app, &table);
}
