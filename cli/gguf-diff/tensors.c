/* The list of tensors that differ, and the counts of those that do not. */
#include "cli/gguf-diff/views.h"

#include "cli/output/json.h"
#include "cli/output/print.h"
#include "gguf/names.h"

#include <inttypes.h>
#include <string.h>

const char *cli_change_name(tk_diff_change change)
{
    static const char *const names[] = {
        [TK_CHANGE_NONE] = "same",      [TK_CHANGE_REMOVED] = "removed",
        [TK_CHANGE_ADDED] = "added",    [TK_CHANGE_VALUES] = "changed",
        [TK_CHANGE_SHAPE] = "reshaped", [TK_CHANGE_BYTES] = "undecodable",
    };
    return names[change];
}

static bool is_repacked(const tk_tensor_diff *t)
{
    return t->a && t->b && (t->a->id != t->b->id || t->a->type != t->b->type);
}

static tk_label types_label(const tk_tensor_diff *t)
{
    if (!is_repacked(t))
        return tk_tensor_type_label(t->a ? t->a : t->b);
    return tk_label_format("%s → %s", tk_tensor_type_label(t->a).text,
                           tk_tensor_type_label(t->b).text);
}

static tk_label counts_label(const tk_tensor_diff *t)
{
    if (t->has_levels)
        return tk_label_format("%" PRIu64 " level%s, %" PRIu64 " scale%s", t->levels,
                               tk_plural(t->levels), t->scales, tk_plural(t->scales));
    return tk_label_format("%" PRIu64 " of %" PRIu64 " weights%s", t->count, t->a->count,
                           t->unfolded ? " in the plain basis" : "");
}

static void describe(cli_app *app, cli_table *table, const tk_tensor_diff *t)
{
    if (t->change == TK_CHANGE_VALUES)
        cli_cell(app, table, "%s, from row %" PRIu64 "; relative error %.3g, largest %.3g",
                 counts_label(t).text, t->first / t->a->dims[0], t->relative_error,
                 t->largest_error);
    else if (t->change == TK_CHANGE_SHAPE)
        cli_cell(app, table, "%s → %s", tk_shape_label(t->a).text, tk_shape_label(t->b).text);
    else if (t->change == TK_CHANGE_BYTES)
        cli_cell(app, table, "stored differently; with no decoder, the error is unknown");
    else
        cli_cell(app, table, "%s", tk_shape_label(t->a ? t->a : t->b).text);
}

static void put_side(json_t *entry, const char *name, const tk_tensor *tensor)
{
    if (!tensor)
        return;
    json_t *side = cli_put_object(entry, name);
    cli_put_text(side, "type", tk_tensor_type_label(tensor).text);
    cli_put_dims(side, "dims", tensor->dims, tensor->rank);
}

static void put_tensor(json_t *entry, const tk_tensor_diff *t)
{
    cli_put_text(entry, "name", t->name);
    cli_put_text(entry, "change", cli_change_name(t->change));
    put_side(entry, "a", t->a);
    put_side(entry, "b", t->b);
    if (t->change != TK_CHANGE_VALUES)
        return;
    cli_put_text(entry, "basis", t->unfolded ? "plain" : "stored");
    cli_put_uint(entry, "first", t->first);
    cli_put_uint(entry, "differing", t->count);
    cli_put_real(entry, "relative_error", t->relative_error);
    cli_put_real(entry, "largest_error", t->largest_error);
    if (t->has_levels) {
        cli_put_uint(entry, "levels", t->levels);
        cli_put_uint(entry, "scales", t->scales);
    }
}

/* Tensors with the same weights, counted by their pair of types. */
typedef struct packing {
    tk_label types;
    size_t count;
} packing;

static void show_packings(cli_app *app, const tk_diff *diff)
{
    packing packings[32];
    size_t count = 0, room = sizeof packings / sizeof *packings;
    for (const tk_tensor_diff *t = diff->tensors; t < diff->tensors + diff->tensor_count; t++) {
        if (t->change != TK_CHANGE_NONE)
            continue;
        tk_label types = is_repacked(t) ? types_label(t) : tk_label_format("same type");
        size_t i = 0;
        while (i < count && strcmp(packings[i].types.text, types.text) != 0)
            i++;
        if (i == room)
            packings[--i].types = tk_label_format("other types");
        else if (i == count)
            packings[count++] = (packing){types};
        packings[i].count++;
    }
    for (size_t i = 0; i < count; i++)
        cli_field(app, i ? "" : "tensors", "same weights, %s: %zu", packings[i].types.text,
                  packings[i].count);
}

void cli_show_tensor_changes(cli_app *app, const tk_diff *diff)
{
    json_t *list = cli_put_array(app->json, "tensors");
    cli_table table = {{"tensor", "change", "type", "difference"}};
    for (const tk_tensor_diff *t = diff->tensors; t < diff->tensors + diff->tensor_count; t++) {
        if (app->json) {
            put_tensor(cli_append_object(list), t);
        } else if (t->change != TK_CHANGE_NONE && !app->quiet) {
            cli_cell(app, &table, "%s", t->name);
            cli_cell(app, &table, "%s", cli_change_name(t->change));
            cli_cell(app, &table, "%s", types_label(t).text);
            describe(app, &table, t);
        }
    }
    if (table.cells.size > 0)
        cli_print(app, "%s", "");
    cli_print_table(app, &table);
    if (!app->quiet)
        cli_print(app, "%s", "");
    show_packings(app, diff);
}
