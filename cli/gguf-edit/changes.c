#include "cli/gguf-edit/changes.h"

#include "cli/output/json.h"
#include "cli/output/print.h"
#include "core/bytes.h"
#include "gguf/names.h"

#include <inttypes.h>
#include <string.h>

enum { MOST_ITEMS = 8, MOST_TEXT = 60, MOST_NAMES = 3 };

/* The value in JSON syntax. A result longer than MOST_TEXT may be incomplete. */
static tk_label value_text(const tk_value *value)
{
    tk_label text = {""};
    if (value->type == TK_VALUE_STRING) {
        json_t *json = cli_json_bytes(value->data, tk_min(value->size, MOST_TEXT));
        json_dumpb(json, text.text, sizeof text.text - 1, JSON_ENCODE_ANY);
        json_decref(json);
        return text;
    }
    if (value->type != TK_VALUE_ARRAY)
        return tk_number_label(value);
    for (tk_value rest = *value, item;
         strlen(text.text) <= MOST_TEXT && tk_value_next(&rest, &item);)
        text =
            tk_label_format("%s%s%s", text.text, text.text[0] ? ", " : "", value_text(&item).text);
    return tk_label_format("[%s]", text.text);
}

static tk_label value_label(const tk_value *value)
{
    tk_label type = tk_value_type_label(value), text = value_text(value);
    size_t size = strlen(text.text);
    if (value->type == TK_VALUE_ARRAY && (value->count > MOST_ITEMS || size > MOST_TEXT))
        return tk_label_format("%s of %" PRIu64 " items", type.text, value->count);
    return size > MOST_TEXT ? tk_label_format("%s of %zu bytes", type.text, value->size)
                            : tk_label_format("%s %s", type.text, text.text);
}

static void describe_key(cli_app *app, json_t *changes, const char *key, const tk_value *from,
                         const tk_value *to)
{
    const char *verb = !from ? "added" : !to ? "removed" : "changed";
    cli_field(app, verb, "%s: %s%s%s", key, from ? value_label(from).text : "",
              from && to ? " -> " : "", to ? value_label(to).text : "");
    json_t *entry = cli_append_object(changes);
    cli_put_text(entry, "change", verb);
    cli_put_text(entry, "key", key);
    cli_put_text(entry, "from", from ? value_label(from).text : NULL);
    cli_put_text(entry, "to", to ? value_label(to).text : NULL);
}

/* Returns the number of changes. A repeat of a key counts as removed if the header has shrunk. */
static size_t describe_keys(cli_app *app, json_t *changes, const tk_header *old,
                            const tk_header *now)
{
    size_t count = 0;
    for (const tk_key *key = old->keys; key < old->keys + old->key_count; key++) {
        const tk_value *first = tk_header_get(old, key->name), *to = tk_header_get(now, key->name);
        bool is_repeat = first != &key->value;
        if (is_repeat ? now->key_count >= old->key_count : tk_value_equal(first, to))
            continue;
        describe_key(app, changes, key->name, &key->value, is_repeat ? NULL : to);
        count++;
    }
    for (const tk_key *key = now->keys; key < now->keys + now->key_count; key++) {
        if (tk_header_get(old, key->name))
            continue;
        describe_key(app, changes, key->name, NULL, &key->value);
        count++;
    }
    return count;
}

/* The tensors that underwent the same change. */
typedef struct tensor_group {
    const char *verb;
    size_t count;
    const char *names; /* the first MOST_NAMES */
} tensor_group;

static void add_tensor(cli_app *app, json_t *changes, tensor_group *g, const char *name,
                       const tk_step *step)
{
    if (g->count++ < MOST_NAMES)
        g->names = cli_join(app, g->count > 1 ? g->names : "", ", ", name);
    json_t *entry = cli_append_object(changes);
    cli_put_text(entry, "change", g->verb);
    cli_put_text(entry, "tensor", name);
    cli_put_text(entry, "source", step ? tk_file_path(step->source->file) : NULL);
    cli_put_text(entry, "from", step ? step->source->name : NULL);
}

static size_t describe_group(cli_app *app, const tensor_group *g)
{
    if (g->count > 0)
        cli_field(app, g->verb, "%zu tensor%s: %s%s", g->count, tk_plural(g->count), g->names,
                  g->count > MOST_NAMES ? "..." : "");
    return g->count;
}

/* `is_kept` has room for a flag for each tensor of the model. */
static size_t describe_tensors(cli_app *app, json_t *changes, const tk_plan *plan, bool *is_kept)
{
    const tk_header *old = plan->model->header;
    tensor_group grafted = {"grafted"}, replaced = {"replaced"}, renamed = {"renamed"},
                 dropped = {"dropped"}, widened = {"widened"}, cleared = {"cleared"};
    for (const tk_step *step = plan->steps; step < plan->steps + plan->step_count; step++) {
        if (tk_step_is_graft(plan, step)) {
            const tk_tensor *original = tk_header_tensor(old, step->name);
            if (original)
                is_kept[original - old->tensors] = true;
            add_tensor(app, changes, original ? &replaced : &grafted, step->name, step);
            continue;
        }
        is_kept[step->source - old->tensors] = true;
        if (step->name != step->source->name)
            add_tensor(app, changes, &renamed, step->name, step);
        if (tk_step_converts(step))
            add_tensor(app, changes, &widened, step->name, step);
        if (step->cleared > 0)
            add_tensor(app, changes, &cleared, step->name, step);
    }
    for (size_t i = 0; i < old->tensor_count; i++)
        if (!is_kept[i])
            add_tensor(app, changes, &dropped, old->tensors[i].name, NULL);
    size_t count = describe_group(app, &dropped);
    count += describe_group(app, &replaced);
    count += describe_group(app, &grafted);
    count += describe_group(app, &widened);
    count += describe_group(app, &cleared);
    return count + describe_group(app, &renamed);
}

/* Reports what every rewrite changes: the byte order, and any bytes after the last tensor. */
static void describe_container(cli_app *app, json_t *changes, const tk_model *model)
{
    uint64_t trailing = 0;
    for (const tk_shard *s = model->shards; s < model->shards + model->shard_count; s++) {
        uint64_t size = tk_file_size(s->file);
        trailing += size - tk_min(size, tk_shard_expected_size(s));
    }
    if (model->shards[0].big_endian) {
        cli_field(app, "changed", "byte order: big-endian -> little-endian");
        json_t *entry = cli_append_object(changes);
        cli_put_text(entry, "change", "changed");
        cli_put_text(entry, "byte_order", "little-endian");
    }
    if (trailing > 0) {
        cli_field(app, "dropped", "%" PRIu64 " byte%s after the last tensor", trailing,
                  tk_plural(trailing));
        json_t *entry = cli_append_object(changes);
        cli_put_text(entry, "change", "dropped");
        cli_put_uint(entry, "trailing_bytes", trailing);
    }
}

bool cli_describe_changes(cli_app *app, const tk_plan *plan)
{
    const tk_header *old = plan->model->header;
    json_t *changes = cli_put_array(app->json, "changes");
    bool *is_kept = tk_arena_alloc(&app->arena, old->tensor_count, sizeof *is_kept, app->report);
    if (!is_kept)
        return false;
    size_t tensors = describe_tensors(app, changes, plan, is_kept);
    if (tensors + describe_keys(app, changes, old, plan->keys) == 0)
        cli_field(app, "changed", "no key and no tensor");
    describe_container(app, changes, plan->model);
    return true;
}
