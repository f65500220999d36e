/* The sums over tokens that stand for the whole text.
 *
 * The error of a matrix's outputs depends on the text only through XᵀX and XᵀD (stage.h), whose
 * size does not grow with the tokens. Both are added up a batch at a time, in strips of rows, which
 * are the threads' tasks. XᵀX is symmetric, so each of its strips starts at the diagonal. */
#include "convert/calibrate/stage.h"

#include "core/bytes.h"

enum { STRIP = 256 }; /* rows of a sum in one task */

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
