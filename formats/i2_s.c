#include "formats/i2_s.h"

#include "core/bytes.h"
#include "core/memory.h"
#include "gguf/provider.h"

enum { RUN_X86 = 32, RUN_ARM = 16, PIECE = 8192 /* weights */ };

typedef struct decoder {
    tk_provider provider;
    tk_tensor values; /* whose position is that of the codes */
    size_t run;
} decoder;

/* A run of bytes holds four runs of weights, the first in the highest bits. */
static void decode(const uint8_t *codes, size_t size, size_t run, float scale, float *weights)
{
    for (const uint8_t *end = codes + size; codes < end; codes += run)
        for (int shift = 6; shift >= 0; shift -= 2, weights += run)
            for (size_t i = 0; i < run; i++)
                weights[i] = (float)((codes[i] >> shift & 3) - 1) * scale;
}

static bool read_values(const tk_tensor *tensor, uint64_t start, void *bytes, size_t size,
                        tk_report *report)
{
    const decoder *d = (const decoder *)tensor->provider;
    float scale, weights[PIECE];
    uint8_t codes[PIECE / 4];
    if (!tk_file_read(tensor->file, tensor->position + tensor->count / 4, &scale, sizeof scale,
                      report))
        return false;
    for (size_t done = 0, part; done < size; done += part) {
        uint64_t first = (start + done) / sizeof weights * PIECE;
        size_t count = tk_min(tensor->count - first, PIECE), skip = (start + done) % sizeof weights;
        if (!tk_file_read(tensor->file, tensor->position + first / 4, codes, count / 4, report))
            return false;
        decode(codes, count / 4, d->run, scale, weights);
        part = tk_min(size - done, sizeof weights - skip);
        memcpy((uint8_t *)bytes + done, (const uint8_t *)weights + skip, part);
    }
    return true;
}

bool tk_provide_i2_s(tk_header *header, bool is_arm, tk_report *report)
{
    size_t run = is_arm ? RUN_ARM : RUN_X86;
    for (tk_tensor *t = header->tensors; t < header->tensors + header->tensor_count; t++) {
        if (t->type != TK_I2_S || t->big_endian || t->count % (4 * run) != 0)
            continue;
        decoder *d = tk_header_adopt(header, tk_alloc(1, sizeof *d, report), report);
        if (!d)
            return false;
        *d = (decoder){{read_values}, *t, run};
        d->values.provider = &d->provider;
        tk_tensor_set_type(&d->values, TK_F32, NULL);
        t->values = &d->values;
    }
    return true;
}
