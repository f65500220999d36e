/* Planners compose: every ordered pair in one plan, against the same two jobs one after the other.
 */
#include "tests/support/draft.h"

#include "convert/edit/assign.h"
#include "convert/edit/edit.h"
#include "convert/quantize/quantize.h"
#include "convert/repack/repack.h"
#include "ternkit/convert/fold.h"
#include "ternkit/ternkit.h"
#include "verify/check.h"
#include "verify/diff/diff.h"

#include <math.h>

#define FOLDED "packs/qwen35-PQ2_0.gguf"
#define PLAIN "packs/qwen35-unfolded-F32.gguf"

static tk_selection matching(const char *glob)
{
    static tk_pattern *patterns[4096]; /* here, so that they are not taken for leaks */
    static size_t count;
    patterns[count] = tk_pattern_new(glob, report);
    return (tk_selection){(const tk_pattern *const *)&patterns[count++], 1};
}

static bool quantize(tk_plan *plan, tk_quantize_options options)
{
    return tk_plan_quantize(plan, &options, report);
}

static bool unfold(tk_plan *plan)
{
    return tk_plan_unfold(plan, report) &&
           quantize(plan, (tk_quantize_options){TK_F32, .spare_plain = true});
}

static bool fold(tk_plan *plan)
{
    return tk_plan_fold(plan, &(tk_fold_options){64, 7}, report) &&
           quantize(plan, (tk_quantize_options){TK_F32, .spare_plain = true});
}

static bool to_q2_0(tk_plan *plan)
{
    return quantize(plan, (tk_quantize_options){TK_Q2_0});
}

static bool to_q8_0(tk_plan *plan)
{
    return quantize(plan, (tk_quantize_options){TK_Q8_0});
}

static bool fit(tk_plan *plan)
{
    return quantize(plan, (tk_quantize_options){TK_PQ2_0, TK_METHOD_BEST, .pure = true});
}

static bool weigh(tk_plan *plan)
{
    return quantize(plan, (tk_quantize_options){TK_PQ2_0, TK_METHOD_BEST, .pure = true,
                                                .imatrix = "imatrix.gguf"});
}

static bool graft(tk_plan *plan, const char *donor, const char *glob)
{
    return tk_plan_graft(plan, &(tk_graft_options){open_model(donor), matching(glob), TK_F32},
                         report);
}

static bool graft_alike(tk_plan *plan)
{
    return graft(plan, "packs/qwen35-PTQ1_0.gguf", "blk.0.ffn_up");
}

static bool graft_unlike(tk_plan *plan)
{
    return graft(plan, "other.gguf", "blk.0.ffn_gate");
}

static bool graft_new(tk_plan *plan)
{
    return tk_plan_graft(plan, &(tk_graft_options){open_model("extra.gguf")}, report);
}

static bool drop_new(tk_plan *plan)
{
    return tk_plan_drop(plan, matching("extra"), report);
}

static bool drop_layer(tk_plan *plan)
{
    return tk_plan_drop(plan, matching("blk.1"), report);
}

static bool drop_head(tk_plan *plan)
{
    return tk_plan_drop(plan, matching("output.weight"), report);
}

static bool repack(tk_plan *plan)
{
    tk_layout_choice choice;
    return tk_layout_choice_parse("8x4", &choice, report) && tk_plan_repack(plan, &choice, report);
}

static bool declare(tk_plan *plan)
{
    return tk_plan_declare_like(plan, open_model(FOLDED), report);
}

static bool assign(tk_plan *plan)
{
    return tk_header_assign(plan->keys, "general.name=edited", report);
}

static bool split(tk_plan *plan)
{
    return tk_plan_split(plan, &(tk_split_options){.most_tensors = 12}, report);
}

typedef struct job {
    const char *name;
    bool (*plan)(tk_plan *plan);
} job;

static const job jobs[] = {
    {"unfold", unfold},
    {"fold", fold},
    {"to Q2_0", to_q2_0},
    {"to Q8_0", to_q8_0},
    {"fit", fit},
    {"weigh", weigh},
    {"graft alike", graft_alike},
    {"graft unlike", graft_unlike},
    {"graft new", graft_new},
    {"drop new", drop_new},
    {"drop a layer", drop_layer},
    {"drop the head", drop_head},
    {"repack", repack},
    {"declare", declare},
    {"assign", assign},
    {"split", split},
};

typedef struct result {
    const tk_model *model; /* NULL if it was refused */
    double error;          /* the worst of any tensor */
    bool is_exact;
} result;

static result run_jobs(const tk_model *input, const job *first, const job *second, const char *path)
{
    tk_report_clear(report);
    tk_plan *plan = tk_plan_new(input, report);
    result r = {0};
    if (first->plan(plan) && (!second || second->plan(plan)) &&
        tk_plan_run(plan, path, &(tk_write_options){.replace = true, .no_sync = true},
                    &(tk_work){1}, report))
        r = (result){open_model(plan->paths[0]), .is_exact = tk_plan_is_exact(plan)};
    for (size_t i = 0; i < plan->step_count; i++)
        r.error = fmax(r.error, tk_relative_error(plan->steps[i].loss));
    tk_plan_free(plan);
    return r;
}

