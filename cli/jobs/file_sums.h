/* A whole file against its published SHA-256. */
#ifndef CLI_JOBS_FILE_SUMS_H
#define CLI_JOBS_FILE_SUMS_H

#include "cli/app/app.h"

/* Prints the outcome, puts it into `entry`, and adds an error if the two differ. */
void cli_judge_sum(cli_app *app, const tk_file *file, const char *found, const char *expected,
                   json_t *entry);

/* The same after reading the file, with a new entry in `list`. False if it cannot be read. */
bool cli_check_sum(cli_app *app, const tk_file *file, const char *expected, json_t *list);

#endif
