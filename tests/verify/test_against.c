/* gguf-verify --against and --vectors. */
#include "tests/support/draft.h"

#include "gguf/names.h"
#include "hadamard/keys.h"

#include <math.h>

#define PACK "packs/qwen35-PQ2_0.gguf"
#define UNFOLDED "packs/qwen35-unfolded-F32.gguf"
#define UP "blk.0.ffn_up.weight"

static outcome compare(int status, const char *file, const char *reference, const char *options)
{
    return run(status, "gguf-verify -t 1 %s --against %s %s --json", file, reference, options);
}

static json_t *tensors_of(outcome result)
{
    return json_object_get(json_object_get(result.json, "against"), "tensors");
}

/* Checks that every tensor that failed has this cause. Returns the finding. */
static json_t *expect_cause(outcome result, const char *cause)
{
    for (size_t i = 0; i < json_array_size(tensors_of(result)); i++) {
        json_t *tensor = json_array_get(tensors_of(result), i);
        ck_assert_msg(!json_object_get(tensor, "cause") || !strcmp(text_of(tensor, "cause"), cause),
                      "%s: %s has the cause %s, not %s", result.command, text_of(tensor, "name"),
                      text_of(tensor, "cause"), cause);
    }
    return expect_finding(result, text("against.%s", cause));
}

START_TEST(sound_conversions_pass)
{
    static const struct {
        const char *command, *reference, *tolerance;
    } cases[] = {
        {"cp packs/qwen35-PTQ1_0.gguf out.gguf", PACK, "0"},
        {"cp packs/qwen3-legacy42.gguf out.gguf", "packs/qwen3-PQ2_0.gguf", "0"},
        {"cp packs/llama-TQ1_0.gguf out.gguf", "packs/llama-PTQ1_0.gguf", "0"},
        {"cp " UNFOLDED " out.gguf", PACK, "1e-5"},
        {"gguf-repack " PACK " out.gguf --layout 4x8", "packs/qwen35-Q2_0.gguf", "0"},
        {"gguf-repack packs/qwen3moe-PQ2_0.gguf out.gguf --layout 8x4", "packs/qwen3moe-PQ2_0.gguf",
         "0"},
        {"gguf-hadamard fold " UNFOLDED " out.gguf --block 64 --seed 5", PACK, "1e-5"},
        {"gguf-hadamard unfold packs/qwen35-tied-PTQ1_0.gguf out.gguf",
         "packs/qwen35-tied-PTQ1_0.gguf", "1e-3"},
        {"gguf-hadamard unfold " PACK " out.gguf --type Q8_0", PACK, "0.01"},
    };
    run(0, "%s", cases[_i].command);
    outcome result =
        compare(0, "out.gguf", cases[_i].reference, text("--tolerance %s", cases[_i].tolerance));
    const tk_header *header = open_model("out.gguf")->header;
    for (size_t i = 0; i < header->tensor_count; i++) {
        json_t *tensor = json_array_get(tensors_of(result), i);
        ck_assert_double_eq(number_of(tensor, "rows"), tk_tensor_rows(&header->tensors[i]));
        ck_assert_double_gt(number_of(tensor, "cosine"), 0.9999);
    }
}
END_TEST

static void flip_signs(draft *d, size_t every)
{
    tk_value *signs = draft_get(d, TK_KEY_SIGN_VALUES);
    int32_t *values = memcpy(allocate(signs->size, 1), signs->data, signs->size);
    for (size_t i = 0; i < signs->count; i += every)
        values[i] = -values[i];
    signs->data = (const char *)values;
}

/* Makes a fault that runtimes load without complaint, and returns its cause. */
static const char *commit_fault(draft *d, int fault)
{
    switch (fault) {
    case 0:
        draft_unset(d, TK_KEY_ROTATION_VERSION);
        return "undeclared_rotation";
    case 1:
        draft_unset(d, TK_ROTATION_PREFIX);
        return "undeclared_rotation";
    case 2:
        draft_unlist(d, TK_KEY_WEIGHT_NAMES, UP);
        return "undeclared_rotation";
    case 3:
        draft_unset(d, TK_KEY_INVERSE_NAMES);
        return "undeclared_rotation";
    case 4:
        draft_set(d, TK_KEY_SIGN_MODE, string_value("identity"));
        return "signs";
    case 5:
    case 6:
        flip_signs(d, fault == 5 ? 2 : 100000);
        return "signs";
    case 7:
        draft_unset(d, TK_KEY_GROUPED);
        return "head_order";
    default:
        draft_set(d, TK_KEY_BLOCK_SIZE, number_value(TK_VALUE_U32, fault == 8 ? 64 : 4));
        return "block_size";
    }
}

