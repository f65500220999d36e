/* gguf-run's prompt, and generate with a chat. The peer tests hold them against transformers. */
#include "tests/support/arrays.h"
#include "tests/support/draft.h"

#define TURNS                                                                                      \
    "{{ bos_token }}{% for m in messages %}{{ m.content }}{{ eos_token }}{% endfor %}"             \
    "{{ ' ' if add_generation_prompt }}"

/* Its tokens are "a", "b", "c" and a space. "b" starts a text, and "c" ends one. */
static draft *chat_model(const char *template)
{
    draft *d = draft_small_model();
    draft_set(d, "tokenizer.chat_template", string_value(template));
    draft_set(d, "tokenizer.ggml.bos_token_id", number_value(TK_VALUE_U32, 1));
    draft_set(d, "tokenizer.ggml.eos_token_id", number_value(TK_VALUE_U32, 2));
    draft_set(d, "tokenizer.ggml.add_space_prefix", number_value(TK_VALUE_BOOL, 0));
    draft_save(d, "model.gguf");
    return d;
}

static outcome prompt_of(int status, const char *conversation)
{
    write_file("chat.json", conversation, strlen(conversation));
    return run(status, "gguf-run prompt model.gguf --messages chat.json --json");
}

static const char *compact(outcome result, const char *member)
{
    return json_dumps(json_object_get(result.json, member), JSON_COMPACT);
}

START_TEST(a_prompt_has_one_start_token)
{
    chat_model(TURNS);
    outcome shown = prompt_of(0, "[{\"role\": \"user\", \"content\": \"a\"}]");
    ck_assert_str_eq(text_of(shown.json, "text"), "bac ");
    ck_assert_str_eq(compact(shown, "tokens"), "[1,0,2,3]");
    ck_assert_str_eq(run(0, "gguf-run prompt model.gguf --chat a").out, "bac ");
    ck_assert_str_eq(compact(run(0, "gguf-run generate model.gguf --chat a -n 1 --json"), "tokens"),
                     "[1,0,2,3]");

    chat_model("{{ messages[0].content }}");
    ck_assert_str_eq(compact(run(0, "gguf-run prompt model.gguf --chat a --json"), "tokens"),
                     "[1,0]");
}
END_TEST

START_TEST(an_object_gives_variables_and_tools_choose_their_template)
{
    draft *d = chat_model(TURNS "{{ 'a' * n }}{{ 'a' if messages[0].name is defined }}");
    draft_set(d, "tokenizer.chat_template.tool_use",
              string_value("{{ tools[0] ~ messages[0].thinking }}"));
    draft_save(d, "model.gguf");
    outcome shown = prompt_of(0, "{\"messages\": [{\"role\": \"user\", \"name\": null}], \"n\": 2, "
                                 "\"add_generation_prompt\": false, \"enable_thinkin\": false}");
    ck_assert_str_eq(text_of(shown.json, "text"), "bcaa");
    expect_text(text_of(expect_finding(shown, "chat.unused"), "message"), "reads enable_thinkin,");
    shown = prompt_of(
        0, "{\"messages\": [{\"role\": \"user\", \"reasoning\": \"c\"}], \"tools\": [\"a\"]}");
    ck_assert_str_eq(text_of(shown.json, "text"), "ac");
    ck_assert_str_eq(fault_codes(shown), "");
}
END_TEST

START_TEST(a_conversation_may_be_saved_on_windows)
{
    chat_model(TURNS);
    run(0, "printf '[{\"role\": \"user\",\\r\\n\"content\": \"é\"}]\\r\\n' | iconv -t UTF-16 > "
           "chat.json");
    ck_assert_str_eq(run(0, "gguf-run prompt model.gguf --messages - < chat.json").out, "béc ");
}
END_TEST

START_TEST(what_is_no_conversation_is_refused)
{
    static const char *const cases[][2] = {
        {"[]", "chat.messages"},
        {"\"Hello\"", "chat.messages"},
        {"[{\"content\": \"a\"}]", "chat.messages"},
        {"{\"messages\": [{\"role\": \"user\"}], \"continue_final_message\": true}",
         "chat.messages"},
        {"[{\"role\": \"user\"},]", "json.syntax"},
        {"[{\"role\": \"user\", \"role\": \"tool\"}]", "json.syntax"},
    };
    chat_model(TURNS);
    for (size_t i = 0; i < TK_COUNT(cases); i++)
        ck_assert_str_eq(fault_codes(prompt_of(1, cases[i][0])), cases[i][1]);
    expect_text(run(2, "gguf-run prompt model.gguf").err, "--messages");
    expect_text(run(2, "gguf-run generate model.gguf --chat a --prompt a").err, "--chat");
    expect_text(run(2, "gguf-run prompt model.gguf --chat $'\\xff'").err, "UTF-8");
    draft_save(draft_small_model(), "model.gguf");
    expect_finding(run(1, "gguf-run generate model.gguf --chat a --json"), "template.absent");
}
END_TEST

/* The model is random, so this first sees what it says, and then makes that an end token. */
START_TEST(an_answer_ends_at_any_end_token_and_at_no_other_control_token)
{
    const char *ask = "gguf-run generate model.gguf --chat a -n 1 --json";
    draft *d = chat_model(TURNS);
    draft_set(d, "tokenizer.ggml.eos_token_id", number_value(TK_VALUE_U32, 0));
    size_t count = draft_get(d, "tokenizer.ggml.tokens")->count;
    tk_value *types = allocate(count, sizeof *types);
    for (size_t i = 0; i < count; i++)
        types[i] = number_value(TK_VALUE_I32, 3);
    draft_set(d, "tokenizer.ggml.token_type", array_value(TK_VALUE_I32, types, count));
    draft_save(d, "model.gguf");
    outcome said = run(0, "%s", ask);
    ck_assert(json_is_false(json_object_get(said.json, "ended")));
    expect_finding(said, "run.unfinished");

    json_int_t id = json_integer_value(json_array_get(json_object_get(said.json, "generated"), 0));
    tk_value ends[] = {number_value(TK_VALUE_I32, 0), number_value(TK_VALUE_I32, (double)id)};
    draft_set(d, "tokenizer.ggml.eos_token_ids", array_value(TK_VALUE_I32, ends, TK_COUNT(ends)));
    draft_save(d, "model.gguf");
    ck_assert(json_is_true(json_object_get(run(0, "%s", ask).json, "ended")));
}
END_TEST

START_TEST(an_adapter_runs_as_if_it_were_merged)
{
    chat_model(TURNS);
    save_small_adapter("a");
    run(0, "printf '{{ messages[0].content * 2 }}' > a/chat_template.jinja");
    run(0, "gguf-quantize model.gguf merged.gguf F32 --lora a:0.5");
    ck_assert_str_eq(run(0, "gguf-run prompt model.gguf --lora a --chat c").out, "cc");
    run(0, "gguf-run trace model.gguf --lora a:0.5 --chat a --against merged.gguf");
    expect_finding(
        run(1, "gguf-run trace model.gguf --lora a --chat a --against model.gguf --json"),
        "trace.differs");
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, a_prompt_has_one_start_token);
    tcase_add_test(tests, an_object_gives_variables_and_tools_choose_their_template);
    tcase_add_test(tests, a_conversation_may_be_saved_on_windows);
    tcase_add_test(tests, what_is_no_conversation_is_refused);
    tcase_add_test(tests, an_answer_ends_at_any_end_token_and_at_no_other_control_token);
    tcase_add_test(tests, an_adapter_runs_as_if_it_were_merged);
}
