/* What the tools that write GGUF share: their options, the run, and the account of it. */
#ifndef CLI_WRITING_H
#define CLI_WRITING_H

#include "cli/app.h"
#include "convert/fold.h"

/* --dry-run, --force and --no-sync; and --keep-split and --shard. */
extern const cli_option cli_output_options[];
extern const cli_option cli_shard_options[];

/* --block, --seed, --identity, --like and --exclude. */
extern const cli_option cli_fold_options[];

/* Parses the name or the file-type number of a type that can be written. */
bool cli_parse_type(cli_app *app, const char *text, tk_type *type);

/* The same for an option; it leaves `*type` alone if the option is absent. */
bool cli_type(cli_app *app, const char *name, tk_type *type);

/* Folds as the options say. */
bool cli_plan_fold(cli_app *app, tk_plan *plan);

/* Fails if a folding option is given, though `what` does not fold. */
bool cli_forbid_fold_options(cli_app *app, const char *what);

/* Runs the plan as the options say, and gives the account: tensors, sizes, exactness, time. */
bool cli_write(cli_app *app, tk_plan *plan, const char *path);

#endif
