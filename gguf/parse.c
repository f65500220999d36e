/* Parsing a GGUF header, through a window of 64 KiB. Every count and length is checked against
 * the size of the file, and against our limits, before any memory is taken for it. */
#include "gguf/reader.h"

#include "core/bytes.h"

#include <inttypes.h>
#include <stdlib.h>

enum {
    WINDOW = 1 << 16,
    SMALLEST_KEY = 8 + 4 + 1,
    SMALLEST_TENSOR = 8 + 4 + 4 + 8,
    SMALLEST_STRING = 8,
    SMALLEST_ARRAY = 4 + 8,
};

typedef struct parser {
    tk_file *file;
    tk_header *header;
    tk_report *report;
    bool big_endian;
    const char *context; /* what is being read, for messages */
    uint64_t position;
    uint64_t window_start;
    uint64_t window_end;
    uint8_t window[WINDOW];
} parser;

static bool corrupt(const parser *p, const char *what, uint64_t number)
{
    return TK_FAIL(p->report, "header.corrupt", tk_at_byte(p->position),
                   "The header of %s is damaged: near byte %" PRIu64 ", in %s, it has %s %" PRIu64
                   ". Download the file again.",
                   tk_file_path(p->file), p->position, p->context, what, number);
}

static bool over_limit(const parser *p, const char *what, uint64_t limit)
{
    return TK_FAIL(p->report, "limit.header", tk_at_byte(p->position),
                   "The header of %s declares over %" PRIu64 " %s (near byte %" PRIu64 ", in %s), "
                   "far more than any model has. It is probably damaged: download it again.",
                   tk_file_path(p->file), limit, what, p->position, p->context);
}

/* Makes sure that the file can hold `count` more things of `size` bytes. */
static bool expect(parser *p, uint64_t count, uint64_t size)
{
    if (count > TK_MAX_HEADER_BYTES || p->position + count * size > TK_MAX_HEADER_BYTES)
        return over_limit(p, "bytes", TK_MAX_HEADER_BYTES);
    uint64_t end = p->position + count * size;
    if (end <= p->window_end)
        return true;
    if (!tk_file_reach(p->file, end, p->report))
        return false;
    return end <= tk_file_size(p->file) ||
           TK_FAIL(p->report, "file.truncated", tk_at_byte(tk_file_size(p->file)),
                   "%s is truncated: it ends at byte %" PRIu64 ", inside its header (in %s, which "
                   "needs at least %" PRIu64 " more). Resume or repeat the download.",
                   tk_file_path(p->file), tk_file_size(p->file), p->context,
                   end - tk_file_size(p->file));
}

static bool take(parser *p, void *bytes, size_t size)
{
    if (p->position + size > p->window_end) {
        if (!expect(p, size, 1))
            return false;
        if (size > WINDOW) {
            p->position += size;
            return tk_file_read(p->file, p->position - size, bytes, size, p->report);
        }
        p->window_start = p->position;
        p->window_end = tk_min(p->position + WINDOW, tk_file_size(p->file));
        if (!tk_file_read(p->file, p->position, p->window, p->window_end - p->position, p->report))
            return false;
    }
    memcpy(bytes, p->window + (p->position - p->window_start), size);
    p->position += size;
    return true;
}

static bool take_u32(parser *p, uint32_t *number)
{
    if (!take(p, number, sizeof *number))
        return false;
    *number = p->big_endian ? __builtin_bswap32(*number) : *number;
    return true;
}

static bool take_u64(parser *p, uint64_t *number)
{
    if (!take(p, number, sizeof *number))
        return false;
    *number = p->big_endian ? __builtin_bswap64(*number) : *number;
    return true;
}

/* Appends `count` numbers of `width` bytes to `out`, made little-endian. */
static bool take_numbers(parser *p, uint64_t count, size_t width, tk_buffer *out)
{
    uint8_t *room =
        expect(p, count, width) ? tk_buffer_extend(out, count * width, p->report) : NULL;
    if (!room || !take(p, room, count * width))
        return false;
    if (p->big_endian)
        tk_swap_words(room, count, width);
    return true;
}

static bool take_type(parser *p, tk_value_type *type)
{
    uint32_t number;
    if (!take_u32(p, &number))
        return false;
    if (number >= TK_VALUE_TYPE_COUNT)
        return corrupt(p, "the unknown value type", number);
    *type = (tk_value_type)number;
    return true;
}

/* Appends `count` values of one type to `out`, in the form that an array's items have. */
static bool take_items(parser *p, tk_value_type type, uint64_t count, int depth, tk_buffer *out)
{
    if (tk_value_type_width(type) > 0)
        return take_numbers(p, count, tk_value_type_width(type), out);
    bool nested = type == TK_VALUE_ARRAY;
    if (nested && depth >= TK_MAX_ARRAY_DEPTH)
        return over_limit(p, "levels of arrays", TK_MAX_ARRAY_DEPTH);

    bool ok = expect(p, count, nested ? SMALLEST_ARRAY : SMALLEST_STRING);
    for (uint64_t i = 0; ok && i < count; i++) {
        tk_value_type inner = TK_VALUE_U8;
        uint64_t length;
        if (nested)
            ok = take_type(p, &inner) && tk_buffer_append(out, &(uint32_t){inner}, 4, p->report);
        ok = ok && take_u64(p, &length) && tk_buffer_append(out, &length, 8, p->report) &&
             take_items(p, inner, length, depth + 1, out);
    }
    return ok;
}

