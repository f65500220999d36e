/* The conventions that docs/library.md promises to a caller. */
#include "tests/support/draft.h"

#include "convert/edit/edit.h"
#include "convert/export/export.h"
#include "convert/route/route.h"
#include "core/io/output.h"
#include "core/report/report.h"
#include "gguf/provider.h"
#include "ternkit/ternkit.h"
#include "verify/against/against.h"
#include "verify/check.h"
#include "verify/diff/diff.h"
#include "verify/kernels/kernels.h"

#include <unistd.h>

#define FOLDED "packs/qwen35-PQ2_0.gguf"
#define PLAIN "packs/qwen35-unfolded-F32.gguf"

typedef struct nesting {
    const tk_model *model;
    tk_work *inner;
    int started, inner_calls;
} nesting;

static bool count_call(void *user, const char *stage, uint64_t done, uint64_t total)
{
    (void)stage;
    ((nesting *)user)->inner_calls++;
    return done <= total;
}

static bool check_again(void *user, const char *stage, uint64_t done, uint64_t total)
{
    (void)stage, (void)done, (void)total;
    nesting *n = user;
    return n->started++ > 2 || tk_check_weights(n->model, n->inner, NULL);
}

START_TEST(a_progress_callback_may_call_the_library)
{
    alarm(60);
    nesting n = {open_model(PLAIN)};
    tk_work outer = {2, check_again, &n}, inner = {2, count_call, &n};
    n.inner = _i ? &outer : &inner;
    expect_ok(tk_check_weights(n.model, &outer, report));
    ck_assert_int_gt(n.started, 3);
    ck_assert_int_eq(n.inner_calls > 0, !_i);
}
END_TEST

START_TEST(zeros_are_the_default_tolerance)
{
    run(0, "gguf-quantize " PLAIN " near.gguf F16");
    const tk_model *near = open_model("near.gguf"), *exact = open_model(PLAIN);
    tk_mismatch results[DRAFT_ROOM];
    expect_ok(tk_compare_models(near, exact, &(tk_compare_options){0}, results, NULL, report));
    ck_assert_uint_eq(tk_report_size(report), 0);
    expect_ok(tk_compare_models(near, exact, &(tk_compare_options){.has_tolerance = true}, results,
                                NULL, report));
    ck_assert_uint_gt(tk_report_count(report, TK_ERROR), 0);
    run(1, "gguf-verify near.gguf --against " PLAIN " --tolerance 0");
}
END_TEST

static bool convert_strictly(const char *path, tk_quantize_options options, tk_report *to)
{
    tk_plan *plan = tk_plan_new(open_model(path), to);
    bool ok = tk_plan_quantize(plan, &options, to) &&
              tk_plan_run(plan, "out.gguf", &(tk_write_options){.strict = true}, NULL, to);
    tk_plan_free(plan);
    ck_assert(file_exists("out.gguf") == ok);
    return ok;
}

START_TEST(strict_mode_counts_the_warnings_of_its_own_plan)
{
    tk_report *to = _i ? report : NULL;
    /* The first warning comes from the run, and the second from a planner. */
    ck_assert(!convert_strictly(FOLDED, (tk_quantize_options){TK_Q2_0}, to));
    ck_assert(!convert_strictly("packs/qwen35-tied-PTQ1_0.gguf",
                                (tk_quantize_options){TK_PQ2_0, .output_type = TK_F16}, to));
    ck_assert_uint_eq(tk_report_count(report, TK_WARNING), _i ? 2 : 0);
    ck_assert(convert_strictly(FOLDED, (tk_quantize_options){TK_PTQ1_0}, to));

    tk_export *job = tk_export_new(open_model(FOLDED), &(tk_export_options){0}, to);
    ck_assert(tk_export_run(job, "out.safetensors", &(tk_write_options){.strict = true}, NULL, to));
    tk_export_free(job);
}
END_TEST

