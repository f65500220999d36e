/* Texts with markers, and JSON Lines, as scoring, importance and calibration read them. */
#include "tests/support/advice.h"
#include "tests/support/draft.h"

#include "convert/calibrate/corpus.h"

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

/* With what the command prints as its file, in chunks of 32 tokens. */
static tk_corpus open_corpus(const char *command, tk_corpus_options options)
{
    draft_chat_model(CHATML, "in.gguf");
    run(0, "%s > text", command);
    tk_network *network = tk_network_read(open_model("in.gguf")->header, report);
    options.paths[options.path_count++] = "text";
    options.context = 32;
    tk_corpus corpus = {options};
    expect_ok(network && tk_corpus_open(&corpus, network, false, report));
    tk_network_free(network);
    return corpus;
}

/* The file has 30 chunks, of which 4 are held back. */
static const struct {
    bool has_own;
    size_t chunks, training_chunks, calibrated, distilled;
} deals[] = {
    {true, 100, 0, 26, 0},
    {true, 100, 50, 16, 10},
    {true, 20, 50, 10, 16},
    {false, 24, 50, 24, 2},
};

START_TEST(a_short_file_keeps_a_part_for_distilling)
{
    tk_corpus c = open_corpus("seq -s , 1000 1194",
                              (tk_corpus_options){.has_own = deals[_i].has_own,
                                                  .chunks = deals[_i].chunks,
                                                  .training_chunks = deals[_i].training_chunks});
    ck_assert_uint_eq(c.parts->cut.count, 30);
    size_t counts[2] = {0};
    for (size_t i = 0; i < c.training; i++)
        counts[i >= c.chunks.count] += c.part_of[i] == 0;
    ck_assert_uint_eq(counts[0], deals[_i].calibrated);
    ck_assert_uint_eq(counts[1], deals[_i].distilled);
    tk_arena_free(&c.arena);
}
END_TEST

static const struct {
    bool has_own;
    size_t training_chunks, chunks;
} defaults[] = {{true, 0, 128}, {true, 100, 200}, {true, 300, 512}, {false, 300, 128}};

START_TEST(a_long_distillation_gets_a_longer_calibration)
{
    tk_corpus c = open_corpus("seq 1000 9999",
                              (tk_corpus_options){.has_own = defaults[_i].has_own,
                                                  .training_chunks = defaults[_i].training_chunks});
    ck_assert_uint_eq(c.chunks.count, defaults[_i].chunks);
    tk_arena_free(&c.arena);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, markers_are_their_tokens);
    tcase_add_loop_test(tests, records_are_the_text_that_they_render, 0, TK_COUNT(same));
    tcase_add_loop_test(tests, a_faulty_record_is_named, 0, TK_COUNT(faulty));
    tcase_add_loop_test(tests, a_short_file_keeps_a_part_for_distilling, 0, TK_COUNT(deals));
    tcase_add_loop_test(tests, a_long_distillation_gets_a_longer_calibration, 0,
                        TK_COUNT(defaults));
    tcase_add_test(tests, importance_and_calibration_read_them_too);
}
