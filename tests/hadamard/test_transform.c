/* The transform, against its definition and against the pack that NumPy unfolded. */
#include "tests/support/support.h"

#include "hadamard/transform.h"
#include "ternkit/hadamard/plain.h"

#include <math.h>

static float *random_row(size_t size)
{
    float *row = guarded(size * sizeof *row);
    for (size_t i = 0; i < size; i++)
        row[i] = random_gaussian();
    return row;
}

static float *random_signs(size_t size)
{
    float *signs = guarded(size * sizeof *signs);
    for (size_t i = 0; i < size; i++)
        signs[i] = random_below(2) ? 1 : -1;
    return signs;
}

static double by_definition(const float *x, size_t size, size_t r)
{
    double sum = 0;
    for (size_t c = 0; c < size; c++)
        sum += __builtin_parityll(r & c) ? -x[c] : x[c];
    return sum / sqrt((double)size);
}

START_TEST(equals_the_matrix_at_every_size)
{
    size_t size = (size_t)1 << _i;
    const float *x = random_row(size);
    float *y = memcpy(guarded(4 * size), x, 4 * size);
    tk_fold_rows(&(tk_basis){size, size}, y, 1, NULL);
    double worst = 0;
    for (size_t r = 0; r < size; r += size <= 2048 ? 1 : 1 + random_below(size / 128))
        worst = fmax(worst, fabs(y[r] - by_definition(x, size, r)));
    ck_assert_double_le(worst, 2e-6);

    tk_fold_rows(&(tk_basis){size, size}, y, 1, NULL);
    for (size_t i = 0; i < size; i++)
        worst = fmax(worst, fabsf(y[i] - x[i]));
    ck_assert_double_le(worst, 2e-6);
}
END_TEST

START_TEST(folding_follows_the_formula)
{
    enum { HEAD = 32, KEYS = 2, REPEATS = 3, WIDTH = HEAD * KEYS * REPEATS, BLOCK = 64 };
    const float *w = random_row(WIDTH), *signs = random_signs(WIDTH);
    float moved[WIDTH], folded[WIDTH], scratch[WIDTH];
    for (size_t k = 0; k < KEYS; k++)
        for (size_t r = 0; r < REPEATS; r++)
            for (size_t i = 0, to = HEAD * (r + REPEATS * k); i < HEAD; i++, to++)
                moved[to] = signs[to] * w[i + HEAD * (k + KEYS * r)];

    tk_basis basis = {BLOCK, WIDTH, signs, KEYS, REPEATS};
    tk_fold_rows(&basis, memcpy(folded, w, sizeof folded), 1, scratch);
    for (size_t i = 0; i < WIDTH; i++)
        ck_assert_double_eq_tol(folded[i], by_definition(moved + i - i % BLOCK, BLOCK, i % BLOCK),
                                1e-6);
    tk_unfold_rows(&basis, folded, 1, scratch);
    for (size_t i = 0; i < WIDTH; i++)
        ck_assert_double_eq_tol(folded[i], w[i], 1e-6);
}
END_TEST

START_TEST(plain_rows_equal_the_unfolded_pack)
{
    static const char *const packs[] = {"PQ2_0", "PTQ1_0", "Q2_0"};
    const tk_header *folded = open_model(text("packs/qwen35-%s.gguf", packs[_i]))->header;
    const tk_header *plain = open_model("packs/qwen35-unfolded-F32.gguf")->header;
    tk_rotation *rotation = tk_rotation_read(folded, report);
    tk_reader *reader = tk_reader_new(report);
    expect_ok(rotation && reader && tk_report_size(report) == 0);
    double worst = 0;
    for (const tk_tensor *t = folded->tensors; t < folded->tensors + folded->tensor_count; t++) {
        const float *expected = tensor_floats(tk_header_tensor(plain, t->name));
        float *rows = allocate(t->count, sizeof *rows);
        expect_ok(tk_read_plain_rows(reader, rotation, t, 0, tk_tensor_rows(t), rows, report));
        for (size_t i = 0; i < t->count; i++)
            worst = fmax(worst, fabsf(rows[i] - expected[i]));
    }
    ck_assert_double_le(worst, 1e-6);
    tk_reader_free(reader);
    tk_rotation_free(rotation);
}
END_TEST

/* With no signs, nothing in a file bounds the width, so comparing must not walk it. */
START_TEST(bases_are_compared_by_what_they_do)
{
    const float ones[] = {1, 1}, mixed[] = {1, -1};
    tk_basis vast = {.block = 2, .width = (size_t)1 << 50}, identity = {.block = 2, .width = 2};
    ck_assert(tk_basis_equal(&vast, &vast));
    ck_assert(tk_basis_equal(&identity, &(tk_basis){2, 2, ones}));
    ck_assert(!tk_basis_equal(&identity, &(tk_basis){2, 2, mixed}));
    ck_assert(!tk_basis_equal(&identity, &(tk_basis){1, 2}));
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, bases_are_compared_by_what_they_do);
    tcase_add_loop_test(tests, equals_the_matrix_at_every_size, 0, 17);
    tcase_add_test(tests, folding_follows_the_formula);
    tcase_add_loop_test(tests, plain_rows_equal_the_unfolded_pack, 0, 3);
}
