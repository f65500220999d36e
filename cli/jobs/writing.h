/* What the tools that write GGUF share: their options, the run, and its summary. */
#ifndef CLI_JOBS_WRITING_H
#define CLI_JOBS_WRITING_H

#include "cli/app/app.h"
#include "model/mixes.h"
#include "ternkit/convert/fold.h"

/* --dry-run, --force, --no-sync and --allow-errors; and --keep-split and --shard. */
extern const cli_option cli_output_options[];
extern const cli_option cli_shard_options[];

/* --split and --no-tensor-first-split. */
extern const cli_option cli_split_options[];

/* --block, --seed, --identity, --like and --exclude. */
extern const cli_option cli_fold_options[];

/* Folds as the options say. `like` is the model of --like, or NULL. */
bool cli_plan_fold(cli_app *app, tk_plan *plan, const tk_model *like);

/* Replaces the app's one plan with one that copies the model and heeds --allow-errors. NULL if
 * `model` is. */
tk_plan *cli_new_plan(cli_app *app, const tk_model *model);

typedef struct cli_adapter {
    const tk_model *model;
    double scale;
} cli_adapter;

/* The same, with each --lora merged. `*adapters` starts as NULL, and keeps them for another plan of
 * that model. */
tk_plan *cli_plan_merged(cli_app *app, const tk_model *model, cli_adapter **adapters);

/* Fails if the output's header would have errors; with --allow-errors, only warns. */
bool cli_check_result(cli_app *app, const tk_plan *plan);

/* Reads --force, --no-sync, --dry-run, --shard and --strict. */
bool cli_write_options(cli_app *app, tk_write_options *options);

/* Runs the plan as the options say, and sums it up: tensors, sizes, exactness, time. */
bool cli_write(cli_app *app, tk_plan *plan, const char *path);

/* Its two halves: --split or --keep-split, and the rest. */
bool cli_plan_shards(cli_app *app, tk_plan *plan);
bool cli_run_plan(cli_app *app, tk_plan *plan, const char *path);

/* Parses the name or the file-type number of a type that ternkit can write. */
bool cli_parse_type(cli_app *app, const char *text, tk_type *type);

/* cli_parse_type for an option; it leaves `*type` alone if the option is absent. */
bool cli_type(cli_app *app, cli_flag flag, tk_type *type);

/* The mix with this name or file-type number, or NULL. */
const tk_mix *cli_find_mix(const char *text);

#endif
