/* Keeping a side output, such as a page, from replacing an input. */
#ifndef CLI_JOBS_PROTECT_H
#define CLI_JOBS_PROTECT_H

#include "cli/app/app.h"
#include "core/io/output.h"

/* The options for what the option `output` writes. They heed --force, and spare all shards of all
 * open models, and whatever file another option names. They last until exit. */
bool cli_protect_inputs(cli_app *app, cli_flag output, tk_output_options *options);

#endif
