/* gguf-diff: pairs the keys and the tensors of two models by name, and compares each pair. */
#include "verify/diff/diff.h"

#include "core/bytes.h"
#include "core/report/commands.h"
#include "gguf/names.h"

#include <stdlib.h>

/* Keys that only describe how the file is packed, and so change with any conversion. */
static bool is_label(const char *key)
{
    static const char *const labels[] = {TK_KEY_FILE_TYPE, TK_KEY_QUANTIZATION_VERSION,
                                         TK_KEY_ALIGNMENT, TK_KEY_OXI_FORMAT};
    for (size_t i = 0; i < TK_COUNT(labels); i++)
        if (strcmp(key, labels[i]) == 0)
            return true;
    return tk_starts_with(key, "split.") || tk_starts_with(key, "ternkit.") ||
           tk_starts_with(key, "quantize.");
}

static tk_value as_bytes(const tk_value *string)
{
    return (tk_value){TK_VALUE_ARRAY, TK_VALUE_U8, string->size, string->data, string->size};
}

static void compare_items(tk_key_diff *key, tk_value a, tk_value b)
{
    for (uint64_t i = 0; a.count > 0 || b.count > 0; i++) {
        tk_value x, y;
        bool in_a = tk_value_next(&a, &x), in_b = tk_value_next(&b, &y);
        if (!(in_a && in_b && tk_value_equal(&x, &y)) && key->count++ == 0)
            key->first = i;
    }
}

static tk_diff_change change_of_presence(const void *a, const void *b, tk_diff_change otherwise)
{
    return !b ? TK_CHANGE_REMOVED : !a ? TK_CHANGE_ADDED : otherwise;
}

static void add_key(tk_diff *diff, const char *name, const tk_value *a, const tk_value *b)
{
    if (tk_value_equal(a, b))
        return;
    tk_key_diff *key = &diff->keys[diff->key_count++];
    *key = (tk_key_diff){name, a, b, change_of_presence(a, b, TK_CHANGE_VALUES), is_label(name)};
    diff->same_metadata &= key->is_label;
    if (!a || !b || a->type != b->type)
        return;
    if (a->type == TK_VALUE_STRING)
        compare_items(key, as_bytes(a), as_bytes(b));
    else if (a->type == TK_VALUE_ARRAY && a->item_type == b->item_type)
        compare_items(key, *a, *b);
}

static void add_tensor(tk_diff *diff, const char *name, const tk_tensor *a, const tk_tensor *b)
{
    tk_diff_change change = a && b && tk_tensor_same_shape(a, b) ? TK_CHANGE_NONE : TK_CHANGE_SHAPE;
    diff->tensors[diff->tensor_count++] =
        (tk_tensor_diff){name, a, b, change_of_presence(a, b, change)};
}

static tk_diff *pair_names(const tk_header *a, const tk_header *b, tk_report *report)
{
    tk_diff *diff = tk_alloc(1, sizeof *diff, report);
    if (!diff)
        return NULL;
    diff->keys = tk_alloc(a->key_count + b->key_count, sizeof *diff->keys, report);
    diff->tensors = tk_alloc(a->tensor_count + b->tensor_count, sizeof *diff->tensors, report);
    if (!diff->keys || !diff->tensors) {
        tk_diff_free(diff);
        return NULL;
    }
    diff->same_metadata = diff->same_weights = true;
    for (size_t i = 0; i < a->key_count; i++)
        add_key(diff, a->keys[i].name, &a->keys[i].value, tk_header_get(b, a->keys[i].name));
    for (size_t i = 0; i < b->key_count; i++)
        if (!tk_header_get(a, b->keys[i].name))
            add_key(diff, b->keys[i].name, NULL, &b->keys[i].value);
    for (size_t i = 0; i < a->tensor_count; i++)
        add_tensor(diff, a->tensors[i].name, &a->tensors[i],
                   tk_header_tensor(b, a->tensors[i].name));
    for (size_t i = 0; i < b->tensor_count; i++)
        if (!tk_header_tensor(a, b->tensors[i].name))
            add_tensor(diff, b->tensors[i].name, NULL, &b->tensors[i]);
    return diff;
}

