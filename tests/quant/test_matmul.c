/* The fast products: every CPU level against plain C, bit for bit where the sums are integers, and
 * all of them against a product in double precision. A guard page follows each buffer. */
#include "tests/support/support.h"

#include "quant/codec/codec.h"
#include "quant/matmul/tiles.h"

#include <math.h>

/* Every byte value in turn, then the bytes that give the largest sums of either sign. */
enum { RANDOM = -2, COUNTING = -1 };
static const int fills[] = {RANDOM, COUNTING, 0x00, 0xFF, 0x80, 0x7F};

static const tk_precision precisions[] = {TK_PRECISION_FAST, TK_PRECISION_FLOAT};

/* Weights in plain rows, and as floats. */
typedef struct sample {
    tk_matrix w;
    const float *floats;
} sample;

static void fill_blocks(tk_type type, uint8_t *blocks, size_t count, int fill)
{
    const tk_type_info *info = tk_type_about(type);
    for (size_t b = 0; b < count / info->group; b++, blocks += info->bytes) {
        for (size_t i = 0; i < info->bytes; i++)
            blocks[i] = fill == RANDOM     ? random_below(256)
                        : fill == COUNTING ? b + i
                                           : (size_t)fill;
        for (size_t s = 0; s < info->scales; s++) /* from 1/8 to 2, of either sign */
            tk_store16(blocks + info->scale_at + 2 * s, 0x3000 | (random_below(1 << 16) & 0x8FFF));
        if (type == TK_MXFP4)
            blocks[0] = 120 + random_below(10);
        if (type == TK_IQ1_M) /* which has the top of its scale last */
            blocks[info->bytes - 1] = 0x30;
        if (type == TK_F8_E4M3)
            blocks[0] &= 0xBF;
    }
}

static float *random_floats(size_t count)
{
    float *values = guarded(count * sizeof *values);
    for (size_t i = 0; i < count; i++)
        values[i] = (float)random_below(1 << 20) * 0x1p-19F - 1;
    return values;
}

static sample make_sample(tk_type type, size_t width, size_t rows, size_t planes, int fill)
{
    size_t count = width * rows * planes;
    uint8_t *blocks = guarded(tk_type_size(type, count));
    float *floats = allocate(count, sizeof *floats);
    if (tk_type_is_float(type))
        tk_encode(type, TK_METHOD_ABSMAX, random_floats(count), NULL, count, blocks);
    else
        fill_blocks(type, blocks, count, fill);
    tk_decode(type, blocks, count, floats);
    return (sample){{type, NULL, blocks, width, rows, {planes, 1}}, floats};
}

static tk_matrix in_layout(tk_matrix w, const tk_layout *layout)
{
    size_t rows = w.rows * w.planes[0] * w.planes[1];
    void *data = guarded(tk_type_size(w.type, w.width * rows));
    tk_interleave(layout, w.data, w.width, rows, data);
    w.layout = layout;
    w.data = data;
    return w;
}

/* Whole numbers with a 127 in every 16, which rounding to 8 bits leaves as they are. The first two
 * columns are the extremes. */
static tk_batch whole_numbers(size_t width, size_t columns, size_t planes)
{
    size_t count = width * columns * planes;
    float *values = guarded(count * sizeof *values);
    for (size_t i = 0; i < count; i++) {
        values[i] = i % 16 == i / 16 % 16 ? 127 : (float)random_below(255) - 127;
        if (columns > 2 && i < 2 * width)
            values[i] = i < width ? 127 : -127;
    }
    return (tk_batch){values, width, columns, {planes, 1}};
}

static tk_activations *activations(tk_precision precision, tk_type type, tk_batch batch)
{
    tk_activations *x = tk_activations_new(precision, report);
    expect_ok(x && tk_activations_set(x, type, &batch, NULL, report));
    return x;
}

