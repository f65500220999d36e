/* Expands operands that name several files or folders into a list of models. */
#ifndef CLI_JOBS_OPERANDS_H
#define CLI_JOBS_OPERANDS_H

#include "cli/app/app.h"

/* The operands, with each folder replaced by its models, and one path for each set of shards. The
 * list lasts until exit. NULL on failure. */
const char **cli_list_files(cli_app *app, size_t *count);

/* Whether the command line names this folder, by whatever path. */
bool cli_is_operand(const cli_app *app, const char *folder);

/* Whether the path is a folder of published files, rather than a file or a bare checkpoint. A
 * checkpoint's folder counts if it also has GGUF files or a list of sums. */
bool cli_is_release_folder(const char *path, tk_report *report);

#endif
