/* Lines about a model that several tools print, in text and in JSON. */
#ifndef CLI_SUMMARY_H
#define CLI_SUMMARY_H

#include "cli/app.h"

/* "FILE   6.71 GiB, GGUF v3, complete" */
void cli_describe_file(cli_app *app, const tk_model *model);

/* "rotation   prism.hadamard v1, block 1024, ...: valid". It adds no finding. */
void cli_describe_rotation(cli_app *app, const tk_model *model);

/* Sets the closing line of a checking tool from the findings so far. */
void cli_give_verdict(cli_app *app);

#endif
