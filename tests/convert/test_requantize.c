/* gguf-quantize between low-bit types, and to floats: exact, or refused. */
#include "tests/support/draft.h"

#include "gguf/names.h"
#include "model/names.h"
#include "quant/codec/codec.h"

#define NAME "blk.0.ffn_up.weight"

static const struct {
    const char *from, *type, *expected;
} conversions[] = {
    {"qwen35-PQ2_0", "PTQ1_0", "qwen35-PTQ1_0"}, {"qwen35-PQ2_0", "q2_0", "qwen35-Q2_0"},
    {"qwen35-PTQ1_0", "PQ2_0", "qwen35-PQ2_0"},  {"qwen35-PTQ1_0", "Q2_0", "qwen35-Q2_0"},
    {"qwen35-Q2_0", "141", "qwen35-PQ2_0"},      {"qwen35-Q2_0", "PTQ1_0", "qwen35-PTQ1_0"},
    {"qwen3-legacy42", "PQ2_0", "qwen3-PQ2_0"},  {"llama-TQ1_0", "TQ2_0", "llama-TQ2_0"},
    {"llama-TQ1_0", "PTQ1_0", "llama-PTQ1_0"},   {"llama-TQ2_0", "TQ1_0", "llama-TQ1_0"},
    {"llama-TQ2_0", "PTQ1_0", "llama-PTQ1_0"},   {"llama-PTQ1_0", "TQ1_0", "llama-TQ1_0"},
    {"llama-PTQ1_0", "TQ2_0", "llama-TQ2_0"},
};

START_TEST(packs_convert_to_each_other)
{
    static const char *const settings[] = {"", "TERNKIT_CPU=scalar"};
    for (size_t i = 0; i < TK_COUNT(settings); i++) {
        outcome result = run(0, "%s gguf-quantize packs/%s.gguf out.gguf %s -t %zu --force --json",
                             settings[i], conversions[_i].from, conversions[_i].type, 3 - 2 * i);
        ck_assert(json_is_true(json_object_get(result.json, "exact")));
        expect_same_file("out.gguf", text("packs/%s.gguf", conversions[_i].expected));
    }
}
END_TEST

START_TEST(the_long_way_round_gives_the_same_file)
{
    static const char *const stops[] = {"F16", "F32", "Q8_0", "Q4_0"};
    run(0,
        "gguf-quantize packs/qwen35-PQ2_0.gguf a.gguf PTQ1_0 && gguf-quantize a.gguf b.gguf Q2_0");
    ck_assert(number_of(run(0, "gguf-quantize b.gguf c.gguf %s --json", stops[_i]).json,
                        "relative_error") == 0);
    run(0, "gguf-quantize c.gguf d.gguf PQ2_0");
    expect_same_file("d.gguf", "packs/qwen35-PQ2_0.gguf");
}
END_TEST

START_TEST(a_folded_mainline_file_comes_with_a_warning)
{
    const char *command = "gguf-quantize packs/%s.gguf out.gguf %s --force --json";
    expect_finding(run(0, command, "qwen35-PQ2_0", "Q2_0"), "quantize.folded_mainline");
    expect_finding(run(0, command, "qwen35-PQ2_0", "F16"), "quantize.folded_mainline");
    ck_assert_str_eq(fault_codes(run(0, command, "qwen35-PQ2_0", "PTQ1_0")), "");
    ck_assert_str_eq(fault_codes(run(0, command, "qwen3-PQ2_0", "Q2_0")), "");
}
END_TEST

START_TEST(bf16_says_that_it_rounds)
{
    outcome result = run(0, "gguf-quantize packs/qwen3-PQ2_0.gguf out.gguf BF16 --json");
    expect_finding(result, "quantize.rounded");
    ck_assert(json_is_false(json_object_get(result.json, "exact")));
    double error = number_of(result.json, "relative_error");
    ck_assert(error > 0 && error < 0x1p-8);
}
END_TEST

/* A matrix of 8 rows of 512, as levels and scales to tamper with. */
enum { WIDTH = 512, COUNT = 8 * WIDTH };
static int8_t levels[COUNT];
static uint16_t scales[COUNT / 64];

static void start_matrix(bool with_zeros)
{
    for (size_t i = 0; i < COUNT; i++)
        levels[i] = (int8_t)(with_zeros ? (int)random_below(3) - 1 : 2 * (int)random_below(2) - 1);
    for (size_t g = 0; g < TK_COUNT(scales); g++)
        scales[g] = 0x2C01;
}

