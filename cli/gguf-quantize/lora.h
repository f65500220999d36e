/* --lora and --base. */
#ifndef CLI_GGUF_QUANTIZE_LORA_H
#define CLI_GGUF_QUANTIZE_LORA_H

#include "cli/app/app.h"
#include "convert/plan/plan.h"

extern const cli_option cli_lora_options[];

/* A plan that copies IN, with the adapters merged. */
tk_plan *cli_plan_with_adapters(cli_app *app);

/* For after the plan has run. */
void cli_tell_merge(cli_app *app, const tk_plan *plan, double survival);

#endif
