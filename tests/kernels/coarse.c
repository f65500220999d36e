/* The products in bytes, against double precision. Each input is less than half a step from a whole
 * number of its run's steps, so the right result is that of those numbers. */
#include "tests/kernels/harness.h"

typedef struct side {
    tk_runs runs;
    double *rounded; /* ordered like the runs' data */
    tk_coarse *coarse;
} side;

/* Every fifth round has the largest values, of one sign. A fourth of the runs are all zeros. */
static void fill_run(const side *s, size_t run, int top)
{
    double step = random_below(4) ? ldexp(1, (int)random_below(40) - 20) : 0;
    size_t peak = random_below(s->runs.depth);
    for (size_t j = 0; j < s->runs.depth; j++) {
        bool is_peak = j == peak || test_round % 5 == 1;
        int level =
            is_peak ? (test_round % 2 ? top : -top) : (int)random_below(2 * top - 1) - top + 1;
        double off = is_peak ? 0 : ((int)random_below(15) - 7) / 16.0;
        size_t at = j * s->runs.stride + run;
        s->rounded[at] = level * step;
        ((float *)s->runs.data)[at] =
            (float)((level + off) * step / (s->runs.factors ? s->runs.factors[j] : 1));
    }
}

static side random_side(size_t depth, bool as_codes)
{
    size_t count = size_up_to(TK_PANEL_ROWS), stride = count + random_below(3);
    size_t size = (depth - 1) * stride + count;
    float *factors = test_round % 3 ? guarded(4 * depth) : NULL;
    for (size_t j = 0; factors && j < depth; j++)
        factors[j] = ldexpf(1, (int)random_below(9) - 4);
    side s = {{guarded(4 * size), stride, count, depth, factors},
              guarded(8 * size),
              guarded(sizeof(tk_coarse))};
    for (size_t run = 0; run < count; run++)
        fill_run(&s, run, as_codes ? TK_COARSE_ZERO - 1 : INT8_MAX);
    fast.products.coarsen(&s.runs, as_codes, s.coarse);
    return s;
}

static double dot_of(const side *a, size_t a_run, const side *b, size_t b_run)
{
    double sum = 0;
    for (size_t j = 0; j < a->runs.depth; j++)
        sum += a->rounded[j * a->runs.stride + a_run] * b->rounded[j * b->runs.stride + b_run];
    return sum;
}

/* A training step that has overflowed must be seen to have. */
static void check_not_finite(const side *codes, const side *values, float *outputs)
{
    ((float *)values->runs.data)[random_below(values->runs.depth) * values->runs.stride] =
        test_round % 2 ? NAN : -INFINITY;
    fast.products.coarsen(&values->runs, false, values->coarse);
    fast.products.multiply_coarse(codes->coarse, values->coarse, outputs, codes->runs.count, false);
    for (size_t r = 0; r < codes->runs.count; r++)
        ck_assert(!isfinite(outputs[r]));
}

/* Times ones, a run gives its sum, of which plain rounding would keep only the peak. */
static void check_carries(size_t depth)
{
    float *ones = guarded(4 * depth), *run = guarded(4 * depth), sum;
    tk_coarse *codes = guarded(sizeof *codes), *values = guarded(sizeof *values);
    size_t peak = random_below(depth);
    double wanted = 0;
    for (size_t j = 0; j < depth; j++) {
        ones[j] = 1;
        wanted += run[j] = j == peak ? (test_round % 2 ? 1 : -1) : (float)random_below(8) / 2048;
    }
    fast.products.coarsen(&(tk_runs){ones, 1, 1, depth}, true, codes);
    fast.products.coarsen(&(tk_runs){run, 1, 1, depth, .carries = true}, false, values);
    fast.products.multiply_coarse(codes, values, &sum, 1, false);
    ck_assert_double_eq_tol(sum, wanted, 0.51 / (INT8_MAX - 1));
}

void check_coarse(void)
{
    if (!fast.products.coarsen)
        return;
    size_t depth = size_up_to(TK_COARSE_DEPTH);
    side codes = random_side(depth, true), values = random_side(depth, false);
    size_t rows = codes.runs.count, count = rows * values.runs.count;
    float *outputs = gaussians(count, 1), *before = copy_of(outputs, 4 * count);
    bool adds = test_round % 4 < 2;
    fast.products.multiply_coarse(codes.coarse, values.coarse, outputs, rows, adds);
    for (size_t i = 0; i < count; i++)
        ck_assert_float_eq(outputs[i], (float)dot_of(&codes, i % rows, &values, i / rows) +
                                           (adds ? before[i] : 0));
    check_not_finite(&codes, &values, outputs);
    check_carries(depth);
    CHECKED(products.coarsen, "", rows * depth, &codes.runs, true, codes.coarse);
    CHECKED(products.multiply_coarse, "", count * depth, codes.coarse, values.coarse, outputs, rows,
            false);
}
