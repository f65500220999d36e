/* The reference kernels, against the packs' independent unfolding and plain sums; and the check of
 * the fast kernels that rests on them. */
#include "tests/support/draft.h"

#include "hadamard/reference.h"
#include "hadamard/rotation.h"
#include "quant/codec/codec.h"
#include "quant/matmul/products.h"
#include "verify/against/against.h"
#include "verify/kernels/kernels.h"

#include <math.h>

#define PACK "packs/qwen35-PQ2_0.gguf"
#define UNFOLDED "packs/qwen35-unfolded-F32.gguf"

static float *gaussians(size_t count)
{
    float *values = guarded(count * sizeof *values);
    for (size_t i = 0; i < count; i++)
        values[i] = random_gaussian();
    return values;
}

static void expect_products(const float *w, size_t width, size_t rows, const float *x,
                            const float *y)
{
    for (size_t r = 0; r < rows; r++, w += width) {
        double sum = 0, weights = 0, inputs = 0;
        for (size_t j = 0; j < width; j++) {
            sum += (double)w[j] * x[j];
            weights += (double)w[j] * w[j];
            inputs += (double)x[j] * x[j];
        }
        if (!(fabs(y[r] - sum) <= 1e-7 * sqrt(weights * inputs)))
            ck_abort_msg("row %zu: %.9g is not %.9g", r, y[r], sum);
    }
}

/* `floats` gets what the weights decode to. */
static tk_matrix random_matrix(tk_type type, size_t width, size_t rows, size_t planes,
                               float **floats)
{
    const tk_type_info *info = tk_type_about(type);
    size_t count = width * rows * planes, size = tk_type_size(type, count);
    uint8_t *blocks = guarded(size);
    random_bytes(blocks, size);
    for (size_t at = 0; at < size; at += info->bytes) {
        for (size_t s = 0; s < info->scales; s++)
            tk_store16(blocks + at + info->scale_at + 2 * s, 0x3000 + random_below(0x1000));
        if (type == TK_MXFP4)
            blocks[at] = 125;
        if (type == TK_IQ1_M) /* which has the top of its scale last */
            blocks[at + info->bytes - 1] = 0x30;
        if (type == TK_F8_E4M3)
            blocks[at] &= 0xBF;
    }
    if (tk_type_is_float(type))
        tk_encode(type, TK_METHOD_ABSMAX, gaussians(count), NULL, count, blocks);
    tk_decode(type, blocks, count, *floats = allocate(count, sizeof(float)));
    return (tk_matrix){type, NULL, blocks, width, rows, {planes, 1}};
}

START_TEST(a_folded_pack_computes_what_the_unfolded_one_does)
{
    const tk_header *pack = open_model(PACK)->header, *plain = open_model(UNFOLDED)->header;
    tk_rotation *rotation = tk_rotation_read(pack, report);
    for (size_t i = 0; i < rotation->weight_count; i++) {
        const tk_tensor *tensor = tk_header_tensor(pack, rotation->weights[i]);
        tk_matrix w = tk_matrix_of(tensor, tensor_bytes(tensor));
        tk_basis basis = tk_rotation_basis(rotation, tensor);
        tk_batch x = {gaussians(w.width), w.width, 1, {1, 1}};
        float *y = guarded(w.rows * sizeof *y);
        expect_ok(tk_reference_matmul(&w, &basis, &x, y, report));
        expect_products(tensor_floats(tk_header_tensor(plain, tensor->name)), w.width, w.rows,
                        x.values, y);
    }

    const tk_tensor *table = tk_header_tensor(pack, "token_embd.weight");
    const float *expected = tensor_floats(tk_header_tensor(plain, table->name));
    tk_matrix w = tk_matrix_of(table, tensor_bytes(table));
    tk_basis basis = tk_rotation_basis(rotation, table);
    const int32_t ids[] = {(int32_t)w.rows - 1, 0};
    float *rows = guarded(2 * w.width * sizeof *rows);
    expect_ok(tk_reference_lookup(&w, &basis, ids, 2, rows, report));
    for (size_t j = 0; j < 2 * w.width; j++)
        ck_assert_float_eq_tol(rows[j], expected[ids[j / w.width] * w.width + j % w.width], 1e-6);
    tk_rotation_free(rotation);
}
END_TEST

START_TEST(real_widths_rotate_as_the_transform_does)
{
    static const tk_basis bases[] = {{1024, 5120}, {1024, 6144, NULL, 16, 3}, {1024, 17408}};
    tk_basis basis = bases[_i];
    size_t width = basis.width;
    float *signs = gaussians(width), *floats, y[2];
    for (size_t j = 0; j < width; j++)
        signs[j] = copysignf(1, signs[j]);
    basis.signs = signs;
    tk_matrix w = random_matrix(TK_PTQ1_0, width, 2, 1, &floats);
    tk_batch x = {gaussians(width), width, 1, {1, 1}};
    expect_ok(tk_reference_matmul(&w, &basis, &x, y, report));
    float *row = allocate(width, sizeof *row);
    expect_ok(tk_reference_lookup(&w, &basis, &(int32_t){1}, 1, row, report));
    tk_unfold_rows(&basis, floats, 2, gaussians(width));
    expect_products(floats, width, 2, x.values, y);
    expect_products(row, width, 1, x.values, y + 1);
}
END_TEST