START_TEST(silent_faults_are_named)
{
    draft *d = draft_from(PACK);
    const char *cause = commit_fault(d, _i);
    draft_save(d, "bad.gguf");
    expect_cause(compare(1, "bad.gguf", UNFOLDED, "--quick"), cause);
    expect_cause(compare(1, UNFOLDED, "bad.gguf", ""), cause);
    const char *fix = text_of(expect_cause(compare(1, "bad.gguf", PACK, ""), cause), "fix");
    run(0, "%s --no-sync && gguf-verify out.gguf --against " PACK, fix);
}
END_TEST

START_TEST(faults_are_named_after_they_are_baked_in)
{
    draft *d = draft_from(PACK);
    const char *cause = commit_fault(d, _i);
    draft_save(d, "bad.gguf");
    run(0, "gguf-hadamard unfold bad.gguf plain.gguf --type Q8_0 --no-sync");
    expect_cause(compare(1, "plain.gguf", UNFOLDED, ""), cause);
}
END_TEST

START_TEST(plain_weights_under_a_rotation_are_named)
{
    draft *d = draft_from(PACK);
    *draft_find(d, UP) = *draft_find(draft_from(UNFOLDED), UP);
    draft_save(d, "bad.gguf");
    expect_cause(compare(1, "bad.gguf", PACK, ""), "not_rotated");
}
END_TEST

START_TEST(quantization_loss_is_named_and_can_be_accepted)
{
    run(0, "gguf-quantize " UNFOLDED " out.gguf %s --no-sync", _i ? "PQ2_0 --lossy" : "Q4_0");
    expect_cause(compare(1, "out.gguf", PACK, "--tolerance 0.01"), "quantization");
    compare(0, "out.gguf", PACK, _i ? "--tolerance 0.7" : "--tolerance 0.2");
}
END_TEST

START_TEST(one_ruined_row_fails_a_large_tensor)
{
    enum { ROWS = 40000, ROW = 31234, BYTES = 34 };
    draft *d = draft_new("test");
    draft_tensor *tensor = draft_add_ternary(d, "big", TK_PQ2_0, 128, ROWS);
    draft_save(d, "good.gguf");
    memcpy(tensor->bytes + ROW * BYTES + 2, tensor->bytes + 2, 4);
    draft_save(d, "bad.gguf");
    outcome result = compare(1, "bad.gguf", "good.gguf", text("-t %d", _i));
    expect_cause(result, "rows");
    ck_assert_double_eq(number_of(json_array_get(tensors_of(result), 0), "worst_row"), ROW);
    ck_assert_double_lt(number_of(json_array_get(tensors_of(result), 0), "relative_error"), 0.01);
    expect_finding(compare(0, "bad.gguf", "good.gguf", "--quick"), "against.sampled");
}
END_TEST

START_TEST(the_figures_do_not_depend_on_the_threads)
{
    draft *d = draft_new("test");
    draft_add_gaussian(d, "blk.0.ffn_up.weight", 256, 4000);
    draft_save(d, "a.gguf");
    d = draft_new("test");
    draft_add_gaussian(d, "blk.0.ffn_up.weight", 256, 4000);
    draft_save(d, "b.gguf");
    ck_assert(json_equal(tensors_of(compare(1, "a.gguf", "b.gguf", "")),
                         tensors_of(compare(1, "a.gguf", "b.gguf", "-t 3"))));
}
END_TEST

static void save_floats(const char *path, const float *values, size_t width, size_t rows)
{
    draft *d = draft_new("test");
    draft_add(d, "w", TK_F32, width, rows, values);
    draft_save(d, path);
}