static float *multiply(tk_matrix w, tk_batch batch, tk_precision precision, unsigned threads)
{
    float *y = guarded(w.rows * batch.columns * batch.planes[0] * batch.planes[1] * sizeof *y);
    tk_activations *x = activations(precision, w.type, batch);
    expect_ok(tk_matmul(&w, x, y, &(tk_work){.threads = threads}, report));
    tk_activations_free(x);
    return y;
}

/* One column of outputs. The error is in units of |row| × |column|. */
static void expect_column(sample s, size_t plane, const float *x, const float *y, double tolerance)
{
    for (size_t r = 0; r < s.w.rows; r++) {
        const float *row = s.floats + (plane * s.w.rows + r) * s.w.width;
        double sum = 0, weights = 0, inputs = 0;
        for (size_t j = 0; j < s.w.width; j++) {
            sum += (double)row[j] * x[j];
            weights += (double)row[j] * row[j];
            inputs += (double)x[j] * x[j];
        }
        if (!(fabs(y[r] - sum) <= tolerance * sqrt(weights * inputs)))
            ck_abort_msg("%s, row %zu: %.9g is not %.9g", tk_type_name(s.w.type), r, y[r], sum);
    }
}

static const double FLOAT_ERROR = 1e-6;

static void expect_product(sample s, tk_batch x, const float *y, double tolerance)
{
    for (size_t c = 0; c < x.columns * x.planes[0]; c++)
        expect_column(s, c / x.columns / (x.planes[0] / s.w.planes[0]), x.values + c * x.width,
                      y + c * s.w.rows, tolerance);
}

static float *multiply_at(tk_cpu cpu, tk_matrix w, const tk_activations *x)
{
    float *y = guarded(w.rows * x->shape.columns * sizeof *y);
    tk_products products;
    tk_columns pass = {x->shape.columns};
    for (size_t c = 0; c < pass.count; c++) {
        pass.inputs[c] = x->data + c * x->column_size;
        pass.outputs[c] = y + c * w.rows;
    }
    tk_products_fill(&products, tk_features_of(cpu));
    tk_multiply_rows(&products, &w, 0, w.rows, x->format, &pass, NULL);
    return y;
}

static void expect_same_bits(const float *a, const float *b, size_t count, tk_matrix w)
{
    ck_assert_msg(memcmp(a, b, count * sizeof *a) == 0, "%s differs",
                  w.layout ? w.layout->name : tk_type_name(w.type));
}

START_TEST(integer_kernels_match_plain_c)
{
    tk_type type = _i;
    for (size_t round = 0; tk_matmul_quantizes(type) && round < 2 * TK_COUNT(fills); round++) {
        /* The sums of a block are exact, so the only roundings are those of adding the blocks. */
        size_t width = (round % 2 ? 2 + random_below(12) : 1) * tk_type_about(type)->group;
        bool is_unpacked =
            tk_products_get()->unpackers[type].unpack != NULL; /* test_kernels tries more bytes */
        width = is_unpacked ? tk_min(width, 512) : width;
        sample s =
            make_sample(type, width, round % 2 || is_unpacked ? 24 : 256, 1, fills[round / 2]);
        tk_batch batch = whole_numbers(width, 3 + round % 5, 1);
        tk_activations *x = activations(TK_PRECISION_FAST, type, batch);
        const float *plain = multiply_at(TK_CPU_SCALAR, s.w, x);
        size_t count = s.w.rows * batch.columns;
        tk_format_info info = tk_format_about(x->format);
        size_t roundings = width / info.group * (info.has_offsets ? 3 : 1);
        expect_product(s, batch, plain, (double)roundings * 0x1p-24);
        for (tk_cpu cpu = TK_CPU_SCALAR; cpu < TK_CPU_COUNT; cpu++) {
            if (!tk_cpu_available(cpu))
                continue;
            expect_same_bits(plain, multiply_at(cpu, s.w, x), count, s.w);
            for (size_t i = 0; tk_layout_at(i); i++) {
                if (tk_layout_at(i)->type != type)
                    continue;
                tk_matrix w = in_layout(s.w, tk_layout_at(i));
                expect_same_bits(plain, multiply_at(cpu, w, x), count, w);
            }
        }
        tk_activations_free(x);
    }
}
END_TEST