static void save_matrix(tk_type type)
{
    draft *d = draft_new("test");
    tk_pack(type, levels, scales, COUNT, draft_add(d, NAME, type, WIDTH, 8, NULL)->bytes);
    draft_save(d, "in.gguf");
}

static void expect_exact(const char *type)
{
    run(0, "gguf-quantize in.gguf out.gguf %s --force", type);
    const tk_tensor *in = open_model("in.gguf")->header->tensors;
    const tk_tensor *out = open_model("out.gguf")->header->tensors;
    ck_assert_str_eq(tk_type_name(out->type), type);
    const float *a = tensor_floats(in), *b = tensor_floats(out);
    size_t same = 0;
    while (same < in->count && a[same] == b[same])
        same++;
    ck_assert_uint_eq(same, in->count);
}

static void expect_refusal(const char *type, const char *code, int first, const char *count)
{
    const json_t *finding =
        expect_finding(run(1, "gguf-quantize in.gguf no.gguf %s --json", type), code);
    ck_assert_str_eq(text_of(finding, "tensor"), NAME);
    ck_assert(number_of(finding, "block") == first);
    expect_text(text_of(finding, "message"), count);
    expect_finding(run(1, "gguf-quantize in.gguf no.gguf %s --dry-run --json", type), code);
    ck_assert(!file_exists("no.gguf"));
}

START_TEST(any_two_low_bit_types_convert)
{
    start_matrix(false);
    save_matrix(TK_PQ2_0 + _i);
    for (tk_type to = TK_PQ2_0; to <= TK_Q1_0; to++)
        expect_exact(tk_type_name(to));
}
END_TEST

START_TEST(groups_join_where_one_scale_serves)
{
    start_matrix(true);
    memset(levels, 0, 64); /* all zeros, under another scale */
    scales[0] = 0x3000;
    scales[3] = 0;       /* a scale of zero, over other levels */
    scales[5] ^= 0x8000; /* the same scale, negated */
    memset(levels + 8 * 64, 0, 256);
    scales[9] = 0x1234;
    save_matrix(TK_Q2_0);
    expect_exact("PQ2_0");
    ck_assert_uint_eq(tk_load16(tensor_bytes(open_model("out.gguf")->header->tensors)), 0x2C01);
    expect_exact("TQ1_0");

    scales[21]++;
    scales[40]++;
    scales[43]++;
    save_matrix(TK_Q2_0);
    expect_refusal("PQ2_0", "quantize.scales_differ", 10, "3 blocks");
    expect_refusal("TQ2_0", "quantize.scales_differ", 5, "2 blocks");
}
END_TEST

START_TEST(level_two_does_not_fit_base_three)
{
    start_matrix(true);
    levels[5 * 128] = levels[5 * 128 + 9] = levels[COUNT - 1] = 2;
    save_matrix(TK_PQ2_0);
    expect_refusal("PTQ1_0", "quantize.level_two", 5, "2 blocks");
    expect_refusal("TQ1_0", "quantize.level_two", 5, "2 blocks");
    expect_exact("Q2_0");
    expect_exact("Q4_0");
    expect_exact("F16");
}
END_TEST

START_TEST(q1_0_takes_zeros_only_as_whole_groups)
{
    start_matrix(false);
    memset(levels + 128, 0, 128);
    save_matrix(TK_PQ2_0);
    expect_exact("Q1_0");
    memset(levels + 128, 1, 64);
    save_matrix(TK_Q2_0);
    expect_refusal("Q1_0", "quantize.level_zero", 3, "1 block ");
    levels[700] = 0;
    save_matrix(TK_PQ2_0);
    expect_refusal("Q1_0", "quantize.level_zero", 1, "2 blocks");
}
END_TEST

START_TEST(a_non_finite_scale_is_not_passed_on)
{
    start_matrix(true);
    scales[6] = 0x7E00;
    save_matrix(TK_PQ2_0);
    expect_refusal("PTQ1_0", "weights.non_finite_scale", 6, "1 block ");
    expect_finding(run(1, "gguf-quantize in.gguf no.gguf F16 --json"), "weights.non_finite");
}
END_TEST

START_TEST(refusals_count_across_chunks_and_tensors)
{
    enum { BLOCKS = 40000 };
    draft *d = draft_new("test");
    uint8_t *first = draft_add_ternary(d, NAME, TK_PQ2_0, 128, BLOCKS)->bytes;
    uint8_t *second = draft_add_ternary(d, "other.weight", TK_PQ2_0, 128, 4)->bytes;
    first[34 * 20001 + 2] = first[34 * (BLOCKS - 1) + 2] = second[2] = 0xFF;
    draft_save(d, "in.gguf");
    expect_refusal("PTQ1_0 -t 4", "quantize.level_two", 20001, "2 blocks");
    expect_text(run(1, "gguf-quantize in.gguf no.gguf PTQ1_0").err, "other.weight");
}
END_TEST

