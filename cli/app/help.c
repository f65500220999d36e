/* A tool's --help, from its tables. The examples come first, since most users need no more. */
#include "cli/app/options.h"

#include "cli/output/print.h"

#include <string.h>

enum { HELP_WIDTH = 80, HELP_COLUMN = 27 };

static void print_usage(const cli_tool *tool)
{
    const char *lead = "usage:";
    for (const char *form = tool->usage; *form; lead = "") {
        size_t length = strcspn(form, "\n");
        printf("%6s %s %.*s [OPTIONS]\n", lead, tool->name, (int)length, form);
        form += length + (form[length] == '\n');
    }
}

static void print_description(const cli_tool *tool)
{
    for (const char *paragraph = tool->description; *paragraph;) {
        size_t length = strcspn(paragraph, "\n");
        putchar('\n');
        cli_wrap(stdout, paragraph, length, 0, 0, HELP_WIDTH);
        paragraph += length + (paragraph[length] == '\n');
    }
}

static void print_option(const cli_option *option)
{
    int column =
        printf("  %s--%s%s%s", option->letter ? tk_label_format("-%c, ", option->letter).text : "",
               option->name, option->value ? " " : "", option->value ? option->value : "");
    if (column + 2 > HELP_COLUMN) {
        putchar('\n');
        column = 0;
    }
    printf("%*s", HELP_COLUMN - column, "");
    cli_wrap(stdout, option->help, strlen(option->help), HELP_COLUMN, HELP_COLUMN, HELP_WIDTH);
}

void cli_print_help(const cli_tool *tool)
{
    printf("%s: %s\n\n", tool->name, tool->summary);
    print_usage(tool);
    printf("\nExamples:\n");
    for (const cli_example *example = tool->examples; example->command; example++)
        printf("  %s\n      %s\n", example->command, example->purpose);
    print_description(tool);
    const cli_section *section;
    for (size_t i = 0; (section = cli_section_at(tool, i)); i++) {
        printf("\n%s:\n", section->title);
        for (const cli_option *option = section->options; option->name; option++)
            print_option(option);
    }
    printf("\nExit codes:\n  ");
    cli_wrap(stdout, CLI_EXIT_CODES, strlen(CLI_EXIT_CODES), 2, 2, HELP_WIDTH);
}
