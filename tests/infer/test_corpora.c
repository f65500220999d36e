/* Texts with markers, and JSON Lines, as scoring, importance and calibration read them. */
#include "tests/support/advice.h"
#include "tests/support/draft.h"

#define CHAT "{\"id\": 7, \"messages\": [{\"role\": \"user\", \"content\": \"a\"}]}"
#define RENDERED "<|im_start|>user\na<|im_end|>\n"

static outcome score(int status, const char *corpus)
{
    write_file("text", corpus, strlen(corpus));
    return run(status, "gguf-verify in.gguf --run --text text --json");
}

static const char *tokens_of(const char *corpus)
{
    return json_dumps(json_object_get(score(0, corpus).json, "tokens"), JSON_COMPACT);
}

START_TEST(markers_are_their_tokens)
{
    draft_chat_model(CHATML, "in.gguf");
    ck_assert_str_eq(tokens_of("<s><|im_start|><|im_end|></s>"), "[1,300,301,2]");
    expect_finding(score(0, RENDERED), "text.markers");
    ck_assert_ptr_null(strstr(tokens_of("<unk>"), ",0"));
}
END_TEST

static const char *const same[][2] = {
    {CHAT "\n" CHAT "\n", RENDERED "<s>" RENDERED},
    {"\xEF\xBB\xBF" CHAT "\r\n\r\n  " CHAT, RENDERED "<s>" RENDERED},
    {"{\"text\": \"one\\ntwo\"}\n{\"text\": \"three\"}\n" CHAT, "one\ntwo\n\n<s>three<s>" RENDERED},
};

START_TEST(records_are_the_text_that_they_render)
{
    draft_chat_model(CHATML, "in.gguf");
    ck_assert_str_eq(tokens_of(same[_i][0]), tokens_of(same[_i][1]));
}
END_TEST

static const char *const faulty[][3] = {
    {CHAT "\n{\"text\": \"a", "text.record", "line 2 is no JSON"},
    {"{\"conversations\": []}", "text.record", "neither"},
    {"[\n  {\"role\": \"user\"}\n]", "text.record", "one JSON object on each line"},
    {CHAT "\n{\"messages\": [\"a\"]}", "chat.messages", "line 2 of the text"},
};

START_TEST(a_faulty_record_is_named)
{
    draft_chat_model(CHATML, "in.gguf");
    write_file("text", faulty[_i][0], strlen(faulty[_i][0]));
    expect_diagnosis(run(1, "gguf-run score in.gguf --text text -c 4 --json"), faulty[_i][1],
                     faulty[_i][2]);
}
END_TEST

START_TEST(importance_and_calibration_read_them_too)
{
    draft_chat_model("{{ bos_token }}" CHATML, "in.gguf");
    run(0, "set -e; gguf-quantize in.gguf f.gguf F16; for i in $(seq 100 200); do\n"
           "    echo '{\"messages\": [{\"role\": \"user\", \"content\": \"'$i'\"}]}' >> chats\n"
           "    printf '<s><|im_start|>user\\n%%s<|im_end|>\\n' $i >> plain\ndone\n"
           "for t in chats plain; do mkdir $t.d; cp $t $t.d/t; gguf-run imatrix f.gguf $t.i --text "
           "$t.d/t -c 64 --chunks 2\n"
           "    gguf-quantize f.gguf $t.gguf Q4_0 --calibrate $t --context 64 --chunks 16; done");
    expect_same_file("chats.i", "plain.i");
    expect_same_tensors("chats.gguf", "plain.gguf");
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, markers_are_their_tokens);
    tcase_add_loop_test(tests, records_are_the_text_that_they_render, 0, TK_COUNT(same));
    tcase_add_loop_test(tests, a_faulty_record_is_named, 0, TK_COUNT(faulty));
    tcase_add_test(tests, importance_and_calibration_read_them_too);
}
