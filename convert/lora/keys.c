/* An adapter's own tokenizer, chat templates and sampling keys replace those of the base. */
#include "convert/lora/lora.h"

#include "model/adapter.h"
#include "model/names.h"

#include <string.h>

static bool changes(const tk_plan *plan, const tk_key *key)
{
    return (tk_starts_with(key->name, "tokenizer.") ||
            tk_starts_with(key->name, TK_SAMPLING_PREFIX)) &&
           !tk_value_equal(&key->value, tk_header_get(plan->model->header, key->name));
}

static bool check_agreement(const tk_plan *plan, const tk_header *adapter, const tk_key *key,
                            tk_report *report)
{
    const tk_value *now = tk_header_get(plan->keys, key->name);
    return !now || tk_value_equal(now, &key->value) ||
           tk_value_equal(now, tk_header_get(plan->model->header, key->name)) ||
           strcmp(key->name, TK_KEY_PADDING_TOKEN) == 0 ||
           TK_FAIL(report, "adapter.conflict", tk_at_key(key->name),
                   "%s and an earlier adapter each bring another %s. Keep the tokenizer's files in "
                   "only one of the folders.",
                   adapter->shell_path, key->name);
}

/* A new default template drops the base's named ones, which were written to go with the old. */
static void drop_stale_templates(tk_plan *plan, const tk_header *adapter)
{
    const tk_value *own = tk_header_get(adapter, TK_KEY_CHAT_TEMPLATE);
    if (!own || tk_value_equal(own, tk_header_get(plan->keys, TK_KEY_CHAT_TEMPLATE)))
        return;
    for (size_t i = plan->keys->key_count; i-- > 0;) {
        const char *name = plan->keys->keys[i].name;
        if (tk_starts_with(name, TK_KEY_CHAT_TEMPLATE) && !tk_header_get(adapter, name))
            tk_header_remove(plan->keys, name);
    }
}

static bool set_vocabulary_size(tk_plan *plan, const tk_header *adapter, tk_report *report)
{
    const tk_tensor *whole = tk_header_tensor(adapter, TK_EMBEDDING TK_LORA_WHOLE);
    return !whole || !tk_parameter_value(plan->keys, TK_PARAMETER_VOCABULARY) ||
           tk_header_set_number(plan->keys,
                                tk_parameter_key(plan->keys, TK_PARAMETER_VOCABULARY).text,
                                TK_VALUE_U32, whole->dims[1], report);
}

bool tk_merge_keys(tk_plan *plan, const tk_header *adapter, tk_report *report)
{
    tk_name_list changed = {0};
    drop_stale_templates(plan, adapter);
    for (const tk_key *key = adapter->keys; key < adapter->keys + adapter->key_count; key++) {
        if (!changes(plan, key))
            continue;
        if (!check_agreement(plan, adapter, key, report) ||
            !tk_header_set(plan->keys, key->name, &key->value, report))
            return false;
        tk_name_list_add(&changed, key->name);
    }
    if (changed.count > 0)
        tk_note(report, "adapter.tokenizer", tk_at_key(changed.first),
                "%s has a tokenizer of its own, which sets %s.", adapter->shell_path, changed.text);
    return set_vocabulary_size(plan, adapter, report);
}
