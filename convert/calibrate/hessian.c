/* The Hessian is
 *
 *     H = XᵀX + λI,    λ = mean(diag XᵀX) × (0.01 + 3 × width / tokens)
 *
 * The damping λ keeps H invertible, and pulls the result towards the original weights. GPTQ uses
 * the 0.01 alone. The second term is there because the fewer tokens there are for each column, the
 * more of the sums is chance, to which the weights should not be fitted. Its factor is near the
 * best for Q4_0 on unseen text, where anything from 2.5 to 6 does alike, and does not matter to
 * ternary.
 *
 * It is factored a panel at a time, from the last. LAPACK does only the square on the diagonal. The
 * rest is matrix products, in strips of rows that the threads share. */
#include "convert/calibrate/hessian.h"

#include <assert.h>
#include <math.h>

enum { PANEL = TK_FACTOR_PANEL };

typedef struct factoring {
    const tk_hessian *h;
    size_t first;   /* column of the panel */
    tk_dense above; /* receives its part of R above the diagonal */
} factoring;

static bool finish_strip(void *context, uint64_t strip, unsigned worker, tk_report *report)
{
    (void)worker, (void)report;
    const factoring *f = context;
    tk_dense inverse = tk_inverse_at(f->h, f->first),
             r = tk_rows_of(f->above, strip * PANEL, PANEL);
    tk_dense a = tk_columns_of(tk_rows_of(f->h->factor, strip * PANEL, PANEL), f->first, r.columns);
    tk_multiply_dense(r, 0, 1, a, tk_transposed(inverse));
    tk_copy_dense(a, r);
    return true;
}

static bool update_strip(void *context, uint64_t strip, unsigned worker, tk_report *report)
{
    (void)worker, (void)report;
    const factoring *f = context;
    size_t row = strip * PANEL, rest = f->first - row;
    tk_multiply_dense(tk_columns_of(tk_rows_of(f->h->factor, row, PANEL), row, rest), 1, -1,
                      tk_rows_of(f->above, row, PANEL),
                      tk_transposed(tk_rows_of(f->above, row, rest)));
    return true;
}

/* Returns false unless the square is positive definite. */
static bool invert_square(tk_dense square, float *scratch)
{
    size_t size = square.rows;
    for (size_t i = 0; i < size; i++)
        for (size_t j = i; j < size; j++)
            scratch[i * size + j] = scratch[j * size + i] = square.at[i * square.stride + j];
    if (!tk_factor_inverse(tk_dense_of(scratch, size, size)))
        return false;
    for (size_t i = 0; i < size; i++)
        for (size_t j = 0; j < size; j++)
            square.at[i * square.stride + j] = j < i ? 0 : scratch[i * size + j];
    return true;
}

/* Fills in a strip of the lower triangle, in squares that stay in the cache, and copies the strip
 * of the upper one to the factor. */
static bool mirror_strip(void *context, uint64_t strip, unsigned worker, tk_report *report)
{
    (void)worker, (void)report;
    enum { SQUARE = 8 };
    const tk_hessian *h = context;
    size_t width = h->matrix.rows, start = strip * PANEL, end = tk_min(start + PANEL, width);
    float *m = h->matrix.at;
    for (size_t first = 0; first < end; first += SQUARE)
        for (size_t i = tk_max(start, first); i < end; i++)
            for (size_t j = first; j < tk_min(first + SQUARE, i); j++)
                m[i * width + j] = m[j * width + i];
    for (size_t i = start; i < end; i++)
        memcpy(h->factor.at + i * (width + 1), m + i * (width + 1), (width - i) * sizeof *m);
    return true;
}

/* Returns the trace before it. */
static double add_damping(const tk_hessian *h, size_t tokens, const float *more)
{
    size_t width = h->matrix.rows;
    double trace = 0;
    for (size_t i = 0; i < width; i++)
        trace += h->matrix.at[i * (width + 1)];
    float even = (float)(trace / (double)width * (0.01 + 3 * (double)width / (double)tokens));
    for (size_t i = 0; i < width; i++) {
        h->damping[i] = more[i] + even;
        h->matrix.at[i * (width + 1)] += h->damping[i];
    }
    return trace;
}

bool tk_make_hessian(tk_dense gram, size_t tokens, const float *damping, float *room,
                     const char *tensor, tk_hessian *h, tk_work *work, tk_report *report)
{
    assert(tokens > 0 && gram.stride == gram.rows);
    size_t width = gram.rows, panels = tk_divide_up(width, PANEL);
    *h = (tk_hessian){gram, tk_dense_of(room, width, width), room + width * width};
    float *scratch = h->damping + width;
    double trace = add_damping(h, tokens, damping);
    if (!isfinite(trace))
        return TK_FAIL(report, "run.not_finite", tk_at_tensor(tensor),
                       "The inputs of %s are NaN or infinite, so the model is damaged before that. "
                       "Get another copy.",
                       tensor);
    bool ok = tk_parallel(work, panels, mirror_strip, h, report);
    for (size_t panel = panels; ok && panel-- > 0;) {
        tk_dense square = tk_inverse_at(h, panel * PANEL);
        factoring f = {h, panel * PANEL, tk_dense_of(scratch, panel * PANEL, square.rows)};
        if (!invert_square(square, scratch))
            return TK_FAIL(report, "calibrate.singular", tk_at_tensor(tensor),
                           "The inputs of %s are %s on this text, so there is nothing to fit it "
                           "to. Give another text, or keep that tensor in a float type.",
                           tensor, trace == 0 ? "all zeros" : "too nearly alike");
        ok = tk_parallel(work, panel, finish_strip, &f, report) &&
             tk_parallel(work, panel, update_strip, &f, report);
    }
    return ok;
}

void tk_solve_factor(const tk_hessian *h, tk_dense b, tk_dense z, tk_dense scratch)
{
    size_t width = h->factor.rows;
    for (size_t panel = tk_divide_up(width, PANEL); panel-- > 0;) {
        tk_dense inverse = tk_inverse_at(h, panel * PANEL);
        size_t first = panel * PANEL, size = inverse.rows, end = first + size;
        tk_dense rest = tk_rows_of(scratch, 0, size);
        tk_copy_dense(rest, tk_rows_of(b, first, size));
        tk_multiply_dense(rest, 1, -1,
                          tk_columns_of(tk_rows_of(h->factor, first, size), end, width - end),
                          tk_rows_of(z, end, width - end));
        tk_multiply_dense(tk_rows_of(z, first, size), 0, 1, inverse, rest);
    }
}
