/* Lines about a model that several tools print, in text, in JSON and on the HTML page. */
#ifndef CLI_SUMMARY_SUMMARY_H
#define CLI_SUMMARY_SUMMARY_H

#include "cli/app/app.h"
#include "convert/plan/plan.h"

/* Prints two lines, and adds no finding:
 *     FILE   6.71 GiB, GGUF v3, complete
 *     rotation   prism.hadamard v1, block 1024, ...: valid */
void cli_describe_briefly(cli_app *app, const tk_model *model);

/* Prints the whole summary, which also says what the file holds and where it runs. */
void cli_describe_all(cli_app *app, const tk_model *model);

/* "PQ2_0", or "Q4_K, Q6_K": the main types of the matrices, the commonest first. */
const char *cli_matrix_types(cli_app *app, const tk_header *header);

/* "passed", or "FAILED: 2 errors, 1 warning", from the findings so far. */
tk_label cli_verdict(const cli_app *app);

/* Makes cli_verdict the closing line, and sends the findings to standard output. */
void cli_give_verdict(cli_app *app);

/* The summary as data, for the terminal or the HTML page. Their strings last until exit. */
enum { CLI_MAX_LINES = 32 };

typedef struct cli_line {
    const char *label; /* a literal; empty where the line above goes on */
    const char *text;
    const char *command; /* or NULL */
} cli_line;

typedef struct cli_summary {
    cli_app *app;
    json_t *json; /* gets the same facts, unless it is NULL */
    cli_line lines[CLI_MAX_LINES];
    size_t count;
} cli_summary;

void cli_summarize(cli_summary *summary, const tk_model *model);

/* For the files that make up cli_summarize. */
void cli_add_line(cli_summary *summary, const char *label, const char *command, const char *format,
                  ...) TK_PRINTF(4);
void cli_summarize_contents(cli_summary *summary, const tk_model *model);

/* Prints what a plan did, or in a dry run would do. */
void cli_summarize_plan(cli_app *app, const tk_plan *plan, bool dry_run);

#endif
