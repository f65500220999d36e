/* Keeping a side output, such as a page, from replacing an input. */
#ifndef CLI_JOBS_PROTECT_H
#define CLI_JOBS_PROTECT_H

#include "cli/app/app.h"
#include "core/io/output.h"

/* Fills `options` for writing the file that the option `output` names; FLAG_NONE if an operand
 * names it. They heed --force, but never let it replace a file of an open model, or a file that
 * any other option names. They last until exit. */
bool cli_protect_inputs(cli_app *app, cli_flag output, tk_output_options *options);

#endif
