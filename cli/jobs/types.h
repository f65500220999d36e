/* Tensor types and mixes as a command line names them. */
#ifndef CLI_JOBS_TYPES_H
#define CLI_JOBS_TYPES_H

#include "cli/app/app.h"
#include "model/mixes.h"

/* Parses the name or the file-type number of a type that ternkit can write. */
bool cli_parse_type(cli_app *app, const char *text, tk_type *type);

/* cli_parse_type for an option; it leaves `*type` alone if the option is absent. */
bool cli_type(cli_app *app, cli_flag flag, tk_type *type);

/* The mix with this name or file-type number, or NULL. */
const tk_mix *cli_find_mix(const char *text);

#endif
