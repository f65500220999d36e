/* Lines about a model that several tools print, in text, in JSON and on the HTML page. */
#ifndef CLI_SUMMARY_SUMMARY_H
#define CLI_SUMMARY_SUMMARY_H

#include "cli/app/app.h"

/* "FILE   6.71 GiB, GGUF v3, complete" */
void cli_describe_file(cli_app *app, const tk_model *model);

/* "rotation   prism.hadamard v1, block 1024, ...: valid". It adds no finding. */
void cli_describe_rotation(cli_app *app, const tk_model *model);

/* Those two and more: the one-screen answer to "what is this, and where does it run?". */
void cli_describe_all(cli_app *app, const tk_model *model);

/* "passed", or "FAILED: 2 errors, 1 warning", from the findings so far. */
tk_label cli_verdict(const cli_app *app);

/* Makes that the closing line of a checking tool. */
void cli_give_verdict(cli_app *app);

/* The same lines as data. Their strings last until exit. */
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

/* For the parts of cli_summarize. */
void cli_add_line(cli_summary *summary, const char *label, const char *command, const char *format,
                  ...) TK_PRINTF(4);
void cli_summarize_contents(cli_summary *summary, const tk_model *model);

#endif
