/* Inputs, and comparisons of outputs. */
#include "tests/kernels/harness.h"

static float extreme_float(void)
{
    static const float values[] = {
        0,          -0.0F,      0.5F,      1.5F,   2.5F,     0x1.fffffep-2F,
        1,          65504,      65519.9F,  65520,  0x1p-14F, 0x1p-24F,
        0x1p-25F,   0x1.8p-24F, 1e-45F,    1e-38F, 3e38F,    0x1.002p0F,
        0x1.006p0F, 0x1.01p0F,  0x1.03p0F, 127,
    };
    return values[random_below(TK_COUNT(values))] * (random_below(2) ? 1.0F : -1.0F);
}

/* Finite floats, in a style that changes with the round. */
float *finite_floats(size_t count)
{
    float *weights = guarded(count * sizeof *weights), scale = 0;
    for (size_t i = 0; i < count; i++) {
        if (i % 256 == 0)
            scale = test_round % 10 < 5 ? tk_half_to_float((uint16_t)random_below(0x7C00))
                                        : extreme_float();
        switch (test_round % 5) {
        case 0:
            weights[i] = random_gaussian();
            break;
        case 1:
            weights[i] = extreme_float();
            break;
        case 2:
            weights[i] = tk_float_from_bits((uint32_t)random_below(TK_FLOAT_INFINITY) | i << 31);
            break;
        default: /* ternary, in one style with a rare flaw */
            weights[i] = scale * (float)((int)random_below(3) - 1);
            if (test_round % 5 == 4 && random_below(600) == 0)
                weights[i] = scale / 2;
        }
    }
    return weights;
}

int8_t *random_levels(size_t count, int top)
{
    int8_t *levels = guarded(count);
    for (size_t i = 0; i < count; i++)
        levels[i] = (int8_t)((test_round < 4 ? test_round : (int)random_below(12)) % (top + 2) - 1);
    return levels;
}

uint8_t *random_blocks(size_t size)
{
    uint8_t *bytes = guarded(size);
    random_bytes(bytes, size);
    if (test_round < 2)
        memset(bytes, -test_round, size);
    return bytes;
}

float *gaussians(size_t count, float scale)
{
    float *x = guarded(count * sizeof *x);
    for (size_t i = 0; i < count; i++)
        x[i] = scale * random_gaussian();
    return x;
}

void *copy_of(const void *bytes, size_t size)
{
    return memcpy(guarded(size), bytes, size);
}

void expect_same(const void *a, const void *b, size_t size, const char *what)
{
    if (memcmp(a, b, size) != 0)
        ck_abort_msg("%s differs in round %d", what, test_round);
}

void expect_near(double found, double expected)
{
    if (!(fabs(found - expected) <= 2e-5 * (1 + fabs(expected))))
        ck_abort_msg("%.9g is not %.9g, in round %d", found, expected, test_round);
}