static void expect_alike(const tk_model *a, const tk_model *b, double tolerance, const char *what)
{
    tk_diff *diff = tk_diff_models(a, b, &(tk_work){1}, report);
    expect_ok(diff);
    for (const tk_key_diff *key = diff->keys; key < diff->keys + diff->key_count; key++)
        ck_assert_msg(key->is_label && strcmp(key->name, "general.file_type") != 0,
                      "%s: %s differs", what, key->name);
    for (size_t i = 0; i < diff->tensor_count; i++) {
        const tk_tensor_diff *t = &diff->tensors[i];
        ck_assert_msg(t->b == &b->header->tensors[i] && t->a && t->a->id == t->b->id,
                      "%s: %s is elsewhere, or of another type", what, t->name);
        ck_assert_msg(t->relative_error <= tolerance, "%s: %s differs by %g", what, t->name,
                      t->relative_error);
    }
    tk_diff_free(diff);
}

static void make_inputs(void)
{
    run(0, "gguf-hadamard fold " PLAIN " other.gguf --seed 3 && gguf-edit " FOLDED
           " stripped.gguf --allow-errors --remove 'prism.*'");
    draft *d = draft_new("qwen35");
    draft_add_gaussian(d, "extra.bias", 8, 1);
    draft_save(d, "extra.gguf");

    float importance[256];
    for (size_t i = 0; i < TK_COUNT(importance); i++)
        importance[i] = (float)(1 + i % 7);
    d = draft_new("none");
    draft_add(d, "blk.0.ffn_up.weight.in_sum2", TK_F32,
              tk_header_tensor(open_model(PLAIN)->header, "blk.0.ffn_up.weight")->dims[0], 1,
              importance);
    draft_save(d, "imatrix.gguf");
}

/* One plan rounds once, so it may differ from two runs by what the first of those rounded. It may
 * also fit the levels where that rounding would not, and the reverse. */
static bool compare_pair(const tk_model *input, result middle, const job *first, const job *second)
{
    const char *what =
        text("%s, %s, then %s", input->header->shell_path, first->name, second->name);
    result apart = run_jobs(middle.model, second, NULL, "apart.gguf");
    result together = run_jobs(input, first, second, "together.gguf");
    /* One plan knows what it has just folded, where a second run has only the keys to go by. */
    if (!together.model && strcmp(second->name, "declare") == 0 &&
        tk_report_find(report, "convert.wrong_basis"))
        return false;
    ck_assert_msg(!apart.model == !together.model, "%s: only %s refused: %s", what,
                  apart.model ? "one plan" : "two runs",
                  tk_report_size(report) ? tk_report_at(report, 0)->message : "");
    double tolerance = middle.is_exact ? 0
                       : middle.error < 1e-6 && apart.error < 1e-6
                           ? 2e-6
                           : 1.5 * (middle.error + apart.error);
    if (apart.model)
        expect_alike(apart.model, together.model, tolerance, what);
    return apart.model;
}

START_TEST(two_planners_do_what_two_runs_do)
{
    static const char *const inputs[] = {FOLDED, PLAIN, "stripped.gguf"};
    make_inputs();
    size_t compared = 0;
    for (size_t i = 0; i < TK_COUNT(inputs); i++) {
        const tk_model *input = open_model(inputs[i]);
        result middle = run_jobs(input, &jobs[_i], NULL, "middle.gguf");
        for (size_t second = 0; middle.model && second < TK_COUNT(jobs); second++)
            compared += compare_pair(input, middle, &jobs[_i], &jobs[second]);
    }
    ck_assert_uint_ge(compared, jobs[_i].plan == drop_new ? 0 : 10);
}
END_TEST

/* Other tests check the separate runs against the packs. This compares one plan with the known
 * answer. */
START_TEST(a_graft_is_unfolded_from_its_own_basis)
{
    make_inputs();
    tk_plan *plan = tk_plan_new(open_model(FOLDED), report);
    expect_ok(graft_alike(plan) && graft_unlike(plan) && unfold(plan) &&
              tk_plan_run(plan, "out.gguf", NULL, NULL, report));
    tk_plan_free(plan);
    run(0, "gguf-verify out.gguf --against " PLAIN " --tolerance 1e-5");
}
END_TEST

START_TEST(keys_that_belie_a_planned_rotation_stop_the_next)
{
    tk_plan *plan = tk_plan_new(open_model(FOLDED), report);
    ck_assert(unfold(plan) && declare(plan) && !unfold(plan));
    ck_assert_ptr_nonnull(tk_report_find(report, "usage.plan"));
    tk_plan_free(plan);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, two_planners_do_what_two_runs_do, 0, TK_COUNT(jobs));
    tcase_add_test(tests, a_graft_is_unfolded_from_its_own_basis);
    tcase_add_test(tests, keys_that_belie_a_planned_rotation_stop_the_next);
}
