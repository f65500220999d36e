/* Tensors and rows that an adapter holds whole.
 *
 * PEFT trains a copy of each module in modules_to_save. It also saves the embedding and the head as
 * they are, if they were resized or wrapped, since a user may have set rows for new tokens. Those
 * are the model's own weights, which tied ends share. */
#include "formats/checkpoint/adapter/reader.h"

#include "core/bytes.h"

#include <inttypes.h>

#define ROWS_LEAF ".token_adapter.trainable_tokens_delta"

static bool is_trained_copy(const tk_adapter_reading *r, const tk_stored *array)
{
    int length = (int)(strlen(array->name) - strlen(".weight"));
    return tk_module_patterns_find(&r->saved, tk_label_format("%.*s", length, array->name).text);
}

/* The end of the name under which the embedding's or the head's own weights are saved, or NULL. */
static const char *own_leaf(const tk_adapter_reading *r, const char *module)
{
    static const char *const leaves[] = {".base_layer.weight", ".token_adapter.base_layer.weight",
                                         ".original_module.weight"};
    for (size_t i = 0; i < TK_COUNT(leaves); i++)
        if (tk_checkpoint_find(r->c, module, leaves[i]))
            return leaves[i];
    const tk_stored *array = tk_checkpoint_find(r->c, module, ".weight");
    return array && !is_trained_copy(r, array) ? ".weight" : NULL;
}

/* As own_leaf, but a trained copy of the module is preferred. */
static const char *used_leaf(const tk_adapter_reading *r, const char *module)
{
    return tk_checkpoint_find(r->c, module, ".weight") ? ".weight" : own_leaf(r, module);
}

void tk_find_vocabulary(tk_adapter_reading *r)
{
    const char *module = used_leaf(r, TK_EMBEDDING_MODULE) ? TK_EMBEDDING_MODULE : TK_HEAD_MODULE,
               *leaf = used_leaf(r, module);
    const tk_stored *array = leaf ? tk_checkpoint_find(r->c, module, leaf) : NULL;
    r->vocabulary = array && array->rank == 2
                        ? tk_min(tk_max(array->shape[0], 1), TK_MAX_VOCABULARY)
                        : r->c->model.vocabulary;
}

static bool add(const tk_adapter_reading *r, const tk_counterpart *part)
{
    tk_slot slot = r->slot;
    slot.name = tk_adapter_name(r, TK_LORA_WHOLE);
    return tk_checkpoint_add_tensor(r->c, &slot, part);
}

/* Whether the saved tensor equals the base's. It is assembled in a temporary header, since an
 * adapter that is not merged must not list it. */
static bool find_whether_unchanged(const tk_adapter_reading *r, const tk_counterpart *part,
                                   bool *is_same)
{
    tk_checkpoint *c = r->c;
    tk_header *kept = c->header;
    bool ok = (c->header = tk_header_new(c->report)) && add(r, part) &&
              tk_find_whether_same(r, c->header->tensors, is_same);
    tk_header_free(c->header);
    c->header = kept;
    return ok;
}

static bool add_end(const tk_adapter_reading *r)
{
    static const char *const copies[] = {".modules_to_save.weight", ".original_module.weight"};
    tk_counterpart part = r->part;
    bool is_head = r->slot.place.role == TK_ROLE_OUTPUT, is_tied = false;
    const char *other = is_head ? TK_EMBEDDING_MODULE : TK_HEAD_MODULE;
    for (size_t i = 0; i < TK_COUNT(copies); i++)
        tk_checkpoint_take(r->c, part.module.text, copies[i]);
    part.leaf = used_leaf(r, part.module.text);
    if (!part.leaf && own_leaf(r, other) && !tk_find_whether_tied(r, &is_tied))
        return false;
    if (is_tied)
        part = (tk_counterpart){tk_label_format("%s", other), .leaf = own_leaf(r, other)};
    if (!part.leaf)
        return r->vocabulary == r->tensor->dims[1] ||
               TK_FAIL(r->c->report, "adapter.vocabulary", tk_at_tensor(r->tensor->name),
                       "%s has %" PRIu64 " rows in %s, where the base has %" PRIu64
                       ", but has not saved %s. Use the base that it was trained on; if that was "
                       "resized, save both in modules_to_save.",
                       r->c->path, r->vocabulary, other, r->tensor->dims[1], part.module.text);
    const char *own = own_leaf(r, part.module.text);
    bool is_own = own && strcmp(own, part.leaf) == 0 && !r->is_mlx, is_same = false;
    if (is_own && !find_whether_unchanged(r, &part, &is_same))
        return false;
    if (!r->for_merging)
        return is_same ||
               tk_allow_for_merging(r, part.module.text,
                                    is_own ? "other rows than the base" : "a whole trained tensor");
    return add(r, &part) &&
           tk_header_set_number(r->c->header, tk_adapter_name(r, TK_LORA_WHOLE).text, TK_VALUE_BOOL,
                                is_same, r->c->report);
}