START_TEST(rows_must_hold_whole_groups)
{
    outcome result = run(1, "gguf-quantize packs/qwen35-PQ2_0.gguf out.gguf TQ2_0 --json");
    ck_assert_str_eq(text_of(expect_finding(result, "quantize.row_length"), "tensor"),
                     "blk.0.ssm_out.weight");
    expect_finding(run(0, "gguf-quantize packs/qwen35-PQ2_0.gguf out.gguf TQ2_0 --lossy --json"),
                   "quantize.fallback");
    ck_assert(tk_header_tensor(open_model("out.gguf")->header, "blk.0.ssm_out.weight")->type ==
              TK_Q8_0);
}
END_TEST

/* OxiBonsai keeps the scale last, and may write level 0 as code 3. */
static draft *as_oxibonsai(void)
{
    draft *d = draft_from("packs/qwen3-legacy42.gguf");
    for (draft_tensor *t = d->tensors; t < d->tensors + d->tensor_count; t++) {
        for (uint8_t *block = t->bytes; t->id == 42 && block < t->bytes + t->size; block += 34) {
            uint16_t scale = tk_load16(block);
            memmove(block, block + 2, 32);
            tk_store16(block + 32, scale);
            block[0] |= (block[0] & 1) << 1;
        }
    }
    return d;
}

START_TEST(oxibonsai_is_told_by_its_markers_or_its_bytes)
{
    draft *d = as_oxibonsai();
    if (_i == 1)
        draft_set(d, TK_KEY_QUANTIZATION_VERSION, string_value("TQ2_0_G128"));
    if (_i == 2)
        draft_set(d, TK_KEY_OXI_FORMAT, string_value("TQ2_0_G128"));
    draft_save(d, "in.gguf");
    run(0, "gguf-quantize in.gguf out.gguf PQ2_0");
    expect_same_file("out.gguf", "packs/qwen3-PQ2_0.gguf");
}
END_TEST

START_TEST(where_padding_hides_the_group_the_bytes_decide)
{
    draft *d = draft_new("test");
    d->alignment = 4096;
    draft_set(d, TK_KEY_ALIGNMENT, number_value(TK_VALUE_U32, 4096));
    draft_add_ternary(d, NAME, _i ? TK_Q2_0 : TK_PQ2_0, WIDTH, 8)->id = 42;
    draft_save(d, "in.gguf");
    ck_assert(open_model("in.gguf")->header->tensors[0].type == (_i ? TK_Q2_0 : TK_Q2_0_LEGACY));
}
END_TEST

START_TEST(an_ambiguous_id_42_takes_a_flag)
{
    draft *d = draft_new("test");
    draft_tensor *t = draft_add(d, NAME, TK_Q2_0_LEGACY, WIDTH, 8, NULL);
    memset(t->bytes, 0x24, t->size); /* a plausible scale, wherever one looks */
    draft_save(d, "in.gguf");
    outcome result = run(1, "gguf-quantize in.gguf out.gguf PQ2_0 --json");
    expect_text(text_of(expect_finding(result, "type.id42_ambiguous"), "message"), "--id42");
    expect_finding(run(1, "gguf-quantize in.gguf out.gguf PQ2_0 --id42 q2_0 --json"),
                   "type.id42_contradicted");
    run(0, "gguf-quantize in.gguf out.gguf PQ2_0 --id42 legacy");
    ck_assert_mem_eq(tensor_bytes(open_model("out.gguf")->header->tensors), t->bytes, t->size);
}
END_TEST

START_TEST(a_low_bit_source_has_the_rest_copied)
{
    draft *d = draft_new("test");
    draft_add_ternary(d, NAME, TK_PQ2_0, WIDTH, 8);
    draft_add_ternary(d, "blk.1.ffn_up.weight", TK_Q8_0, WIDTH, 8);
    memset(draft_add(d, TK_EMBEDDING, TK_BF16, WIDTH, 8, NULL)->bytes, 0x3C, WIDTH * 8 * 2);
    draft_save(d, "in.gguf");
    outcome result = run(0, "gguf-quantize in.gguf out.gguf %s --json", _i ? "F32" : "PTQ1_0");
    ck_assert(number_of(result.json, "converted") == 1 && number_of(result.json, "copied") == 2);
    const tk_tensor *tensors = open_model("out.gguf")->header->tensors;
    ck_assert(tensors[1].type == TK_Q8_0 && tensors[2].type == TK_BF16);
}
END_TEST

