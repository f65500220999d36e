/* --check with sums of whole files, in place of a manifest. */
#ifndef CLI_GGUF_HASH_FILES_H
#define CLI_GGUF_HASH_FILES_H

#include "cli/app/app.h"

/* Whether the text lists sums of whole files, judging by its first line. */
bool cli_is_list_of_sums(const char *text);

/* Checks every file of the model against the list `text`, which is overwritten in parsing. */
bool cli_check_files(cli_app *app, char *text, const char *name);

#endif
