/* The views of gguf-inspect, on a file whose every number is known by construction. */
#include "tests/support/advice.h"
#include "tests/support/draft.h"

#include "quant/codec/half.h"

#include <math.h>

/* Markup, a terminal escape, invalid UTF-8 and direction marks, raw and as they must be printed. */
#define HOSTILE "<script>\"'&\x1b[2J\n\xff\xe2\x80\xae\xe2\x80\xac"
#define ESCAPED "<script>\"'&\\x1b[2J\\n\\xff\\xe2\\x80\\xae\\xe2\\x80\\xac"

/* Two rows of PQ2_0. The first has the scale 0.5, and the levels -1 0 0 +1 over and over. The
 * second has the scale 2, and 0 +1 +1 +1. */
static draft *sample(void)
{
    uint8_t blocks[68] = {0x00, 0x38, [34] = 0x00, 0x40};
    memset(blocks + 2, 0x94, 32);
    memset(blocks + 36, 0xA9, 32);
    const float norm[] = {3, -4, 0, 0};
    tk_value numbers[10], words[] = {string_value("one"), string_value("two words")};
    for (int i = 0; i < 10; i++)
        numbers[i] = number_value(TK_VALUE_I16, -i);

    draft *d = draft_new("llama");
    draft_set(d, "tenth", number_value(TK_VALUE_F32, 0.1));
    draft_set(d, "flag", number_value(TK_VALUE_BOOL, 1));
    draft_set(d, "huge", number_value(TK_VALUE_U64, 0x1p63));
    draft_set(d, "numbers", array_value(TK_VALUE_I16, numbers, 10));
    draft_set(d, "words", array_value(TK_VALUE_STRING, words, 2));
    draft_set(d, "template", string_value(text("%0300d\r\n", 7)));
    draft_add(d, "blk.3.ffn_up.weight", TK_PQ2_0, 128, 2, blocks);
    draft_add(d, "output_norm.weight", TK_F32, 4, 1, norm)->rank = 1;
    draft_save(d, "in.gguf");
    return d;
}

/* What a view prints, with each run of blanks as one. */
static const char *view(const char *options)
{
    return run(0, "set -o pipefail; gguf-inspect in.gguf %s | tr -s ' '", options).out;
}

static const json_t *item(const char *options, const char *list, size_t index)
{
    outcome result = run(0, "gguf-inspect in.gguf %s --json", options);
    return json_array_get(json_object_get(result.json, list), index);
}

START_TEST(the_summary_counts)
{
    sample();
    expect_text(view(""), "\nmodel llama, 260 parameters\nweights 1 PQ2_0 (2.125 bits, group 128), "
                          "1 F32\nrotation none\n");
    ck_assert(number_of(item("", "types", 0), "bytes") == 68);
    ck_assert(number_of(item("", "types", 1), "weights") == 4);
}
END_TEST

START_TEST(metadata_is_abridged)
{
    sample();
    ck_assert_str_eq(view("--metadata"),
                     text("key type value\ngeneral.architecture string \"llama\"\ntenth f32 0.1\n"
                          "flag bool true\nhuge u64 9223372036854775808\n"
                          "numbers i16[10] [0, -1, -2, -3, -4, -5, -6, -7, ...]\n"
                          "words string[2] [\"one\", \"two words\"]\n"
                          "template string \"%0100d\"... (302 bytes)\n",
                          0));
    const json_t *numbers = item("--metadata", "metadata", 4);
    ck_assert(number_of(numbers, "count") == 10 &&
              json_is_true(json_object_get(numbers, "abridged")));
    ck_assert_str_eq(text_of(item("--metadata", "metadata", 3), "value"), "9223372036854775808");
}
END_TEST

START_TEST(a_key_comes_whole)
{
    sample();
    ck_assert_str_eq(view("--key template"), text("%0300d\r\n", 7));
    ck_assert_str_eq(view("--key words"), "one\ntwo words\n");
    ck_assert_str_eq(view("--key tenth"), "0.1\n");
    ck_assert_int_eq(json_integer_value(item("--key numbers", "value", 9)), -9);
}
END_TEST