START_TEST(float_kernels_take_any_length)
{
    static const tk_type types[] = {TK_F32, TK_F16, TK_BF16};
    static const size_t widths[] = {1, 3, 7, 8, 9, 31, 232, 1024, 1025, 2500};
    for (size_t i = 0; i < TK_COUNT(widths); i++) {
        sample s = make_sample(types[_i], widths[i], 1 + random_below(20), 1, RANDOM);
        tk_batch batch = {random_floats(widths[i] * (1 + i % 5)), widths[i], 1 + i % 5, {1, 1}};
        tk_activations *x = activations(TK_PRECISION_FAST, types[_i], batch);
        for (tk_cpu cpu = TK_CPU_SCALAR; cpu < TK_CPU_COUNT; cpu++)
            if (tk_cpu_available(cpu))
                expect_product(s, batch, multiply_at(cpu, s.w, x), FLOAT_ERROR);
        tk_activations_free(x);
    }
}
END_TEST

START_TEST(every_type_and_layout_runs_in_both_precisions)
{
    for (tk_type type = TK_F32; type < TK_TYPE_COUNT; type++) {
        for (size_t rows = 19; tk_can_decode(type) && rows <= 24; rows++) {
            sample s = make_sample(type, 1280, rows, 1, RANDOM);
            tk_batch x = whole_numbers(1280, rows - 18, 1);
            const float *y = multiply(s.w, x, precisions[_i], 1);
            expect_product(s, x, y, FLOAT_ERROR);
            for (size_t i = 0; tk_layout_at(i); i++)
                if (tk_layout_at(i)->type == type && rows % tk_layout_at(i)->rows == 0)
                    expect_same_bits(
                        y, multiply(in_layout(s.w, tk_layout_at(i)), x, precisions[_i], 1),
                        rows * x.columns, s.w);
        }
    }
}
END_TEST

START_TEST(the_kernels_own_layouts_are_fast)
{
    const char *names = "";
    for (size_t i = 0; tk_layout_at(i); i++)
        if (tk_matmul_is_fast(tk_layout_at(i)->type, tk_layout_at(i)))
            names = text("%s %s", names, tk_layout_at(i)->name);
    for (tk_type type = TK_UNKNOWN; type < TK_TYPE_COUNT; type++)
        if (tk_matmul_is_fast(type, NULL))
            names = text("%s %s", names, tk_type_name(type));
    ck_assert_str_eq(names, " PQ2_0_8x4 Q2_0_8x4 PTQ1_0_8x2 Q8_0_8x4"
                            " F32 F16 BF16 PQ2_0 PTQ1_0 Q2_0 Q2_0_LEGACY Q8_0 "
                            "Q4_0 Q4_1 Q5_0 Q5_1 Q2_K Q3_K Q4_K Q5_K Q6_K IQ4_NL IQ4_XS MXFP4");
}
END_TEST

START_TEST(real_widths_keep_their_bits_in_any_batch)
{
    static const size_t widths[] = {5120, 6144, 17408};
    static const tk_type types[] = {TK_PQ2_0, TK_Q2_0, TK_PTQ1_0, TK_Q8_0,
                                    TK_Q5_0,  TK_Q6_K, TK_Q4_K,   TK_Q2_K};
    for (size_t i = 0; i < TK_COUNT(types); i++) {
        sample s = make_sample(types[i], widths[_i], 35, 1, RANDOM);
        tk_batch x = {random_floats(widths[_i] * 5), widths[_i], 5, {1, 1}}, first = x;
        const float *y = multiply(s.w, x, TK_PRECISION_FAST, 1);
        /* Each input is off by up to 1/254 of the peak, and the errors add up at random. */
        expect_product(s, x, y, 5.0 / 254 / sqrt((double)x.width));
        expect_product(s, x, multiply(s.w, x, TK_PRECISION_FLOAT, 2), FLOAT_ERROR);
        expect_same_bits(y, multiply(s.w, x, TK_PRECISION_FAST, 3), 35 * 5, s.w);
        first.columns = 1;
        expect_same_bits(y, multiply(s.w, first, TK_PRECISION_FAST, 2), 35, s.w);
    }
}
END_TEST

