/* Tools with several jobs, and options that a job has no use for. */
#include "cli/app/app.h"

#include <string.h>

bool cli_forbid(cli_app *app, const cli_option *options, const char *what)
{
    for (const cli_option *option = options; option->name; option++)
        if (cli_flag(app, option->name))
            return cli_misuse(app, "--%s does nothing in %s. Leave it out.", option->name, what);
    return true;
}

static bool check_options(cli_app *app, const cli_command *command)
{
    for (const cli_section *section = app->tool->sections; command->options && section->title;
         section++)
        for (const cli_option *option = section->options; option->name; option++)
            if (!strstr(command->options, tk_label_format(" %s ", option->name).text) &&
                !cli_forbid(app, (cli_option[]){*option, {0}}, command->name))
                return false;
    return true;
}

bool cli_run_command(cli_app *app, const cli_command *commands)
{
    tk_nearest nearest = {.word = app->operands[0]};
    tk_label names = {""};
    for (const cli_command *c = commands; c->name; c++) {
        tk_nearest_offer(&nearest, c->name);
        names = tk_label_format("%s%s%s", names.text,
                                c == commands ? ""
                                : c[1].name   ? ", "
                                              : " or ",
                                c->name);
        if (strcmp(c->name, nearest.word) != 0)
            continue;
        if (app->operand_count != 1 + c->count)
            return cli_misuse(app, "Use: %s %s %s", app->tool->name, c->name, c->operands);
        return check_options(app, c) && c->run(app);
    }
    return cli_misuse(app, "'%s' is no command: give %s first.%s", nearest.word, names.text,
                      tk_nearest_hint(&nearest).text);
}
