/* Several files or folders as operands, each file with findings of its own. */
#ifndef CLI_JOBS_RELEASE_H
#define CLI_JOBS_RELEASE_H

#include "cli/app/app.h"

/* The operands, with a folder's files in its place and one shard for each set. They last until
 * exit. */
const char **cli_list_files(cli_app *app, size_t *count);

/* Whether the command line names this folder, by whatever path. */
bool cli_is_operand(const cli_app *app, const char *folder);

/* What a visit takes over from the app, and gives back. */
typedef struct cli_visit {
    tk_report *report;
    json_t *json;
    size_t models;
    bool quiet;
} cli_visit;

/* Until cli_leave, findings go to a new report, members to `json`, and no summary is printed. */
bool cli_enter(cli_app *app, json_t *json, cli_visit *visit);

/* Puts the findings into that object and, after `path`, among the app's own. It closes the models
 * that were opened meanwhile. Returns false if the job cannot go on to another file. */
bool cli_leave(cli_app *app, const cli_visit *visit, const char *path);

/* "PQ2_0", or "Q4_K, Q6_K": the types of the matrices, the commonest first. */
tk_label cli_types_label(const tk_header *header);

/* Whether the path is a folder of several things to check: GGUF files, or a checkpoint with GGUF
 * files or sums beside it. */
bool cli_is_release_folder(const char *path, tk_report *report);

#endif
