/* The Walsh-Hadamard transform, bit for bit. */
#include "tests/kernels/harness.h"

void check_transform(void)
{
    size_t size = (size_t)1 << (test_round + 5) % 17; /* 1024 when it is timed */
    float *x = gaussians(size, 1), *signs = gaussians(size, 1),
          *out[2] = {guarded(4 * size), guarded(4 * size)};
    for (size_t i = 0; i < size; i++)
        signs[i] = copysignf(1, signs[i]);
    for (int variant = 0; variant < 4; variant++) {
        const float *before = variant & 1 ? signs : NULL, *after = variant & 2 ? signs : NULL;
        plain.transforms.transform(x, before, size, 0.3F, after, out[0]);
        fast.transforms.transform(x, before, size, 0.3F, after, out[1]);
        expect_same(out[0], out[1], 4 * size, "transform");
    }
    CHECKED(transforms.transform, "", size, x, NULL, size, 0.3F, NULL, out[0]);
}
