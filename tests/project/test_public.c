/* The public header alone does the tools' jobs, to the byte, and its manual covers all of it. */
#include "tests/support/draft.h"

#include "ternkit/ternkit.h"

#define PLAIN "packs/qwen35-unfolded-F32.gguf"
#define QUERY "blk.1.attn_q.weight"

static tk_plan *new_plan(void)
{
    run(0, "seq 1000 3 4000 | tr '\\n' ' ' > text");
    tk_plan *plan = tk_plan_new(open_model(PLAIN), report);
    expect_ok(plan);
    return plan;
}

/* Runs and frees the plan. */
static void expect_as_tool(tk_plan *plan, const char *arguments)
{
    expect_ok(tk_plan_run(plan, "ours.gguf", NULL, NULL, report));
    tk_plan_free(plan);
    run(0, "gguf-quantize " PLAIN " theirs.gguf %s", arguments);
    expect_same_file("ours.gguf", "theirs.gguf");
}

START_TEST(a_mix_with_an_importance_matrix_and_a_key)
{
    tk_plan *plan = new_plan();
    run(0, "gguf-run imatrix " PLAIN " imatrix.gguf --text text -c 32 --chunks 4");
    ck_assert(!tk_plan_quantize(plan, &(tk_quantize_options){.mix = "Q4_K_X"}, report));
    ck_assert_ptr_nonnull(tk_report_find(report, "usage.type"));
    expect_ok(tk_plan_quantize(plan,
                               &(tk_quantize_options){.mix = "q3_k_m", .imatrix = "imatrix.gguf"},
                               report) &&
              tk_plan_assign(plan, "general.name=mixed", report));
    expect_as_tool(plan, "Q3_K_M --imatrix imatrix.gguf --override-kv general.name=str:mixed");
}
END_TEST

START_TEST(a_calibration)
{
    tk_plan *plan = new_plan();
    tk_calibration_options options = {"text", .chunks = 40, .context = 1};
    expect_ok(tk_plan_quantize(plan, &(tk_quantize_options){.type = TK_Q4_0}, report));
    ck_assert(!tk_plan_calibrate(plan, &options, NULL, report));
    options.context = 32;
    expect_ok(tk_plan_calibrate(plan, &options, NULL, report));
    ck_assert(!tk_plan_calibrate(plan, &options, NULL, report));
    expect_as_tool(plan, "Q4_0 --calibrate text --context 32 --chunks 40");
    ck_assert(!file_exists("ours.gguf.calibration"));
}
END_TEST

static void save_adapter(void)
{
    const tk_tensor *query = tk_header_tensor(open_model(PLAIN)->header, QUERY);
    draft *d = draft_new("");
    draft_set(d, "general.architecture", string_value("qwen35"));
    draft_set(d, "general.type", string_value("adapter"));
    draft_set(d, "adapter.type", string_value("lora"));
    draft_set(d, "adapter.lora.alpha", number_value(TK_VALUE_F32, 4));
    draft_add_gaussian(d, QUERY ".lora_a", query->dims[0], 4);
    draft_add_gaussian(d, QUERY ".lora_b", 4, query->dims[1]);
    draft_save(d, "adapter.gguf");
}

START_TEST(a_merge)
{
    save_adapter();
    tk_plan *plan = new_plan();
    ck_assert_ptr_null(tk_adapter_open(PLAIN, open_model(PLAIN), NULL, report));
    tk_model *adapter = tk_adapter_open("adapter.gguf", open_model(PLAIN), NULL, report);
    expect_ok(adapter && tk_plan_merge(plan, adapter, 0.5, report) &&
              tk_plan_quantize(plan, &(tk_quantize_options){.type = TK_Q8_0}, report));
    expect_as_tool(plan, "Q8_0 --lora adapter.gguf:0.5");

    /* The caller needs no further call to hear that the update would be lost. */
    plan = tk_plan_new(open_model("packs/qwen35-PQ2_0.gguf"), report);
    expect_ok(tk_plan_merge(plan, adapter, 1e-3, report));
    ck_assert(!tk_plan_quantize(plan, &(tk_quantize_options){.type = TK_PQ2_0}, report));
    ck_assert_ptr_nonnull(tk_report_find(report, "adapter.off_levels"));
    tk_plan_free(plan);
    tk_model_close(adapter);
}
END_TEST

START_TEST(the_two_kinds_of_export)
{
    tk_plan *plan = new_plan();
    tk_export *arrays = tk_export_new(open_model(PLAIN), &(tk_export_options){TK_NPZ}, report);
    expect_ok(tk_export_checkpoint(plan, "ours", NULL, NULL, NULL, report) && arrays &&
              tk_export_run(arrays, "ours.npz", NULL, NULL, report));
    tk_plan_free(plan);
    tk_export_free(arrays);
    plan = new_plan();
    ck_assert(tk_plan_fold(plan, &(tk_fold_options){0}, report) &&
              !tk_export_checkpoint(plan, "folded", NULL, NULL, NULL, report));
    tk_plan_free(plan);
    run(0, "set -e; gguf-export " PLAIN " theirs --format hf; diff -r ours theirs\n"
           "gguf-export " PLAIN " theirs.npz; cmp ours.npz theirs.npz");
}
END_TEST

START_TEST(a_score_against_a_reference)
{
    tk_plan_free(new_plan());
    run(0, "gguf-quantize " PLAIN " q4.gguf Q4_0");
    const json_t *tool =
        run(0, "gguf-run score q4.gguf --against " PLAIN " --text text -c 32 --chunks 3 --json")
            .json;
    tk_run_options options = {.reference = open_model(PLAIN), .context = 32, .chunks = 3};
    options.text = read_file("text", &options.text_size);
    tk_run_result *result = tk_run(open_model("q4.gguf"), &options, NULL, report);
    ck_assert_uint_eq(result->token_count, 3 * 32);
    const double ours[] = {result->perplexity, result->perplexity_error, result->divergence,
                           result->divergence_error};
    const char *const names[] = {"perplexity", "perplexity_error", "kl_divergence",
                                 "kl_divergence_error"};
    for (size_t i = 0; i < TK_COUNT(ours); i++)
        ck_assert_double_eq_tol(ours[i] / number_of(tool, names[i]), 1, 1e-6);
    tk_run_result_free(result);
}
END_TEST

START_TEST(the_manual_names_every_public_function)
{
    const char *missing =
        run(0, "cd '" SOURCE_DIR "'; grep -rhoE '^[a-z].*[ *]tk_[a-z_]+\\(' include | grep -oE "
               "'tk_[a-z_]+\\($' | tr -d '(' | while read -r name; do grep -qw "
               "\"$name\" docs/library.md || echo \"$name\"; done")
            .out;
    ck_assert_str_eq(missing, "");
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, a_mix_with_an_importance_matrix_and_a_key);
    tcase_add_test(tests, a_calibration);
    tcase_add_test(tests, a_merge);
    tcase_add_test(tests, the_two_kinds_of_export);
    tcase_add_test(tests, a_score_against_a_reference);
    tcase_add_test(tests, the_manual_names_every_public_function);
}
