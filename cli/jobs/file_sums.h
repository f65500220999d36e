/* A whole file against its published SHA-256. */
#ifndef CLI_JOBS_FILE_SUMS_H
#define CLI_JOBS_FILE_SUMS_H

#include "cli/app/app.h"

/* Prints the outcome, puts it into `entry`, and adds an error if the sums differ. */
void cli_compare_sum(cli_app *app, const tk_file *file, const char *found, const char *expected,
                     json_t *entry);

/* Hashes the file, and calls cli_compare_sum with a new entry of `list`. False if unreadable. */
bool cli_check_sum(cli_app *app, const tk_file *file, const char *expected, json_t *list);

#endif