START_TEST(every_type_and_layout_multiplies)
{
    for (tk_type type = TK_F32; type < TK_TYPE_COUNT; type++) {
        if (!tk_can_decode(type))
            continue;
        float *floats, y[16];
        tk_matrix plain = random_matrix(type, 512, 16, 1, &floats), w = plain;
        tk_batch x = {gaussians(512), 512, 1, {1, 1}};
        void *mixed = guarded(tk_type_size(type, 512 * 16));
        expect_ok(tk_reference_matmul(&w, NULL, &x, y, report));
        expect_products(floats, 512, 16, x.values, y);
        for (size_t i = 0; (w.layout = tk_layout_at(i)); i++) {
            if (w.layout->type != type)
                continue;
            tk_interleave(w.layout, plain.data, 512, 16, mixed);
            w.data = mixed;
            expect_ok(tk_reference_matmul(&w, NULL, &x, y, report));
            expect_products(floats, 512, 16, x.values, y);
        }
    }
}
END_TEST

START_TEST(planes_share_weights_as_in_ggml)
{
    static const struct {
        tk_type type;
        size_t width, rows, w[2], x[2], plane_of[8];
    } cases[] = {
        {TK_PQ2_0, 3712, 264, {1, 1}, {2, 1}, {0, 0}},
        {TK_PQ2_0, 3712, 264, {2, 1}, {2, 1}, {0, 1}},
        {TK_BF16, 232, 5, {2, 2}, {4, 2}, {0, 0, 1, 1, 2, 2, 3, 3}},
        {TK_BF16, 232, 5, {2, 2}, {2, 4}, {0, 1, 0, 1, 2, 3, 2, 3}},
    };
    size_t width = cases[_i].width, rows = cases[_i].rows;
    size_t columns = 2 * cases[_i].x[0] * cases[_i].x[1];
    float *floats, *y = guarded(columns * rows * sizeof *y);
    tk_matrix w =
        random_matrix(cases[_i].type, width, rows, cases[_i].w[0] * cases[_i].w[1], &floats);
    memcpy(w.planes, cases[_i].w, sizeof w.planes);
    tk_batch x = {gaussians(columns * width), width, 2, {cases[_i].x[0], cases[_i].x[1]}};
    expect_ok(tk_reference_matmul(&w, NULL, &x, y, report));
    for (size_t c = 0; c < columns; c++)
        expect_products(floats + cases[_i].plane_of[c / 2] * rows * width, width, rows,
                        x.values + c * width, y + c * rows);
}
END_TEST

START_TEST(experts_get_any_number_of_tokens)
{
    enum { WIDTH = 256, ROWS = 8, USED = 2, OUTPUTS = 30 };
    static const size_t loads[] = {0, 1, 3, 4, 5, 17};
    int32_t ids[OUTPUTS];
    for (size_t expert = 0, at = 0; expert < TK_COUNT(loads); expert++)
        for (size_t i = 0; i < loads[expert]; i++, at++)
            ids[at * 7 % OUTPUTS] = (int32_t)expert;
    float *floats, y[OUTPUTS * ROWS];
    tk_matrix w = random_matrix(TK_Q2_0, WIDTH, ROWS, TK_COUNT(loads), &floats);
    tk_batch x = {gaussians(OUTPUTS / USED * _i * WIDTH), WIDTH, _i, {OUTPUTS / USED, 1}};
    expect_ok(tk_reference_experts(&w, NULL, &x, ids, USED, y, report));
    for (size_t i = 0; i < OUTPUTS; i++)
        expect_products(floats + ids[i] * ROWS * WIDTH, WIDTH, ROWS,
                        x.values + (_i == 1 ? i / USED : i) * WIDTH, y + i * ROWS);
}
END_TEST

static void forget_the_sums(const tk_band *band, const void *column, float sums[TK_BAND])
{
    (void)band, (void)column, (void)sums;
}

START_TEST(the_kernel_check_catches_a_broken_kernel)
{
    const tk_model *model = open_model(_i ? PACK : "packs/qwen3moe-PQ2_0.gguf");
    tk_kernel_table sound, broken;
    expect_ok(tk_check_kernels(model, &sound, NULL, report) && tk_report_size(report) == 0);
    ((tk_products *)tk_products_get())->stored[TK_FORMAT_PQ2_0][0].gemv = forget_the_sums;
    expect_ok(tk_check_kernels(model, &broken, NULL, report));
    ck_assert(tk_report_find(report, "kernel.mismatch"));
    for (size_t i = 0; i < sound.count; i++) {
        tk_case expected = strcmp(sound.tallies[i].name, "PQ2_0") ? TK_CASE_PASSED : TK_CASE_FAILED;
        ck_assert_uint_gt(sound.tallies[i].cases[TK_CASE_PASSED], 0);
        ck_assert_uint_eq(broken.tallies[i].cases[expected],
                          sound.tallies[i].cases[TK_CASE_PASSED]);
    }
}
END_TEST

START_TEST(the_table_counts_what_has_no_kernel)
{
    draft *d = draft_new("test");
    draft_add(d, "ids", TK_I32, 4, 4, NULL);
    draft_add_ternary(d, "short", TK_TQ1_0, 256, 3);
    draft_save(d, "in.gguf");
    const char *out = run(0, "gguf-verify in.gguf").out;
    expect_text(out, "I32               0       0              1\n");
    expect_text(out, "TQ1_0             1       0              0\n");
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, a_folded_pack_computes_what_the_unfolded_one_does);
    tcase_add_loop_test(tests, real_widths_rotate_as_the_transform_does, 0, 3);
    tcase_add_test(tests, every_type_and_layout_multiplies);
    tcase_add_loop_test(tests, planes_share_weights_as_in_ggml, 0, 4);
    tcase_add_loop_test(tests, experts_get_any_number_of_tokens, 1, 3);
    tcase_add_loop_test(tests, the_kernel_check_catches_a_broken_kernel, 0, 2);
    tcase_add_test(tests, the_table_counts_what_has_no_kernel);
}
