/* The two lists of gguf-diff, in text and in JSON. --quiet drops the text. */
#ifndef CLI_GGUF_DIFF_VIEWS_H
#define CLI_GGUF_DIFF_VIEWS_H

#include "cli/app/app.h"
#include "verify/diff/diff.h"

/* "added", "changed". */
const char *cli_change_name(tk_diff_change change);

void cli_show_key_changes(cli_app *app, const tk_diff *diff);
void cli_show_tensor_changes(cli_app *app, const tk_diff *diff);

#endif
