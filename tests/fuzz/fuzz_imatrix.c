/* Any bytes as an importance matrix, for a fit of the model that $FUZZ_MODEL names. */
#include "tests/fuzz/input.h"

#include "convert/quantize/quantize.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    tk_report *report = fresh_report();
    tk_plan *plan = tk_plan_new(fixed_model(), report);
    insist(plan);
    tk_plan_allow_errors(plan); /* the model is all zeros */
    tk_quantize_options options = {TK_PQ2_0, size % 2 ? TK_METHOD_BEST : TK_METHOD_FOUR_LEVEL};
    insist(tk_plan_quantize(plan, &options, report));
    if (explained(tk_plan_weigh(plan, input_file(data, size), report), report))
        insist(tk_plan_run(plan, output_path(), &(tk_write_options){.dry_run = true}, &(tk_work){1},
                           report));
    tk_plan_free(plan);
    return 0;
}