/* The first sample is ternary, and the second has one +2 in its last block. */
START_TEST(tables_give_the_bits_of_multiplying)
{
    enum { WIDTH = 1280, ROWS = 1128, COLUMNS = 91, USED = 2 };
    static const tk_type types[] = {TK_PQ2_0, TK_Q2_0, TK_PTQ1_0, TK_TQ1_0, TK_TQ2_0, TK_Q1_0};
    tk_type type = types[_i / 2];
    size_t count = WIDTH * ROWS, rows = ROWS - 5 * (type == TK_Q2_0 || type == TK_TQ1_0);
    int8_t *levels = allocate(count, 1);
    uint16_t *scales = allocate(count / 64, sizeof *scales);
    for (size_t i = 0; i < count; i++) {
        levels[i] = (int8_t)(type == TK_Q1_0 ? 2 * random_below(2) - 1 : random_below(3) - 1);
        scales[i / 64] = 0x3000 | (i * 77 & 0x8FFF);
    }
    levels[rows * WIDTH - 1] = (int8_t)(_i % 2 ? tk_top_level(type) : 1);
    tk_matrix w = {type, NULL, guarded(tk_type_size(type, rows * WIDTH)), WIDTH, rows, {1, 1}};
    tk_pack(type, levels, scales, rows * WIDTH, (void *)w.data);
    tk_batch batch = {random_floats(WIDTH * COLUMNS), WIDTH, COLUMNS, {1, 1}};
    tk_activations *x = activations(TK_PRECISION_FAST, type, batch);
    float *expected = guarded(rows * COLUMNS * sizeof *expected);
    expect_ok(tk_matmul_slice(&w, x, expected, rows, report)); /* which never uses tables */
    tk_activations_free(x);
    expect_same_bits(expected, multiply(w, batch, TK_PRECISION_FAST, 1), rows * COLUMNS, w);
    for (size_t i = 0; rows == ROWS && tk_layout_at(i); i++)
        if (tk_layout_at(i)->type == type)
            expect_same_bits(expected,
                             multiply(in_layout(w, tk_layout_at(i)), batch, TK_PRECISION_FAST, 2),
                             rows * COLUMNS, w);

    /* The same rows as two experts. Each of 70 tokens uses both, in alternating order. */
    int32_t ids[70 * USED];
    for (size_t i = 0; i < TK_COUNT(ids); i++)
        ids[i] = (int32_t)((i + i / USED) % 2);
    tk_matrix experts = {type, NULL, w.data, WIDTH, rows / 2, {2, 1}};
    x = activations(TK_PRECISION_FAST, type, (tk_batch){batch.values, WIDTH, 1, {70, 1}});
    float *y = guarded(TK_COUNT(ids) * experts.rows * sizeof *y);
    expect_ok(tk_matmul_experts(&experts, x, ids, USED, y, &(tk_work){.threads = 2}, report));
    for (size_t i = 0; i < TK_COUNT(ids); i++)
        expect_same_bits(expected + i / USED * rows + ids[i] * experts.rows, y + i * experts.rows,
                         experts.rows, w);
    tk_activations_free(x);
}
END_TEST

START_TEST(two_planes_share_a_weight_or_have_their_own)
{
    sample s = make_sample(TK_PQ2_0, 3712, 264, _i, RANDOM);
    tk_batch x = whole_numbers(3712, 5, 2);
    expect_product(s, x, multiply(s.w, x, TK_PRECISION_FAST, 2), FLOAT_ERROR);
}
END_TEST

