/* gguf-diff. */
#include "tests/support/draft.h"

#include "hadamard/keys.h"
#include "quant/codec/codec.h"

#include <math.h>

#define FOLDED "packs/qwen35-PQ2_0.gguf"

static json_t *entry(outcome result, const char *list, const char *member, const char *name)
{
    json_t *entries = json_object_get(result.json, list);
    for (size_t i = 0; i < json_array_size(entries); i++)
        if (strcmp(text_of(json_array_get(entries, i), member), name) == 0)
            return json_array_get(entries, i);
    ck_abort_msg("%s is not among the %s", name, list);
    return NULL;
}

static json_t *tensor_entry(outcome result, const char *name)
{
    return entry(result, "tensors", "name", name);
}

static outcome diff_drafts(int status, const draft *a, const draft *b, const char *options)
{
    draft_save(a, "a.gguf");
    draft_save(b, "b.gguf");
    return run(status, "gguf-diff a.gguf b.gguf %s", options);
}

START_TEST(it_sees_through_packing)
{
    outcome result = run(0, "gguf-diff " FOLDED " packs/qwen35-PTQ1_0.gguf");
    expect_text(result.out, "same weights, PQ2_0 → PTQ1_0: 15\n");
    expect_text(result.out, "\nsame weights, same metadata\n");
    run(0, "gguf-diff packs/llama-TQ1_0.gguf packs/llama-TQ2_0.gguf");
    run(0, "gguf-diff packs/qwen3-legacy42.gguf - < packs/qwen3-PQ2_0.gguf");
    run(0, "gguf-quantize " FOLDED " wide.gguf F16 --no-sync && gguf-diff wide.gguf " FOLDED);
    run(0, "gguf-edit " FOLDED " part.gguf --split 200K --no-sync");
    ck_assert_str_eq(run(0, "gguf-diff " FOLDED " part-00002-* --quiet").out, "");
}
END_TEST

START_TEST(it_counts_levels_and_scales)
{
    enum { WIDTH = 2048, ROWS = 1500, COUNT = WIDTH * ROWS };
    int8_t *levels = allocate(COUNT, 1);
    uint16_t *scales = allocate(COUNT / 128, 2);
    void *blocks = allocate(COUNT, 1);
    memset(levels, 1, COUNT);
    for (size_t g = 0; g < COUNT / 128; g++)
        scales[g] = 0x3800; /* 0.5 */
    draft *a = draft_new("test"), *b = draft_new("test");
    tk_pack(TK_PTQ1_0, levels, scales, COUNT, blocks);
    draft_add(a, "w", TK_PTQ1_0, WIDTH, ROWS, blocks);

    memset(levels, -1, 128); /* the same weights, spelt otherwise */
    scales[0] = 0xB800;
    levels[600 * WIDTH + 3] = -1;
    levels[COUNT - 1] = 2;
    scales[16000] = 0x3A00; /* 0.75 */
    tk_pack(TK_PQ2_0, levels, scales, COUNT, blocks);
    draft_add(b, "w", TK_PQ2_0, WIDTH, ROWS, blocks);

    expect_text(diff_drafts(1, a, b, "").out, "2 levels, 1 scale, from row 600;");
    json_t *w = tensor_entry(run(1, "gguf-diff a.gguf b.gguf --json -t 3"), "w");
    ck_assert_int_eq(number_of(w, "first"), 600 * WIDTH + 3);
    ck_assert_int_eq(number_of(w, "differing"), 130);
    ck_assert_double_eq(number_of(w, "largest_error"), 1);
    ck_assert_double_eq_tol(number_of(w, "relative_error"),
                            sqrt((1 + 0.25 + 128 * 0.0625) / (COUNT * 0.25)), 1e-9);
}
END_TEST

START_TEST(zeros_and_nans_are_alike)
{
    draft *a = draft_new("test"), *b = draft_new("test");
    draft_add(a, "w", TK_F32, 4, 1, (float[]){0.0F, NAN, INFINITY, 0.1F});
    draft_tensor *w = draft_add(b, "w", TK_F32, 4, 1, (float[]){-0.0F, -NAN, INFINITY, 0.1F});
    diff_drafts(0, a, b, "");
    memcpy(w->bytes + 12, &(float){NAN}, 4);
    json_t *changed = tensor_entry(diff_drafts(1, a, b, "--json"), "w");
    ck_assert_int_eq(number_of(changed, "differing"), 1);
    ck_assert_str_eq(text_of(changed, "relative_error"), "nan");
}
END_TEST

