#include "cli/gguf-edit/changes.h"

#include "cli/output/json.h"
#include "cli/output/print.h"
#include "core/bytes.h"
#include "gguf/names.h"

#include <inttypes.h>
#include <string.h>

enum { ITEMS_SHOWN = 8, TEXT_SHOWN = 60, NAMES_SHOWN = 3 };

/* Like JSON. It is complete only if it is no longer than TEXT_SHOWN. */
static tk_label spell(const tk_value *value)
{
    tk_label text = {""};
    if (value->type == TK_VALUE_STRING) {
        json_t *json = cli_json_bytes(value->data, tk_min(value->size, TEXT_SHOWN));
        json_dumpb(json, text.text, sizeof text.text - 1, JSON_ENCODE_ANY);
        json_decref(json);
        return text;
    }
    if (value->type != TK_VALUE_ARRAY)
        return tk_number_label(value);
    for (tk_value rest = *value, item;
         strlen(text.text) <= TEXT_SHOWN && tk_value_next(&rest, &item);)
        text = tk_label_format("%s%s%s", text.text, text.text[0] ? ", " : "", spell(&item).text);
    return tk_label_format("[%s]", text.text);
}

static tk_label describe(const tk_value *value)
{
    tk_label type = tk_value_type_label(value), text = spell(value);
    size_t size = strlen(text.text);
    if (value->type == TK_VALUE_ARRAY && (value->count > ITEMS_SHOWN || size > TEXT_SHOWN))
        return tk_label_format("%s of %" PRIu64 " items", type.text, value->count);
    return size > TEXT_SHOWN ? tk_label_format("%s of %zu bytes", type.text, value->size)
                             : tk_label_format("%s %s", type.text, text.text);
}

static void tell_key(cli_app *app, json_t *changes, const char *key, const tk_value *from,
                     const tk_value *to)
{
    const char *verb = !from ? "added" : !to ? "removed" : "changed";
    cli_field(app, verb, "%s: %s%s%s", key, from ? describe(from).text : "",
              from && to ? " -> " : "", to ? describe(to).text : "");
    json_t *entry = cli_append_object(changes);
    cli_put_text(entry, "change", verb);
    cli_put_text(entry, "key", key);
    cli_put_text(entry, "from", from ? describe(from).text : NULL);
    cli_put_text(entry, "to", to ? describe(to).text : NULL);
}

static size_t tell_keys(cli_app *app, json_t *changes, const tk_header *old, const tk_header *now)
{
    size_t count = 0;
    for (const tk_key *key = old->keys; key < old->keys + old->key_count; key++) {
        const tk_value *first = tk_header_get(old, key->name), *to = tk_header_get(now, key->name);
        bool is_repeat = first != &key->value;
        if (is_repeat ? now->key_count >= old->key_count : tk_value_equal(first, to))
            continue;
        tell_key(app, changes, key->name, &key->value, is_repeat ? NULL : to);
        count++;
    }
    for (const tk_key *key = now->keys; key < now->keys + now->key_count; key++) {
        if (tk_header_get(old, key->name))
            continue;
        tell_key(app, changes, key->name, NULL, &key->value);
        count++;
    }
    return count;
}

/* The tensors that one thing happened to. */
typedef struct group {
    const char *verb;
    size_t count;
    tk_label names; /* the first few */
} group;

static void add_tensor(json_t *changes, group *g, const char *name, const tk_step *step)
{
    if (g->count++ < NAMES_SHOWN)
        g->names = tk_label_format("%s%s%s", g->names.text, g->count > 1 ? ", " : "", name);
    json_t *entry = cli_append_object(changes);
    cli_put_text(entry, "change", g->verb);
    cli_put_text(entry, "tensor", name);
    cli_put_text(entry, "source", step ? tk_file_path(step->source->file) : NULL);
    cli_put_text(entry, "from", step ? step->source->name : NULL);
}

static size_t tell_group(cli_app *app, const group *g)
{
    if (g->count > 0)
        cli_field(app, g->verb, "%zu tensor%s: %s%s", g->count, tk_plural(g->count), g->names.text,
                  g->count > NAMES_SHOWN ? "..." : "");
    return g->count;
}

/* `stays` has room for a flag for each tensor of the model. */
static size_t tell_tensors(cli_app *app, json_t *changes, const tk_plan *plan, bool *stays)
{
    const tk_header *old = plan->model->header;
    group grafted = {"grafted"}, replaced = {"replaced"}, renamed = {"renamed"},
          dropped = {"dropped"}, widened = {"widened"}, cleared = {"cleared"};
    for (const tk_step *step = plan->steps; step < plan->steps + plan->step_count; step++) {
        if (tk_step_is_graft(plan, step)) {
            const tk_tensor *namesake = tk_header_tensor(old, step->name);
            if (namesake)
                stays[namesake - old->tensors] = true;
            add_tensor(changes, namesake ? &replaced : &grafted, step->name, step);
            continue;
        }
        stays[step->source - old->tensors] = true;
        if (step->name != step->source->name)
            add_tensor(changes, &renamed, step->name, step);
        if (tk_step_converts(step))
            add_tensor(changes, &widened, step->name, step);
        if (step->cleared > 0)
            add_tensor(changes, &cleared, step->name, step);
    }
    for (size_t i = 0; i < old->tensor_count; i++)
        if (!stays[i])
            add_tensor(changes, &dropped, old->tensors[i].name, NULL);
    size_t count = tell_group(app, &dropped);
    count += tell_group(app, &replaced);
    count += tell_group(app, &grafted);
    count += tell_group(app, &widened);
    count += tell_group(app, &cleared);
    return count + tell_group(app, &renamed);
}

/* What any rewrite changes, unasked. */
static void tell_container(cli_app *app, json_t *changes, const tk_model *model)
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

bool cli_tell_changes(cli_app *app, const tk_plan *plan)
{
    const tk_header *old = plan->model->header;
    json_t *changes = cli_put_array(app->json, "changes");
    bool *stays = tk_arena_alloc(&app->arena, old->tensor_count, sizeof *stays, app->report);
    if (!stays)
        return false;
    size_t tensors = tell_tensors(app, changes, plan, stays);
    if (tensors + tell_keys(app, changes, old, plan->keys) == 0)
        cli_field(app, "changed", "no key and no tensor");
    tell_container(app, changes, plan->model);
    return true;
}
