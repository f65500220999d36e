/* Labels for values and tensors, look-ups of names that a user typed, and tests on values. */
#include "gguf/names.h"

#include "core/bytes.h"
#include "core/report/commands.h"

#include <assert.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

bool tk_is_marked_oxibonsai(const tk_header *header)
{
    return tk_header_get(header, TK_KEY_OXI_FORMAT) ||
           tk_value_is_text(tk_header_get(header, TK_KEY_QUANTIZATION_VERSION), "TQ2_0_G128");
}

tk_label tk_text_label(const tk_value *value)
{
    tk_label label = {""};
    if (value && value->type == TK_VALUE_STRING)
        memcpy(label.text, value->data, tk_min(value->size, sizeof label.text - 1));
    return label;
}

tk_label tk_number_label(const tk_value *value)
{
    uint64_t natural;
    int64_t negative;
    double real;
    if (tk_value_uint(value, &natural))
        return tk_label_format("%" PRIu64, natural);
    if (tk_value_int(value, &negative))
        return tk_label_format("%" PRId64, negative);
    if (!tk_value_real(value, &real))
        return tk_label_format("%s", tk_value_is_true(value) ? "true" : "false");
    for (int digits = 8;; digits++) {
        tk_label label =
            tk_label_format("%.*g", digits - (value->type == TK_VALUE_F32 ? 2 : 0), real);
        double again =
            value->type == TK_VALUE_F32 ? strtof(label.text, NULL) : strtod(label.text, NULL);
        if (again == real || digits == 17)
            return label;
    }
}

tk_label tk_value_type_label(const tk_value *value)
{
    if (value->type == TK_VALUE_ARRAY)
        return tk_label_format("%s[]", tk_value_type_name(value->item_type));
    return tk_label_format("%s", tk_value_type_name(value->type));
}

tk_label tk_arch_key(const tk_header *header, const char *suffix)
{
    tk_label architecture = tk_text_label(tk_header_get(header, TK_KEY_ARCHITECTURE));
    return tk_label_format("%s.%s", architecture.text, suffix);
}

tk_label tk_shape_label(const tk_tensor *tensor)
{
    tk_label label = tk_label_format("%" PRIu64, tensor->dims[0]);
    for (uint32_t i = 1; i < tensor->rank; i++)
        label = tk_label_format("%sx%" PRIu64, label.text, tensor->dims[i]);
    return label;
}

tk_label tk_tensor_type_label(const tk_tensor *tensor)
{
    if (tensor->type == TK_UNKNOWN)
        return tk_label_format("type %" PRIu32, tensor->id);
    return tk_label_format("%s",
                           tensor->layout ? tensor->layout->name : tk_type_name(tensor->type));
}

const tk_value *tk_require_key(const tk_header *header, const char *key, tk_report *report)
{
    const tk_value *value = tk_header_get(header, key);
    if (value)
        return value;
    tk_nearest nearest = {.word = key};
    for (size_t i = 0; i < header->key_count; i++)
        tk_nearest_offer(&nearest, header->keys[i].name);
    tk_error(report, "usage.no_such_key", tk_at_key(key), "The file has no key %s.%s", key,
             tk_nearest_hint(&nearest).text);
    tk_offer(report, header->shell_path, TK_DO_LIST_KEYS, NULL, NULL);
    return NULL;
}

const tk_tensor *tk_require_tensor(const tk_header *header, const char *name, tk_report *report)
{
    const tk_tensor *tensor = tk_header_tensor(header, name);
    if (tensor)
        return tensor;
    tk_nearest nearest = {.word = name};
    for (size_t i = 0; i < header->tensor_count; i++)
        tk_nearest_offer(&nearest, header->tensors[i].name);
    tk_error(report, "usage.no_such_tensor", tk_at_tensor(name), "The file has no tensor %s.%s",
             name, tk_nearest_hint(&nearest).text);
    tk_offer(report, header->shell_path, TK_DO_LIST_TENSORS, NULL, NULL);
    return NULL;
}

bool tk_value_is_among(const tk_value *value, const char *words)
{
    assert(!*words || tk_ends_with(words, " "));
    if (!value || value->type != TK_VALUE_STRING)
        return false;
    for (; *words; words = strchr(words, ' ') + 1)
        if (strcspn(words, " ") == value->size && memcmp(words, value->data, value->size) == 0)
            return true;
    return false;
}

bool tk_converts_to(const tk_value *value, const char *type)
{
    if ((value->type == TK_VALUE_ARRAY) != (strstr(type, "[]") != NULL))
        return false;
    int64_t whole;
    double real;
    if (value->type == TK_VALUE_ARRAY) {
        tk_label item_type = tk_label_format("%.*s", (int)strcspn(type, "["), type);
        bool converts = true;
        for (tk_value rest = *value, item; converts && tk_value_next(&rest, &item);)
            converts = tk_converts_to(&item, item_type.text);
        return converts;
    }
    if (tk_value_int(value, &whole))
        real = (double)whole;
    else if (!tk_value_real(value, &real))
        return false;
    if (*type == 'f')
        return isfinite((float)real);
    static const struct {
        const char *type;
        double least, most;
    } ranges[] = {
        {"bool", 0, 1},
        {"u16", 0, UINT16_MAX},
        {"u32", 0, UINT32_MAX},
        {"i32", INT32_MIN, INT32_MAX},
    };
    for (size_t i = 0; i < TK_COUNT(ranges); i++)
        if (strcmp(type, ranges[i].type) == 0)
            return real == floor(real) && real >= ranges[i].least && real <= ranges[i].most;
    return false;
}

bool tk_value_contains(const tk_value *text, const tk_value *part)
{
    assert(part->size > 0);
    for (size_t at = 0; at + part->size <= text->size; at++)
        if (text->data[at] == part->data[0] && memcmp(text->data + at, part->data, part->size) == 0)
            return true;
    return false;
}
