#include "gguf/writer.h"

#include "core/bytes.h"

/* Gathers small pieces into larger writes. With no output it only counts. */
typedef struct pen {
    tk_output *output;
    tk_report *report;
    bool failed;
    uint64_t written;
    size_t held;
    uint8_t bytes[1 << 14];
} pen;

static void emit(pen *p, const void *bytes, size_t size)
{
    if (p->output && !p->failed)
        p->failed = !tk_output_write(p->output, p->written, bytes, size, p->report);
    p->written += size;
}

static void flush(pen *p)
{
    emit(p, p->bytes, p->held);
    p->held = 0;
}

static void put(pen *p, const void *bytes, size_t size)
{
    if (size > sizeof p->bytes - p->held)
        flush(p);
    if (size > sizeof p->bytes) {
        emit(p, bytes, size);
    } else if (size > 0) {
        memcpy(p->bytes + p->held, bytes, size);
        p->held += size;
    }
}

static void put_u32(pen *p, uint32_t number)
{
    put(p, &number, sizeof number);
}

static void put_u64(pen *p, uint64_t number)
{
    put(p, &number, sizeof number);
}

static void put_name(pen *p, const char *name)
{
    put_u64(p, strlen(name));
    put(p, name, strlen(name));
}

static void put_key(pen *p, const tk_key *key)
{
    const tk_value *value = &key->value;
    put_name(p, key->name);
    put_u32(p, value->type);
    if (value->type == TK_VALUE_STRING)
        put_u64(p, value->size);
    if (value->type == TK_VALUE_ARRAY) {
        put_u32(p, value->item_type);
        put_u64(p, value->count);
    }
    put(p, value->data, value->size);
}

static void put_tensor(pen *p, const tk_tensor *tensor)
{
    put_name(p, tensor->name);
    put_u32(p, tensor->rank);
    put(p, tensor->dims, tensor->rank * sizeof tensor->dims[0]);
    put_u32(p, tensor->id);
    put_u64(p, tensor->offset);
}

static void put_header(pen *p, const tk_header *header)
{
    put(p, "GGUF", 4);
    put_u32(p, header->version);
    put_u64(p, header->tensor_count);
    put_u64(p, header->key_count);
    for (size_t i = 0; i < header->key_count; i++)
        put_key(p, &header->keys[i]);
    for (size_t i = 0; i < header->tensor_count; i++)
        put_tensor(p, &header->tensors[i]);
    flush(p);
}

uint64_t tk_header_size(const tk_header *header)
{
    pen counter = {0};
    put_header(&counter, header);
    return counter.written;
}

uint64_t tk_header_lay_out(tk_header *header)
{
    uint64_t alignment = tk_header_alignment(header);
    uint64_t start = tk_round_up(tk_header_size(header), alignment), end = start;
    for (size_t i = 0; i < header->tensor_count; i++) {
        header->tensors[i].offset = end - start;
        header->tensors[i].position = end;
        end += tk_round_up(header->tensors[i].size, alignment);
    }
    return end;
}

bool tk_header_write(const tk_header *header, tk_output *output, tk_report *report)
{
    pen p = {.output = output, .report = report};
    put_header(&p, header);
    return !p.failed;
}
