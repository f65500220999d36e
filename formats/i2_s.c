/* I2_S stores level + 1 in two bits. The codes come in runs of 32 bytes (16 in the Arm order),
 * and byte i of a run holds weight i of four consecutive runs of weights. After all the codes
 * come one f32 scale and 28 spare bytes.
 *
 * Both directions are providers: the decoder presents such a tensor as F32, and the encoder
 * presents ternary F32 weights as I2_S. */
#include "formats/i2_s.h"

#include "core/bytes.h"
#include "gguf/provider.h"

#include <math.h>

enum { RUN_X86 = 32, RUN_ARM = 16, SLICE = 8192 /* weights */ };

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
    float scale, weights[SLICE];
    uint8_t codes[SLICE / 4];
    if (!tk_file_read(tensor->file, tensor->position + tensor->count / 4, &scale, sizeof scale,
                      report))
        return false;
    for (size_t done = 0, part; done < size; done += part) {
        uint64_t first = (start + done) / sizeof weights * SLICE;
        size_t count = tk_min(tensor->count - first, SLICE), skip = (start + done) % sizeof weights;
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

typedef struct encoder {
    tk_provider provider;
    tk_tensor values;
} encoder;

static bool read_slice(const tk_tensor *values, uint64_t first, size_t count, float *weights,
                       tk_report *report)
{
    return tk_tensor_read(values, first * sizeof *weights, weights, count * sizeof *weights,
                          report);
}

static bool write_scale(const tk_tensor *values, uint8_t *run, tk_report *report)
{
    float weights[SLICE], scale = 0;
    for (uint64_t first = 0; scale == 0 && first < values->count; first += SLICE) {
        size_t count = tk_min(values->count - first, SLICE);
        if (!read_slice(values, first, count, weights, report))
            return false;
        for (size_t i = 0; i < count; i++)
            scale = fmaxf(scale, fabsf(weights[i]));
    }
    memset(run, 0, RUN_X86);
    memcpy(run, &scale, sizeof scale);
    return true;
}

/* A tk_row_maker whose rows are runs. The scale and its spare bytes are as long as a run, and
 * are made as the last one. */
static bool make_runs(const tk_provider *provider, uint64_t first, size_t count, void *runs,
                      tk_report *report)
{
    const tk_tensor *values = &((const encoder *)provider)->values;
    const size_t in_run = (size_t)4 * RUN_X86;
    uint64_t end = tk_min((first + count) * in_run, values->count);
    uint8_t *codes = runs;
    float weights[SLICE];
    for (uint64_t at = first * in_run; at < end; at += SLICE) {
        size_t part = tk_min(end - at, SLICE);
        if (!read_slice(values, at, part, weights, report))
            return false;
        memset(codes, 0, part / 4);
        for (const float *w = weights; w < weights + part; codes += RUN_X86)
            for (int shift = 6; shift >= 0; shift -= 2, w += RUN_X86)
                for (size_t i = 0; i < RUN_X86; i++)
                    codes[i] |= (uint8_t)((1 + (w[i] > 0) - (w[i] < 0)) << shift);
    }
    return (first + count) * in_run <= values->count || write_scale(values, codes, report);
}

static bool read_codes(const tk_tensor *tensor, uint64_t start, void *bytes, size_t size,
                       tk_report *report)
{
    return tk_read_by_rows(tensor->provider, make_runs, RUN_X86, start, bytes, size, report);
}

bool tk_present_as_i2_s(tk_arena *arena, tk_tensor *tensor, tk_report *report)
{
    if (tensor->count % ((size_t)4 * RUN_X86) != 0 || !tk_tensor_fits(tensor, TK_I2_S, NULL))
        return true;
    encoder *e = tk_arena_alloc(arena, 1, sizeof *e, report);
    if (!e)
        return false;
    *e = (encoder){{read_codes}, *tensor};
    tensor->provider = &e->provider;
    tensor->values = &e->values;
    tk_tensor_set_type(tensor, TK_I2_S, NULL);
    return true;
}
