/* The tokenizers, on vocabularies small enough to work out by hand. The peer tests compare them
 * with llama-tokenize. */
#include "tests/support/draft.h"

#include "infer/tokenizer/pretokenize.h"
#include "infer/tokenizer/vocabulary.h"

#define PREFIX "tokenizer.ggml."

static tk_value strings(const char *list)
{
    tk_value items[32];
    size_t count = 0;
    for (char *rest = text("%s", list), *item; (item = strtok_r(rest, "/", &rest));)
        items[count++] = string_value(item);
    return array_value(TK_VALUE_STRING, items, count);
}

/* One number for each digit. */
static tk_value digits(tk_value_type type, const char *list)
{
    tk_value items[32];
    for (size_t i = 0; list[i]; i++)
        items[i] = number_value(type, list[i] - '0');
    return array_value(type, items, strlen(list));
}

static draft *bpe(const char *pre)
{
    draft *d = draft_new("llama");
    draft_set(d, PREFIX "model", string_value("gpt2"));
    draft_set(d, PREFIX "pre", string_value(pre));
    draft_set(d, PREFIX "tokens", strings("<s>/<s>a/a/b/c/Ġ/Ċ/ab/bc/abc/aa/Ġa/Ã/©/Ã©"));
    draft_set(d, PREFIX "token_type", digits(TK_VALUE_I32, "341111111111111"));
    draft_set(d, PREFIX "merges", strings("b c/a b/a a/Ġ a/Ã ©"));
    draft_set(d, PREFIX "bos_token_id", number_value(TK_VALUE_U32, 0));
    return d;
}

static draft *sentencepiece(void)
{
    draft *d = draft_new("llama");
    draft_set(d, PREFIX "model", string_value("llama"));
    draft_set(d, PREFIX "tokens", strings("<unk>/<s>/<0xC3>/<0xA9>/▁/a/b/c/ab/bc/▁a/▁abc"));
    draft_set(d, PREFIX "token_type", digits(TK_VALUE_I32, "236611111111"));
    draft_set(d, PREFIX "scores", digits(TK_VALUE_F32, "000000005731"));
    return d;
}

/* The tokens as text, with bars between; NULL on failure. */
static const char *cut(const draft *d, const char *input, bool is_plain)
{
    draft_save(d, "model.gguf");
    tk_vocabulary *vocabulary = tk_vocabulary_read(open_model("model.gguf")->header, report);
    tk_buffer ids = {0};
    const char *joined = NULL;
    bool ok = vocabulary && tk_tokenize(vocabulary, input, strlen(input),
                                        is_plain ? TK_TEXT_PLAIN : TK_TEXT_PROMPT, &ids, report);
    for (size_t i = 0; ok && i < ids.size / 4; i++) {
        tk_label piece = tk_detokenize(vocabulary, (uint32_t *)ids.data + i, 1);
        joined = joined ? text("%s|%s", joined, piece.text) : text("%s", piece.text);
    }
    tk_buffer_free(&ids);
    tk_vocabulary_free(vocabulary);
    return joined;
}

static bool add_word(void *context, const char *word, size_t size, tk_report *unused)
{
    (void)unused;
    const char **joined = context;
    *joined = text("%s%.*s|", *joined, (int)size, word);
    return true;
}

static const char *const words[][2] = {
    {"gpt-2", "I|'|M| | 1234| xYe|\u0301!/|\n\n|"},
    {"smollm", "I|'|M|  |1|2|3|4| xYe|\u0301!/|\n\n|"},
    {"qwen2", "I|'M| | |1|2|3|4| xYe|\u0301!/\n\n|"},
    {"qwen35", "I|'M| | |1|2|3|4| xYe\u0301|!/\n\n|"},
    {"llama-bpe", "I|'M| | |123|4| xYe|\u0301!/\n\n|"},
    {"tekken", "I|'M| | |1|2|3|4| x|Ye\u0301|!/\n\n|"},
};

START_TEST(each_rule_cuts_words_its_own_way)
{
    const char *input = "I'M  1234 xYe\u0301!/\n\n", *joined = "";
    tk_value name = string_value(words[_i][0]);
    expect_ok(tk_pretokenize(tk_pretokenizer_named(&name), input, strlen(input), add_word, &joined,
                             report));
    ck_assert_str_eq(joined, words[_i][1]);
}
END_TEST

START_TEST(bpe_merges_by_rank_then_from_the_left)
{
    ck_assert_str_eq(cut(bpe("qwen2"), "abc\naaa a\né", false), "a|bc|\n|aa|a| a|\n|é");
}
END_TEST

START_TEST(llama_3_takes_whole_words_and_starts_with_a_token)
{
    draft *d = bpe("llama-bpe");
    ck_assert_str_eq(cut(d, "abc", false), "<s>|abc");
    draft_set(d, PREFIX "add_bos_token", number_value(TK_VALUE_BOOL, 0));
    ck_assert_str_eq(cut(d, "abc", false), "abc");
}
END_TEST

START_TEST(the_longest_special_token_wins)
{
    ck_assert_str_eq(cut(bpe("qwen2"), "a<s>ab<s><s>b", false), "a|<s>a|b|<s>|<s>|b");
}
END_TEST

START_TEST(an_unknown_rule_serves_only_plain_text)
{
    ck_assert_str_eq(cut(bpe("other"), "ab a", true), "ab| a");
    ck_assert_ptr_null(cut(bpe("other"), "ab a", false));
    expect_text(tk_report_find(report, "run.unsupported")->message, "qwen35");
}
END_TEST

START_TEST(sentencepiece_merges_by_score_and_falls_back_to_bytes)
{
    draft *d = sentencepiece();
    ck_assert_str_eq(cut(d, "abc ab<s>aé", false), "<s>| abc| |ab|<s>| a|\xC3|\xA9");
    draft_set(d, PREFIX "add_space_prefix", number_value(TK_VALUE_BOOL, 0));
    ck_assert_str_eq(cut(d, "abc", false), "<s>|a|bc");
}
END_TEST

START_TEST(a_character_with_no_token_is_named)
{
    ck_assert_ptr_null(cut(_i ? bpe("qwen2") : sentencepiece(), "abz", false));
    expect_text(tk_report_find(report, "run.unsupported")->message, "'z'");
}
END_TEST

START_TEST(a_start_token_beyond_the_vocabulary_is_an_error)
{
    draft *d = sentencepiece();
    draft_set(d, PREFIX "bos_token_id", number_value(TK_VALUE_U32, 12));
    ck_assert_ptr_null(cut(d, "a", false));
    ck_assert_ptr_nonnull(tk_report_find(report, "run.key"));
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, each_rule_cuts_words_its_own_way, 0, TK_COUNT(words));
    tcase_add_test(tests, bpe_merges_by_rank_then_from_the_left);
    tcase_add_test(tests, llama_3_takes_whole_words_and_starts_with_a_token);
    tcase_add_test(tests, the_longest_special_token_wins);
    tcase_add_test(tests, an_unknown_rule_serves_only_plain_text);
    tcase_add_test(tests, sentencepiece_merges_by_score_and_falls_back_to_bytes);
    tcase_add_loop_test(tests, a_character_with_no_token_is_named, 0, 2);
    tcase_add_test(tests, a_start_token_beyond_the_vocabulary_is_an_error);
}
