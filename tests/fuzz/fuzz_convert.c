/* A whole verify-and-convert. The file's length picks the conversion. Whatever is written must
 * open again, with its data in order. */
#include "tests/fuzz/input.h"

#include "convert/quantize/quantize.h"
#include "convert/repack/repack.h"
#include "ternkit/convert/fold.h"
#include "ternkit/verify/run/run.h"
#include "verify/against/against.h"
#include "verify/check.h"

#include <stdlib.h>

static tk_work one_thread = {.threads = 1};

static void verify(const tk_model *model, tk_report *report)
{
    static const uint32_t tokens[] = {1, 0, 2};
    explained(tk_check_weights(model, &one_thread, report), report);
    tk_mismatch *results = calloc(model->header->tensor_count + 1, sizeof *results);
    insist(results != NULL);
    explained(tk_compare_models(model, fixed_model(), &(tk_compare_options){0}, results,
                                &one_thread, report),
              report);
    free(results);
    tk_run_options options = {.tokens = tokens, .token_count = 3};
    tk_run_result_free(tk_run(model, &options, &one_thread, report));
    options = (tk_run_options){.text = "abc d", .text_size = 5, .precise = true};
    tk_run_result_free(tk_run(model, &options, &one_thread, report));
}

static bool make_plan(tk_plan *plan, size_t choice, tk_report *report)
{
    tk_quantize_options options = {.type = (tk_type)(choice % (TK_IQ4_XS + 1)),
                                   .method = (tk_method)(choice / 16 % 4)};
    tk_layout_choice layouts;
    if (!tk_can_encode(options.type))
        options.type = TK_UNKNOWN;
    switch (choice / 64 % 4) {
    case 0:
        return tk_layout_choice_parse("4x8", &layouts, report) &&
               tk_plan_repack(plan, &layouts, report);
    case 1:
        return (tk_rotation_is_declared(plan->keys)
                    ? tk_plan_unfold(plan, report)
                    : tk_plan_fold(plan, &(tk_fold_options){0}, report)) &&
               tk_plan_quantize(plan, &options, report);
    default:
        return tk_plan_quantize(plan, &options, report);
    }
}

static void convert(const tk_model *model, size_t choice, tk_report *report)
{
    const char *path = output_path();
    tk_plan *plan = tk_plan_new(model, report);
    if (plan &&
        model->header->key_count % 4 != 0) /* or little would get past the check for damage */
        tk_plan_allow_errors(plan);
    bool ok = plan && make_plan(plan, choice, report) &&
              tk_plan_run(plan, path, &(tk_write_options){.no_sync = true}, &one_thread, report);
    tk_plan_free(plan);
    if (!explained(ok, report))
        return;
    /* Tensors of random bytes may leave id 42 ambiguous. */
    report = fresh_report();
    tk_model *written = tk_model_open(path, NULL, report);
    insist(written && (written->id42_is_ambiguous || tk_model_check_data(written, report)));
    tk_model_close(written);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    tk_report *report = fresh_report();
    tk_model *model = tk_model_open(input_file(data, size), NULL, report);
    if (!model)
        return 0;
    tk_check_model(model, report);
    if (tk_model_check_data(model, report)) {
        verify(model, fresh_report());
        convert(model, size, fresh_report());
    }
    tk_model_close(model);
    return 0;
}
