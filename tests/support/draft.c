#include "tests/support/draft.h"

#include "quant/codec/codec.h"
#include "quant/codec/half.h"

draft *draft_new(const char *architecture)
{
    draft *d = allocate(1, sizeof *d);
    d->version = 3;
    d->alignment = 32;
    draft_set(d, "general.architecture", string_value(architecture));
    return d;
}

draft *draft_from(const char *path)
{
    const tk_header *header = open_model(path)->header;
    draft *d = draft_new("");
    d->key_count = 0;
    d->alignment = tk_header_alignment(header);
    for (size_t i = 0; i < header->key_count; i++)
        draft_repeat(d, header->keys[i].name, header->keys[i].value);
    ck_assert_uint_lt(header->tensor_count, DRAFT_ROOM);
    for (const tk_tensor *t = header->tensors; t < header->tensors + header->tensor_count; t++) {
        draft_tensor *copy = &d->tensors[d->tensor_count++];
        *copy = (draft_tensor){t->name, t->rank, {0}, t->id, (uint8_t *)tensor_bytes(t), t->size};
        memcpy(copy->dims, t->dims, sizeof t->dims);
    }
    return d;
}

typedef struct pen {
    tk_buffer bytes;
    bool big_endian;
} pen;

static void put(pen *p, const void *bytes, size_t size)
{
    expect_ok(tk_buffer_append(&p->bytes, bytes, size, report));
}

static void put_number(pen *p, const void *number, size_t width)
{
    for (size_t i = 0; i < width; i++)
        put(p, (const char *)number + (p->big_endian ? width - 1 - i : i), 1);
}

static void put_value(pen *p, tk_value value)
{
    if (value.type == TK_VALUE_STRING) {
        put_number(p, &value.size, 8);
        put(p, value.data, value.size);
    } else if (value.type == TK_VALUE_ARRAY) {
        put_number(p, &value.item_type, 4);
        put_number(p, &value.count, 8);
        for (tk_value item; tk_value_next(&value, &item);)
            put_value(p, item);
    } else {
        put_number(p, value.data, value.size);
    }
}

static void pad(pen *p, size_t gap, size_t alignment)
{
    for (size_t end = tk_round_up(p->bytes.size, alignment) + gap; p->bytes.size < end;)
        put(p, "", 1);
}

void draft_save(const draft *d, const char *path)
{
    pen p = {.big_endian = d->big_endian};
    put(&p, "GGUF", 4);
    put_number(&p, &d->version, 4);
    put_number(&p, &d->tensor_count, 8);
    put_number(&p, &d->key_count, 8);
    for (const tk_key *key = d->keys; key < d->keys + d->key_count; key++) {
        put_value(&p, string_value(key->name));
        put_number(&p, &key->value.type, 4);
        put_value(&p, key->value);
    }
    uint64_t offset = 0;
    for (const draft_tensor *t = d->tensors; t < d->tensors + d->tensor_count; t++) {
        put_value(&p, string_value(t->name));
        put_number(&p, &t->rank, 4);
        for (uint32_t i = 0; i < t->rank; i++)
            put_number(&p, &t->dims[i], 8);
        put_number(&p, &t->id, 4);
        put_number(&p, &(uint64_t){offset + t->gap + t->skew}, 8);
        offset = tk_round_up(offset + t->gap + t->size, d->alignment);
    }
    for (const draft_tensor *t = d->tensors; t < d->tensors + d->tensor_count; t++) {
        pad(&p, t->gap, d->alignment);
        put(&p, t->bytes, t->size);
    }
    pad(&p, 0, d->alignment);
    write_file(path, p.bytes.data, p.bytes.size);
    tk_buffer_free(&p.bytes);
}

tk_value number_value(tk_value_type type, double number)
{
    uint64_t *bits = allocate(1, sizeof *bits);
    if (type == TK_VALUE_F64)
        *bits = tk_load64(&number);
    else if (type == TK_VALUE_F32)
        *bits = tk_float_bits((float)number);
    else
        *bits = number < 0 ? (uint64_t)(int64_t)number : (uint64_t)number;
    return (tk_value){type, .data = (char *)bits, .size = tk_value_type_width(type)};
}

