/* --tensor-type and --tensor-type-file. */
#ifndef CLI_GGUF_QUANTIZE_RULES_H
#define CLI_GGUF_QUANTIZE_RULES_H

#include "cli/app/app.h"
#include "convert/quantize/quantize.h"

/* Fills options->rules, in the order of the command line. */
bool cli_read_type_rules(cli_app *app, tk_quantize_options *options);

#endif
