/* LoRA adapters on the command line. */
#ifndef CLI_JOBS_ADAPTERS_H
#define CLI_JOBS_ADAPTERS_H

#include "cli/app/app.h"

/* Opens a GGUF file, or a PEFT folder for `base`, until exit. */
tk_model *cli_open_adapter(cli_app *app, const char *path, const tk_model *base, bool for_merging);

#endif
