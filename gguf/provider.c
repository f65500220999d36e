#include "gguf/provider.h"

#include "core/bytes.h"

#include <assert.h>

bool tk_read_by_rows(const tk_provider *provider, tk_row_maker *make, size_t row_size,
                     uint64_t start, void *bytes, size_t size, tk_report *report)
{
    assert(row_size > 0 || size == 0);
    tk_buffer scratch = {0};
    bool ok = true;
    for (size_t done = 0, part; ok && done < size; done += part) {
        uint64_t row = (start + done) / row_size;
        size_t skip = (start + done) % row_size, whole = skip ? 0 : (size - done) / row_size;
        uint8_t *to = (uint8_t *)bytes + done;
        part = whole ? whole * row_size : tk_min(size - done, row_size - skip);
        uint8_t *rows = whole ? to : tk_buffer_scratch(&scratch, row_size, report);
        ok = rows && make(provider, row, tk_max(whole, 1), rows, report);
        if (ok && !whole)
            memcpy(to, rows + skip, part);
    }
    tk_buffer_free(&scratch);
    return ok;
}

typedef struct floats {
    tk_provider provider;
    float values[];
} floats;

const float *tk_provided_floats(const tk_tensor *tensor)
{
    return ((const floats *)tensor->provider)->values;
}

static bool read_floats(const tk_tensor *tensor, uint64_t start, void *bytes, size_t size,
                        tk_report *report)
{
    (void)report;
    memcpy(bytes, (const char *)tk_provided_floats(tensor) + start, size);
    return true;
}

const tk_provider *tk_provide_floats(tk_arena *arena, size_t count, float **values,
                                     tk_report *report)
{
    floats *f = tk_arena_alloc(arena, 1, sizeof *f + count * sizeof *f->values, report);
    if (!f)
        return NULL;
    f->provider.read = read_floats;
    *values = f->values;
    return &f->provider;
}
