/* The subcommands of gguf-run, each in the file of its name. */
#ifndef CLI_GGUF_RUN_COMMANDS_H
#define CLI_GGUF_RUN_COMMANDS_H

#include "cli/app/app.h"

bool cli_score(cli_app *app);
bool cli_generate_text(cli_app *app);
bool cli_trace(cli_app *app);
bool cli_imatrix(cli_app *app);

#endif
