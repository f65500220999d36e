/* BitNet's matrices, which have one scale each. They are read as F32, which holds them exactly. */
#include "formats/checkpoint/weights/matrix.h"

#include "core/bytes.h"
#include "core/system/system.h"
#include "quant/codec/kernels.h"

#include <math.h>

enum { SLICE = 4096 };

/* A byte holds a weight from each quarter of the rows. */
static bool read_packed(tk_stored_matrix *m, uint64_t first, size_t count, void *rows,
                        tk_report *report)
{
    uint64_t width = m->extent.width, quarter = m->extent.rows / 4 * width;
    uint8_t codes[SLICE];
    float *out = rows;
    for (uint64_t at = first * width, end = at + count * width, part; at < end; at += part) {
        unsigned shift = 2 * (unsigned)(at / quarter), beyond = 0;
        part = tk_min(tk_min(end - at, quarter - at % quarter), SLICE);
        if (!tk_file_read(m->weights.file, m->weights.position + at % quarter, codes, part, report))
            return false;
        for (size_t i = 0; i < part; i++) {
            int code = codes[i] >> shift & 3;
            beyond |= code == 3;
            *out++ = (float)(code - 1) * m->scale;
        }
        if (beyond)
            return TK_FAIL(
                report, "checkpoint.not_ternary", tk_at_byte(m->weights.position + at % quarter),
                "%s has a code that is no ternary level, so it is damaged. Download it again.",
                tk_file_path(m->weights.file));
    }
    return true;
}

bool tk_matrix_open_bitnet(tk_checkpoint *c, const char *module, const tk_stored *codes,
                           tk_stored_matrix *m)
{
    const tk_stored *scale = tk_require_floats(c, module, ".weight_scale", (tk_extent){1, 1, 1});
    tk_extent packed = m->extent;
    packed.rows = m->extent.rows % 4 == 0 ? m->extent.rows / 4 : 0;
    if (!scale || !tk_require_shape(c, codes, packed) ||
        !tk_region_read(&scale->region, 0, 1, &m->scale, c->report))
        return false;
    m->scale = c->scheme == TK_BITNET_DIVIDING ? 1 / m->scale : m->scale;
    m->read = read_packed;
    m->type = TK_F32;
    m->is_bitnet = true;
    return isfinite(m->scale) ||
           TK_FAIL(c->report, "checkpoint.not_ternary", tk_at_tensor(scale->name),
                   "%s makes every weight of its matrix infinite or NaN. Download the file again.",
                   scale->name);
}

static bool find_mean(tk_stored_matrix *m, tk_report *report)
{
    uint64_t count = m->extent.rows * m->extent.width;
    float weights[SLICE];
    double sum = 0;
    for (uint64_t at = 0; at < count; at += SLICE) {
        size_t part = tk_min(count - at, SLICE);
        if (!tk_region_read(&m->weights, at, part, weights, report))
            return false;
        sum += tk_sum_of_magnitudes(weights, part);
    }
    if (!isfinite(sum))
        return TK_FAIL(report, "checkpoint.not_ternary", tk_at_byte(m->weights.position),
                       "%s has a master weight that is infinite or NaN. Download it again.",
                       tk_file_path(m->weights.file));
    m->scale = fmaxf((float)(sum / (double)count), 1e-5F);
    return true;
}

/* The first reader finds the scale, so that opening a model reads no weight. */
static bool read_masters(tk_stored_matrix *m, uint64_t first, size_t count, void *rows,
                         tk_report *report)
{
    tk_lock lock;
    tk_lock_take(&lock, m);
    bool ok = m->scale > 0 || find_mean(m, report);
    tk_unlock(&lock);
    float *weights = rows;
    count *= m->extent.width;
    if (!ok || !tk_region_read(&m->weights, first * m->extent.width, count, weights, report))
        return false;
    float scale = m->scale, inverse = 1 / scale;
    for (size_t i = 0; i < count; i++)
        weights[i] = fabsf(weights[i] * inverse) > 0.5F ? copysignf(scale, weights[i]) : 0;
    return true;
}

void tk_matrix_round_masters(tk_stored_matrix *matrix)
{
    matrix->read = read_masters;
    matrix->type = TK_F32;
    matrix->is_bitnet = true;
}
