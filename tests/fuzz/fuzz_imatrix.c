/* Any bytes as an importance matrix, for a fit of the model that $FUZZ_MODEL names. */
#include "tests/fuzz/input.h"

#include "convert/imatrix.h"
#include "convert/quantize.h"

#include <stdlib.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static tk_model *model;
    tk_report *report = fresh_report();
    const char *path = getenv("FUZZ_MODEL");
    if (!model && path)
        model = tk_model_open(path, NULL, report);
    tk_plan *plan = model ? tk_plan_new(model, report) : NULL;
    tk_quantize_options options = {TK_PQ2_0, size % 2 ? TK_METHOD_BEST : TK_METHOD_FOUR_LEVEL};
    insist(plan && tk_plan_quantize(plan, &options, report));
    if (explained(tk_plan_weigh(plan, input_file(data, size), report), report))
        insist(tk_plan_run(plan, output_path(), &(tk_write_options){.dry_run = true}, &(tk_work){1},
                           report));
    tk_plan_free(plan);
    return 0;
}
