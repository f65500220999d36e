#include "ternkit/convert/edit.h"

#include "convert/planner.h"
#include "core/advice.h"
#include "gguf/names.h"

/* Whether `other` has every rotation key of `header`. */
static bool covers(const tk_header *other, const tk_header *header)
{
    for (const tk_key *key = header->keys; key < header->keys + header->key_count; key++)
        if (tk_starts_with(key->name, TK_ROTATION_PREFIX) && !tk_header_get(other, key->name))
            return false;
    return true;
}

static bool declare_like(tk_plan *plan, const tk_header *planned, const void *options,
                         tk_report *report)
{
    (void)planned;
    const tk_model *pack = options;
    const tk_header *from = pack->header;
    const char *path = tk_file_path(pack->shards[0].file);
    const tk_rotation *rotation = tk_plan_adopt(plan, tk_rotation_read(from, report), report);
    if (!rotation || rotation->version == 0)
        return TK_FAIL(report, "edit.no_rotation", tk_nowhere(),
                       "%s has no valid rotation to copy. Name a folded pack of the same model.",
                       path);
    if (!covers(from, plan->keys) || !covers(plan->keys, from))
        tk_header_remove_prefix(plan->keys, TK_ROTATION_PREFIX);
    for (const tk_key *key = from->keys; key < from->keys + from->key_count; key++)
        if (tk_starts_with(key->name, TK_ROTATION_PREFIX) &&
            !tk_header_set(plan->keys, key->name, &key->value, report))
            return false;
    TK_NOTE_WITH(
        TK_CURE_TEST_RESULT, report, "edit.declared", tk_nowhere(),
        "The rotation of %s was declared, and no weight was changed. That is right only if "
        "they were folded in the same way.",
        path);
    return tk_plan_protect_model(plan, pack, report);
}

bool tk_plan_declare_like(tk_plan *plan, const tk_model *pack, tk_report *report)
{
    return tk_plan_apply(plan, declare_like, pack, report);
}
