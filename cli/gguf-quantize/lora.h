/* --lora merges adapters into the model, and --base converts an adapter by itself. */
#ifndef CLI_GGUF_QUANTIZE_LORA_H
#define CLI_GGUF_QUANTIZE_LORA_H

#include "cli/app/app.h"
#include "convert/plan/plan.h"

extern const cli_option cli_lora_options[];

/* A plan that copies IN, with the adapters merged. */
tk_plan *cli_plan_with_adapters(cli_app *app);

/* Call after the plan has run. `survival` is the share of the update that rounding kept. */
void cli_describe_merge(cli_app *app, const tk_plan *plan);

#endif
