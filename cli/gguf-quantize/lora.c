/* --lora merges adapters into the model, and --base converts an adapter by itself. */
#include "cli/gguf-quantize/options.h"

#include "cli/jobs/writing.h"
#include "cli/output/json.h"
#include "cli/output/print.h"
#include "convert/lora/lora.h"
#include "model/kind.h"
#include "verify/model/adapter.h"

#include <math.h>

const cli_option cli_lora_options[] = {
    {FLAG_LORA, "lora", "ADAPTER[:SCALE]",
     "merge a LoRA adapter, from a GGUF file or a folder of PEFT or mlx-lm; may be repeated"},
    {FLAG_BASE, "base", "MODEL",
     "IN is an adapter's folder for MODEL: write it as llama.cpp's adapter"},
    {0},
};

static tk_plan *plan_adapter(cli_app *app)
{
    const tk_model *base = cli_open(app, cli_value(app, FLAG_BASE));
    if (!base)
        return NULL;
    const tk_model *adapter = cli_keep_model(
        app, tk_adapter_open_unmerged(app->operands[0], base, &app->work, app->report));
    if (!adapter || !tk_check_adapter_fit(adapter->header, base->header, false, app->report) ||
        !tk_require_trained(adapter->header, cli_has(app, FLAG_ALLOW_ERRORS), app->report))
        return NULL;
    tk_plan *plan = cli_new_plan(app, adapter);
    return plan && tk_plan_protect_model(plan, base, app->report) ? plan : NULL;
}

tk_plan *cli_plan_with_adapters(cli_app *app, const tk_model **model)
{
    if (!cli_exclusive(app, FLAG_BASE, FLAG_LORA) || !cli_exclusive(app, FLAG_BASE, FLAG_FOR))
        return NULL;
    if (!cli_exclusive(app, FLAG_PROJECTOR, FLAG_BASE) ||
        !cli_exclusive(app, FLAG_PROJECTOR, FLAG_LORA))
        return NULL;
    if (cli_has(app, FLAG_BASE))
        return plan_adapter(app);
    *model = *model ? *model : cli_open(app, app->operands[0]);
    if (*model && cli_has(app, FLAG_PROJECTOR) &&
        tk_header_kind((*model)->header) != TK_KIND_PROJECTOR) {
        cli_misuse(app, "--projector takes the vision tower from a checkpoint, and a GGUF model "
                        "has none. Name the checkpoint's folder.");
        return NULL;
    }
    return cli_plan_merged(app, *model);
}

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
