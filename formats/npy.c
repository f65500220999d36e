/* A .npy header is a magic, a version, a length, and a Python dictionary with the keys descr,
 * fortran_order and shape. */
#include "formats/npy.h"

#include "core/bytes.h"

#include <assert.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

enum { ALIGNMENT = 64, LENGTH_AT = 8, PREAMBLE = 10 };

tk_npy_header tk_npy_header_for(const char *dtype, const uint64_t *shape, size_t rank)
{
    assert(dtype && rank <= TK_MAX_RANK);
    tk_npy_header header = {"\x93NUMPY\1"};
    char *text = header.bytes;
    size_t size = PREAMBLE;
    size += (size_t)snprintf(text + size, 128,
                             "{'descr': '%.32s', 'fortran_order': False, 'shape': (", dtype);
    for (size_t i = 0; i < rank; i++)
        size += (size_t)snprintf(text + size, 32, "%s%" PRIu64, i ? ", " : "", shape[i]);
    size += (size_t)snprintf(text + size, 32, "%s), }", rank == 1 ? "," : "");
    header.size = tk_round_up(size + 1, ALIGNMENT);
    memset(text + size, ' ', header.size - size);
    text[header.size - 1] = '\n';
    tk_store16(text + LENGTH_AT, (uint16_t)(header.size - PREAMBLE));
    return header;
}

const char *tk_npy_dtype(tk_type type)
{
    static const char *const dtypes[TK_TYPE_COUNT] = {
        [TK_F16] = "<f2", [TK_F32] = "<f4", [TK_F64] = "<f8", [TK_I8] = "|i1",
        [TK_I16] = "<i2", [TK_I32] = "<i4", [TK_I64] = "<i8",
    };
    return dtypes[type];
}

/* Where the value of a key starts in a Python dictionary, or an empty string. */
static const char *value_of(const char *text, const char *key)
{
    const char *at = strstr(text, key);
    return at ? at + strlen(key) + strspn(at + strlen(key), "'\": ") : "";
}

static bool parse_shape(const char *text, tk_npy_array *array)
{
    if (*text++ != '(')
        return false;
    for (char *end; *(text += strspn(text, ", ")) != ')'; text = end) {
        if (*text < '0' || *text > '9' || array->rank == TK_MAX_RANK)
            return false;
        uint64_t extent = array->shape[array->rank++] = strtoull(text, &end, 10);
        if (__builtin_mul_overflow(array->count, extent, &array->count))
            return false;
    }
    return true;
}

bool tk_npy_parse(const char *bytes, size_t size, tk_npy_array *array)
{
    static const tk_type types[] = {TK_F16, TK_F32, TK_F64, TK_I32, TK_I64};
    if (size < PREAMBLE + 2 || memcmp(bytes, "\x93NUMPY", 6) != 0 || bytes[6] < 1 || bytes[6] > 3)
        return false;
    size_t at = bytes[6] == 1 ? PREAMBLE : PREAMBLE + 2;
    size_t length = bytes[6] == 1 ? tk_load16(bytes + LENGTH_AT) : tk_load32(bytes + LENGTH_AT);
    char text[TK_MAX_NPY_HEADER] = "";
    if (at + length > tk_min(size, sizeof text))
        return false;
    memcpy(text, bytes + at, length);
    const char *dtype = value_of(text, "descr");
    *array = (tk_npy_array){TK_UNKNOWN, tk_label_format("%.*s", (int)strcspn(dtype, "'\""), dtype),
                            *value_of(text, "fortran_order") == 'T', .count = 1, at + length};
    for (size_t i = 0; i < TK_COUNT(types); i++)
        if (strcmp(array->dtype.text, tk_npy_dtype(types[i])) == 0)
            array->type = types[i];
    return parse_shape(value_of(text, "shape"), array);
}
