/* The keys that a writer leaves must be true of the bytes that it writes. */
#include "tests/support/advice.h"
#include "tests/support/draft.h"

#include "convert/edit/assign.h"
#include "ternkit/convert/fold.h"

#define PACK "packs/qwen35-PQ2_0.gguf"
#define PLAIN "packs/qwen35-unfolded-F32.gguf"
#define REFOLD "gguf-quantize " PLAIN " o.gguf PQ2_0 --fold --like " PACK " --override-kv "
#define KEY "prism.hadamard."

static const char *const contradictions[][2] = {
    {REFOLD KEY "block_size=int:64", "another block size"},
    {REFOLD KEY "gdn_v_grouped=bool:false", "another order of heads"},
    {REFOLD "qwen35.ssm.group_count=int:3", "another order of heads"},
    {"gguf-edit " PACK " o.gguf --graft packs/qwen35-PTQ1_0.gguf --only '*' --set " KEY
     "block_size=64",
     "another block size"},
    {"gguf-edit " PACK " o.gguf --graft " PLAIN " --only blk.0.ffn_up --append " KEY
     "weight_names=blk.0.ffn_up.weight",
     "plain, but declared as folded"},
    {"gguf-edit " PLAIN " o.gguf --hadamard-from " PACK, "plain, but declared as folded"},
    {"gguf-hadamard fold " PLAIN
     " other.gguf --seed 5 >&2; gguf-edit other.gguf o.gguf --hadamard-from " PACK,
     "other signs"},
};

START_TEST(keys_that_contradict_the_bytes_are_refused)
{
    outcome result = run(1, "%s --json", contradictions[_i][0]);
    expect_text(text_of(expect_finding(result, "convert.wrong_basis"), "message"),
                contradictions[_i][1]);
    ck_assert(!file_exists("o.gguf"));
}
END_TEST

START_TEST(a_key_that_is_true_may_be_set)
{
    run(0, REFOLD KEY "block_size=int:128 --strict && gguf-diff o.gguf " PACK);
}
END_TEST

START_TEST(a_library_caller_need_not_ask_for_the_check)
{
    tk_plan *plan = tk_plan_new(open_model(PLAIN), report);
    expect_ok(plan && tk_plan_fold(plan, &(tk_fold_options){0}, report) &&
              tk_header_assign(plan->keys, KEY "block_size=32", report));
    ck_assert(!tk_plan_run(plan, "o.gguf", &(tk_write_options){0}, &(tk_work){1}, report));
    ck_assert(tk_report_find(report, "convert.wrong_basis") && !file_exists("o.gguf"));
    tk_plan_free(plan);
}
END_TEST

START_TEST(a_donor_of_another_model_is_named)
{
    static const char *const keys[] = {"general.architecture", "tokenizer.ggml.tokens"};
    draft *d = draft_from(PLAIN);
    if (_i == 0) {
        draft_set(d, keys[_i], string_value("llama"));
    } else {
        draft_unlist(d, keys[_i], "<0x41>");
        draft_list(d, keys[_i], "other");
    }
    draft_save(d, "donor.gguf");
    outcome result =
        run(1, "gguf-edit " PLAIN " o.gguf --graft donor.gguf --only ffn_up --strict --json");
    ck_assert_str_eq(text_of(expect_finding(result, "graft.other_model"), "key"), keys[_i]);
    run(0, "gguf-edit " PACK " o.gguf --graft " PLAIN " --only ffn_up --strict");
}
END_TEST

START_TEST(a_folded_embedding_is_not_left_alone)
{
    const char *graft = "--graft " PLAIN " --only 'blk.*' --only output.weight --type F32";
    outcome result = run(1, "gguf-edit " PACK " o.gguf %s --json", graft);
    ck_assert(!strstr(result.out, "hadamard-from"));
    follow_advice(expect_diagnosis(result, "edit.embedding_alone", "plain embedding too"),
                  "out.gguf");
    run(0, "gguf-edit " PACK " o.gguf %s --only token_embd && gguf-verify o.gguf --against " PLAIN,
        graft);
}
END_TEST

START_TEST(a_count_of_no_mtp_layers_survives_a_graft_and_a_drop)
{
    draft *d = draft_new("qwen35");
    draft_add_gaussian(d, "blk.2.nextn.enorm.weight", 256, 1);
    draft_save(d, "mtp.gguf");
    run(0, "gguf-edit " PACK " in.gguf %s", _i ? "--set qwen35.nextn_predict_layers=u32:0" : "");
    run(0, "gguf-edit in.gguf with.gguf --graft mtp.gguf --allow-errors && gguf-edit with.gguf "
           "o.gguf --drop blk.2");
    ck_assert_str_eq(run(0, "gguf-inspect with.gguf --key qwen35.nextn_predict_layers").out, "1\n");
    expect_same_file("o.gguf", "in.gguf");
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, keys_that_contradict_the_bytes_are_refused, 0,
                        TK_COUNT(contradictions));
    tcase_add_test(tests, a_key_that_is_true_may_be_set);
    tcase_add_test(tests, a_library_caller_need_not_ask_for_the_check);
    tcase_add_loop_test(tests, a_donor_of_another_model_is_named, 0, 2);
    tcase_add_test(tests, a_folded_embedding_is_not_left_alone);
    tcase_add_loop_test(tests, a_count_of_no_mtp_layers_survives_a_graft_and_a_drop, 0, 2);
}