/* The bias of a wrapped module may be trained. */
bool tk_add_whole(const tk_adapter_reading *r)
{
    tk_counterpart part = r->part;
    if (r->slot.place.use == TK_USE_LOOKUP || r->slot.place.role == TK_ROLE_OUTPUT)
        return add_end(r);
    tk_label wrapped = tk_label_format(".base_layer%s", part.leaf);
    if (!part.expert && tk_checkpoint_find(r->c, part.module.text, wrapped.text))
        part.leaf = wrapped.text;
    return !tk_checkpoint_has_tensor(r->c, &part) ||
           (tk_allow_for_merging(r, part.module.text, "a whole trained tensor") && add(r, &part));
}

/* The module's ids in trainable_token_indices, or NULL. That is a list for the embedding, or a map
 * with a list for each module. */
static const json_t *trained_rows(const tk_checkpoint *c, const char *module)
{
    json_t *given = tk_json_get(c->config, "trainable_token_indices"), *rows;
    const char *name, *last_part = strchr(module, '.') ? strchr(module, '.') + 1 : module;
    json_object_foreach(given, name, rows)
    {
        if (tk_ends_with(name, last_part))
            return rows;
    }
    return json_is_array(given) && strcmp(module, TK_EMBEDDING_MODULE) == 0 ? given : NULL;
}

static bool set_row_list(const tk_adapter_reading *r, const char *key, const json_t *list)
{
    tk_checkpoint *c = r->c;
    size_t count = json_array_size(list);
    uint32_t *ids = tk_arena_alloc(&c->scratch, count, sizeof *ids, c->report);
    for (size_t i = 0; ids && i < count; i++) {
        uint64_t id;
        if (!tk_json_count(json_array_get(list, i), &id) || id >= r->vocabulary)
            return TK_FAIL(c->report, "adapter.vocabulary", tk_at_key("trainable_token_indices"),
                           "%s trains the token %s, and the embedding has %" PRIu64
                           " rows. Use the base that it was trained on, or save the adapter with "
                           "save_embedding_layers=True.",
                           c->path, tk_json_label(json_array_get(list, i)).text, r->vocabulary);
        ids[i] = (uint32_t)id;
    }
    return ids && tk_header_set(c->header, key,
                                &(tk_value){TK_VALUE_ARRAY, TK_VALUE_U32, count, (char *)ids,
                                            count * sizeof *ids},
                                c->report);
}

/* A tied head has the embedding's rows, unless it lists others. */
bool tk_add_rows(const tk_adapter_reading *r)
{
    tk_checkpoint *c = r->c;
    const char *module =
        r->slot.place.role == TK_ROLE_OUTPUT ? TK_HEAD_MODULE : TK_EMBEDDING_MODULE;
    const json_t *list = trained_rows(c, module), *shared = trained_rows(c, TK_EMBEDDING_MODULE);
    bool is_tied = false;
    if (r->slot.place.role == TK_ROLE_OUTPUT && shared && (!list || json_equal(list, shared)) &&
        !tk_find_whether_tied(r, &is_tied))
        return false;
    if (is_tied) {
        tk_checkpoint_take(c, module, ROWS_LEAF);
        module = TK_EMBEDDING_MODULE;
        list = shared;
    }
    if (json_array_size(list) == 0)
        return true;
    tk_label name = tk_adapter_name(r, TK_LORA_ROWS);
    tk_extent extent = {1, json_array_size(list), r->tensor->dims[0]};
    tk_assembly a = {tk_matrices_new(c, 1), 1};
    return a.matrices && tk_allow_for_merging(r, module, "trained rows for some tokens") &&
           set_row_list(r, name.text, list) &&
           tk_matrix_open(c, module, ROWS_LEAF, extent, false, a.matrices) &&
           tk_checkpoint_assemble(c, &(tk_tensor){name.text, 2, {extent.width, extent.rows}}, &a);
}