static bool take_value(parser *p, tk_value *value)
{
    if (!take_type(p, &value->type))
        return false;
    tk_buffer bytes = {0};
    uint64_t length;
    bool ok = tk_buffer_extend(&bytes, 0, p->report) != NULL;
    if (value->type == TK_VALUE_ARRAY)
        ok = ok && take_type(p, &value->item_type) && take_u64(p, &value->count) &&
             take_items(p, value->item_type, value->count, 1, &bytes);
    else if (value->type == TK_VALUE_STRING)
        ok = ok && take_u64(p, &length) && take_numbers(p, length, 1, &bytes);
    else
        ok = ok && take_items(p, value->type, 1, 0, &bytes);
    value->data = tk_header_adopt(p->header, bytes.data, p->report);
    value->size = bytes.size;
    return ok && value->data;
}

/* Reads a name, which messages then give as the place of a fault. */
static const char *take_name(parser *p)
{
    uint64_t length;
    if (!take_u64(p, &length))
        return NULL;
    if (length == 0 || length > TK_MAX_NAME_BYTES) {
        corrupt(p, "a name of length", length);
        return NULL;
    }
    if (!expect(p, length, 1))
        return NULL;
    char *name = tk_arena_alloc(tk_header_arena(p->header), length + 1, 1, p->report);
    if (!name || !take(p, name, length))
        return NULL;
    if (strlen(name) != length) {
        corrupt(p, "a name with a zero byte at", strlen(name));
        return NULL;
    }
    p->context = name;
    return name;
}

static bool take_key(parser *p)
{
    p->context = "the keys";
    tk_key key = {.name = take_name(p)};
    return key.name && take_value(p, &key.value) && tk_header_add_key(p->header, &key, p->report);
}

static bool take_shape(parser *p, tk_tensor *tensor)
{
    if (!take_u32(p, &tensor->rank))
        return false;
    if (tensor->rank > TK_MAX_RANK)
        return corrupt(p, "the rank", tensor->rank);
    uint64_t extent = 1; /* the count, were no dimension 0 */
    tensor->count = 1;
    for (uint32_t i = 0; i < TK_MAX_RANK; i++) {
        uint64_t *dim = &tensor->dims[i];
        *dim = 1;
        if (i < tensor->rank && !take_u64(p, dim))
            return false;
        if (*dim > TK_MAX_WEIGHTS / extent)
            return corrupt(p, "the impossible dimension", *dim);
        extent *= tk_max(*dim, 1);
        tensor->count *= *dim;
    }
    return true;
}

static bool take_tensor(parser *p)
{
    p->context = "the tensor table";
    tk_tensor tensor = {.name = take_name(p), .file = p->file, .big_endian = p->big_endian};
    if (!tensor.name || !take_shape(p, &tensor) || !take_u32(p, &tensor.id) ||
        !take_u64(p, &tensor.offset))
        return false;
    if (tensor.offset > TK_MAX_WEIGHTS)
        return corrupt(p, "the impossible offset", tensor.offset);
    return tk_header_add_tensor(p->header, &tensor, p->report);
}

static bool take_header(parser *p)
{
    uint64_t tensors, keys;
    if (!take_u32(p, &p->header->version) || !take_u64(p, &tensors) || !take_u64(p, &keys))
        return false;
    if (keys > TK_MAX_KEYS)
        return over_limit(p, "keys", TK_MAX_KEYS);
    if (tensors > TK_MAX_TENSORS)
        return over_limit(p, "tensors", TK_MAX_TENSORS);

    bool ok = expect(p, keys * SMALLEST_KEY + tensors * SMALLEST_TENSOR, 1);
    for (uint64_t i = 0; ok && i < keys; i++)
        ok = take_key(p);
    for (uint64_t i = 0; ok && i < tensors; i++)
        ok = take_tensor(p);
    return ok;
}

bool tk_parse_header(tk_shard *shard, tk_report *report)
{
    if (!tk_sniff(shard->file, &shard->big_endian, report))
        return false;
    shard->header = tk_header_new(report);
    parser *p = shard->header ? tk_alloc(1, sizeof *p, report) : NULL;
    if (!p)
        return false;
    shard->header->shell_path = tk_file_shell_path(shard->file);
    p->file = shard->file;
    p->header = shard->header;
    p->report = report;
    p->big_endian = shard->big_endian;
    p->context = "its counts";
    p->position = strlen("GGUF");
    bool ok = take_header(p);
    shard->header_size = p->position;
    free(p);
    return ok;
}
