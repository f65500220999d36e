/* Internal to main(): the parser, the help and the manual, which all read a tool's tables. */
#ifndef CLI_APP_OPTIONS_H
#define CLI_APP_OPTIONS_H

#include "cli/app/app.h"

/* The choices of --i2s-order, and of --generate. */
enum { CLI_ORDER_X86, CLI_ORDER_ARM };
enum { CLI_MAN_PAGE, CLI_BASH, CLI_ZSH, CLI_FISH };

/* Section `index` of a tool, with the common one last, and then NULL. */
const cli_section *cli_section_at(const cli_tool *tool, size_t index);
/* Option `index`, counted through all those sections, and then NULL. */
const cli_option *cli_option_at(const cli_tool *tool, size_t index);

/* Fills the app's operands and arguments. It reports the first mistake, but reads on, so that a
 * later --json still counts. */
bool cli_parse(cli_app *app, int argc, char **argv);

#define CLI_EXIT_CODES                                                                             \
    "0: done, warnings included. 1: the input is faulty, the files differ, or the conversion was " \
    "refused. 2: wrong usage, or the system failed."

void cli_print_help(const cli_tool *tool);

/* Prints what --generate asks for. */
bool cli_generate(cli_app *app);

#endif
