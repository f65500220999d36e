/* Reading values. A value's data is its bytes as in a little-endian file, and an array's items
 * are stepped through in place. */
#include "gguf/value.h"

#include "core/bytes.h"

typedef enum { OTHER, UNSIGNED, SIGNED } integer_kind;

static const struct {
    const char *name;
    size_t width;
    integer_kind integer;
} value_types[TK_VALUE_TYPE_COUNT] = {
    [TK_VALUE_U8] = {"u8", 1, UNSIGNED},      [TK_VALUE_I8] = {"i8", 1, SIGNED},
    [TK_VALUE_U16] = {"u16", 2, UNSIGNED},    [TK_VALUE_I16] = {"i16", 2, SIGNED},
    [TK_VALUE_U32] = {"u32", 4, UNSIGNED},    [TK_VALUE_I32] = {"i32", 4, SIGNED},
    [TK_VALUE_U64] = {"u64", 8, UNSIGNED},    [TK_VALUE_I64] = {"i64", 8, SIGNED},
    [TK_VALUE_F32] = {"f32", 4, OTHER},       [TK_VALUE_F64] = {"f64", 8, OTHER},
    [TK_VALUE_BOOL] = {"bool", 1, OTHER},     [TK_VALUE_ARRAY] = {"array", 0, OTHER},
    [TK_VALUE_STRING] = {"string", 0, OTHER},
};

const char *tk_value_type_name(tk_value_type type)
{
    return value_types[type].name;
}

size_t tk_value_type_width(tk_value_type type)
{
    return value_types[type].width;
}

/* Widens an integer to 64 bits, and says whether it is negative. */
static bool widen(const tk_value *value, uint64_t *bits, bool *negative)
{
    if (!value || value_types[value->type].integer == OTHER)
        return false;
    *negative = value_types[value->type].integer == SIGNED && (value->data[value->size - 1] & 0x80);
    *bits = *negative ? UINT64_MAX : 0;
    memcpy(bits, value->data, value->size);
    return true;
}

bool tk_value_uint(const tk_value *value, uint64_t *number)
{
    uint64_t bits;
    bool negative;
    if (!widen(value, &bits, &negative) || negative)
        return false;
    *number = bits;
    return true;
}

bool tk_value_int(const tk_value *value, int64_t *number)
{
    uint64_t bits;
    bool negative;
    if (!widen(value, &bits, &negative) || (!negative && bits > INT64_MAX))
        return false;
    *number = (int64_t)bits;
    return true;
}

bool tk_value_real(const tk_value *value, double *number)
{
    uint64_t bits;
    bool negative;
    if (widen(value, &bits, &negative)) {
        *number = negative ? (double)(int64_t)bits : (double)bits;
    } else if (value && value->type == TK_VALUE_F32) {
        float single;
        memcpy(&single, value->data, sizeof single);
        *number = single;
    } else if (value && value->type == TK_VALUE_F64) {
        memcpy(number, value->data, sizeof *number);
    } else {
        return false;
    }
    return true;
}

bool tk_value_is_true(const tk_value *value)
{
    return value && value->type == TK_VALUE_BOOL && value->data[0] != 0;
}

bool tk_value_is_text(const tk_value *value, const char *text)
{
    return tk_value_equal(value, &(tk_value){TK_VALUE_STRING, .data = text, .size = strlen(text)});
}

bool tk_value_is_array_of(const tk_value *value, tk_value_type item_type)
{
    return value && value->type == TK_VALUE_ARRAY && value->item_type == item_type;
}

bool tk_value_equal(const tk_value *a, const tk_value *b)
{
    if (!a || !b || a->type != b->type || a->size != b->size)
        return false;
    if (a->type == TK_VALUE_ARRAY && (a->item_type != b->item_type || a->count != b->count))
        return false;
    return a->size == 0 || memcmp(a->data, b->data, a->size) == 0;
}

/* The bytes of an array's items. The parser has bounded the depth of this recursion. */
static size_t measure_items(tk_value array)
{
    size_t width = value_types[array.item_type].width;
    if (width > 0)
        return array.count * width;
    const char *start = array.data;
    for (tk_value item; tk_value_next(&array, &item);)
        continue;
    return (size_t)(array.data - start);
}

bool tk_value_next(tk_value *rest, tk_value *item)
{
    if (rest->type != TK_VALUE_ARRAY || rest->count == 0)
        return false;
    const char *at = rest->data;
    *item = (tk_value){rest->item_type, .data = at, .size = value_types[rest->item_type].width};
    if (item->type == TK_VALUE_STRING) {
        item->size = tk_load64(at);
        item->data += 8;
    } else if (item->type == TK_VALUE_ARRAY) {
        item->item_type = (tk_value_type)tk_load32(at);
        item->count = tk_load64(at + 4);
        item->data += 12;
        item->size = measure_items(*item);
    }
    rest->count--;
    rest->data = item->data + item->size;
    rest->size -= (size_t)(rest->data - at);
    return true;
}
