/* A header's keys and tensors, in file order, with a hash index on the names of each. */
#include "gguf/header.h"

#include "core/bytes.h"
#include "core/index.h"
#include "gguf/names.h"

#include <assert.h>
#include <stdlib.h>

typedef struct store {
    tk_header header; /* first, so that a pointer to it is a pointer to the store */
    tk_buffer keys;
    tk_buffer tensors;
    tk_index key_index;
    tk_index tensor_index;
    tk_arena arena;
} store;

tk_header *tk_header_new(tk_report *report)
{
    store *self = tk_alloc(1, sizeof *self, report);
    if (!self)
        return NULL;
    /* Loops add a count to these pointers, which C does not allow for NULL, even a count of 0. */
    static tk_key no_keys[1];
    static tk_tensor no_tensors[1];
    self->header = (tk_header){3, "FILE", .keys = no_keys, .tensors = no_tensors};
    return &self->header;
}

tk_header *tk_header_derive(const tk_header *source, tk_report *report)
{
    tk_header *header = tk_header_new(report);
    if (!header)
        return NULL;
    header->version = source->version;
    header->shell_path = source->shell_path;
    for (size_t i = 0; i < source->key_count; i++) {
        if (!tk_header_add_key(header, &source->keys[i], report)) {
            tk_header_free(header);
            return NULL;
        }
    }
    return header;
}

tk_header *tk_header_copy(const tk_header *source, tk_report *report)
{
    tk_header *copy = tk_header_derive(source, report);
    for (size_t i = 0; copy && i < source->tensor_count; i++) {
        if (!tk_header_add_tensor(copy, &source->tensors[i], report)) {
            tk_header_free(copy);
            return NULL;
        }
    }
    return copy;
}

void tk_header_free(tk_header *header)
{
    store *self = (store *)header;
    if (!self)
        return;
    tk_buffer_free(&self->keys);
    tk_buffer_free(&self->tensors);
    tk_index_free(&self->key_index);
    tk_index_free(&self->tensor_index);
    tk_arena_free(&self->arena);
    free(self);
}

tk_arena *tk_header_arena(tk_header *header)
{
    return &((store *)header)->arena;
}

void *tk_header_adopt(tk_header *header, void *block, tk_report *report)
{
    return tk_arena_adopt(tk_header_arena(header), block, report);
}

bool tk_header_add_key(tk_header *header, const tk_key *key, tk_report *report)
{
    store *self = (store *)header;
    if (!tk_buffer_append(&self->keys, key, sizeof *key, report))
        return false;
    header->keys = self->keys.data;
    return tk_index_add(&self->key_index, key->name, strlen(key->name), header->key_count++,
                        report);
}

bool tk_header_add_tensor(tk_header *header, const tk_tensor *tensor, tk_report *report)
{
    store *self = (store *)header;
    if (!tk_buffer_append(&self->tensors, tensor, sizeof *tensor, report))
        return false;
    header->tensors = self->tensors.data;
    return tk_index_add(&self->tensor_index, tensor->name, strlen(tensor->name),
                        header->tensor_count++, report);
}

static tk_value *find_value(const tk_header *header, const char *key)
{
    size_t at = tk_index_find(&((const store *)header)->key_index, key, strlen(key));
    return at == TK_ABSENT ? NULL : &header->keys[at].value;
}

const tk_value *tk_header_get(const tk_header *header, const char *key)
{
    return find_value(header, key);
}

const tk_tensor *tk_header_tensor_named(const tk_header *header, const tk_value *string)
{
    size_t at = tk_index_find(&((const store *)header)->tensor_index, string->data, string->size);
    return at == TK_ABSENT ? NULL : &header->tensors[at];
}

const tk_tensor *tk_header_tensor(const tk_header *header, const char *name)
{
    return tk_header_tensor_named(header, &(tk_value){.data = name, .size = strlen(name)});
}

const tk_value *tk_header_get_arch(const tk_header *header, const char *suffix)
{
    return tk_header_get(header, tk_arch_key(header, suffix).text);
}

uint64_t tk_header_alignment(const tk_header *header)
{
    uint64_t alignment;
    bool usable = tk_value_uint(tk_header_get(header, TK_KEY_ALIGNMENT), &alignment) &&
                  alignment > 0 && alignment <= UINT32_MAX;
    return usable ? alignment : TK_DEFAULT_ALIGNMENT;
}

bool tk_header_set(tk_header *header, const char *key, const tk_value *value, tk_report *report)
{
    tk_arena *arena = tk_header_arena(header);
    tk_key copy = {tk_arena_copy(arena, key, strlen(key), report), *value};
    copy.value.data = tk_arena_copy(arena, value->data, value->size, report);
    if (!copy.name || !copy.value.data)
        return false;
    tk_value *existing = find_value(header, key);
    if (existing)
        *existing = copy.value;
    return existing || tk_header_add_key(header, &copy, report);
}

bool tk_header_set_text(tk_header *header, const char *key, const char *text, tk_report *report)
{
    tk_value value = {TK_VALUE_STRING, .data = text, .size = strlen(text)};
    return tk_header_set(header, key, &value, report);
}

bool tk_header_set_texts(tk_header *header, const char *key, const char *const *texts, size_t count,
                         tk_report *report)
{
    tk_buffer items = {0};
    bool ok = true;
    for (size_t i = 0; ok && i < count; i++) {
        uint64_t length = strlen(texts[i]);
        ok = tk_buffer_append(&items, &length, sizeof length, report) &&
             tk_buffer_append(&items, texts[i], length, report);
    }
    tk_value value = {TK_VALUE_ARRAY, TK_VALUE_STRING, count, items.data, items.size};
    ok = ok && tk_header_set(header, key, &value, report);
    tk_buffer_free(&items);
    return ok;
}

bool tk_header_set_number(tk_header *header, const char *key, tk_value_type type, uint64_t number,
                          tk_report *report)
{
    assert(tk_value_type_width(type) > 0);
    tk_value value = {type, .data = (const char *)&number, .size = tk_value_type_width(type)};
    return tk_header_set(header, key, &value, report);
}

bool tk_header_set_real(tk_header *header, const char *key, double number, tk_report *report)
{
    return tk_header_set_number(header, key, TK_VALUE_F32, tk_load32(&(float){(float)number}),
                                report);
}

/* Removes the keys whose first `length` bytes are those of `start`. A length that takes in the
 * NUL asks for an exact match. */
static size_t remove_keys(tk_header *header, const char *start, size_t length)
{
    store *self = (store *)header;
    size_t before = header->key_count;
    header->key_count = 0;
    self->keys.size = 0;
    tk_index_clear(&self->key_index);
    for (size_t i = 0; i < before; i++) {
        tk_key key = header->keys[i];
        if (strncmp(key.name, start, length) != 0)
            tk_header_add_key(header, &key, NULL); /* into room that it had: cannot fail */
    }
    return before - header->key_count;
}

size_t tk_header_remove(tk_header *header, const char *key)
{
    return remove_keys(header, key, strlen(key) + 1);
}

size_t tk_header_remove_prefix(tk_header *header, const char *prefix)
{
    return remove_keys(header, prefix, strlen(prefix));
}