START_TEST(it_lists_tensors)
{
    draft *a = draft_new("test"), *b = draft_new("test");
    draft_add(a, "removed", TK_F32, 8, 1, NULL);
    draft_add(b, "added", TK_F32, 8, 1, NULL);
    draft_add(a, "reshaped", TK_F32, 8, 2, NULL);
    draft_add(b, "reshaped", TK_F32, 2, 8, NULL);
    draft_add(a, "same", TK_Q8_K, 256, 2, NULL);
    draft_add(b, "same", TK_Q8_K, 256, 2, NULL);
    draft_add(a, "undecodable", TK_I32, 8, 1, NULL);
    draft_add(b, "undecodable", TK_I32, 8, 1, NULL)->bytes[31] = 1;
    outcome result = diff_drafts(1, a, b, "--json");
    static const char *const names[] = {"removed", "added", "reshaped", "same", "undecodable"};
    for (size_t i = 0; i < TK_COUNT(names); i++)
        ck_assert_str_eq(text_of(tensor_entry(result, names[i]), "change"), names[i]);
    expect_text(run(1, "gguf-diff a.gguf b.gguf").out, "4 of 5 tensors differ, same metadata");
}
END_TEST

START_TEST(it_lists_keys_and_excuses_labels)
{
    draft *a = draft_new("test"), *b = draft_new("test");
    draft_set(b, "general.file_type", number_value(TK_VALUE_U32, 1));
    draft_set(b, "ternkit.note", string_value("x"));
    expect_text(diff_drafts(0, a, b, "").out, "ignored     general.file_type added");

    const char *padding = text("%0200d", 0);
    tk_value words[] = {string_value("a"), string_value("b"), string_value("\033c")};
    draft_set(a, "list", array_value(TK_VALUE_STRING, words, 2));
    words[1] = words[2];
    draft_set(b, "list", array_value(TK_VALUE_STRING, words, 3));
    draft_set(a, "long", string_value(text("%sold", padding)));
    draft_set(b, "long", string_value(text("%snew", padding)));
    draft_set(a, "typed", number_value(TK_VALUE_U32, 7));
    draft_set(b, "typed", number_value(TK_VALUE_I32, 7));
    draft_set(a, "gone", number_value(TK_VALUE_F32, 0.1));
    const char *out = diff_drafts(1, a, b, "").out;
    expect_text(out, "string[2] → string[3], 2 items; at 1: \"b\" → \"\\x1bc\"\n");
    expect_text(out, "...\"000000000000old\" → ...\"000000000000new\"\n");
    expect_text(out, "u32 7 → i32 7\n");
    expect_text(out, "removed  0.1\n");
    expect_text(out, "same weights, 4 keys differ\n");
    json_t *list = entry(run(1, "gguf-diff a.gguf b.gguf --json"), "keys", "key", "list");
    ck_assert_int_eq(number_of(list, "differing"), 2);
}
END_TEST

START_TEST(other_rotations_are_unfolded)
{
    const char *command = "gguf-diff " FOLDED " packs/qwen35-unfolded-F32.gguf --json";
    outcome result = run(1, "%s -t 1", command);
    json_t *out = tensor_entry(result, "blk.0.ssm_out.weight");
    ck_assert_str_eq(text_of(out, "basis"), "plain");
    ck_assert_double_lt(number_of(out, "relative_error"), 1e-6);
    ck_assert_str_eq(run(1, "TERNKIT_CPU=scalar %s -t 3", command).out, result.out);

    draft *a = draft_from(FOLDED), *b = draft_from(FOLDED);
    draft_unset(b, TK_KEY_GROUPED);
    expect_text(diff_drafts(1, a, b, "").out, "1 of 28 tensors differs, 1 key differs");
    draft_unset(b, TK_KEY_SIGN_VALUES);
    expect_finding(diff_drafts(1, a, b, "--json"), "diff.rotation_invalid");
}
END_TEST

START_TEST(faulty_files_are_not_compared)
{
    expect_finding(run(1, "head -c 400000 " FOLDED " | gguf-diff " FOLDED " - --json"),
                   "file.truncated");
    draft *d = draft_new("test");
    draft_repeat(d, "general.architecture", string_value("other"));
    expect_finding(diff_drafts(1, d, d, "--json"), "diff.repeated_name");
    run(2, "gguf-diff - - < " FOLDED);
    run(2, "gguf-diff " FOLDED " absent.gguf");
}
END_TEST

START_TEST(json_shapes_are_lists)
{
    draft *d = draft_new("test");
    draft_add(d, "w", TK_F32, 3, 2, NULL);
    draft_save(d, "a.gguf");
    json_t *tensors = json_object_get(run(0, "gguf-diff a.gguf a.gguf --json").json, "tensors");
    int width, rows;
    ck_assert_int_eq(json_unpack(tensors, "[{s:{s:[ii!]}}]", "b", "dims", &width, &rows), 0);
    ck_assert(width == 3 && rows == 2);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, it_sees_through_packing);
    tcase_add_test(tests, it_counts_levels_and_scales);
    tcase_add_test(tests, zeros_and_nans_are_alike);
    tcase_add_test(tests, it_lists_tensors);
    tcase_add_test(tests, it_lists_keys_and_excuses_labels);
    tcase_add_test(tests, other_rotations_are_unfolded);
    tcase_add_test(tests, faulty_files_are_not_compared);
    tcase_add_test(tests, json_shapes_are_lists);
}
