/* Trying the BLAS on small known cases. It picks its kernels by the CPU when it starts, so a build
 * that is sound on one machine may be wrong on the next, and a wrong product ends in no error. */
#include "core/compute/algebra.h"

#include "core/bytes.h"

#include <math.h>
#include <string.h>

/* Past the sizes up to which some builds use plain loops, and with a remainder for every unrolling.
 */
enum { N = 71 };

typedef float square[N][N];

static tk_dense dense_of(square m, bool is_transposed)
{
    tk_dense dense = tk_dense_of((float *)m, N, N);
    return is_transposed ? tk_transposed(dense) : dense;
}

/* The entries are small integers, so every order of adding gives the same floats. */
static bool multiplies(square a, bool turns_left, bool turns_right, square c)
{
    memcpy(c, a, sizeof(square));
    tk_multiply_dense(dense_of(c, false), 1, 2, dense_of(a, turns_left), dense_of(a, turns_right));
    for (size_t i = 0; i < N * N; i++) {
        size_t row = i / N, column = i % N;
        float sum = 0;
        for (size_t k = 0; k < N; k++)
            sum +=
                (turns_left ? a[k][row] : a[row][k]) * (turns_right ? a[column][k] : a[k][column]);
        if (c[row][column] != a[row][column] + 2 * sum)
            return false;
    }
    return true;
}

/* With H = RRᵀ for an upper triangular R, tk_factor_inverse must give the U for which UR = I. */
static bool factors(square r, square h)
{
    for (size_t row = 0; row < N; row++) {
        memset(r[row], 0, row * sizeof(float));
        r[row][row] = N;
    }
    tk_multiply_dense(dense_of(h, false), 0, 1, dense_of(r, false), dense_of(r, true));
    if (!tk_factor_inverse(dense_of(h, false)))
        return false;
    for (size_t i = 0; i < N * N; i++) {
        size_t row = i / N, column = i % N;
        float sum = row == column ? -1 : 0;
        for (size_t k = row; k <= column; k++)
            sum += h[row][k] * r[k][column];
        if (!(fabsf(sum) < 1e-4F))
            return false;
    }
    return true;
}

const char *tk_find_faulty_routine(void)
{
    square a, result;
    uint64_t state = 0;
    for (size_t i = 0; i < N * N; i++)
        a[i / N][i % N] = (float)(tk_random(&state) % 9) - 4;
    for (unsigned turns = 0; turns < 4; turns++)
        if (!multiplies(a, turns & 1, turns & 2, result))
            return "product";
    return factors(a, result) ? NULL : "factorization";
}
