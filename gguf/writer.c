#include "gguf/writer.h"

#include "core/bytes.h"

/* Gathers small fields into larger writes. With no output it only counts their bytes. */
typedef struct writer {
    tk_output *output;
    tk_report *report;
    bool failed;
    uint64_t written;
    size_t held;
    uint8_t bytes[1 << 14];
} writer;

static void emit(writer *w, const void *bytes, size_t size)
{
    if (w->output && !w->failed)
        w->failed = !tk_output_write(w->output, w->written, bytes, size, w->report);
    w->written += size;
}

static void flush(writer *w)
{
    emit(w, w->bytes, w->held);
    w->held = 0;
}

static void put(writer *w, const void *bytes, size_t size)
{
    if (size > sizeof w->bytes - w->held)
        flush(w);
    if (size > sizeof w->bytes) {
        emit(w, bytes, size);
    } else if (size > 0) {
        memcpy(w->bytes + w->held, bytes, size);
        w->held += size;
    }
}

static void put_u32(writer *w, uint32_t number)
{
    put(w, &number, sizeof number);
}

static void put_u64(writer *w, uint64_t number)
{
    put(w, &number, sizeof number);
}

static void put_name(writer *w, const char *name)
{
    put_u64(w, strlen(name));
    put(w, name, strlen(name));
}

static void put_key(writer *w, const tk_key *key)
{
    const tk_value *value = &key->value;
    put_name(w, key->name);
    put_u32(w, value->type);
    if (value->type == TK_VALUE_STRING)
        put_u64(w, value->size);
    if (value->type == TK_VALUE_ARRAY) {
        put_u32(w, value->item_type);
        put_u64(w, value->count);
    }
    put(w, value->data, value->size);
}

static void put_tensor(writer *w, const tk_tensor *tensor)
{
    put_name(w, tensor->name);
    put_u32(w, tensor->rank);
    put(w, tensor->dims, tensor->rank * sizeof tensor->dims[0]);
    put_u32(w, tensor->id);
    put_u64(w, tensor->offset);
}

static void put_header(writer *w, const tk_header *header)
{
    put(w, "GGUF", 4);
    put_u32(w, header->version);
    put_u64(w, header->tensor_count);
    put_u64(w, header->key_count);
    for (size_t i = 0; i < header->key_count; i++)
        put_key(w, &header->keys[i]);
    for (size_t i = 0; i < header->tensor_count; i++)
        put_tensor(w, &header->tensors[i]);
    flush(w);
}

uint64_t tk_header_size(const tk_header *header)
{
    writer counter = {0};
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
    writer w = {.output = output, .report = report};
    put_header(&w, header);
    return !w.failed;
}