START_TEST(planes_broadcast_as_in_ggml)
{
    enum { WIDTH = 232, ROWS = 5, COLUMNS = 35 };
    sample s = make_sample(TK_BF16, WIDTH, ROWS, 6, RANDOM);
    tk_batch x = {random_floats(WIDTH * COLUMNS * 24), WIDTH, COLUMNS, {4, 6}};
    s.w.planes[0] = 2;
    s.w.planes[1] = 3;
    const float *y = multiply(s.w, x, TK_PRECISION_FLOAT, 2);
    for (size_t c = 0; c < COLUMNS * 24; c++) {
        size_t i2 = c / COLUMNS % 4, i3 = c / COLUMNS / 4;
        expect_column(s, i3 / 2 * 2 + i2 / 2, x.values + c * WIDTH, y + c * ROWS, FLOAT_ERROR);
    }
}
END_TEST

START_TEST(slices_fill_a_wider_output)
{
    sample s = make_sample(TK_PTQ1_0, 256, 37, 1, RANDOM);
    tk_batch batch = whole_numbers(256, 70, 1);
    tk_activations *x = activations(precisions[_i], s.w.type, batch);
    float *y = guarded(37 * 70 * sizeof *y);
    for (size_t row = 37, rows = 1; row > 0; rows += 7) {
        tk_matrix slice = s.w;
        slice.rows = tk_min(rows, row);
        row -= slice.rows;
        slice.data = (const char *)s.w.data + tk_type_size(s.w.type, 256 * row);
        expect_ok(tk_matmul_slice(&slice, x, y + row, 37, report));
    }
    expect_product(s, batch, y, FLOAT_ERROR);
    tk_activations_free(x);
}
END_TEST

START_TEST(experts_get_any_number_of_tokens)
{
    enum { WIDTH = 1152, ROWS = 24, USED = 2, OUTPUTS = 100 };
    static const size_t loads[] = {1, 3, 0, 4, 5, 17, 70};
    static const tk_type types[] = {TK_PQ2_0, TK_PTQ1_0, TK_F16};
    int32_t ids[OUTPUTS];
    for (size_t expert = 0, at = 0; expert < TK_COUNT(loads); expert++)
        for (size_t i = 0; i < loads[expert]; i++, at++)
            ids[at * 37 % OUTPUTS] = (int32_t)expert;

    sample s = make_sample(types[_i], WIDTH, ROWS, TK_COUNT(loads), RANDOM);
    for (size_t columns = 1; columns <= USED; columns++) {
        tk_batch batch = whole_numbers(WIDTH, columns, OUTPUTS / USED);
        tk_activations *x = activations(TK_PRECISION_FAST, s.w.type, batch);
        float *y = guarded(OUTPUTS * ROWS * sizeof *y);
        expect_ok(tk_matmul_experts(&s.w, x, ids, USED, y, &(tk_work){.threads = 2}, report));
        for (size_t i = 0; i < OUTPUTS; i++)
            expect_column(s, ids[i], batch.values + (i / USED * columns + i % columns) * WIDTH,
                          y + i * ROWS, FLOAT_ERROR);
        tk_activations_free(x);
    }
}
END_TEST

START_TEST(odd_activations_stay_in_their_column)
{
    sample s = make_sample(TK_PQ2_0, 128, 8, 1, RANDOM);
    float *values = allocate(4 * 128, sizeof *values);
    values[128] = NAN;
    values[256] = -INFINITY;
    values[384] = 1e-44F;
    const float *y = multiply(s.w, (tk_batch){values, 128, 4, {1, 1}}, TK_PRECISION_FAST, 1);
    for (size_t r = 0; r < 8; r++)
        ck_assert(y[r] == 0 && isnan(y[8 + r]) && isnan(y[16 + r]) && fabsf(y[24 + r]) < 1e-40F);
}
END_TEST

static void expect_refusal(bool ok, const char *code, const char *words)
{
    ck_assert(!ok && tk_report_find(report, code));
    expect_text(tk_report_find(report, code)->message, words);
    tk_report_clear(report);
}

