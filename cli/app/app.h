/* The frame that every tool runs in.
 *
 * A tool is a cli_tool: tables of options and examples, and one function. The main() in app.c
 * parses the command line by those tables, calls the function, prints the findings or the JSON
 * object, and derives the exit code from the report. Models, patterns, the plan and the arena
 * belong to the app and are freed for the tool, so its code may return at any point. */
#ifndef CLI_APP_APP_H
#define CLI_APP_APP_H

#include "cli/app/flags.h"
#include "convert/plan/plan.h"
#include "core/compute/work.h"
#include "core/io/output.h"
#include "core/text/pattern.h"
#include "core/text/text.h"
#include "gguf/model.h"

#include <jansson.h>

/* Help, manual pages and completions are all made from these tables, which end with zeros. */
typedef struct cli_option {
    cli_flag flag;
    const char *name;  /* without the dashes */
    const char *value; /* its placeholder, or its choices as "a|b"; NULL if it takes none */
    const char *help;
    char letter;
    const int *meanings; /* what each of the choices stands for */
} cli_option;

typedef struct cli_section {
    const char *title;
    const cli_option *options;
} cli_section;

typedef struct cli_example {
    const char *command;
    const char *purpose;
} cli_example;

typedef struct cli_app cli_app;

typedef struct cli_tool {
    const char *name;
    const char *summary;
    const char *usage;       /* the operands, one form on each line */
    const char *description; /* paragraphs, one on each line; they are wrapped */
    const cli_section *sections;
    const cli_example *examples;
    size_t least_operands, most_operands;
    /* If this returns false, the exit code is not 0, even with no error in the report. */
    bool (*run)(cli_app *app);
} cli_tool;

typedef struct cli_argument {
    const cli_option *option;
    const char *value;
} cli_argument;

struct cli_app {
    const cli_tool *tool;
    const char **operands;
    size_t operand_count;
    cli_argument *arguments; /* the options given, in order */
    size_t argument_count;

    tk_report *report; /* printed on exit */
    tk_work work;      /* the thread count and the progress bar */
    json_t *json;      /* the object to print; NULL without --json */
    bool quiet;
    bool findings_are_results; /* print them on standard output, not standard error */
    bool has_unjudged_score;   /* so that the closing line must not say "passed" */
    const char *verdict;       /* a line to print after the findings, or NULL */
    double started;

    tk_arena arena;     /* for anything that should last until exit */
    tk_buffer models;   /* tk_model *, in the order opened */
    tk_buffer patterns; /* tk_pattern * */
    tk_plan *plan;      /* from cli_new_plan */
};

/* Each tool defines this in its main.c. */
extern const cli_tool cli_this_tool;

/* Whether the option was given. One that the tool does not take never is. */
bool cli_has(const cli_app *app, cli_flag flag);

/* The name, without the dashes, of an option that the tool takes. */
const char *cli_flag_name(const cli_app *app, cli_flag flag);

/* The last value given for an option, or NULL. */
const char *cli_value(const cli_app *app, cli_flag flag);

/* Iterates over an option's values:  for (size_t at = 0; (value = cli_next(app, flag, &at));) */
const char *cli_next(const cli_app *app, cli_flag flag, size_t *at);

/* Parsers of an option's value. Each leaves its result alone if the option is absent, and reports
 * wrong usage if the value is invalid. cli_choice gives the entry of the option's `meanings`.
 * cli_tokens takes ids with commas, or as llama-tokenize --ids prints them, into the arena. */
bool cli_uint(cli_app *app, cli_flag flag, uint64_t least, uint64_t most, uint64_t *result);
bool cli_real(cli_app *app, cli_flag flag, double least, double most, double *result);
bool cli_choice(cli_app *app, cli_flag flag, int *result);
bool cli_size(cli_app *app, cli_flag flag, uint64_t *result);
bool cli_tokens(cli_app *app, cli_flag flag, const uint32_t **ids, size_t *count);

/* Parses a decimal number, with no sign, blank or suffix. */
bool cli_parse_uint(const char *text, uint64_t *result);

/* Parses a number and a unit. K, M and G are powers of 1000, as in llama-gguf-split and in upload
 * limits; KiB, MiB and GiB are powers of 1024. */
bool cli_parse_size(const char *text, uint64_t *bytes);

/* Fails if both options are given. */
bool cli_exclusive(cli_app *app, cli_flag a, cli_flag b);

/* Fails if `flag` is given without `needed`. */
bool cli_requires(cli_app *app, cli_flag flag, cli_flag needed);

/* Fails with "--NAME does nothing in `what`" if any option of the list or the table is given. */
bool cli_forbid(cli_app *app, const cli_flag *flags, const char *what);
bool cli_forbid_options(cli_app *app, const cli_option *options, const char *what);

/* A subcommand, which the first operand names. A table of them ends with {0}. */
typedef struct cli_command {
    const char *name;
    const char *usage;    /* what follows the name */
    size_t operand_count; /* not counting the name */
    bool (*run)(cli_app *app);
    const cli_flag *flags; /* which of the tool's own options it takes; NULL for all */
    bool takes_more;       /* operands than that */
} cli_command;

bool cli_run_command(cli_app *app, const cli_command *commands);

/* Reports wrong usage, and returns false. */
bool cli_misuse(cli_app *app, const char *format, ...) TK_PRINTF(2);

/* Each opens a model as --id42 and --i2s-order say, and closes it on exit. cli_open_header sets
 * `header_only` in tk_open_options. */
tk_model *cli_open(cli_app *app, const char *path);
tk_model *cli_open_header(cli_app *app, const char *path);

/* Opens the model that an option names. `*model` is NULL if the option is absent. */
bool cli_open_option(cli_app *app, cli_flag flag, const tk_model **model);

/* Takes ownership of a model, which may be NULL, and returns it; or NULL if out of memory. */
tk_model *cli_keep_model(cli_app *app, tk_model *model);

/* Closes the models that were opened since `models.size` was `size`. */
void cli_close_models(cli_app *app, size_t size);

/* Takes ownership of a pattern, as cli_keep_model does of a model. */
const tk_pattern *cli_keep_pattern(cli_app *app, tk_pattern *pattern);

/* All values of an option as patterns (see tk_pattern_new). NULL on failure. */
const tk_pattern **cli_patterns(cli_app *app, cli_flag flag, size_t *count);

/* Fails if the reference is the model itself, which would agree with anything. */
bool cli_require_distinct(cli_app *app, const tk_model *model, const tk_model *reference);

/* A scope gives one of several files its own findings and its own JSON object, so that the code
 * which checks a single file can run unchanged on each. This is the app's state from before it. */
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

/* Fills `options` for writing the file that the option `output` names; FLAG_NONE if an operand
 * names it. They heed --force, but never let it replace a file of an open model, or a file that
 * any other option names. They last until exit. */
bool cli_protect_inputs(cli_app *app, cli_flag output, tk_output_options *options);

#endif