/* The rotation is faulty in the second round, where checks consult the report. */
START_TEST(the_report_may_be_null)
{
    draft *d = draft_from(FOLDED);
    if (_i)
        draft_unset(d, "prism.hadamard.block_size");
    draft_save(d, "in.gguf");
    const tk_model *model = open_model("in.gguf");
    tk_kernel_table table;
    tk_mismatch results[DRAFT_ROOM];
    size_t count;
    ck_assert(tk_check_kernels(model, &table, NULL, NULL) && table.count > 0);
    ck_assert(tk_check_model(model, NULL) == !_i && tk_check_weights(model, NULL, NULL));
    ck_assert(tk_compare_models(model, model, &(tk_compare_options){0}, results, NULL, NULL));
    ck_assert(tk_write_vectors(model, "v", &(tk_vector_options){true}, &count, NULL, NULL) == !_i);
    ck_assert(tk_find_route(model, &tk_runtimes[0], &(tk_route){0}, NULL));
    tk_run_result *result = tk_run(model, NULL, NULL, NULL);
    tk_diff *diff = tk_diff_models(model, model, NULL, NULL);
    tk_plan *plan = tk_plan_new(model, NULL);
    ck_assert(result && diff && tk_plan_vet(plan, false, NULL));
    ck_assert(tk_plan_unfold(plan, NULL) == !_i && !tk_model_open("absent", NULL, NULL));
    tk_plan_free(plan);
    tk_diff_free(diff);
    tk_run_result_free(result);
}
END_TEST

START_TEST(a_caller_is_told_of_no_flag)
{
    write_file("taken", "", 0);
    ck_assert(!tk_output_check("taken", 0, &(tk_output_options){0}, report));
    ck_assert_str_eq(tk_report_at(report, 0)->message, "taken exists already.");
    ck_assert_str_eq(tk_report_at(report, 0)->cure,
                     "Choose another name, or give --force to replace it.");
    expect_text(run(2, "gguf-edit " FOLDED " taken").err, "already. Choose another name, or give");
}
END_TEST

START_TEST(a_name_cannot_start_a_cure)
{
    tk_error(report, "usage.plan", tk_nowhere(), "%s is odd." TK_CURE "Rename %s.", "a" TK_CURE "b",
             "it");
    tk_error(report, "usage.plan", tk_nowhere(), "%s is odd.", "a" TK_CURE "b");
    for (size_t i = 0; i < 2; i++)
        ck_assert_str_eq(tk_report_at(report, i)->message, "a" TK_CURE "b is odd.");
    ck_assert_str_eq(tk_report_at(report, 0)->cure, "Rename it.");
    ck_assert_ptr_null(tk_report_at(report, 1)->cure);
}
END_TEST

/* Gives a tensor's rows from the last to the first. */
static bool read_backwards(const tk_tensor *tensor, uint64_t start, void *bytes, size_t size,
                           tk_report *to)
{
    uint64_t row = tk_type_size(tensor->type, tensor->dims[0]);
    for (uint64_t at = start, step; at < start + size; at += step) {
        step = tk_min(row - at % row, start + size - at);
        uint64_t from = tensor->position + tensor->size - (at / row + 1) * row + at % row;
        if (!tk_file_read(tensor->file, from, (char *)bytes + (at - start), step, to))
            return false;
    }
    return true;
}

START_TEST(a_provider_is_behind_every_reader)
{
    static const tk_provider backwards = {read_backwards};
    draft *d = draft_from(FOLDED);
    draft_tensor *t = draft_find(d, "blk.0.ffn_up.weight");
    size_t row = t->size / t->dims[1];
    uint8_t *reversed = allocate(t->size, 1);
    for (size_t r = 0; r < t->dims[1]; r++)
        memcpy(reversed + r * row, t->bytes + t->size - (r + 1) * row, row);
    t->bytes = reversed;
    draft_save(d, "in.gguf");
    tk_model *model = open_model("in.gguf");
    model->header->tensors[t - d->tensors].provider = &backwards;

    tk_plan *plan = tk_plan_new(model, report);
    expect_ok(tk_plan_quantize(plan, &(tk_quantize_options){_i ? TK_PTQ1_0 : TK_UNKNOWN}, report) &&
              tk_plan_run(plan, "out.gguf", NULL, NULL, report));
    tk_plan_free(plan);
    expect_same_file("out.gguf", _i ? "packs/qwen35-PTQ1_0.gguf" : FOLDED);

    const uint32_t ids[] = {1, 2, 3};
    tk_run_result *result = tk_run(
        model, &(tk_run_options){.tokens = ids, .token_count = 3, .reference = open_model(FOLDED)},
        NULL, report);
    ck_assert_double_eq(result->divergence, 0);
    tk_run_result_free(result);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, a_progress_callback_may_call_the_library, 0, 2);
    tcase_add_test(tests, zeros_are_the_default_tolerance);
    tcase_add_loop_test(tests, strict_mode_counts_the_warnings_of_its_own_plan, 0, 2);
    tcase_add_loop_test(tests, the_report_may_be_null, 0, 2);
    tcase_add_test(tests, a_caller_is_told_of_no_flag);
    tcase_add_test(tests, a_name_cannot_start_a_cure);
    tcase_add_loop_test(tests, a_provider_is_behind_every_reader, 0, 2);
}