START_TEST(shapes_that_do_not_pair_are_errors)
{
    static const struct {
        tk_matrix w;
        const char *code, *words;
    } cases[] = {
        {{TK_PQ2_0, NULL, NULL, 256, 8, {1, 1}}, "matmul.shape", "take 256 inputs"},
        {{TK_PQ2_0, NULL, NULL, 128, 8, {2, 1}}, "matmul.shape", "do not pair"},
        {{TK_PQ2_0, NULL, NULL, 128, 8, {1, 2}}, "matmul.shape", "do not pair"},
        {{TK_PQ2_0, NULL, NULL, 128, 8, {0, 0}}, "matmul.shape", "do not pair"},
        {{TK_TQ2_0, NULL, NULL, 128, 8, {1, 1}}, "matmul.shape", "multiple of 256"},
        {{TK_Q2_0, NULL, NULL, 128, 8, {1, 1}}, "matmul.type", "another type"},
        {{TK_I32, NULL, NULL, 128, 8, {1, 1}}, "matmul.type", "no kernel"},
    };
    tk_activations *x = activations(TK_PRECISION_FAST, TK_PQ2_0, whole_numbers(128, 2, 3));
    for (size_t i = 0; i < TK_COUNT(cases); i++)
        expect_refusal(tk_matmul(&cases[i].w, x, NULL, NULL, report), cases[i].code,
                       cases[i].words);

    tk_matrix w = {TK_PQ2_0, NULL, NULL, 128, 6, {1, 1}};
    const int32_t ids[9] = {0, 0, 0, 1};
    expect_refusal(tk_matmul_slice(&w, x, NULL, 5, report), "matmul.shape", "stride");
    expect_refusal(tk_matmul_experts(&w, x, ids, 2, NULL, NULL, report), "matmul.shape",
                   "Token 1 is routed to expert 1");
    expect_refusal(tk_matmul_experts(&w, x, ids, 3, NULL, NULL, report), "matmul.shape",
                   "2 inputs for its 3 experts");
    w.layout = tk_layout_at(0);
    expect_refusal(tk_matmul(&w, x, NULL, NULL, report), "matmul.shape", "whole bands");
    tk_batch odd = whole_numbers(96, 1, 1);
    expect_refusal(tk_activations_set(x, TK_PQ2_0, &odd, NULL, report), "matmul.shape", "128");
    tk_activations_free(x);
}
END_TEST

/* Whole numbers up to 127 lose nothing if the CPU has them rounded to BF16. */
START_TEST(bf16_weights_take_many_columns)
{
    static const size_t widths[] = {2, 31, 514, 2050};
    for (size_t i = 0; i < TK_COUNT(widths); i++) {
        sample s = make_sample(TK_BF16, widths[i], 45, 1, RANDOM);
        tk_batch x = whole_numbers(widths[i], i % 2 ? 8 : TK_MAX_COLUMNS + 1, 1);
        expect_product(s, x, multiply(s.w, x, TK_PRECISION_FAST, 2), FLOAT_ERROR);
    }
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, integer_kernels_match_plain_c, TK_F32, TK_TYPE_COUNT);
    tcase_add_loop_test(tests, float_kernels_take_any_length, 0, 3);
    tcase_add_loop_test(tests, every_type_and_layout_runs_in_both_precisions, 0,
                        TK_COUNT(precisions));
    tcase_add_test(tests, the_kernels_own_layouts_are_fast);
    tcase_add_loop_test(tests, real_widths_keep_their_bits_in_any_batch, 0, 3);
    tcase_add_loop_test(tests, two_planes_share_a_weight_or_have_their_own, 1, 3);
    tcase_add_loop_test(tests, tables_give_the_bits_of_multiplying, 0, 12);
    tcase_add_test(tests, planes_broadcast_as_in_ggml);
    tcase_add_loop_test(tests, slices_fill_a_wider_output, 0, TK_COUNT(precisions));
    tcase_add_loop_test(tests, experts_get_any_number_of_tokens, 0, 3);
    tcase_add_test(tests, odd_activations_stay_in_their_column);
    tcase_add_test(tests, shapes_that_do_not_pair_are_errors);
    tcase_add_test(tests, bf16_weights_take_many_columns);
}