/* Fails if a name is repeated, or if the data is not all there. */
static bool is_comparable(const tk_model *model, tk_report *report)
{
    const tk_header *header = model->header;
    tk_place place = tk_nowhere();
    for (size_t i = 0; i < header->key_count; i++)
        if (tk_header_get(header, header->keys[i].name) != &header->keys[i].value)
            place = tk_at_key(header->keys[i].name);
    for (size_t i = 0; i < header->tensor_count; i++)
        if (tk_header_tensor(header, header->tensors[i].name) != &header->tensors[i])
            place = tk_at_tensor(header->tensors[i].name);
    if (!place.key && !place.tensor)
        return tk_model_check_data(model, report);
    tk_error(report, "diff.repeated_name", place,
             "%s has %s more than once, so it is unclear which to compare. No runtime loads such "
             "a file: see what is wrong with it.",
             tk_file_path(model->shards[0].file), place.key ? place.key : place.tensor);
    tk_offer(report, header->shell_path, TK_DO_VERIFY, NULL, NULL);
    return false;
}

/* A broken rotation may be the very difference that the user is looking for, so it is no failure:
 * `rotation` is then set to NULL. */
static bool read_rotation(const tk_model *model, tk_rotation **rotation, tk_report *report)
{
    bool ok = tk_rotation_peek(model->header, rotation, NULL, report);
    if (ok && !*rotation) {
        tk_note(report, "diff.rotation_invalid", tk_nowhere(),
                "The rotation of %s has errors, so the weights were compared as they are stored.",
                tk_file_path(model->shards[0].file));
        tk_offer(report, model->header->shell_path, TK_DO_CHECK_ROTATION, NULL, NULL);
    }
    return ok;
}

static bool compare_tensors(tk_diff *diff, tk_rotation *const rotations[TK_SIDES], tk_work *work,
                            tk_report *report)
{
    uint64_t size = 0;
    for (size_t i = 0; i < diff->tensor_count; i++)
        size += diff->tensors[i].change == TK_CHANGE_NONE ? diff->tensors[i].a->size : 0;
    tk_work_begin(work, "comparing", size);
    tk_pair_sweep *sweep = tk_pair_sweep_new(work, report);
    bool ok = sweep != NULL;
    for (size_t i = 0; ok && i < diff->tensor_count; i++) {
        tk_tensor_diff *tensor = &diff->tensors[i];
        if (tensor->change == TK_CHANGE_NONE)
            ok = tk_diff_values(sweep, rotations, tensor, report) &&
                 tk_work_advance(work, tensor->a->size, report);
        diff->same_weights &= tensor->change == TK_CHANGE_NONE;
    }
    tk_pair_sweep_free(sweep);
    return ok;
}

tk_diff *tk_diff_models(const tk_model *a, const tk_model *b, tk_work *work, tk_report *report)
{
    tk_rotation *rotations[TK_SIDES] = {0};
    bool ok = is_comparable(a, report) && is_comparable(b, report) &&
              read_rotation(a, &rotations[TK_REFERENCE], report) &&
              read_rotation(b, &rotations[TK_TESTED], report);
    tk_diff *diff = ok ? pair_names(a->header, b->header, report) : NULL;
    if (diff && !(compare_tensors(diff, rotations, work, report) &&
                  tk_model_check_unchanged(a, report) && tk_model_check_unchanged(b, report))) {
        tk_diff_free(diff);
        diff = NULL;
    }
    tk_rotation_free(rotations[TK_TESTED]);
    tk_rotation_free(rotations[TK_REFERENCE]);
    return diff;
}

void tk_diff_free(tk_diff *diff)
{
    if (!diff)
        return;
    free(diff->keys);
    free(diff->tensors);
    free(diff);
}
