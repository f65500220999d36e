/* A rotation in memory: building one, looking up the basis of a tensor, and writing it as keys.
 * rules.c reads one from keys. */
#include "hadamard/keys.h"

#include "core/bytes.h"
#include "core/index.h"
#include "model/names.h"
#include "model/tensors.h"

#include <stdlib.h>

typedef struct store {
    tk_rotation rotation; /* first, so that a pointer to it is a pointer to the store */
    tk_buffer weights;
    tk_buffer signs;
    tk_index weight_index;
    tk_index width_index;
    tk_arena arena;
} store;

bool tk_name_is_foldable(const char *name)
{
    return tk_name_about(name).use == TK_USE_FOLDABLE;
}

bool tk_name_has_value_heads(const char *name)
{
    return tk_name_about(name).role == TK_ROLE_DELTA_OUT;
}

bool tk_rotation_is_declared(const tk_header *header)
{
    for (size_t i = 0; i < header->key_count; i++)
        if (tk_starts_with(header->keys[i].name, TK_ROTATION_PREFIX))
            return true;
    return false;
}

bool tk_rotation_key_has_items(const tk_header *header, const char *key)
{
    const tk_value *list = tk_header_get(header, key);
    return list && list->count > 0;
}

tk_rotation *tk_rotation_new(const tk_header *header, tk_report *report)
{
    store *self = tk_alloc(1, sizeof *self, report);
    if (!self)
        return NULL;
    tk_hyperparameters model = tk_hyperparameters_read(header);
    self->rotation.key_heads = model.delta_key_heads;
    self->rotation.value_heads = model.delta_value_heads;
    return &self->rotation;
}

void tk_rotation_free(tk_rotation *rotation)
{
    store *self = (store *)rotation;
    if (!self)
        return;
    tk_buffer_free(&self->weights);
    tk_buffer_free(&self->signs);
    tk_index_free(&self->weight_index);
    tk_index_free(&self->width_index);
    tk_arena_free(&self->arena);
    free(self);
}

bool tk_rotation_add_weight(tk_rotation *rotation, const char *name, tk_report *report)
{
    store *self = (store *)rotation;
    const char *copy = tk_arena_copy(&self->arena, name, strlen(name), report);
    if (!copy || !tk_buffer_append(&self->weights, &copy, sizeof copy, report))
        return false;
    rotation->weights = self->weights.data;
    return tk_index_add(&self->weight_index, copy, strlen(copy), rotation->weight_count++, report);
}

float *tk_rotation_add_signs(tk_rotation *rotation, uint32_t width, tk_report *report)
{
    store *self = (store *)rotation;
    const char *name = tk_arena_copy(&self->arena, &width, sizeof width, report);
    float *values = tk_arena_alloc(&self->arena, width, sizeof *values, report);
    if (!name || !values ||
        !tk_buffer_append(&self->signs, &(tk_signs){width, values}, sizeof(tk_signs), report))
        return NULL;
    rotation->signs = self->signs.data;
    return tk_index_add(&self->width_index, name, sizeof width, rotation->sign_count++, report)
               ? values
               : NULL;
}

const float *tk_rotation_signs(const tk_rotation *rotation, uint64_t width)
{
    uint32_t name = (uint32_t)width;
    size_t at = tk_index_find(&((const store *)rotation)->width_index, (char *)&name, sizeof name);
    return at == TK_ABSENT || name != width ? NULL : rotation->signs[at].values;
}

bool tk_rotation_lists(const tk_rotation *rotation, const char *name)
{
    if (strcmp(name, TK_EMBEDDING) == 0)
        return rotation->embedding;
    return tk_index_find(&((const store *)rotation)->weight_index, name, strlen(name)) != TK_ABSENT;
}

tk_basis tk_rotation_basis(const tk_rotation *rotation, const tk_tensor *tensor)
{
    tk_basis basis = {.width = tensor->dims[0]};
    if (rotation->version == 0 || !tk_rotation_lists(rotation, tensor->name))
        return basis;
    basis.block = rotation->block;
    basis.signs = tk_rotation_signs(rotation, basis.width);
    if (rotation->grouped_heads && rotation->key_heads > 0 &&
        tk_name_has_value_heads(tensor->name)) {
        basis.key_heads = rotation->key_heads;
        basis.repeats = rotation->value_heads / rotation->key_heads;
    }
    return basis;
}

static bool set_integers(tk_header *header, const char *key, const tk_buffer *items,
                         tk_report *report)
{
    tk_value value = {TK_VALUE_ARRAY, TK_VALUE_I32, items->size / 4, items->data, items->size};
    return tk_header_set(header, key, &value, report);
}

static bool write_signs(const tk_rotation *rotation, tk_header *header, tk_report *report)
{
    if (rotation->sign_count == 0) {
        tk_header_remove(header, TK_KEY_SIGN_WIDTHS);
        tk_header_remove(header, TK_KEY_SIGN_VALUES);
        return true;
    }
    tk_buffer widths = {0}, values = {0};
    bool ok = true;
    for (size_t i = 0; ok && i < rotation->sign_count; i++) {
        const tk_signs *signs = &rotation->signs[i];
        ok = tk_buffer_append(&widths, &signs->width, 4, report);
        for (size_t j = 0; ok && j < signs->width; j++)
            ok = tk_buffer_append(&values, &(int32_t){signs->values[j] < 0 ? -1 : 1}, 4, report);
    }
    ok = ok && set_integers(header, TK_KEY_SIGN_WIDTHS, &widths, report) &&
         set_integers(header, TK_KEY_SIGN_VALUES, &values, report);
    tk_buffer_free(&widths);
    tk_buffer_free(&values);
    return ok;
}

/* A flag that is false is written only if its key exists already. */
static bool write_flag(tk_header *header, const char *key, bool flag, tk_report *report)
{
    return (!flag && !tk_header_get(header, key)) ||
           tk_header_set_number(header, key, TK_VALUE_BOOL, flag, report);
}

static bool write_inverse(tk_header *header, bool embedding, tk_report *report)
{
    static const char *const names[] = {TK_EMBEDDING};
    return (!embedding && !tk_header_get(header, TK_KEY_INVERSE_NAMES)) ||
           tk_header_set_texts(header, TK_KEY_INVERSE_NAMES, names, embedding, report);
}

bool tk_rotation_write(const tk_rotation *r, tk_header *header, tk_report *report)
{
    if (r->version == 0) {
        tk_header_remove_prefix(header, TK_ROTATION_PREFIX);
        return true;
    }
    const char *mode = r->sign_count > 0 ? "explicit" : "identity";
    return tk_header_set_number(header, TK_KEY_ROTATION_VERSION, TK_VALUE_U32, r->version,
                                report) &&
           tk_header_set_number(header, TK_KEY_BLOCK_SIZE, TK_VALUE_U32, r->block, report) &&
           tk_header_set_text(header, TK_KEY_TRANSFORM, TK_TRANSFORM_NAME, report) &&
           tk_header_set_text(header, TK_KEY_AXIS, TK_AXIS_NAME, report) &&
           tk_header_set_text(header, TK_KEY_SIGN_MODE, mode, report) &&
           tk_header_set_texts(header, TK_KEY_WEIGHT_NAMES, r->weights, r->weight_count, report) &&
           write_inverse(header, r->embedding, report) && write_signs(r, header, report) &&
           write_flag(header, TK_KEY_GROUPED, r->grouped_heads, report) &&
           write_flag(header, TK_KEY_TIED, r->version == 2, report);
}
