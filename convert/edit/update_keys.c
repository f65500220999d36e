/* Keeps the rotation's lists of names, and the counts of layers, in step with a plan's tensors. */
#include "convert/edit/update_keys.h"

#include "convert/edit/literal.h"
#include "core/bytes.h"
#include "hadamard/keys.h"
#include "model/names.h"

#include <assert.h>
#include <inttypes.h>

typedef struct relisting {
    tk_header *keys;
    const tk_listing *listings;
    size_t count;
    tk_index index;
    bool *was_listed;
    tk_report *report;
} relisting;

static bool rewrite_list(relisting *r, const char *key, tk_literal *list)
{
    const tk_value *old = tk_header_get(r->keys, key);
    bool ok = true, is_inverse = strcmp(key, TK_KEY_INVERSE_NAMES) == 0;
    if (old && !tk_value_is_array_of(old, TK_VALUE_STRING))
        return true;
    for (tk_value rest = old ? *old : (tk_value){0}, item; ok && tk_value_next(&rest, &item);) {
        size_t at = tk_index_find(&r->index, item.data, item.size);
        if (at != TK_ABSENT) {
            const char *name = r->listings[at].becomes;
            r->was_listed[at] = true;
            if (!name)
                continue;
            item = (tk_value){TK_VALUE_STRING, .data = name, .size = strlen(name)};
        }
        ok = tk_literal_add(list, &item, r->report);
    }
    for (size_t i = 0; ok && i < r->count; i++) {
        const tk_listing *listing = &r->listings[i];
        if (listing->adds && !r->was_listed[i] &&
            (strcmp(listing->name, TK_EMBEDDING) == 0) == is_inverse)
            ok = tk_literal_parse_item(list, listing->becomes, r->report);
    }
    tk_value value = tk_literal_value(list);
    if (list->count > 0)
        return ok && tk_header_set(r->keys, key, &value, r->report);
    if (old && old->count > 0)
        tk_header_remove(r->keys, key);
    return ok;
}

static bool update_list(relisting *r, const char *key)
{
    tk_literal list = {key, TK_VALUE_STRING, .is_list = true};
    bool ok = rewrite_list(r, key, &list);
    tk_buffer_free(&list.bytes);
    return ok;
}

static bool lists_anything(const tk_header *keys)
{
    return tk_rotation_key_has_items(keys, TK_KEY_WEIGHT_NAMES) ||
           tk_rotation_key_has_items(keys, TK_KEY_INVERSE_NAMES);
}

/* Version 2 says that the folded embedding is also the output head. */
static bool update_tying(tk_plan *plan, tk_report *report)
{
    tk_header *keys = plan->keys;
    bool tied = tk_rotation_key_has_items(keys, TK_KEY_INVERSE_NAMES);
    for (size_t i = 0; i < plan->step_count; i++)
        tied &= strcmp(plan->steps[i].name, TK_OUTPUT_HEAD) != 0;
    return tied == tk_value_is_true(tk_header_get(keys, TK_KEY_TIED)) ||
           (tk_header_set_number(keys, TK_KEY_ROTATION_VERSION, TK_VALUE_U32, tied ? 2 : 1,
                                 report) &&
            tk_header_set_number(keys, TK_KEY_TIED, TK_VALUE_BOOL, tied, report));
}

bool tk_update_lists(tk_plan *plan, const tk_buffer *listings, tk_report *report)
{
    if (!lists_anything(plan->keys))
        return true;
    relisting r = {plan->keys, listings->data, listings->size / sizeof(tk_listing),
                   .report = report};
    r.was_listed = tk_arena_alloc(&plan->arena, r.count, sizeof(bool), report);
    bool ok = r.was_listed != NULL, touches_ends = false;
    bool had_weights = tk_rotation_key_has_items(plan->keys, TK_KEY_WEIGHT_NAMES);
    for (size_t i = 0; ok && i < r.count; i++) {
        const char *name = r.listings[i].name;
        touches_ends |= strcmp(name, TK_EMBEDDING) == 0 || strcmp(name, TK_OUTPUT_HEAD) == 0;
        ok = tk_index_add(&r.index, name, strlen(name), i, report);
    }
    ok = ok && update_list(&r, TK_KEY_WEIGHT_NAMES) && update_list(&r, TK_KEY_INVERSE_NAMES) &&
         (!touches_ends || update_tying(plan, report));
    tk_index_free(&r.index);
    plan->unlisted_all_weights |= had_weights && !tk_header_get(plan->keys, TK_KEY_WEIGHT_NAMES);
    if (!lists_anything(plan->keys))
        tk_header_remove_prefix(plan->keys, TK_ROTATION_PREFIX);
    return ok;
}

static bool set_count(tk_header *keys, tk_parameter parameter, uint64_t count, tk_report *report)
{
    const tk_value *old = tk_parameter_value(keys, parameter);
    uint64_t before = 0;
    bool keeps_type = tk_value_uint(old, &before) && old->size >= sizeof(uint32_t);
    return count == before ||
           tk_header_set_number(keys, tk_parameter_key(keys, parameter).text,
                                keeps_type ? old->type : TK_VALUE_U32, count, report);
}

/* A file with no MTP layers may give the count as 0 or leave it out. A graft marks a file of the
 * first kind, so that dropping the layers again restores the original keys. */
static bool set_mtp_count(tk_header *keys, uint64_t count, tk_report *report)
{
    static const char mark[] = "ternkit.mtp.was_zero";
    uint64_t before;
    bool is_given = tk_value_uint(tk_parameter_value(keys, TK_PARAMETER_MTP_LAYERS), &before);
    if (is_given && before == 0 && count > 0 &&
        !tk_header_set_number(keys, mark, TK_VALUE_BOOL, true, report))
        return false;
    if (is_given && before > 0 && count == 0 && tk_header_remove(keys, mark) == 0)
        tk_header_remove(keys, tk_parameter_key(keys, TK_PARAMETER_MTP_LAYERS).text);
    return set_count(keys, TK_PARAMETER_MTP_LAYERS, count, report);
}

bool tk_update_layer_counts(tk_plan *plan, uint64_t layers, uint64_t mtp_layers, tk_report *report)
{
    return !tk_parameter_value(plan->keys, TK_PARAMETER_LAYERS) ||
           (set_count(plan->keys, TK_PARAMETER_LAYERS, layers, report) &&
            set_mtp_count(plan->keys, mtp_layers, report));
}

const char *tk_move_to_layer(tk_plan *plan, const char *name, uint64_t number, tk_report *report)
{
    uint64_t layer;
    const char *rest = tk_name_in_layer(name, &layer);
    assert(rest);
    return layer == number
               ? name
               : tk_arena_format(&plan->arena, report, "blk.%" PRIu64 ".%s", number, rest);
}
