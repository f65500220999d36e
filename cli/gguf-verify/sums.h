/* The SHA256SUMS that comes with a release. */
#ifndef CLI_GGUF_VERIFY_SUMS_H
#define CLI_GGUF_VERIFY_SUMS_H

#include "cli/app/app.h"

typedef struct cli_sum {
    const char *digits, *path;
    bool is_checked;
} cli_sum;

/* All zeros is empty. Free `lines` after use. */
typedef struct cli_sums {
    const char *folder;
    const char *path; /* NULL if the folder has none */
    tk_buffer lines;  /* cli_sum */
} cli_sums;

/* Replaces `sums` by the list in this folder. A folder without a list is no failure. */
bool cli_read_sums(tk_arena *arena, const char *folder, cli_sums *sums, tk_report *report);

/* Checks each shard of the set that `path` belongs to, and gives a word for the table. */
const char *cli_check_listed(cli_app *app, cli_sums *sums, const char *path);

/* Checks the lines that cli_check_listed has not reached, such as a README's. */
void cli_check_other_sums(cli_app *app, cli_sums *sums);

/* Checks one file by the sums in its folder, if those list it. */
bool cli_check_sums_beside(cli_app *app, const char *path);

#endif
