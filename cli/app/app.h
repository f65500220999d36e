/* What every tool shares: its description as a table, its arguments, and its exit. */
#ifndef CLI_APP_APP_H
#define CLI_APP_APP_H

#include "core/compute/work.h"
#include "core/text/pattern.h"
#include "core/text/text.h"
#include "gguf/model.h"

#include <jansson.h>

/* Help, manual pages and completions are all made from these tables, which end with zeros. */
typedef struct cli_option {
    const char *name;  /* without the dashes */
    const char *value; /* its placeholder, or its choices as "a|b"; NULL for a flag */
    const char *help;
    char letter;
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
    /* Returning false with no error in the report still exits with 1. */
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
    tk_work work;      /* with the progress bar */
    json_t *json;      /* the object to print; NULL without --json */
    bool quiet;
    bool findings_are_results; /* they go to standard output */
    bool has_unjudged_score;   /* so that the closing line must not say "passed" */
    const char *verdict;       /* a line to print after the findings, or NULL */
    double started;

    tk_arena arena; /* these last until exit */
    tk_buffer models;
    tk_buffer patterns;
};

/* The options that every tool has. */
extern const cli_option cli_common_options[];

/* Parses the arguments, runs the tool, prints the findings, and returns the exit code. */
int cli_main(const cli_tool *tool, int argc, char **argv);

bool cli_flag(const cli_app *app, const char *name);

/* The last value given for an option, or NULL. */
const char *cli_value(const cli_app *app, const char *name);

/* Each value in turn, and then NULL:  for (size_t at = 0; (value = cli_next(app, name, &at));) */
const char *cli_next(const cli_app *app, const char *name, size_t *at);

/* These leave `*result` alone if the option is absent, and fail if its value is wrong. A choice
 * is its place among the option's "a|b|c", from 0. */
bool cli_uint(cli_app *app, const char *name, uint64_t least, uint64_t most, uint64_t *result);
bool cli_real(cli_app *app, const char *name, double least, double most, double *result);
bool cli_choice(cli_app *app, const char *name, size_t *result);

/* The same for a size; see cli_parse_size. */
bool cli_size(cli_app *app, const char *name, uint64_t *result);

/* The same for token ids, with commas or as llama-tokenize --ids prints them. They last until exit.
 */
bool cli_tokens(cli_app *app, const char *name, const uint32_t **ids, size_t *count);

/* Parses digits alone. */
bool cli_parse_uint(const char *text, uint64_t *result);

/* Parses a number and a unit. K, M and G are powers of 1000, as in llama-gguf-split and in upload
 * limits; KiB, MiB and GiB are powers of 1024. */
bool cli_parse_size(const char *text, uint64_t *bytes);

/* These fail if both options are given, and if the first is given without the second. */
bool cli_exclusive(cli_app *app, const char *a, const char *b);
bool cli_requires(cli_app *app, const char *name, const char *needed);

/* Fails if one of these options is given, since `what` has no use for them. */
bool cli_forbid(cli_app *app, const cli_option *options, const char *what);

/* A tool's first operand, where it has several jobs. The list ends with {0}. */
typedef struct cli_command {
    const char *name, *operands;
    size_t count; /* of those */
    bool (*run)(cli_app *app);
    const char
        *options; /* those of the tool's own that it takes, each between spaces; NULL for all */
} cli_command;

bool cli_run_command(cli_app *app, const cli_command *commands);

/* Reports wrong usage, and returns false. */
bool cli_misuse(cli_app *app, const char *format, ...) TK_PRINTF(2);

/* Open a model that is closed on exit, heeding --id42 and --i2s-order. The second is
 * tk_open_options' `header_only`. */
tk_model *cli_open(cli_app *app, const char *path);
tk_model *cli_open_header(cli_app *app, const char *path);

/* Has a model closed on exit, and returns it. NULL gives NULL. */
tk_model *cli_keep_model(cli_app *app, tk_model *model);

/* Closes those that were opened since `models.size` was `size`. */
void cli_close_models(cli_app *app, size_t size);

/* Has a new pattern freed on exit, and returns it. NULL gives NULL. */
const tk_pattern *cli_keep_pattern(cli_app *app, tk_pattern *pattern);

/* All values of an option as patterns (see tk_pattern_new). NULL on failure. */
const tk_pattern **cli_patterns(cli_app *app, const char *name, size_t *count);

/* Fails if the reference is the model itself, which would agree with anything. */
bool cli_require_other(cli_app *app, const tk_model *model, const tk_model *reference);

#endif
