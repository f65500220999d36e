/* Any bytes as an importance matrix for the model that $FUZZ_MODEL names, or as a sensitivity. */
#include "tests/fuzz/input.h"

#include "convert/route/route.h"
#include "formats/sensitivity.h"

/* A sensitivity needs a model that runs. The seeds' folder, which is the current one, has it. */
static const tk_model *model_for(const char *path, tk_report *report)
{
    static const tk_model *runnable;
    tk_model *imatrix = tk_imatrix_open(path, tk_report_quiet(report));
    bool is_sensitivity = imatrix && tk_is_sensitivity(imatrix->header);
    tk_model_close(imatrix);
    if (is_sensitivity && !runnable)
        insist((runnable = tk_model_open("small.gguf", NULL, report)) != NULL);
    return is_sensitivity ? runnable : fixed_model();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    tk_report *report = fresh_report();
    const char *path = input_file(data, size);
    tk_plan *plan = tk_plan_new(model_for(path, report), report);
    insist(plan);
    tk_plan_allow_errors(plan); /* the model is all zeros */
    tk_work work = {1};
    tk_choice choice;
    tk_goal goal = {.runtime = &tk_runtimes[0], .bits = 6, .is_by_cost = true};
    tk_quantize_options options = {TK_PQ2_0, size % 2 ? TK_METHOD_BEST : TK_METHOD_FOUR_LEVEL};
    tk_model *imatrix = tk_open_importance(plan, path, &work, report);
    if (explained(imatrix, report)) {
        goal.weighing = (tk_weighing){imatrix->header, path};
        if (explained(tk_is_sensitivity(imatrix->header)
                          ? tk_plan_types_for(plan, &goal, &work, &choice, report)
                          : tk_plan_quantize_by(plan, &options, goal.weighing, report),
                      report))
            insist(tk_plan_run(plan, output_path(), &(tk_write_options){.dry_run = true}, &work,
                               report));
    }
    tk_plan_free(plan);
    tk_model_close(imatrix);
    return 0;
}
