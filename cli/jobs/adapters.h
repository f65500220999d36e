/* LoRA adapters on the command line. */
#ifndef CLI_JOBS_ADAPTERS_H
#define CLI_JOBS_ADAPTERS_H

#include "cli/app/app.h"

/* Opens a GGUF file, or the folder of an adapter for `base`. It is closed on exit. */
tk_model *cli_open_adapter(cli_app *app, const char *path, const tk_model *base, bool for_merging);

/* Fails if the model that was opened from `path` is not an adapter. */
bool cli_require_adapter(cli_app *app, const char *path, const tk_model *model);

#endif
