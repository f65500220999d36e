/* What gguf-verify says of how a model chats. The peer tests hold --for against llama-server. */
#include "tests/support/advice.h"
#include "tests/support/draft.h"

#define VERIFY "gguf-verify in.gguf --json"

enum { WIDTH = 256 };

static const struct {
    const char *template, *code, *said;
    int status;
} faults[] = {
    {"{{ messages | nosuch }}", "template.no_chat", "no filter 'nosuch'", 1},
    {"{{ messages[5].content }}" CHATML, "template.no_chat", "line 1", 1},
    {"{{ 'Hello' }}<|im_end|>", "template.no_chat", "leaves the user's message out", 1},
    {"{{ raise_exception('Pictures only') }}", "template.no_chat", "Pictures only", 0},
    {"{{ 'a' | title }}" CHATML, "template.no_chat", "'title'", 0},
    {"{% for m in messages %}{{ m.content }}\n\n{% endfor %}", "template.no_stop", "may never stop",
     0},
};

START_TEST(a_template_is_judged_by_what_it_renders)
{
    draft_chat_model(faults[_i].template, "in.gguf");
    expect_diagnosis(run(faults[_i].status, VERIFY), faults[_i].code, faults[_i].said);
}
END_TEST

/* Granite has a marker after the role, and gpt-oss one after its thinking. */
START_TEST(a_marker_within_a_turn_does_not_end_it)
{
    draft_chat_model(CHATML, "in.gguf");
    run(0,
        "gguf-edit in.gguf out.gguf --set 'tokenizer.chat_template={%% for m in messages "
        "%%}<|im_start|>{{ m.role }}%s{{ m.content }}<|im_end|>{%% endfor %%}' "
        "--set 'tokenizer.ggml.tokens[297]=<|return|>' --set 'tokenizer.ggml.tokens[298]=<|call|>' "
        "--set 'tokenizer.ggml.tokens[299]=%s' --set 'tokenizer.ggml.token_type[299]=i32:3'",
        _i ? "<|end|>" : "<|end_of_role|>", _i ? "<|end|>" : "<|end_of_role|>");
    run(0, "gguf-verify out.gguf --strict && gguf-quantize out.gguf o.gguf --for ollama && grep "
           "'stop.*im_end' o.gguf.Modelfile");
    run(1, "grep 'stop.*<|end' o.gguf.Modelfile");
}
END_TEST

static const struct {
    const char *use, *said;
    bool is_old_only;
} lacking[] = {
    {"{{ 'a b' | wordwrap }}", "line 1 uses the filter 'wordwrap'"},
    {"{{ messages | groupby('role') }}", "the filter 'groupby'"},
    {"{{ '1'.zfill(3) }}", "the method 'zfill'"},
    {"{{ 'ab' | first }}", "the filter 'first' on a string"},
    {"{% if false %}{{ 7 // 2 }}{% endif %}", "the operator '//'"},
    {"{{ '{}'.format(1) }}", "the method 'format'", true},
};

START_TEST(what_a_runtime_s_engine_lacks_fails_for_it)
{
    draft_chat_model(text("%s%s", lacking[_i].use, CHATML), "in.gguf");
    run(0, VERIFY);
    expect_text(text_of(expect_finding(run(1, VERIFY " --for llama.cpp@b9222"), "runtime.refuses"),
                        "message"),
                lacking[_i].said);
    run(!lacking[_i].is_old_only, VERIFY " --for llama.cpp");
}
END_TEST

START_TEST(a_branch_that_is_not_taken_is_harmless)
{
    draft_chat_model("{{ 'a' | wordwrap if false }}" CHATML, "in.gguf");
    run(0, VERIFY " --for llama.cpp --strict");
    draft_chat_model("{{ 'a' | wordwrap if tools }}" CHATML, "in.gguf");
    expect_diagnosis(run(0, VERIFY " --for llama.cpp"), "runtime.no_tools", "wordwrap");
}
END_TEST

static float *as_floats(draft *d, const char *name)
{
    const tk_tensor *tensor = tk_header_tensor(open_model("in.gguf")->header, name);
    const float *values = tensor_floats(tensor);
    draft_drop(d, name);
    return (float *)draft_add(d, name, TK_F32, WIDTH, tensor->dims[1], values)->bytes;
}

START_TEST(markers_that_were_never_trained_are_named)
{
    draft *d = draft_chat_model(CHATML, "in.gguf");
    run(0, VERIFY " --strict");
    float *rows = as_floats(d, "token_embd.weight");
    for (size_t i = 0; i < WIDTH; i++) {
        rows[TURN_START * WIDTH + i] *= 1e-6F;
        rows[TURN_END * WIDTH + i] = rows[2 * WIDTH + i] * (1 + 0.01F * random_gaussian());
    }
    draft_save(d, "in.gguf");
    expect_diagnosis(run(0, VERIFY), "template.untrained", "uses <|im_start|>, <|im_end|>,");
}
END_TEST

