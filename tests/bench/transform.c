/* A 1024-point transform beside a memcpy of its data, both in the L1 cache. */
#include "tests/bench/support/bench.h"

#include "core/compute/cpu.h"
#include "core/system/system.h"
#include "hadamard/transform.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { POINTS = 1024, CALLS = 20000, ROUNDS = 200, TARGET = 6 };

int main(void)
{
    void *(*volatile copy)(void *, const void *, size_t) =
        memcpy; /* the C library's, not inlined */
    float *values = bench_allocate(sizeof *values * 3 * POINTS);
    float *copied = values + POINTS + POINTS / 2; /* not a whole number of pages away */
    for (int i = 0; i < POINTS; i++)
        values[i] = (float)(i % 7 - 3);

    double transform = INFINITY, plain_copy = INFINITY;
    for (int round = 0; round < ROUNDS; round++) {
        double start = tk_seconds();
        for (int i = 0; i < CALLS; i++)
            tk_fold_rows(&(tk_basis){POINTS, POINTS}, values, 1, NULL);
        double middle = tk_seconds();
        for (int i = 0; i < CALLS; i++)
            copy(copied, values, POINTS * sizeof *values);
        transform = fmin(transform, (middle - start) / CALLS);
        plain_copy = fmin(plain_copy, (tk_seconds() - middle) / CALLS);
    }
    double ratio = transform / plain_copy;
    printf("%d-point transform (%s) %.1f ns, memcpy %.1f ns: %.2fx, target %dx: %s\n", POINTS,
           tk_cpu_name(tk_cpu_level()), 1e9 * transform, 1e9 * plain_copy, ratio, TARGET,
           ratio <= TARGET ? "met" : "MISSED");
    free(values);
    return EXIT_SUCCESS;
}
