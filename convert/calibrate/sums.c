/* Sums over the tokens, and the Hessian that they make. */
#include "convert/calibrate/calibration.h"

#include "core/bytes.h"

#include <math.h>

enum { STRIP = 192 }; /* rows of a sum in one task */

typedef struct adding {
    const tk_sums *sums;
    tk_dense inputs, misses;
} adding;

/* Items take turns between the two sums. */
static bool add_strip(void *context, uint64_t item, unsigned worker, tk_report *report)
{
    (void)worker, (void)report;
    const adding *a = context;
    size_t width = a->inputs.columns, first = item / 2 * STRIP,
           count = tk_min(STRIP, width - first);
    tk_dense strip = tk_transposed(tk_columns_of(a->inputs, first, count));
    if (item % 2 == 0)
        tk_multiply_dense(
            tk_columns_of(tk_rows_of(a->sums->squares, first, count), first, width - first), 1, 1,
            strip, tk_columns_of(a->inputs, first, width - first));
    else if (a->misses.columns > 0)
        tk_multiply_dense(tk_rows_of(a->sums->misses, first, count), 1, 1, strip, a->misses);
    return true;
}

bool tk_add_to_sums(tk_sums *sums, tk_dense inputs, tk_dense misses, tk_work *work,
                    tk_report *report)
{
    sums->tokens += inputs.rows;
    return inputs.rows == 0 || tk_parallel(work, 2 * tk_divide_up(inputs.columns, STRIP), add_strip,
                                           &(adding){sums, inputs, misses}, report);
}

/* The share of H's mean diagonal that is added to its diagonal. The fewer tokens there are for each
 * column, the more of the sums is chance, which the weights should not be fitted to. */
static float damping_share(const tk_sums *sums)
{
    return 0.01F + (float)sums->squares.rows / (float)sums->tokens;
}

bool tk_make_hessian(const tk_sums *sums, float *room, const char *tensor, tk_hessian *h,
                     tk_report *report)
{
    size_t width = sums->squares.rows;
    float *squares = sums->squares.at;
    double trace = 0;
    for (size_t i = 0; i < width; i++)
        trace += squares[i * width + i];
    float damping = damping_share(sums) * (float)(trace / (double)width);
    for (size_t i = 0; i < width; i++) {
        squares[i * width + i] += damping;
        for (size_t j = 0; j < i; j++)
            squares[i * width + j] = squares[j * width + i];
    }
    *h =
        (tk_hessian){sums->squares, tk_dense_of(memcpy(room, squares, width * width * sizeof *room),
                                                width, width)};
    if (!isfinite(trace))
        return TK_FAIL(report, "run.not_finite", tk_at_tensor(tensor),
                       "The inputs of %s are NaN or infinite, so the model is damaged before that. "
                       "Get another copy.",
                       tensor);
    return tk_factor_inverse(h->factor) ||
           TK_FAIL(report, "calibrate.singular", tk_at_tensor(tensor),
                   "The inputs of %s are %s on this text, so there is nothing to fit it to. Give "
                   "another text, or keep that tensor in a float type.",
                   tensor, trace == 0 ? "all zeros" : "too nearly alike");
}