/* Shapes that are multiplied, measured row by row, and measured in slices. */
START_TEST(figures_are_those_of_the_definition)
{
    static const size_t shapes[][2] = {{232, 3000}, {4, 50}, {(1 << 20) + 100, 1}};
    size_t width = shapes[_i][0], rows = shapes[_i][1], count = width * rows;
    float *a = allocate(count, sizeof *a), *b = allocate(count, sizeof *b);
    for (size_t i = 0; i < count; i += 2) { /* rotate each pair of weights by the same angle */
        b[i] = random_gaussian(), b[i + 1] = random_gaussian();
        a[i] = 0.96F * b[i] - 0.28F * b[i + 1], a[i + 1] = 0.28F * b[i] + 0.96F * b[i + 1];
    }
    save_floats("a.gguf", a, width, rows);
    save_floats("b.gguf", b, width, rows);
    outcome result = compare(1, "a.gguf", "b.gguf", "");
    json_t *figures = json_array_get(tensors_of(result), 0);
    expect_cause(result, "values");
    ck_assert_double_eq_tol(number_of(figures, "worst_row_error"), sqrt(0.08), 1e-5);
    ck_assert_double_eq_tol(number_of(figures, "relative_error"), sqrt(0.08), _i ? 1e-5 : 0.01);
    ck_assert_double_eq_tol(number_of(figures, "cosine"), 0.96, _i ? 1e-5 : 0.01);
    compare(0, "a.gguf", "b.gguf", "--tolerance 0.3");
}
END_TEST

START_TEST(odd_values_are_judged_fairly)
{
    enum { SIDE = 64 };
    float a[SIDE * SIDE] = {0}, b[SIDE * SIDE] = {0};
    for (size_t i = 2 * SIDE; i < SIDE * SIDE; i++)
        a[i] = b[i] = random_gaussian();
    b[0] = 1e-20F; /* a row that was flushed to zero, and one that always was zero */
    save_floats("a.gguf", a, SIDE, SIDE);
    save_floats("b.gguf", b, SIDE, SIDE);
    compare(0, "a.gguf", "b.gguf", "");

    for (size_t i = 0; i < SIDE * SIDE; i++)
        b[i] = a[i] / 32;
    save_floats("b.gguf", b, SIDE, SIDE);
    expect_text(text_of(expect_cause(compare(1, "a.gguf", "b.gguf", ""), "scale"), "message"),
                "times 32,");
    b[777] = NAN;
    save_floats("b.gguf", b, SIDE, SIDE);
    expect_cause(compare(1, "a.gguf", "b.gguf", ""), "non_finite");
}
END_TEST

START_TEST(tensors_that_cannot_be_compared_fail)
{
    draft *d = draft_new("test");
    draft_tensor *ids = draft_add(d, "ids", TK_I32, 4, 4, NULL);
    draft_tensor *reshaped = draft_add(d, "reshaped", TK_F32, 4, 2, NULL);
    draft_tensor *renamed = draft_add(d, "old", TK_F32, 0, 2, NULL);
    draft_save(d, "a.gguf");
    draft_save(d, "copy.gguf");
    compare(0, "copy.gguf", "a.gguf", "");
    ids->bytes[63] = 1;
    reshaped->dims[0] = 2, reshaped->dims[1] = 4;
    renamed->name = "new";
    draft_save(d, "b.gguf");
    ck_assert_str_eq(fault_codes(compare(1, "b.gguf", "a.gguf", "")),
                     "against.undecodable against.shape against.extra against.missing");
}
END_TEST

START_TEST(options_are_checked_and_a_page_is_written)
{
    run(2, "gguf-verify " PACK " --quick");
    run(2, "gguf-verify " PACK " --tolerance 0.1");
    compare(2, PACK, PACK, "--tolerance 5");
    compare(0, PACK, UNFOLDED, "--html page.html");
    ck_assert(file_exists("page.html"));
}
END_TEST

static const void *load_array(const char *name, const char *shape, size_t count)
{
    size_t size;
    const char *bytes = read_file(text("v/%s.npy", name), &size);
    size_t start = 10 + tk_load16(bytes + 8);
    ck_assert_mem_eq(bytes, "\x93NUMPY\x01", 8);
    ck_assert(start % 64 == 0 && size == start + 4 * count);
    expect_text(bytes + 10, shape);
    return bytes + start;
}

