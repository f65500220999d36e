/* The groups of gguf-quantize's options that have a file of their own. */
#ifndef CLI_GGUF_QUANTIZE_OPTIONS_H
#define CLI_GGUF_QUANTIZE_OPTIONS_H

#include "cli/app/app.h"
#include "convert/calibrate/calibrate.h"
#include "convert/plan/plan.h"
#include "convert/quantize/quantize.h"
#include "convert/route/route.h"

/* rules.c: --tensor-type and --tensor-type-file. */

/* Fills options->rules, in the order of the command line. */
bool cli_read_type_rules(cli_app *app, tk_quantize_options *options);

/* runtime.c: --for and --max-size. */

extern const cli_option cli_goal_options[];

/* Leaves the goal without a runtime if there is no --for. */
bool cli_read_goal(cli_app *app, const char *output, bool has_type, tk_goal *goal);

/* For Ollama, has the plan write OUT.Modelfile too. */
bool cli_plan_modelfile(cli_app *app, tk_plan *plan, const char *output);

/* Prints the runtime, the types and the next command, after the plan has run. `choice` is NULL if
 * the user named the type. */
bool cli_describe_route(cli_app *app, const tk_plan *plan, const tk_goal *goal,
                        const tk_choice *choice);

/* calibration.c: --calibrate. */

extern const cli_option cli_calibration_options[];

/* Whether the model is to write its own text, so that --seed has a use. */
bool cli_calibrates_on_self(const cli_app *app);

bool cli_read_calibration(cli_app *app, tk_method method, tk_calibration_options *options);
void cli_describe_calibration(cli_app *app, const tk_calibration_outcome *outcome);

/* lora.c: --lora and --base. */

extern const cli_option cli_lora_options[];

/* A plan that copies IN, with the adapters merged. */
tk_plan *cli_plan_with_adapters(cli_app *app);

/* Call after the plan has run. `survival` is the share of the update that rounding kept. */
void cli_describe_merge(cli_app *app, const tk_plan *plan);

#endif
