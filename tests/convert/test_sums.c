/* A calibration's sums over tokens, against their definition. */
#include "tests/support/support.h"

#include "convert/calibrate/stage.h"

#include <math.h>

static const struct {
    size_t tokens, width, deltas;
} shapes[] = {{1, 1, 1}, {7, 33, 0}, {64, 300, 45}, {513, 40, 70}, {1100, 8, 3}};

/* The first value is huge, as a massive activation is. */
static tk_dense random_rows(tk_arena *arena, size_t rows, size_t columns)
{
    float *values = tk_arena_alloc(arena, rows * columns, sizeof *values, report);
    for (size_t i = 0; i < rows * columns; i++)
        values[i] = (1 + random_gaussian()) * (i == 0 ? 1000.0F : 1.0F);
    return tk_dense_of(values, rows, columns);
}

static tk_dense zeros(tk_arena *arena, size_t rows, size_t columns)
{
    return tk_dense_of(tk_arena_alloc(arena, rows * columns, sizeof(float), report), rows, columns);
}

/* `error` is the most that one product may be off, as a share of it. */
static void expect_twice(tk_dense sum, tk_dense x, tk_dense y, double error)
{
    for (size_t i = 0; i < x.columns; i++) {
        for (size_t j = x.at == y.at ? i : 0; j < y.columns; j++) {
            double wanted = 0, size = 0;
            for (size_t t = 0; t < x.rows; t++) {
                double product = 2.0 * x.at[t * x.stride + i] * y.at[t * y.stride + j];
                wanted += product;
                size += fabs(product);
            }
            if (!(fabs(sum.at[i * sum.stride + j] - wanted) <= error * size))
                ck_abort_msg("%zu, %zu is %g, not %g", i, j, sum.at[i * sum.stride + j], wanted);
        }
    }
}

START_TEST(two_batches_add_up)
{
    size_t tokens = shapes[_i / 2].tokens, width = shapes[_i / 2].width;
    tk_precision precision = _i % 2 ? TK_PRECISION_FAST : TK_PRECISION_FLOAT;
    tk_arena arena = {0};
    tk_dense x = random_rows(&arena, tokens, width),
             d = random_rows(&arena, tokens, shapes[_i / 2].deltas);
    tk_sums sums = {0, zeros(&arena, width, width), zeros(&arena, width, d.columns)};
    ck_assert(tk_algebra_load(report));
    for (size_t batch = 0; batch < 2; batch++)
        ck_assert(tk_add_to_sums(&sums, x, d, precision, &(tk_work){0}, report));
    ck_assert_uint_eq(sums.tokens, 2 * tokens);
    double error = tk_sums_in_bfloats(precision) ? 0x1p-7 : 1e-4;
    expect_twice(sums.gram, x, x, error);
    expect_twice(sums.cross, x, d, error);
    tk_arena_free(&arena);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, two_batches_add_up, 0, 2 * TK_COUNT(shapes));
}
