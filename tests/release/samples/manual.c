/* Uses every function and header that library.md, kernels.md and run.md of 0.2.0 show. The first
 * two functions hold the snippets of those pages, word for word.
 *
 * Run it in a folder where pack.gguf is a folded ternary model. It prints a line for each job. */
#include <ternkit/convert/plan.h>
#include <ternkit/core/report.h>
#include <ternkit/gguf/header.h>
#include <ternkit/gguf/model.h>
#include <ternkit/gguf/value.h>
#include <ternkit/hadamard/plain.h>
#include <ternkit/quant/matmul.h>
#include <ternkit/ternkit.h>
#include <ternkit/verify/check.h>
#include <ternkit/verify/run/run.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define WEIGHT "blk.0.ffn_up.weight"

enum { ROOM = 4096 }; /* for a row or a column of the weight */

static bool snippet_of_library_md(void)
{
    tk_report *report = tk_report_new();
    tk_model *model = tk_model_open("pack.gguf", NULL, report);
    tk_plan *plan = model ? tk_plan_new(model, report) : NULL;
    bool ok = plan && tk_plan_quantize(plan, &(tk_quantize_options){.type = TK_Q2_0}, report) &&
              tk_plan_run(plan, "out.gguf", NULL, NULL, report);

    for (size_t i = 0; i < tk_report_size(report); i++)
        puts(tk_report_at(report, i)->message);
    tk_plan_free(plan);
    tk_model_close(model);
    tk_report_free(report);
    return ok;
}

static bool snippet_of_kernels_md(const tk_tensor *tensor, const void *bytes, const float *inputs,
                                  size_t tokens, float *outputs, tk_report *report)
{
    tk_matrix w = tk_matrix_of(tensor, bytes); /* the tensor's stored bytes, mapped or read */
    tk_batch batch = {inputs, w.width, tokens, {1, 1}};

    tk_activations *x = tk_activations_new(TK_PRECISION_FAST, report);
    bool ok = x && tk_activations_set(x, w.type, &batch, NULL, report) &&
              tk_matmul(&w, x, outputs, NULL, report); /* w.rows floats per token */
    tk_activations_free(x);
    return ok;
}

static bool multiply_floats(const tk_matrix *w, const float *input, tk_report *report)
{
    float slice[ROOM], experts[ROOM];
    const int32_t expert = 0;
    tk_activations *x = tk_activations_new(TK_PRECISION_FLOAT, report);
    bool ok =
        x &&
        tk_activations_set(x, w->type, &(tk_batch){input, w->width, 1, {1, 1}}, NULL, report) &&
        tk_matmul_slice(w, x, slice, w->rows, report) &&
        tk_matmul_experts(w, x, &expert, 1, experts, NULL, report);
    if (ok)
        printf("slice %.4f, experts %.4f\n", slice[0], experts[0]);
    tk_activations_free(x);
    return ok;
}

/* Finds the plain matrix's first weight by reading it, and by each kind of product. */
static bool read_and_multiply(const tk_model *model, tk_report *report)
{
    float row[ROOM], input[ROOM] = {1}, output[ROOM];
    const tk_tensor *tensor = tk_header_tensor(model->header, WEIGHT);
    const char *file = tk_file_map(model->shards[0].file, report);
    tk_rotation *rotation = tk_rotation_read(model->header, report);
    tk_reader *reader = tk_reader_new(report);
    bool ok = tensor && file && rotation && reader &&
              tk_read_plain_rows(reader, rotation, tensor, 0, 1, row, report);
    if (ok) {
        tk_basis basis = tk_rotation_basis(rotation, tensor);
        tk_fold_rows(&basis, input, 1, output);
        tk_matrix w = tk_matrix_of(tensor, file + tensor->position);
        ok = multiply_floats(&w, input, report) &&
             snippet_of_kernels_md(tensor, w.data, input, 1, output, report);
    }
    if (ok)
        printf("read %.4f, matmul %.4f\n", row[0], output[0]);
    tk_reader_free(reader);
    tk_rotation_free(rotation);
    return ok;
}

static bool note_progress(void *called, const char *stage, uint64_t done, uint64_t total)
{
    *(bool *)called |= stage && done <= total;
    return true;
}

static bool check_and_run(const tk_model *model, tk_report *report)
{
    static const uint32_t tokens[] = {1, 2, 3};
    uint64_t layers;
    bool called = false;
    tk_work work = {.threads = 1, .progress = note_progress, .user = &called};
    if (!tk_check_model(model, report) || !tk_check_weights(model, &work, report) ||
        !tk_value_uint(tk_header_get(model->header, "qwen35.block_count"), &layers))
        return false;
    tk_run_result *result =
        tk_run(model, &(tk_run_options){.tokens = tokens, .token_count = 3}, NULL, report);
    if (!result)
        return false;
    printf("ran %zu tokens through %d layers, of a vocabulary of %zu\n", result->token_count,
           (int)layers, result->vocabulary);
    tk_run_result_free(result);
    return called;
}

/* Every planner in one plan. The weight is dropped and grafted back, so it ends up last. */
static bool use_each_planner(const tk_model *model, tk_report *report)
{
    tk_pattern *pattern = tk_pattern_new(WEIGHT, report);
    tk_selection weight = {(const tk_pattern *[]){pattern}, 1};
    tk_layout_choice layouts = {0};
    tk_plan *plan = pattern ? tk_plan_new(model, report) : NULL;
    bool ok = plan && tk_plan_drop(plan, weight, report) &&
              tk_plan_graft(plan, &(tk_graft_options){.donor = model}, report) &&
              tk_plan_unfold(plan, report) &&
              tk_plan_fold(plan, &(tk_fold_options){.like = model}, report) &&
              tk_plan_quantize(plan, &(tk_quantize_options){.type = TK_Q8_0}, report) &&
              tk_layout_choice_parse("4x8", &layouts, report) &&
              tk_plan_repack(plan, &layouts, report) &&
              tk_plan_split(plan, &(tk_split_options){.most_tensors = 20}, report) &&
              tk_plan_run(plan, "set.gguf", &(tk_write_options){.strict = false}, NULL, report);
    tk_plan_free(plan);
    tk_pattern_free(pattern);

    tk_model *set = ok ? tk_model_open("set-00001-of-00002.gguf", NULL, report) : NULL;
    ok = set && tk_model_check_data(set, report);
    if (ok)
        printf("%zu shards, ending in %s\n", set->shard_count,
               set->header->tensors[set->header->tensor_count - 1].name);
    tk_model_close(set);
    return ok;
}

int main(void)
{
    tk_report *report = tk_report_new();
    if (!report)
        return EXIT_FAILURE;
    tk_model *model = tk_model_open("pack.gguf", NULL, report);
    bool ok = strcmp(tk_version(), TK_VERSION) == 0 && snippet_of_library_md() && model &&
              tk_model_check_data(model, report) && read_and_multiply(model, report) &&
              check_and_run(model, report) && use_each_planner(model, report);
    for (size_t i = 0; !ok && i < tk_report_size(report); i++) {
        const tk_finding *finding = tk_report_at(report, i);
        fprintf(stderr, "%s\n%s\n", finding->message, finding->fix ? finding->fix : "");
    }
    tk_model_close(model);
    tk_report_free(report);
    return ok ? EXIT_SUCCESS : EXIT_FAILURE;
}
