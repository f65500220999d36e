/* gguf-run score --choices. The peer tests hold its figures against transformers'. */
#include "tests/support/support.h"

#define SCORE "gguf-run score packs/qwen3-PQ2_0.gguf --choices q.jsonl --precise --json"
#define ASK "\"question\": \"Which\", "

static outcome score(int status, const char *lines, const char *options)
{
    write_file("q.jsonl", lines, strlen(lines));
    return run(status, SCORE " %s", options);
}

static const json_t *model_of(outcome result, size_t index)
{
    return json_array_get(json_object_get(json_object_get(result.json, "choices"), "models"),
                          index);
}

static const json_t *question_of(outcome result, size_t index)
{
    return json_array_get(json_object_get(model_of(result, 0), "by_question"), index);
}

static double logprob_of(const json_t *question, size_t choice)
{
    return json_number_value(json_array_get(json_object_get(question, "logprobs"), choice));
}

static const char *const forms[] = {
    "{" ASK "\"choices\": [\"red\", \"green\"], \"answer\": 1, \"id\": 7}",
    "\xEF\xBB\xBF\r\n{\"ctx\": \"Which\", \"endings\": [\"red\", \"green\"], \"label\": "
    "\"1\"}\r\n\r\n",
    "{\"prompt\": \"Which \", \"options\": [\"red\", \"green\"], \"answer\": \"B\"}\n",
    "{\"query\": \"Which\", \"choices\": [\" red\", \" green\"], \"gold\": \" green\"}\n",
    "{" ASK "\"choices\": {\"text\": [\"red\", \"green\"], \"label\": [\"1\", \"2\"]}, "
    "\"answerKey\": \"2\"}",
};

START_TEST(every_form_asks_the_same)
{
    const json_t *clean = question_of(score(0, forms[0], ""), 0),
                 *own = question_of(score(0, forms[_i], ""), 0);
    ck_assert_double_eq(number_of(own, "answer"), 1);
    ck_assert_double_lt(logprob_of(clean, 0), 0);
    for (size_t i = 0; i < 2; i++)
        ck_assert_double_eq(logprob_of(own, i), logprob_of(clean, i));
}
END_TEST

START_TEST(a_question_does_not_depend_on_its_neighbours)
{
    const char *others =
        "{\"question\": \"W\", \"choices\": [\"a longer one\", \"b\", \"c\"], \"answer\": 0}\n"
        "{\"question\": \"Which of all these many\", \"choices\": [\"x\", \"y\"], \"answer\": 0}\n";
    const json_t *alone = question_of(score(0, forms[0], ""), 0);
    outcome result =
        score(0, text("%s%s", others, forms[0]), "--against packs/qwen3-legacy42.gguf");
    double right = 0;
    for (size_t i = 0; i < 3; i++)
        right += number_of(question_of(result, i), "choice") ==
                 number_of(question_of(result, i), "answer");
    for (size_t i = 0; i < 2; i++)
        ck_assert_double_eq_tol(logprob_of(question_of(result, 2), i), logprob_of(alone, i), 1e-3);
    ck_assert_double_eq_tol(number_of(model_of(result, 0), "accuracy"), right / 3, 1e-9);
    ck_assert_double_eq(number_of(model_of(result, 1), "agreement"), 1);
    ck_assert_double_eq_tol(number_of(json_object_get(result.json, "choices"), "chance"), 4.0 / 9,
                            1e-9);
}
END_TEST

static const struct {
    const char *lines, *words;
} faults[] = {
    {"\n \n", "no questions"},
    {"[\n{" ASK "\"choices\": [\"a\", \"b\"], \"answer\": 0}\n]", "no JSON by itself"},
    {"{\"choices\": [\"a\", \"b\"], \"answer\": 0}", "no question"},
    {"{" ASK "\"choices\": [\"a\"], \"answer\": 0}", "2 to 26"},
    {"{" ASK "\"choices\": [\"a\", 3], \"answer\": 0}", "no text"},
    {"{" ASK "\"choices\": [\"a\", \"b\"], \"answer\": 2}", "none of its choices"},
    {"{" ASK "\"choices\": [\"a\", \"b\"], \"answer\": -1}", "none of its choices"},
    {"{" ASK "\"choices\": [\"a\", \"b\"]}", "none of its choices"},
    {"{" ASK "\"choices\": [\"1\", \"2\"], \"answer\": \"1\"}", "by its place"},
    {"{" ASK "\"choices\": [\"a\", \"b\"], \"answer\": 0, \"answer\": 1}", "duplicate"},
};

START_TEST(a_faulty_line_is_named)
{
    expect_text(text_of(expect_finding(score(1, faults[_i].lines, ""), "text.question"), "message"),
                faults[_i].words);
}
END_TEST

START_TEST(answers_that_count_from_one_are_refused)
{
    outcome result = run(1, "yes '%s' | head -n 40 > q.jsonl; " SCORE, forms[0]);
    expect_text(text_of(expect_finding(result, "text.question"), "message"), "count from 1");
    result = run(1, "echo '{\"question\": \"'$(seq 300)'\", \"choices\": [\"a\", \"b\"], "
                    "\"answer\": 0}' > q.jsonl; " SCORE);
    expect_text(text_of(expect_finding(result, "text.question"), "message"), "context");
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, every_form_asks_the_same, 0, TK_COUNT(forms));
    tcase_add_test(tests, a_question_does_not_depend_on_its_neighbours);
    tcase_add_loop_test(tests, a_faulty_line_is_named, 0, TK_COUNT(faults));
    tcase_add_test(tests, answers_that_count_from_one_are_refused);
}
