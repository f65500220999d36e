/* Subcommands, and refusing the options that a subcommand or a mode has no use for. */
#include "cli/app/app.h"

#include "cli/output/print.h"

#include <string.h>

bool cli_forbid(cli_app *app, const cli_flag *flags, const char *what)
{
    for (; *flags != FLAG_NONE; flags++)
        if (cli_has(app, *flags))
            return cli_misuse(app, "--%s does nothing in %s. Leave it out.",
                              cli_flag_name(app, *flags), what);
    return true;
}

bool cli_forbid_options(cli_app *app, const cli_option *options, const char *what)
{
    for (; options->name; options++)
        if (!cli_forbid(app, CLI_FLAGS(options->flag), what))
            return false;
    return true;
}

static bool takes(const cli_command *command, cli_flag flag)
{
    for (const cli_flag *taken = command->flags; taken && *taken != FLAG_NONE; taken++)
        if (*taken == flag)
            return true;
    return !command->flags;
}

static bool run(cli_app *app, const cli_command *command)
{
    if (app->operand_count < 1 + command->operand_count ||
        (app->operand_count > 1 + command->operand_count && !command->takes_more))
        return cli_misuse(app, "Use: %s %s %s", app->tool->name, command->name, command->usage);
    for (const cli_section *section = app->tool->sections; section->title; section++)
        for (const cli_option *option = section->options; option->name; option++)
            if (!takes(command, option->flag) &&
                !cli_forbid(app, CLI_FLAGS(option->flag), command->name))
                return false;
    return command->run(app);
}

bool cli_run_command(cli_app *app, const cli_command *commands)
{
    tk_nearest nearest = {.word = app->operands[0]};
    const char *names = "";
    for (const cli_command *c = commands; c->name; c++) {
        if (strcmp(c->name, nearest.word) == 0)
            return run(app, c);
        tk_nearest_offer(&nearest, c->name);
        names = cli_join(app, names, c[1].name ? ", " : " or ", c->name);
    }
    return cli_misuse(app, "'%s' is no command: give %s first.%s", nearest.word, names,
                      tk_nearest_hint(&nearest).text);
}
