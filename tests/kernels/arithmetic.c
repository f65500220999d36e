/* The arithmetic between matmuls, against its definitions in double precision. */
#include "tests/kernels/harness.h"

static void check_sums(size_t n)
{
    float *a = gaussians(n, 1), *b = gaussians(n, 1), *y = copy_of(b, 4 * n),
          *z = copy_of(b, 4 * n);
    float *normed = gaussians(n, 0);
    double dot = 0, squares = 0;
    for (size_t i = 0; i < n; i++)
        dot += (double)a[i] * b[i], squares += (double)a[i] * a[i];
    expect_near(fast.math.dot(a, b, n), dot);
    fast.math.add_scaled(y, a, 3, n);
    fast.math.add_products(z, a, a, n);
    fast.math.rms_norm(a, b, n, 0.5F, normed);
    for (size_t i = 0; i < n; i++) {
        expect_near(y[i], b[i] + 3.0 * a[i]);
        expect_near(z[i], b[i] + (double)a[i] * a[i]);
        expect_near(normed[i], a[i] / sqrt(squares / n + 0.5) * b[i]);
    }
    CHECKED(math.dot, "", n, a, b, n);
    CHECKED(math.add_scaled, "", n, y, a, 3, n);
    CHECKED(math.add_products, "", n, z, a, a, n);
    CHECKED(math.rms_norm, "", n, a, b, n, 0.5F, normed);
}

static double activated(tk_activation activation, double x, double up)
{
    double g = fmin(x, 7);
    switch (activation) {
    case TK_SQUARED_RELU:
        return pow(fmax(x, 0), 2) * up;
    case TK_GELU:
        return x / 2 * (1 + tanh(sqrt(2 / M_PI) * (x + 0.044715 * pow(x, 3)))) * up;
    case TK_CLAMPED_SILU:
        return g / (1 + exp(-1.702 * g)) * (fmax(fmin(up, 7), -7) + 1);
    default:
        return x / (1 + exp(-x)) * up;
    }
}

/* The slopes are those of central differences. */
static void check_activation(tk_activation activation, const float *a, const float *b, size_t n)
{
    const double h = 1e-7;
    float *y = gaussians(n, 0), *dy = gaussians(n, 0.1F), *gates = copy_of(a, n * sizeof *a),
          *ups = copy_of(b, n * sizeof *b);
    fast.math.activate(activation, a, b, n, y);
    fast.math.activate_back(activation, dy, n, gates, ups);
    for (size_t i = 0; i < n; i++) {
        double x = a[i], up = b[i], step = dy[i] / (2 * h);
        expect_near(y[i], activated(activation, x, up));
        expect_near(gates[i],
                    step * (activated(activation, x + h, up) - activated(activation, x - h, up)));
        expect_near(ups[i],
                    step * (activated(activation, x, up + h) - activated(activation, x, up - h)));
    }
    if (activation == TK_GELU) {
        CHECKED(math.activate, "", n, activation, a, b, n, y);
        CHECKED(math.activate_back, "", n, activation, dy, n, gates, ups);
    }
}

static void check_exponentials(size_t n, float scale)
{
    float *a = gaussians(n, scale), *b = gaussians(n, 1), *shares = copy_of(a, 4 * n);
    float *sigmoid = gaussians(n, 0), *silu = gaussians(n, 0);
    double top = -INFINITY, mass = 0, lead = 0;
    for (size_t i = 0; i < n; i++)
        top = fmax(top, a[i]);
    for (size_t i = 0; i < n; i++)
        mass += exp(a[i] - top), lead += exp(a[i] - top) * (a[i] - b[i]);
    ck_assert_float_eq(fast.math.peak(a, n), top);
    expect_near(fast.math.masses(a, b, n, top).mass, mass);
    expect_near(fast.math.masses(a, b, n, top).lead, lead);
    fast.math.softmax(shares, n, 1);
    fast.math.sigmoid(a, NULL, n, sigmoid);
    fast.math.silu(a, b, n, silu);
    float *capped = copy_of(a, n * sizeof *a), *product = gaussians(n, 0);
    fast.math.soft_cap(capped, n, 0.5F, 3);
    fast.math.multiply(product, a, b, n);
    fast.math.scale(product, 2, n);
    for (size_t i = 0; i < n; i++) {
        expect_near(shares[i], exp(a[i] - top) / mass);
        expect_near(sigmoid[i], 1 / (1 + exp(-(double)a[i])));
        expect_near(silu[i], a[i] / (1 + exp(-(double)a[i])) * b[i]);
        expect_near(capped[i], 3 * tanh(a[i] / 6.0));
        expect_near(product[i], 2.0 * a[i] * b[i]);
    }
    for (tk_activation activation = 0; activation < TK_ACTIVATIONS; activation++)
        check_activation(activation, a, b, n);
    CHECKED(math.peak, "", n, a, n);
    CHECKED(math.masses, "", n, a, b, n, top);
    CHECKED(math.softmax, "", n, shares, n, 1);
    CHECKED(math.sigmoid, "", n, a, NULL, n, sigmoid);
    CHECKED(math.silu, "", n, a, b, n, silu);
    CHECKED(math.soft_cap, "", n, capped, n, 1, 3);
    CHECKED(math.multiply, "", n, product, a, b, n);
    CHECKED(math.scale, "", n, product, 1, n);
}

static void check_delta(size_t n)
{
    float *before = gaussians(n * n, 0.1F), *state = copy_of(before, 4 * n * n),
          *out = gaussians(n, 1);
    tk_delta_step step = {gaussians(n, 0.3F), gaussians(n, 0.3F), gaussians(n, 1), 0.9F, 0.4F};
    fast.math.delta(state, n, &step, out);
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
    CHECKED(math.delta, "", n * n, state, n, &step, out);
}

void check_arithmetic(void)
{
    size_t size = size_up_to(128);
    check_sums(size);
    check_exponentials(size, 2);
    check_exponentials(size, 200);
    check_delta(size);
}
