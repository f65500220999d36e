/* The options for adapters, and their line of the summary. */
#include "cli/gguf-quantize/options.h"

#include "cli/output/json.h"
#include "cli/output/print.h"

#include <math.h>

const cli_option cli_lora_options[] = {
    {FLAG_LORA, "lora", "ADAPTER[:SCALE]",
     "merge a LoRA adapter, from a GGUF file or a folder of PEFT or mlx-lm; may be repeated"},
    {FLAG_BASE, "base", "MODEL",
     "IN is an adapter's folder for MODEL: write it as llama.cpp's adapter"},
    {0},
};

void cli_describe_merge(cli_app *app, const tk_plan *plan)
{
    double survival = plan->survival;
    size_t count = 0;
    for (size_t i = 0; i < plan->step_count; i++)
        count += plan->steps[i].unmerged != NULL;
    tk_label share = tk_label_format("; about %.0f%% of the update survives", 100 * survival);
    cli_field(app, "merged", "%zu tensor%s%s", count, tk_plural(count),
              isnan(survival) ? "" : share.text);
    json_t *json = cli_put_object(app->json, "lora");
    cli_put_uint(json, "tensors", count);
    cli_put_real(json, "survival", survival);
}