START_TEST(a_default_pre_tokenizer_and_an_empty_projector_are_found)
{
    run(0, "gguf-edit packs/llama-TQ2_0.gguf in.gguf --set tokenizer.ggml.model=gpt2 --set "
           "'tokenizer.ggml.tokens[13]=Ċ' --set 'tokenizer.ggml.merges=string[]:[]' --set "
           "tokenizer.ggml.pre=default");
    expect_diagnosis(run(0, VERIFY), "tokenizer.no_pretokenizer", "is 'default'");
    draft_save(draft_new("clip"), "in.gguf");
    expect_diagnosis(run(1, VERIFY), "model.tensor_missing", "no tensors");
}
END_TEST

START_TEST(against_goes_by_the_prompts)
{
    draft_chat_model(CHATML, "source.gguf");
    draft_chat_model("{# reworded #}" CHATML, "in.gguf");
    expect_finding(run(0, VERIFY " --against source.gguf --strict"), "against.reworded");

    draft *d = draft_chat_model("{{ 'Tools!' if tools }}" CHATML, "in.gguf");
    expect_diagnosis(run(1, VERIFY " --against source.gguf"), "against.chat",
                     "For tools this one gives \"Tools!<|im");
    draft_unset(d, "tokenizer.chat_template");
    draft_save(d, "in.gguf");
    follow_advice(
        expect_diagnosis(run(1, VERIFY " --against source.gguf"), "against.chat", "lost it"),
        "out.gguf");
    run(0, "gguf-verify out.gguf --against source.gguf --strict");

    run(0, "gguf-edit source.gguf in.gguf -f --set tokenizer.ggml.add_bos_token=bool:false");
    expect_text(
        text_of(expect_finding(run(1, VERIFY " --against source.gguf"), "against.chat"), "message"),
        "number 1 is 300");
}
END_TEST

/* Whatever the model is given, its likeliest token is then `id`. */
static outcome ask_one_that_says(uint32_t id)
{
    draft *d = draft_chat_model(CHATML, "in.gguf");
    float *head = as_floats(d, "output.weight"), *rows = as_floats(d, "token_embd.weight");
    size_t count = draft_find(d, "output.weight")->dims[1];
    for (size_t row = 0; row < count; row++) {
        rows[row * WIDTH] = 1000;
        head[row * WIDTH] = row == id ? 10 : 0;
    }
    draft_save(d, "in.gguf");
    return run(1, VERIFY " --run");
}

START_TEST(a_run_asks_a_question)
{
    const json_t *chat = json_object_get(ask_one_that_says(TURN_END).json, "chat");
    ck_assert(json_is_true(json_object_get(chat, "ended")));
    ck_assert_str_eq(text_of(chat, "answer"), "");

    outcome endless = ask_one_that_says(TURN_START);
    ck_assert(json_is_false(json_object_get(json_object_get(endless.json, "chat"), "ended")));
    expect_text(text_of(expect_finding(endless, "run.endless"), "fix"), "eos_token_id=u32:300");
    ck_assert_ptr_null(
        json_object_get(run(1, "gguf-verify packs/llama-TQ2_0.gguf --run --json").json, "chat"));
}
END_TEST

START_TEST(a_rotation_can_be_required_or_forbidden)
{
    run(0, "cp packs/qwen35-PQ2_0.gguf in.gguf; " VERIFY " --require rotation");
    follow_advice(
        expect_diagnosis(run(1, VERIFY " --require no-rotation"), "require.no_rotation", "Unfold"),
        "out.gguf");
    run(0, "gguf-verify out.gguf --require no-rotation");
    run(0, "gguf-edit packs/qwen35-PQ2_0.gguf in.gguf -f --remove 'prism.hadamard.*' "
           "--allow-errors -q; " VERIFY);
    expect_diagnosis(run(1, VERIFY " --require rotation"), "require.rotation", "--hadamard-from");
    run(2, VERIFY " --require rotated");
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, a_marker_within_a_turn_does_not_end_it, 0, 2);
    tcase_add_loop_test(tests, a_template_is_judged_by_what_it_renders, 0, TK_COUNT(faults));
    tcase_add_loop_test(tests, what_a_runtime_s_engine_lacks_fails_for_it, 0, TK_COUNT(lacking));
    tcase_add_test(tests, a_branch_that_is_not_taken_is_harmless);
    tcase_add_test(tests, markers_that_were_never_trained_are_named);
    tcase_add_test(tests, a_default_pre_tokenizer_and_an_empty_projector_are_found);
    tcase_add_test(tests, against_goes_by_the_prompts);
    tcase_add_test(tests, a_run_asks_a_question);
    tcase_add_test(tests, a_rotation_can_be_required_or_forbidden);
}