tk_value string_value(const char *string)
{
    return (tk_value){TK_VALUE_STRING, .data = string, .size = strlen(string)};
}

tk_value array_value(tk_value_type item_type, const tk_value *items, size_t count)
{
    pen p = {0};
    put(&p, "", 0);
    for (size_t i = 0; i < count; i++)
        put_value(&p, items[i]);
    tk_value array = {TK_VALUE_ARRAY, item_type, count,
                      memcpy(allocate(p.bytes.size, 1), p.bytes.data, p.bytes.size), p.bytes.size};
    tk_buffer_free(&p.bytes);
    return array;
}

tk_value *draft_get(draft *d, const char *key)
{
    for (size_t i = 0; i < d->key_count; i++)
        if (strcmp(d->keys[i].name, key) == 0)
            return &d->keys[i].value;
    return NULL;
}

void draft_repeat(draft *d, const char *key, tk_value value)
{
    ck_assert_uint_lt(d->key_count, DRAFT_ROOM);
    d->keys[d->key_count++] = (tk_key){key, value};
}

void draft_set(draft *d, const char *key, tk_value value)
{
    tk_value *existing = draft_get(d, key);
    if (existing)
        *existing = value;
    else
        draft_repeat(d, key, value);
}

void draft_unset(draft *d, const char *prefix)
{
    size_t kept = 0;
    for (size_t i = 0; i < d->key_count; i++)
        if (!tk_starts_with(d->keys[i].name, prefix))
            d->keys[kept++] = d->keys[i];
    ck_assert_msg(kept < d->key_count, "no key %s", prefix);
    d->key_count = kept;
}

static void change_list(draft *d, const char *key, const char *take, const char *add)
{
    tk_value rest = draft_get(d, key) ? *draft_get(d, key) : (tk_value){0};
    tk_value *items = allocate(rest.count + 1, sizeof *items);
    size_t count = 0;
    while (tk_value_next(&rest, &items[count]))
        count += !take || !tk_value_is_text(&items[count], take);
    if (add)
        items[count++] = string_value(add);
    draft_set(d, key, array_value(TK_VALUE_STRING, items, count));
}

void draft_list(draft *d, const char *key, const char *item)
{
    change_list(d, key, NULL, item);
}

void draft_unlist(draft *d, const char *key, const char *item)
{
    change_list(d, key, item, NULL);
}

draft_tensor *draft_add(draft *d, const char *name, tk_type type, uint64_t width, uint64_t rows,
                        const void *bytes)
{
    ck_assert_uint_lt(d->tensor_count, DRAFT_ROOM);
    size_t size = tk_type_size(type, width * rows);
    draft_tensor *t = &d->tensors[d->tensor_count++];
    *t = (draft_tensor){name, 2, {width, rows}, tk_type_about(type)->id, allocate(size, 1), size};
    if (bytes)
        memcpy(t->bytes, bytes, size);
    return t;
}

draft_tensor *draft_add_ternary(draft *d, const char *name, tk_type type, uint64_t width,
                                uint64_t rows)
{
    size_t count = width * rows, group = tk_type_about(type)->group;
    int8_t *levels = allocate(count, 1);
    uint16_t *scales = allocate(count / group, sizeof *scales);
    for (size_t i = 0; i < count; i++)
        levels[i] = (int8_t)((int)random_below(3) - 1);
    for (size_t g = 0; g < count / group; g++)
        scales[g] = g * group % 256 ? scales[g - 1] : (uint16_t)(0x2000 + random_below(0x800));
    draft_tensor *t = draft_add(d, name, type, width, rows, NULL);
    tk_pack(type, levels, scales, count, t->bytes);
    return t;
}

draft_tensor *draft_find(draft *d, const char *name)
{
    size_t i = 0;
    while (i < d->tensor_count && strcmp(d->tensors[i].name, name) != 0)
        i++;
    ck_assert_msg(i < d->tensor_count, "no tensor %s", name);
    return &d->tensors[i];
}

void draft_drop(draft *d, const char *name)
{
    draft_tensor *t = draft_find(d, name);
    memmove(t, t + 1, (size_t)(d->tensors + --d->tensor_count - t) * sizeof *t);
}