START_TEST(a_mistyped_name_leads_to_the_list)
{
    sample();
    const json_t *key = expect_diagnosis(run(2, "gguf-inspect in.gguf --key numbrs --json"),
                                         "usage.no_such_key", "Did you mean numbers?");
    expect_text(run(0, "%s", text_of(key, "fix")).out, "\nnumbers ");
    const json_t *tensor =
        expect_diagnosis(run(2, "gguf-inspect in.gguf --values output_norm.weigh --json"),
                         "usage.no_such_tensor", "output_norm.weight?");
    expect_text(run(0, "%s", text_of(tensor, "fix")).out, "\noutput_norm.weight ");
}
END_TEST

START_TEST(tensors_have_their_places)
{
    size_t size;
    sample();
    read_file("in.gguf", &size);
    ck_assert_str_eq(view("--tensors"), "tensor type shape bytes offset basis\n"
                                        "blk.3.ffn_up.weight PQ2_0 128x2 68 0 plain\n"
                                        "output_norm.weight F32 4 16 96 plain\n");
    ck_assert(number_of(item("--tensors", "tensors", 1), "position") == size - 32);
    run(0, "cp packs/qwen35-PQ2_0.gguf in.gguf");
    expect_text(view("--tensors"), "\ntoken_embd.weight PQ2_0 256x320 21760 0 folded\n");
}
END_TEST

START_TEST(values_are_decoded)
{
    sample();
    expect_text(view("--values blk.3.ffn_up.weight"),
                "\n[0, 120] -0.5 0 0 0.5 -0.5 0 0 0.5\n[1, 0] 0 2 2 2");
    expect_text(view("--values blk.3.ffn_up.weight --row 1 --count 3"), "]\n[1, 0] 0 2 2\n");
    ck_assert(json_number_value(item("--values output_norm.weight", "values", 1)) == -4);
    run(2, "gguf-inspect in.gguf --values blk.3.ffn_up.weight --row 2");
}
END_TEST

START_TEST(stats_add_up)
{
    draft *d = sample();
    expect_text(view("--stats"), "\nblk.3.ffn_up.weight PQ2_0 12.5% 37.5% 50.0% 0.0% 0.5 2 0\n"
                                 "output_norm.weight F32 2.5 4 0\n");
    ck_assert(number_of(json_object_get(item("--stats", "stats", 0), "levels"), "0") == 0.375);

    tk_store32(draft_find(d, "output_norm.weight")->bytes + 8, tk_float_bits(INFINITY));
    draft_save(d, "in.gguf");
    outcome result = run(1, "gguf-inspect in.gguf --stats --json");
    expect_diagnosis(result, "weights.non_finite", "at weight 2");
    ck_assert(number_of(json_array_get(json_object_get(result.json, "stats"), 1), "non_finite") ==
              1);
}
END_TEST

START_TEST(the_page_has_the_figures)
{
    sample();
    view("--html page.html");
    const char *page = read_file("page.html", NULL);
    expect_text(page, "class=passed>passed<");
    expect_text(page, "<td>ffn_up<td>PQ2_0<td>1<td>256<td>2.125<td>68 bytes");
    expect_text(page, "grid-column:4;");
    expect_text(page, "title=\"blk.3.ffn_up.weight: 37.50%\"");
    expect_text(page, "title=\"blk.3.ffn_up.weight: 2\"");
    run(1, "grep -E '<script|<link|<img|src=|href=|url\\(' page.html");
}
END_TEST

START_TEST(a_faulty_file_gets_its_page)
{
    run(1, "head -c 90000 packs/qwen3-PQ2_0.gguf > in.gguf; gguf-inspect in.gguf --html page.html");
    expect_text(read_file("page.html", NULL), "class=error>FAILED: 1 error");
    expect_text(read_file("page.html", NULL), "file.truncated");
}
END_TEST

