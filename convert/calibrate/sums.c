/* The sums over tokens that stand for the whole text, and the Hessian that is made from them.
 *
 * The error of a matrix's outputs depends on the text only through XᵀX and XᵀD (stage.h), whose
 * size does not grow with the tokens. Both are added up a batch at a time, in strips of rows, which
 * are the threads' tasks. XᵀX is symmetric, so each of its strips starts at the diagonal.
 *
 * The Hessian is
 *
 *     H = XᵀX + λI,    λ = mean(diag XᵀX) × (0.01 + width / tokens)
 *
 * The damping λ keeps H invertible, and pulls the result towards the original weights. GPTQ uses
 * the 0.01 alone. The second term is there because the fewer tokens there are for each column, the
 * more of the sums is chance, to which the weights should not be fitted. */
#include "convert/calibrate/stage.h"

#include "core/bytes.h"

#include <assert.h>
#include <math.h>

enum { STRIP = 192 }; /* rows of a sum in one task */

typedef struct addition {
    const tk_sums *sums;
    tk_dense inputs, deltas;
} addition;

/* Even items are strips of XᵀX, and odd ones of XᵀD. */
static bool add_strip(void *context, uint64_t item, unsigned worker, tk_report *report)
{
    (void)worker, (void)report;
    const addition *a = context;
    size_t width = a->inputs.columns, first = item / 2 * STRIP,
           count = tk_min(STRIP, width - first);
    tk_dense strip = tk_transposed(tk_columns_of(a->inputs, first, count));
    if (item % 2 == 0)
        tk_multiply_dense(
            tk_columns_of(tk_rows_of(a->sums->gram, first, count), first, width - first), 1, 1,
            strip, tk_columns_of(a->inputs, first, width - first));
    else if (a->deltas.columns > 0)
        tk_multiply_dense(tk_rows_of(a->sums->cross, first, count), 1, 1, strip, a->deltas);
    return true;
}

bool tk_add_to_sums(tk_sums *sums, tk_dense inputs, tk_dense deltas, tk_work *work,
                    tk_report *report)
{
    sums->tokens += inputs.rows;
    return inputs.rows == 0 || tk_parallel(work, 2 * tk_divide_up(inputs.columns, STRIP), add_strip,
                                           &(addition){sums, inputs, deltas}, report);
}

bool tk_make_hessian(const tk_sums *sums, float *factor, const char *tensor, tk_hessian *h,
                     tk_report *report)
{
    assert(sums->tokens > 0);
    size_t width = sums->gram.rows;
    float *gram = sums->gram.at;
    double trace = 0;
    for (size_t i = 0; i < width; i++)
        trace += gram[i * width + i];
    float damping = (0.01F + (float)width / (float)sums->tokens) * (float)(trace / (double)width);
    for (size_t i = 0; i < width; i++) {
        gram[i * width + i] += damping;
        for (size_t j = 0; j < i; j++)
            gram[i * width + j] = gram[j * width + i];
    }
    memcpy(factor, gram, width * width * sizeof *factor);
    *h = (tk_hessian){sums->gram, tk_dense_of(factor, width, width)};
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
