/* Text for people. Whatever comes from a file is escaped here, so that it cannot drive the
 * terminal or forge a line. With --json, lines and tables are not printed. */
#ifndef CLI_OUTPUT_PRINT_H
#define CLI_OUTPUT_PRINT_H

#include "cli/app/app.h"

#include <stdio.h>

/* One line of output that the user asked for, so --quiet keeps it. */
void cli_print(cli_app *app, const char *format, ...) TK_PRINTF(2);

/* One line of a summary, under a label such as "model". --quiet drops it. */
void cli_field(cli_app *app, const char *label, const char *format, ...) TK_PRINTF(3);

/* Prints the findings and the verdict. */
void cli_print_findings(cli_app *app);

/* `size` bytes with controls, invalid UTF-8 and direction marks spelt out, as "\n" or "\x1b". */
const char *cli_escape(tk_arena *arena, const char *text, size_t size, tk_report *report);

/* Prints text with escapes, as cli_escape makes them, but for its line ends and tabs. */
bool cli_print_lines(cli_app *app, const char *text, size_t size);

/* Returns `list` with `item` added, after `separator` unless the list is empty. The result has no
 * limit of length, and lasts until exit. Out of memory, it reports that and returns `list`. */
const char *cli_join(cli_app *app, const char *list, const char *separator, const char *item);

/* "26.9 B", "135 M", "412". */
tk_label cli_count_label(uint64_t count);

/* Prints words from `column`, breaking lines at `width` with a hanging `indent`, and a newline. */
void cli_wrap(FILE *stream, const char *text, size_t size, size_t column, size_t indent,
              size_t width);

/* Aligned columns. Each title is a literal, and one that starts with '>' aligns right. */
enum { CLI_MAX_COLUMNS = 12 };

typedef struct cli_table {
    const char *titles[CLI_MAX_COLUMNS];
    tk_buffer cells; /* escaped, each with a NUL after it */
} cli_table;

/* Adds the next cell, row after row. */
void cli_cell(cli_app *app, cli_table *table, const char *format, ...) TK_PRINTF(3);

/* Prints the table, unless it has no row, and frees it. */
void cli_print_table(cli_app *app, cli_table *table);

/* A finding's message and its cure, unescaped. It lasts until exit. */
const char *cli_message(cli_app *app, const tk_finding *finding);

#endif
