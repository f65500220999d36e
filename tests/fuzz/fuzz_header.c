/* Any bytes as a GGUF file: opening, and every check of the header. */
#include "tests/fuzz/input.h"

#include "verify/check.h"
#include "verify/model/companion.h"
#include "verify/runtimes/runtimes.h"

static void walk(tk_value value)
{
    for (tk_value item; tk_value_next(&value, &item);)
        walk(item);
    insist(value.type != TK_VALUE_ARRAY || value.size == 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    tk_report *report = fresh_report();
    tk_open_options options = {.header_only = size % 2};
    tk_model *model = tk_model_open(input_file(data, size), &options, report);
    explained(model != NULL, report);
    if (!model)
        return 0;
    for (size_t i = 0; i < model->header->key_count; i++)
        walk(model->header->keys[i].value);
    explained(tk_check_model(model, report), report);
    for (size_t i = 0; i < TK_RUNTIME_COUNT; i++)
        tk_runtime_support(&tk_runtimes[i], model->header, report);
    tk_check_companion(model->header, model->header, report);
    tk_model_close(model);
    return 0;
}
