/* The arithmetic between matmuls, at every level, against its definition in double precision. */
#include "tests/support/support.h"

#include "infer/arithmetic.h"

#include <math.h>

static const size_t sizes[] = {1, 3, 8, 17, 64, 100, 128};
static tk_arithmetic math;

static float *gaussians(size_t count, float scale)
{
    float *x = guarded(count * sizeof *x);
    for (size_t i = 0; i < count; i++)
        x[i] = scale * random_gaussian();
    return x;
}

static float *copy_of(const float *x, size_t count)
{
    return memcpy(guarded(count * sizeof *x), x, count * sizeof *x);
}

static void expect_near(double found, double expected)
{
    ck_assert_double_eq_tol(found, expected, 2e-5 * (1 + fabs(expected)));
}

static void check_sums(size_t n)
{
    float *a = gaussians(n, 1), *b = gaussians(n, 1), *y = copy_of(b, n), *z = copy_of(b, n);
    float *normed = gaussians(n, 0);
    double dot = 0, squares = 0;
    for (size_t i = 0; i < n; i++)
        dot += (double)a[i] * b[i], squares += (double)a[i] * a[i];
    expect_near(math.dot(a, b, n), dot);
    math.add_scaled(y, a, 3, n);
    math.add_products(z, a, a, n);
    math.rms_norm(a, b, n, 0.5F, normed);
    for (size_t i = 0; i < n; i++) {
        expect_near(y[i], b[i] + 3.0 * a[i]);
        expect_near(z[i], b[i] + (double)a[i] * a[i]);
        expect_near(normed[i], a[i] / sqrt(squares / n + 0.5) * b[i]);
    }
}

static void check_exponentials(size_t n, float scale)
{
    float *a = gaussians(n, scale), *b = gaussians(n, 1), *shares = copy_of(a, n);
    float *sigmoid = gaussians(n, 0), *silu = gaussians(n, 0), *relu = gaussians(n, 0);
    double top = -INFINITY, mass = 0, lead = 0;
    for (size_t i = 0; i < n; i++)
        top = fmax(top, a[i]);
    for (size_t i = 0; i < n; i++)
        mass += exp(a[i] - top), lead += exp(a[i] - top) * (a[i] - b[i]);
    ck_assert_float_eq(math.peak(a, n), top);
    expect_near(math.masses(a, b, n, top).mass, mass);
    expect_near(math.masses(a, b, n, top).lead, lead);
    math.softmax(shares, n, 1);
    math.sigmoid(a, NULL, n, sigmoid);
    math.silu(a, b, n, silu);
    math.squared_relu(a, b, n, relu);
    for (size_t i = 0; i < n; i++) {
        expect_near(shares[i], exp(a[i] - top) / mass);
        expect_near(sigmoid[i], 1 / (1 + exp(-(double)a[i])));
        expect_near(silu[i], a[i] / (1 + exp(-(double)a[i])) * b[i]);
        expect_near(relu[i], pow(fmax(a[i], 0), 2) * b[i]);
    }
}

static void check_delta(size_t n)
{
    float *before = gaussians(n * n, 0.1F), *state = copy_of(before, n * n), *out = gaussians(n, 1);
    tk_delta_step step = {gaussians(n, 0.3F), gaussians(n, 0.3F), gaussians(n, 1), 0.9F, 0.4F};
    math.delta(state, n, &step, out);
    for (size_t v = 0; v < n; v++) {
        double recalled = 0, answer = 0;
        for (size_t k = 0; k < n; k++)
            recalled += (double)step.decay * before[k * n + v] * step.key[k];
        for (size_t k = 0; k < n; k++) {
            double next = step.decay * before[k * n + v] +
                          step.key[k] * step.beta * (step.value[v] - recalled);
            expect_near(state[k * n + v], next);
            answer += next * step.query[k];
        }
        expect_near(out[v], answer);
    }
}

START_TEST(each_level_follows_the_definitions)
{
    for (tk_cpu cpu = TK_CPU_SCALAR; cpu < TK_CPU_COUNT; cpu++) {
        if (!tk_cpu_available(cpu))
            continue;
        tk_arithmetic_fill(&math, tk_features_of(cpu));
        check_sums(sizes[_i]);
        check_exponentials(sizes[_i], 2);
        check_exponentials(sizes[_i], 200);
        check_delta(sizes[_i]);
    }
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, each_level_follows_the_definitions, 0, TK_COUNT(sizes));
}
