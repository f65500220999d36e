/* One plane of a matrix, from its source's rows to its result's. */
#include "convert/calibrate/calibration.h"

#include "core/bytes.h"
#include "quant/codec/kernels.h"
#include "quant/source.h"

#include <math.h>
#include <stdlib.h>

enum { ROWS = TK_ROWS_AT_ONCE };

typedef struct solving {
    tk_calibration *c;
    const tk_piece *piece;
    size_t plane;
    const tk_hessian *h;
    tk_aim aim;
    tk_dense misses;
    tk_loss *losses; /* for each task, so that they add up in one order */
} solving;

size_t tk_solving_room(const tk_piece *piece)
{
    size_t width = piece->result.dims[0];
    return 3 * width * ROWS * sizeof(float) + tk_rounding_room(piece->result.type, width);
}

static bool read_rows(const tk_piece *piece, uint64_t first, size_t rows, float *weights,
                      float *spare, tk_report *report)
{
    const tk_step *step = piece->step;
    size_t width = piece->result.dims[0];
    tk_reader *reader = tk_reader_new(report);
    bool ok = reader && tk_read_floats(reader, tk_tensor_values(step->source), first * width,
                                       rows * width, weights, report);
    tk_reader_free(reader);
    if (ok) {
        tk_unfold_rows(&step->unfold, weights, rows, spare);
        tk_fold_rows(&step->fold, weights, rows, spare);
    }
    return ok;
}

/* The transposed rows that come closest to the original's outputs, on the quantized inputs: Wᵀ +
 * H⁻¹XᵀE, where E is what the outputs would miss by. Summing that, and not the outputs, keeps the
 * precision. */
static void find_target(const solving *s, size_t first, tk_dense weights, tk_dense target)
{
    size_t rows = weights.rows, width = weights.columns;
    memset(target.at, 0, width * ROWS * sizeof(float));
    if (s->aim == TK_AIM_INPUTS)
        tk_multiply_dense(tk_columns_of(target, 0, rows), 0, 1, s->misses, tk_transposed(weights));
    for (size_t j = 0; s->aim == TK_AIM_STREAM && j < width; j++)
        memcpy(target.at + j * ROWS, s->misses.at + j * s->misses.stride + first,
               rows * sizeof(float));
    tk_multiply_upper(s->h->factor, target);
    tk_multiply_upper(tk_transposed(s->h->factor), target);
    for (size_t j = 0; j < width; j++)
        for (size_t r = 0; r < rows; r++)
            target.at[j * ROWS + r] =
                s->piece->gain * (target.at[j * ROWS + r] + weights.at[r * width + j]);
}

static bool solve_rows(void *context, uint64_t item, unsigned worker, tk_report *report)
{
    const solving *s = context;
    const tk_tensor *result = &s->piece->result;
    tk_encoding encoding = s->piece->step->encoding;
    size_t width = result->dims[0], first = item * ROWS,
           rows = tk_min(ROWS, result->dims[1] - first);
    uint64_t row = s->plane * result->dims[1] + first;
    float *weights = tk_buffer_scratch(&s->c->rooms[worker], tk_solving_room(s->piece), report);
    if (!weights)
        return false;
    float *target = weights + ROWS * width, *blocks = target + ROWS * width;
    if (!read_rows(s->piece, row, rows, weights, target, report))
        return false;
    if (s->h) {
        find_target(s, first, tk_dense_of(weights, rows, width), tk_dense_of(target, width, ROWS));
        if (!tk_codecs_get()->all_finite(target, width * ROWS))
            return tk_refuse_not_finite(s->c->networks[TK_ORIGINAL], report);
        tk_round_rows(encoding, s->h, target, rows, blocks + ROWS * width, (uint8_t *)blocks);
    } else {
        tk_encode(encoding.type, encoding.method, weights, NULL, rows * width, blocks);
    }
    tk_decode(encoding.type, blocks, rows * width, target);
    s->losses[item] = tk_codecs_get()->distance(weights, target, rows * width);
    if (!isfinite(s->losses[item].error))
        return TK_FAIL(report, "quantize.overflow", tk_in_tensor(result->name, "row", row),
                       "%s has weights that are too large for %s. Keep that tensor in BF16 or F32.",
                       result->name, tk_type_name(encoding.type));
    return tk_state_write(&s->c->state, result->position + tk_type_size(encoding.type, row * width),
                          blocks, tk_type_size(encoding.type, rows * width), report) &&
           tk_work_advance(&s->c->work, 0, report);
}

bool tk_solve_plane(tk_calibration *c, const tk_piece *piece, size_t plane, const tk_hessian *h,
                    tk_aim aim, tk_dense misses, tk_report *report)
{
    size_t tasks = tk_divide_up(piece->result.dims[1], ROWS);
    solving s = {c, piece, plane, h, aim, misses, tk_alloc(tasks, sizeof(tk_loss), report)};
    bool ok = s.losses && tk_parallel(&c->work, tasks, solve_rows, &s, report);
    for (size_t i = 0; ok && i < tasks; i++) {
        piece->step->loss.error += s.losses[i].error;
        piece->step->loss.signal += s.losses[i].signal;
    }
    free(s.losses);
    return ok;
}