START_TEST(vectors_match_the_unfolded_model)
{
    run(0,
        "gguf-repack " PACK " in.gguf --layout 8x4 --no-sync && gguf-verify in.gguf --vectors v");
    const tk_tensor *tensor =
        tk_header_tensor(open_model(UNFOLDED)->header, "blk.0.ssm_out.weight");
    size_t width = tensor->dims[0], rows = tensor->dims[1];
    const float *w = tensor_floats(tensor);
    const float *x = load_array("blk.0.ssm_out.weight.input", text("(4, %zu)", width), 4 * width);
    const float *y = load_array("blk.0.ssm_out.weight.output", text("(4, %zu)", rows), 4 * rows);
    for (size_t i = 0; i < 4 * rows; i++) {
        double sum = 0;
        for (size_t j = 0; j < width; j++)
            sum += (double)w[i % rows * width + j] * x[i / rows * width + j];
        ck_assert_double_eq_tol(y[i], sum, 1e-5);
    }
    run(0, "! ls v | grep -e conv1d -e norm");
    run(2, "gguf-verify in.gguf --vectors v");
    run(0, "gguf-verify in.gguf --vectors v --quick --force");
    load_array("blk.0.ssm_out.weight.output", "(4, 64)", 4 * 64);
}
END_TEST

START_TEST(vectors_stay_in_their_folder)
{
    draft *d = draft_new("test");
    draft_add(d, "../w", TK_F32, 3, 2, NULL);
    draft_add(d, "ids", TK_I32, 3, 2, NULL);
    draft_save(d, "in.gguf");
    expect_finding(run(0, "gguf-verify in.gguf --vectors v --json"), "vectors.skipped");
    load_array("%2E.%2Fw.output", "(4, 2)", 8);
}
END_TEST

START_TEST(failed_vectors_leave_nothing)
{
    run(0, "mkdir v && echo mine > v/blk.1.ffn_up.weight.output.npy");
    expect_finding(run(2, "gguf-verify " PACK " --vectors v --json"), "usage.output_exists");
    ck_assert_str_eq(run(0, "ls -A v; cat v/*").out, "blk.1.ffn_up.weight.output.npy\nmine\n");

    /* The first tensor's files are within the limit, and the second's are not. */
    draft *d = draft_new("test");
    draft_add(d, "small", TK_F32, 4, 2, NULL);
    draft_add(d, "large", TK_F32, 4096, 2, NULL);
    draft_save(d, "in.gguf");
    run(2, "trap '' XFSZ; ulimit -f 16; gguf-verify -t 1 in.gguf --vectors new");
    ck_assert(!file_exists("new"));
}
END_TEST

START_TEST(the_tolerance_follows_the_type_and_a_swap_still_fails)
{
    static const char *const types[] = {"Q8_0", "Q4_K_M", "Q3_K_S", "Q2_K"};
    for (size_t i = 0; i < TK_COUNT(types); i++) {
        run(0, "gguf-quantize " UNFOLDED " out.gguf %s -f --no-sync", types[i]);
        compare(0, "out.gguf", UNFOLDED, "");
        draft *d = draft_from("out.gguf");
        draft_tensor *up = draft_find(d, "blk.0.ffn_up.weight"),
                     *gate = draft_find(d, "blk.0.ffn_gate.weight");
        up->name = "blk.0.ffn_gate.weight";
        gate->name = "blk.0.ffn_up.weight";
        draft_save(d, "swapped.gguf");
        compare(1, "swapped.gguf", UNFOLDED, "");
    }
}
END_TEST

START_TEST(a_key_counts_unless_it_is_known_to_be_harmless)
{
    static const struct {
        const char *key;
        int status;
    } keys[] = {{"qwen35.pooling_type=u32:1", 1},
                {"qwen35.rope.dimension_sections=i32[]:[1,2,3,0]", 1},
                {"qwen35.not_invented_yet=f32:2", 1},
                {"tokenizer.chat_template={{messages}}", 1},
                {"general.name=other", 0},
                {"general.license=mit", 0}};
    for (size_t i = 0; i < TK_COUNT(keys); i++) {
        run(0, "gguf-edit " PACK " out.gguf -f --no-sync --allow-errors --set '%s'", keys[i].key);
        compare(keys[i].status, "out.gguf", PACK, "");
    }
}
END_TEST