START_TEST(the_flag_for_id_42_is_weighed)
{
    expect_finding(
        run(1, "gguf-quantize packs/qwen3-legacy42.gguf out.gguf PQ2_0 --id42 oxibonsai --json"),
        "type.id42_doubtful");
    run(0, "gguf-quantize packs/qwen3-PQ2_0.gguf main.gguf Q2_0 && "
           "gguf-diff packs/qwen3-legacy42.gguf main.gguf --id42 legacy --strict");
}
END_TEST

START_TEST(damage_in_the_input_is_not_passed_over)
{
    static const char *const jobs[] = {
        "gguf-quantize in.gguf out.gguf PTQ1_0", "gguf-quantize in.gguf out.gguf COPY",
        "gguf-hadamard unfold in.gguf out.gguf", "gguf-repack in.gguf out.gguf --layout 8x4"};
    draft *d = draft_from("packs/qwen35-PQ2_0.gguf");
    memset(draft_find(d, NAME)->bytes + 1000, 0, 9000);
    draft_save(d, "in.gguf");
    ck_assert_str_eq(fault_codes(run(1, "%s --json", jobs[_i])), "weights.zeroed");
    draft_drop(d, "blk.0.attn_norm.weight");
    draft_save(d, "in.gguf");
    ck_assert_str_eq(fault_codes(run(1, "%s --json", jobs[_i])), "convert.errors_remain");
    ck_assert(!file_exists("out.gguf"));
    outcome result = run(0, "%s --allow-errors --json", jobs[_i]);
    ck_assert_str_eq(fault_codes(result), "convert.errors_remain weights.zeroed");
    ck_assert_str_eq(text_of(expect_finding(result, "weights.zeroed"), "tensor"), NAME);
}
END_TEST

START_TEST(a_nan_stops_a_copy_as_it_stops_a_conversion)
{
    static const char *const tensors[] = {"blk.0.attn_norm.weight", "blk.1.ffn_down.weight"};
    static const char *const jobs[] = {
        "gguf-quantize in.gguf out.gguf COPY",     "gguf-quantize in.gguf out.gguf F16",
        "gguf-quantize in.gguf out.gguf Q4_K_M",   "gguf-hadamard fold in.gguf out.gguf",
        "gguf-edit in.gguf out.gguf --set a=u8:1", "gguf-export in.gguf out.gguf --format hf"};
    for (size_t t = 0; t < TK_COUNT(tensors); t++) {
        draft *d = draft_from("packs/qwen35-unfolded-F32.gguf");
        memset(draft_find(d, tensors[t])->bytes + 40, 0xFF, sizeof(float));
        draft_save(d, "in.gguf");
        for (size_t j = 0; j < TK_COUNT(jobs); j++)
            ck_assert_str_eq(
                text_of(expect_finding(run(1, "%s --json", jobs[j]), "weights.non_finite"),
                        "tensor"),
                tensors[t]);
        ck_assert(!file_exists("out.gguf"));
    }
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, packs_convert_to_each_other, 0, TK_COUNT(conversions));
    tcase_add_loop_test(tests, the_long_way_round_gives_the_same_file, 0, 4);
    tcase_add_test(tests, a_folded_mainline_file_comes_with_a_warning);
    tcase_add_test(tests, bf16_says_that_it_rounds);
    tcase_add_loop_test(tests, any_two_low_bit_types_convert, 0, TK_Q1_0 - TK_PQ2_0 + 1);
    tcase_add_test(tests, groups_join_where_one_scale_serves);
    tcase_add_test(tests, level_two_does_not_fit_base_three);
    tcase_add_test(tests, q1_0_takes_zeros_only_as_whole_groups);
    tcase_add_test(tests, a_non_finite_scale_is_not_passed_on);
    tcase_add_test(tests, refusals_count_across_chunks_and_tensors);
    tcase_add_test(tests, rows_must_hold_whole_groups);
    tcase_add_loop_test(tests, oxibonsai_is_told_by_its_markers_or_its_bytes, 0, 3);
    tcase_add_loop_test(tests, where_padding_hides_the_group_the_bytes_decide, 0, 2);
    tcase_add_test(tests, an_ambiguous_id_42_takes_a_flag);
    tcase_add_loop_test(tests, a_low_bit_source_has_the_rest_copied, 0, 2);
    tcase_add_test(tests, the_flag_for_id_42_is_weighed);
    tcase_add_loop_test(tests, damage_in_the_input_is_not_passed_over, 0, 4);
    tcase_add_test(tests, a_nan_stops_a_copy_as_it_stops_a_conversion);
}
