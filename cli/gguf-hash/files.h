/* --check with sums of whole files, in place of a manifest. */
#ifndef CLI_GGUF_HASH_FILES_H
#define CLI_GGUF_HASH_FILES_H

#include "cli/app/app.h"

/* Whether the text is such a list. Its first line tells. */
bool cli_is_list_of_sums(const char *text);

/* Every file of the model must have a sum. It writes over the text. */
bool cli_check_files(cli_app *app, char *text, const char *name);

#endif
