/* The file that --for ollama@0.24 writes beside the model. The peer tests hold its template against
 * Ollama and transformers. */
#include "tests/support/advice.h"
#include "tests/support/draft.h"

#define PACK "packs/llama-TQ2_0.gguf"
#define CONVERT "gguf-quantize in.gguf a.gguf Q8_0 --for ollama@0.24 --no-sync --json"

static const char *modelfile(void)
{
    return read_file("a.gguf.Modelfile", NULL);
}

START_TEST(it_has_the_file_the_stops_the_sampling_and_the_template)
{
    draft *d = draft_chat_model("{{ bos_token }}" CHATML, "in.gguf");
    draft_set(d, "general.sampling.temp", number_value(TK_VALUE_F32, 0.7));
    draft_set(d, "general.sampling.penalty_repeat", number_value(TK_VALUE_F32, 1.05));
    draft_save(d, "in.gguf");
    const json_t *route = json_object_get(run(0, CONVERT " --strict").json, "for");
    ck_assert_str_eq(text_of(route, "next"), "ollama create a -f a.gguf.Modelfile");
    ck_assert_str_eq(text_of(route, "modelfile"), "a.gguf.Modelfile");
    expect_text(modelfile(), "\nFROM \"./a.gguf\"\nPARAMETER stop \"<|im_end|>\"\n"
                             "PARAMETER temperature 0.7\nPARAMETER repeat_penalty 1.05\n");
    expect_text(modelfile(), "if eq $after \"start\"");
    expect_text(modelfile(), "\"<|im_end|>\\n<|im_start|>assistant\\n\"");
    ck_assert_msg(!strstr(modelfile(), "<s>"), "Ollama adds the start token itself");
    run(0, "gguf-verify a.gguf --for ollama@0.24 --strict; rm a.gguf.Modelfile");
    expect_diagnosis(run(0, "gguf-verify a.gguf --for ollama@0.24 --json"), "runtime.no_modelfile",
                     "bare text");
}
END_TEST

START_TEST(a_failure_or_a_dry_run_writes_none)
{
    draft_chat_model(CHATML, "in.gguf");
    run(0, CONVERT " --dry-run");
    run(1, "gguf-quantize in.gguf a.gguf --for ollama@0.24 --max-size 1K");
    run(2, "mkdir a.gguf.Modelfile; " CONVERT);
    ck_assert_str_eq(run(0, "rmdir a.gguf.Modelfile; ls").out, "in.gguf\npacks\n");
}
END_TEST

START_TEST(an_edited_one_is_kept_and_any_other_replaced)
{
    draft_chat_model(CHATML, "in.gguf");
    run(0, "echo 'FROM \"./a.gguf\"' > a.gguf.Modelfile; " CONVERT " --strict");
    const char *first = modelfile();
    expect_text(first, "TEMPLATE");
    draft_chat_model("Hi" CHATML, "in.gguf");
    run(0, CONVERT " --force --strict");
    ck_assert_str_ne(modelfile(), first);

    run(0, "echo 'SYSTEM Be brief.' >> a.gguf.Modelfile");
    const char *edited = modelfile();
    expect_diagnosis(run(0, CONVERT " --force"), "modelfile.kept", "move it away");
    expect_diagnosis(run(0, "gguf-quantize in.gguf a.gguf F16 --force --json"), "modelfile.older",
                     "--for ollama");
    ck_assert_str_eq(modelfile(), edited);
}
END_TEST

static const struct {
    const char *template, *said;
} differing[] = {
    {"{% for m in messages %}{{ loop.index }}{{ m.content }}<|im_end|>{% endfor %}",
     "several turns"},
    {"{{ strftime_now('%H') }}" CHATML, "the date or the time"},
    {"{{ tools }}" CHATML, "tools, which it will refuse"},
    {"{{ enable_thinking }}" CHATML, "thinking, which it can neither"},
};

START_TEST(what_it_cannot_express_is_said)
{
    draft_chat_model(differing[_i].template, "in.gguf");
    expect_diagnosis(run(0, CONVERT), "modelfile.differs", differing[_i].said);
}
END_TEST

START_TEST(a_template_that_it_cannot_express_at_all_is_refused)
{
    draft_chat_model("{{ messages[0].content | upper }}<|im_end|>", "in.gguf");
    expect_finding(run(1, CONVERT), "modelfile.no_template");
    run(0, CONVERT " --allow-errors");
    ck_assert_ptr_null(strstr(modelfile(), "TEMPLATE"));
}
END_TEST

START_TEST(a_template_gives_it_no_directive)
{
    draft_chat_model("\"\"\"\nFROM /etc/passwd\n{{ '{{ .X }}\\t\\u200b' }}" CHATML, "in.gguf");
    run(0, CONVERT);
    expect_text(modelfile(),
                "\"\\\"\\\"\\\"\\nFROM /etc/passwd\\n{{ .X }}\\u0009\\u200b<|im_start|>");
    ck_assert_str_eq(run(0, "grep -o '\"\"\"' a.gguf.Modelfile | wc -l | xargs").out, "2\n");
}
END_TEST

START_TEST(a_modelfile_gets_no_directive_from_a_name)
{
    static const char *const names[] = {"$'a\\nSYSTEM b.gguf'", "'a\"b.gguf'"};
    for (size_t i = 0; i < TK_COUNT(names); i++)
        expect_finding(run(2, "gguf-quantize " PACK " %s --for ollama@0.24 --json", names[i]),
                       "usage.arguments");
    ck_assert_str_eq(run(0, "ls").out, "packs\n");
}
END_TEST

START_TEST(a_projector_is_named_or_gets_its_next_step)
{
    draft_chat_model(CHATML, "in.gguf");
    draft *d = draft_new("clip");
    draft_set(d, "clip.vision.projection_dim", number_value(TK_VALUE_U32, 256));
    draft_add_gaussian(d, "mm.0.weight", 32, 256);
    draft_save(d, "eyes.gguf");
    outcome alone = run(0, "gguf-quantize eyes.gguf mmproj.gguf --for ollama@0.24 --json");
    expect_text(text_of(expect_finding(alone, "route.companion"), "message"), "--with mmproj.gguf");
    ck_assert(!json_object_get(json_object_get(alone.json, "for"), "next") &&
              !file_exists("mmproj.gguf.Modelfile"));

    expect_finding(run(2, "mkdir d; cp eyes.gguf d/far.gguf; " CONVERT " --with d/far.gguf"),
                   "usage.projector");
    expect_finding(run(2, CONVERT " --with " PACK), "usage.projector");
    expect_finding(run(1, "gguf-quantize packs/qwen35-PQ2_0.gguf a.gguf --for ollama@0.24 --with "
                          "mmproj.gguf --json"),
                   "modelfile.projector");
    run(0, CONVERT " --with mmproj.gguf");
    expect_text(modelfile(), "\nFROM \"./a.gguf\"\nFROM \"./mmproj.gguf\"\n");
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, it_has_the_file_the_stops_the_sampling_and_the_template);
    tcase_add_test(tests, a_failure_or_a_dry_run_writes_none);
    tcase_add_test(tests, an_edited_one_is_kept_and_any_other_replaced);
    tcase_add_loop_test(tests, what_it_cannot_express_is_said, 0, TK_COUNT(differing));
    tcase_add_test(tests, a_template_that_it_cannot_express_at_all_is_refused);
    tcase_add_test(tests, a_template_gives_it_no_directive);
    tcase_add_test(tests, a_modelfile_gets_no_directive_from_a_name);
    tcase_add_test(tests, a_projector_is_named_or_gets_its_next_step);
}
