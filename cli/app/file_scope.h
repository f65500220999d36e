/* Gives one of several files its own findings and its own JSON object, so that the code which
 * checks a single file can run unchanged on each. */
#ifndef CLI_APP_FILE_SCOPE_H
#define CLI_APP_FILE_SCOPE_H

#include "cli/app/app.h"

/* The app's state from before the scope. */
typedef struct cli_file_scope {
    tk_report *report;
    json_t *json;
    size_t models;
    bool quiet;
} cli_file_scope;

/* Until cli_end_file, findings go to a new report, members to `json`, and no summary is printed. */
bool cli_begin_file(cli_app *app, json_t *json, cli_file_scope *scope);

/* Puts the file's findings into its JSON object, and copies them to the app's report with `path` in
 * front. Closes the models opened in the scope. Returns false if out of memory or interrupted. */
bool cli_end_file(cli_app *app, const cli_file_scope *scope, const char *path);

#endif
