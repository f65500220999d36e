/* Quantizing one plane of a matrix, once its sums are known.
 *
 * With the wanted outputs Y, a row for each token, the result Q should minimize
 *
 *     ‖XQᵀ − Y‖² + ‖Λ^½ (Q − W)ᵀ‖²
 *
 * If Q could be any real matrix, that least-squares problem would have the solution T, which is the
 * target:
 *
 *     objective   Y              Tᵀ
 *     outputs     (X + D)Wᵀ      Wᵀ + H⁻¹(XᵀD)Wᵀ
 *     residual    D              H⁻¹(XᵀD + ΛWᵀ)
 *     weights     XWᵀ            Wᵀ
 *
 * For any other Q, the loss is higher by (t − q)ᵀH(t − q) for each row q. So the rows are
 * independent: each task takes TK_ROWS_AT_ONCE of them, and has rounding.c round their targets
 * under H. The loss that is recorded is that of Q against W, as for any other step. */
#include "convert/calibrate/stage.h"

#include "convert/plan/planner.h"
#include "core/bytes.h"
#include "quant/codec/kernels.h"

#include <math.h>
#include <stdlib.h>

enum { ROWS = TK_ROWS_AT_ONCE };

typedef struct solver {
    tk_calibration *c;
    const tk_calibration_tensor *tensor;
    size_t plane;
    const tk_hessian *h;
    tk_objective objective;
    tk_dense cross;
    tk_loss *losses; /* for each task, so that they add up in one order */
} solver;

/* The weights, the two parts of the target and the blocks, and then the scratch of the rounding. */
size_t tk_solve_scratch_size(const tk_tensor *result)
{
    size_t width = result->dims[0];
    return 4 * width * ROWS * sizeof(float) + tk_rounding_scratch_size(result->type, width);
}

/* Writes the two parts of Tᵀ for the rows from `first` on, whose part of W is `weights`. */
static void find_target(const solver *s, size_t first, tk_dense weights, float *start, float *pull)
{
    size_t rows = weights.rows, width = weights.columns;
    float gain = s->tensor->gain;
    memset(start, 0, width * ROWS * sizeof(float));
    memset(pull, 0, width * ROWS * sizeof(float));
    if (s->objective == TK_MATCH_OUTPUTS)
        tk_multiply_dense(tk_columns_of(tk_dense_of(pull, width, ROWS), 0, rows), 0, gain, s->cross,
                          tk_transposed(weights));
    for (size_t j = 0; j < width; j++) {
        for (size_t r = 0; r < rows; r++) {
            float weight = weights.at[r * width + j];
            if (s->objective == TK_MATCH_RESIDUAL)
                pull[j * ROWS + r] = gain * (s->cross.at[j * s->cross.stride + first + r] +
                                             s->h->damping[j] * weight);
            else
                start[j * ROWS + r] = gain * weight;
        }
    }
}

static bool solve_rows(void *context, uint64_t item, unsigned worker, tk_report *report)
{
    const solver *s = context;
    const tk_tensor *result = &s->tensor->result;
    const tk_step *step = s->tensor->step;
    tk_encoding encoding = step->encoding;
    size_t width = result->dims[0], first = item * ROWS,
           rows = tk_min(ROWS, result->dims[1] - first);
    uint64_t row = s->plane * result->dims[1] + first;
    float *weights =
        tk_buffer_scratch(&s->c->scratch[worker], tk_solve_scratch_size(result), report);
    if (!weights)
        return false;
    float *target = weights + ROWS * width, *pull = target + ROWS * width,
          *blocks = pull + ROWS * width;
    tk_reader *reader = tk_reader_new(report);
    bool ok = reader && tk_step_read_rows(step, reader, tk_tensor_values(step->source), row, rows,
                                          weights, target, report);
    tk_reader_free(reader);
    if (!ok)
        return false;
    if (s->h) {
        find_target(s, first, tk_dense_of(weights, rows, width), target, pull);
        if (!tk_codecs_get()->all_finite(target, 2 * width * ROWS))
            return tk_refuse_not_finite(s->c->networks[TK_ORIGINAL], report);
        tk_round_rows(encoding, s->h, (tk_target_rows){target, pull, rows}, blocks + ROWS * width,
                      (uint8_t *)blocks);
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

bool tk_quantize_plane(tk_calibration *c, const tk_calibration_tensor *t, size_t plane,
                       const tk_hessian *h, tk_objective objective, tk_dense cross,
                       tk_report *report)
{
    size_t tasks = tk_divide_up(t->result.dims[1], ROWS);
    solver s = {c, t, plane, h, objective, cross, tk_alloc(tasks, sizeof(tk_loss), report)};
    bool ok = s.losses && tk_parallel(&c->work, tasks, solve_rows, &s, report);
    for (size_t i = 0; ok && i < tasks; i++) {
        tk_loss_add(&t->step->loss, s.losses[i]);
    }
    free(s.losses);
    return ok;
}