START_TEST(the_page_harms_no_file)
{
    run(0, "gguf-edit packs/qwen3-PQ2_0.gguf m.gguf --split 12 && ln m-00002-* link && echo old > "
           "old");
    expect_diagnosis(run(2, "gguf-inspect . --html link --force --json"), "usage.output_is_input",
                     "never");
    expect_diagnosis(run(2, "gguf-inspect . --html old --json"), "usage.output_exists", "--force");
    ck_assert_str_eq(read_file("old", NULL), "old\n");
    run(0, "gguf-inspect . --html old --force && cmp link m-00002-*");
    expect_text(read_file("old", NULL), "in 2 shards");
}
END_TEST

START_TEST(hostile_text_stays_text)
{
    draft *d = sample();
    draft_set(d, "general.name", string_value(HOSTILE));
    draft_set(d, "general.architecture", string_value(HOSTILE));
    draft_set(d, HOSTILE, string_value(HOSTILE));
    d->tensors[0].name = "blk.0." HOSTILE;
    d->tensors[0].bytes[2] = 0xFF; /* so that a finding names it */
    draft_save(d, "in.gguf");

    static const char *const views[] = {"", "--metadata", "--tensors", "--stats"};
    for (size_t i = 0; i < TK_COUNT(views); i++) {
        const char *out = view(text("%s 2>&1", views[i]));
        expect_text(out, ESCAPED);
        ck_assert_ptr_null(strpbrk(out, "\x1b\xff\xae"));
    }
    outcome result = run(0, "gguf-inspect in.gguf --metadata --tensors --stats --html page --json");
    ck_assert_ptr_null(strpbrk(result.out, "\x1b\xff\xae"));
    ck_assert_str_eq(text_of(result.json, "name"),
                     "<script>\"'&\x1b[2J\n\xef\xbf\xbd\xe2\x80\xae\xe2\x80\xac");
    const char *page = read_file("page", NULL);
    expect_text(page, "title=\"blk.0.&#60;script&#62;&#34;&#39;&#38;\\x1b[2J");
    ck_assert(!strstr(page, "<script") && !strpbrk(page, "\x1b\xff\xae"));
}
END_TEST

START_TEST(a_huge_array_is_only_printed_raw)
{
    enum { COUNT = 2000001 };
    tk_value bytes = {.type = TK_VALUE_ARRAY,
                      .item_type = TK_VALUE_U8,
                      .count = COUNT,
                      .data = allocate(COUNT, 1),
                      .size = COUNT};
    draft *d = draft_new("test");
    draft_set(d, "flat", bytes);
    draft_set(d, "nested", array_value(TK_VALUE_ARRAY, &bytes, 1));
    draft_save(d, "in.gguf");
    expect_diagnosis(run(1, "gguf-inspect in.gguf --key flat --json"), "limit.json", "Leave out");
    expect_finding(run(1, "gguf-inspect in.gguf --key nested --json"), "limit.json");
    ck_assert_str_eq(run(0, "gguf-inspect in.gguf --key flat | grep -cx 0").out, "2000001\n");
}
END_TEST

START_TEST(absurd_counts_do_not_wrap)
{
    draft *d = draft_new("test");
    for (int i = 0; i < 256; i++) {
        draft_tensor *tensor = draft_add(d, text("w%d", i), TK_PQ2_0, 128, 1, NULL);
        tensor->dims[0] = tensor->dims[1] = 1 << 28;
    }
    draft_save(d, "in.gguf");
    expect_text(run(1, "gguf-inspect in.gguf").out, "countless parameters");
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, the_summary_counts);
    tcase_add_test(tests, metadata_is_abridged);
    tcase_add_test(tests, a_key_comes_whole);
    tcase_add_test(tests, a_mistyped_name_leads_to_the_list);
    tcase_add_test(tests, tensors_have_their_places);
    tcase_add_test(tests, values_are_decoded);
    tcase_add_test(tests, stats_add_up);
    tcase_add_test(tests, the_page_has_the_figures);
    tcase_add_test(tests, a_faulty_file_gets_its_page);
    tcase_add_test(tests, the_page_harms_no_file);
    tcase_add_test(tests, hostile_text_stays_text);
    tcase_add_test(tests, a_huge_array_is_only_printed_raw);
    tcase_add_test(tests, absurd_counts_do_not_wrap);
}
