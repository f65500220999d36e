/* The text that a model writes by itself, as gguf-run generate --save-text shows it. */
#include "tests/support/draft.h"

/* The texts of one kind, each as a JSON string on a line. */
static const char *texts_of(const char *kind)
{
    return run(0, "jq 'select(.kind == \"%s\").text' own.jsonl", kind).out;
}

static size_t count_of(const char *needle, const char *haystack)
{
    size_t count = 0;
    for (; (haystack = strstr(haystack, needle)); haystack++)
        count++;
    return count;
}

/* This model's weights are random, so it seldom ends a question, and is cut short. Its
 * vocabulary has no token for the space that SentencePiece puts after a marker, and spells that. */
START_TEST(chats_go_through_the_template)
{
    draft_chat_model(CHATML, "chat.gguf");
    run(0, "gguf-run generate chat.gguf --save-text own.jsonl --chunks 16 --context 160");
    const char *chats = texts_of("chats");
    ck_assert_uint_eq(count_of("\n", chats), 8);
    ck_assert_uint_eq(count_of("\n\"<|im_start|>▁user\\n", text("\n%s", chats)), 8);
    ck_assert_uint_ge(count_of("<|im_end|>▁\\n<|im_start|>▁assistant\\n", chats), 8);
    ck_assert_uint_eq(count_of("\n", texts_of("plain text")), 6);
    ck_assert_uint_eq(count_of("\n", texts_of("code")), 2);
    ck_assert_uint_ge(count_of("```", texts_of("code")), 2);
    ck_assert_double_ge(
        number_of(run(0, "gguf-run score chat.gguf --text own.jsonl -c 160 --json").json, "chunks"),
        12);
}
END_TEST

START_TEST(some_chats_begin_in_the_languages_of_its_card)
{
    draft *d = draft_chat_model(CHATML, "chat.gguf");
    draft_set(
        d, "general.languages",
        array_value(TK_VALUE_STRING, (tk_value[]){string_value("nl-BE"), string_value("deu")}, 2));
    draft_save(d, "chat.gguf");
    run(0, "gguf-run generate chat.gguf --save-text own.jsonl --chunks 64 --context 64");
    expect_text(texts_of("chats"), "Waarom");
    ck_assert_uint_eq(count_of("Wie", texts_of("chats")), 0);
}
END_TEST

START_TEST(some_chats_are_quizzes_and_some_texts_articles)
{
    draft_chat_model(CHATML, "chat.gguf");
    run(0, "gguf-run generate chat.gguf --save-text own.jsonl --chunks 96 --context 64");
    run(0, "jq .text own.jsonl | grep -E 'user.n▁?(Who|Where|Which|Why|Name)'");
    run(0, "jq .text own.jsonl | grep -E 'Biography|History|Career|Encyclopedia'");
}
END_TEST

static const char *const unfit[] = {"{{ raise_exception('no') }}", "{{ 'x' * 200 }}" CHATML,
                                    "{{ 1 }}"};

START_TEST(without_a_fit_template_there_is_more_plain_text)
{
    draft_chat_model(unfit[_i], "chat.gguf");
    run(0, "gguf-run generate chat.gguf --save-text own.jsonl --chunks 8 --context 64");
    ck_assert_uint_eq(count_of("\n", texts_of("plain text")), 7);
}
END_TEST

START_TEST(the_seed_decides_and_nothing_is_replaced)
{
    const char *job =
        "gguf-run generate packs/qwen3-PQ2_0.gguf --chunks 3 --context 16 --save-text";
    run(0, "set -e; %s a --seed 1; %s b --seed 1; %s c; cmp a b; ! cmp a c", job, job, job);
    expect_finding(run(2, "%s a --json", job), "usage.output_exists");
    expect_finding(run(2, "%s d --prompt x --json", job), "usage.arguments");
}
END_TEST

static double estimated_memory(const char *options)
{
    outcome dry = run(0,
                      "gguf-quantize packs/qwen35-unfolded-F32.gguf out.gguf Q4_0 --calibrate self "
                      "--context 4096 --chunks 48 --dry-run --json %s",
                      options);
    return number_of(json_object_get(json_object_get(dry.json, "calibration"), "estimate"),
                     "memory_bytes");
}

/* A batch's chunks share their random numbers, so the text shows how many were written at once. */
START_TEST(memory_bounds_the_chunks_that_are_written_at_once)
{
    const char *job =
        "gguf-run generate packs/qwen3-PQ2_0.gguf --chunks 3 --context 16 --save-text";
    outcome tight = run(2, "%s a --memory 1K --json", job);
    const char *cure =
        strstr(text_of(expect_finding(tight, "usage.memory"), "message"), "--memory ");
    const char *least = text("%.*s", (int)strcspn(cure, ","), cure);
    run(0, "set -e; %s a %s; %s b; %s c --memory 8G; cmp b c; ! cmp a b", job, least, job, job);
    ck_assert_double_lt(estimated_memory("--memory 20M"), estimated_memory(""));
}
END_TEST

static const char *const without_own_text[] = {
    "gguf-run generate packs/qwen3-PQ2_0.gguf --prompt x",
    "gguf-run sensitivity packs/qwen35-unfolded-F32.gguf out.gguf --text text",
    "gguf-quantize packs/qwen35-unfolded-F32.gguf out.gguf Q4_0",
    "gguf-quantize packs/qwen35-unfolded-F32.gguf out.gguf Q4_0 --calibrate text",
};

START_TEST(memory_is_refused_where_nothing_is_written)
{
    outcome result = run(2, "seq 9000 > text; %s --memory 8G --json", without_own_text[_i]);
    expect_text(text_of(expect_finding(result, "usage.arguments"), "message"), "--memory");
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, chats_go_through_the_template);
    tcase_add_test(tests, some_chats_begin_in_the_languages_of_its_card);
    tcase_add_test(tests, some_chats_are_quizzes_and_some_texts_articles);
    tcase_add_loop_test(tests, without_a_fit_template_there_is_more_plain_text, 0, TK_COUNT(unfit));
    tcase_add_test(tests, the_seed_decides_and_nothing_is_replaced);
    tcase_add_test(tests, memory_bounds_the_chunks_that_are_written_at_once);
    tcase_add_loop_test(tests, memory_is_refused_where_nothing_is_written, 0,
                        TK_COUNT(without_own_text));
}