START_TEST(a_model_is_not_its_own_reference_by_any_name)
{
    run(0, "mkdir d; cp " PACK " d/a.gguf; ln -s d/a.gguf soft.gguf; ln d/a.gguf hard.gguf");
    static const char *const names[] = {"d/a.gguf", "d", "soft.gguf", "hard.gguf", "d/../d/a.gguf"};
    for (size_t i = 0; i < TK_COUNT(names); i++)
        expect_finding(compare(2, "d/a.gguf", names[i], ""), "usage.own_reference");
}
END_TEST

START_TEST(a_fine_tune_shows_through_the_rounding)
{
    draft *d = draft_from(UNFOLDED);
    draft_tensor *t = draft_find(d, "blk.1.ffn_up.weight");
    float *weights = (float *)t->bytes;
    size_t count = t->size / sizeof *weights;
    for (size_t i = 0; i < count; i++)
        weights[i] = random_gaussian();
    draft_save(d, "base.gguf");
    for (size_t i = 0; i < count; i++)
        weights[i] += 0.02F * random_gaussian();
    draft_save(d, "tuned.gguf");
    static const char *const types[] = {"Q4_0", "Q4_K_M", "IQ4_XS", "Q3_K_M", "Q5_K_M --fold"};
    for (size_t i = 0; i < TK_COUNT(types); i++) {
        run(0, "gguf-quantize base.gguf stale.gguf %s -f --no-sync", types[i]);
        compare(0, "stale.gguf", "base.gguf", "");
        const char *message =
            text_of(expect_cause(compare(1, "stale.gguf", "tuned.gguf", ""), "values"), "message");
        ck_assert_double_eq_tol(strtod(strstr(message, "about ") + strlen("about "), NULL), 2, 0.5);
        compare(1, "tuned.gguf", "stale.gguf", "");
    }
}
END_TEST

START_TEST(the_map_names_the_reference_and_paints_no_error_on_an_exact_tensor)
{
    run(0, "gguf-quantize " PACK " exact.gguf PTQ1_0 && gguf-verify exact.gguf --against " PACK
           " --html page");
    const char *map = strstr(read_file("page", &(size_t){0}), "<h2>Error");
    expect_text(map, "relative to " PACK);
    ck_assert_ptr_null(
        strstr(text("%.*s", (int)(strstr(map, "</section>") - map), map), "background:#"));
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, sound_conversions_pass, 0, 9);
    tcase_add_loop_test(tests, silent_faults_are_named, 0, 10);
    tcase_add_loop_test(tests, faults_are_named_after_they_are_baked_in, 5, 8);
    tcase_add_test(tests, plain_weights_under_a_rotation_are_named);
    tcase_add_loop_test(tests, quantization_loss_is_named_and_can_be_accepted, 0, 2);
    tcase_add_loop_test(tests, one_ruined_row_fails_a_large_tensor, 1, 3);
    tcase_add_test(tests, the_figures_do_not_depend_on_the_threads);
    tcase_add_loop_test(tests, figures_are_those_of_the_definition, 0, 3);
    tcase_add_test(tests, odd_values_are_judged_fairly);
    tcase_add_test(tests, tensors_that_cannot_be_compared_fail);
    tcase_add_test(tests, options_are_checked_and_a_page_is_written);
    tcase_add_test(tests, vectors_match_the_unfolded_model);
    tcase_add_test(tests, vectors_stay_in_their_folder);
    tcase_add_test(tests, failed_vectors_leave_nothing);
    tcase_add_test(tests, the_tolerance_follows_the_type_and_a_swap_still_fails);
    tcase_add_test(tests, a_key_counts_unless_it_is_known_to_be_harmless);
    tcase_add_test(tests, a_model_is_not_its_own_reference_by_any_name);
    tcase_add_test(tests, a_fine_tune_shows_through_the_rounding);
    tcase_add_test(tests, the_map_names_the_reference_and_paints_no_error_on_an_exact_tensor);
}
