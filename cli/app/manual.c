/* A tool's manual page and shell completions, from the same tables as its --help. */
#include "cli/app/options.h"

#include "core/bytes.h"

#include <assert.h>
#include <ctype.h>
#include <stdio.h>

/* Prints `text`, with each character of `special` replaced by its entry in `replacements`. */
static void print_replacing(const char *text, const char *special, const char *const *replacements)
{
    for (; *text; text++) {
        const char *found = strchr(special, *text);
        if (found)
            fputs(replacements[found - special], stdout);
        else
            putchar(*text);
    }
}

/* Prints an option's choices, if it has any, with blanks between them. */
static void print_choices(const cli_option *option, const char *before, const char *after)
{
    if (!option->meanings)
        return;
    assert(option->value);
    fputs(before, stdout);
    print_replacing(option->value, "|", (const char *const[]){" "});
    fputs(after, stdout);
}

/* Prints the subcommands, if there are any: the first word of each form of the usage. */
static void print_commands(const cli_tool *tool, const char *before, const char *after)
{
    if (!islower((unsigned char)*tool->usage))
        return;
    fputs(before, stdout);
    for (const char *form = tool->usage; form; form = strchr(form, '\n')) {
        form += *form == '\n';
        printf(" %.*s", (int)strcspn(form, " \n"), form);
    }
    fputs(after, stdout);
}

/* Prints text for roff, with `between` in place of each line break. */
static void roff(const char *text, const char *between)
{
    fputs("\\&", stdout);
    print_replacing(text, "\\-'\n", (const char *const[]){"\\e", "\\-", "\\(aq", between});
}

static void print_roff_section(const cli_section *section)
{
    printf(".SS ");
    roff(section->title, "");
    for (const cli_option *option = section->options; option->name; option++) {
        printf("\n.TP\n\\fB");
        roff(option->letter ? tk_label_format("-%c, --", option->letter).text : "--", "");
        roff(option->name, "");
        printf("\\fI%s", option->value ? " " : "");
        roff(option->value ? option->value : "", "");
        printf("\\fR\n");
        roff(option->help, "");
    }
    putchar('\n');
}

static void print_man_page(const cli_tool *tool)
{
    tk_label next_form = tk_label_format(" [OPTIONS]\n.br\n.B %s\n\\&", tool->name);
    printf(".TH %s 1 \"\" \"ternkit " TK_VERSION "\" \"ternkit\"\n.SH NAME\n%s \\- ", tool->name,
           tool->name);
    roff(tool->summary, "");
    printf("\n.SH SYNOPSIS\n.B %s\n", tool->name);
    roff(tool->usage, next_form.text);
    printf(" [OPTIONS]\n.SH DESCRIPTION\n");
    roff(tool->description, "\n.PP\n\\&");
    printf("\n.SH OPTIONS\n");
    for (size_t i = 0; cli_section_at(tool, i); i++)
        print_roff_section(cli_section_at(tool, i));
    printf(".SH EXAMPLES\n");
    for (const cli_example *example = tool->examples; example->command; example++) {
        printf(".TP\n\\fB");
        roff(example->command, "");
        printf("\\fR\n");
        roff(example->purpose, "");
        putchar('\n');
    }
    printf(".SH EXIT STATUS\n" CLI_EXIT_CODES "\n.SH ENVIRONMENT\n"
           ".TP\n.B TERNKIT_CPU\nscalar, avx2 or neon: forces a level of vector instructions.\n"
           ".TP\n.B NO_COLOR\nturns colour off.\n"
           ".TP\n.B TMPDIR\nwhere a pipe or a gzip file is kept while it is read.\n");
}

static void print_bash(const cli_tool *tool)
{
    const cli_option *option;
    printf("_%s() {\n    local words=\n", tool->name);
    print_commands(tool, "    ((COMP_CWORD == 1)) && words='", "'\n");
    for (size_t i = 0; (option = cli_option_at(tool, i)); i++)
        print_choices(option, tk_label_format("    [[ $3 == --%s ]] && words='", option->name).text,
                      "'\n");
    printf("    [[ $2 == -* ]] && words='");
    for (size_t i = 0; (option = cli_option_at(tool, i)); i++)
        printf(" --%s", option->name);
    printf("'\n    COMPREPLY=($(compgen -W \"$words\" -- \"$2\"))\n}\n");
    printf("complete -o default -F _%s %s\n", tool->name, tool->name);
}

static void print_zsh(const cli_tool *tool)
{
    const cli_option *option;
    printf("#compdef %s\n_arguments \\\n", tool->name);
    for (size_t i = 0; (option = cli_option_at(tool, i)); i++) {
        printf("    '*--%s%s[", option->name, option->value ? "=" : "");
        print_replacing(option->help, "'[]\\",
                        (const char *const[]){"'\\''", "\\[", "\\]", "\\\\"});
        printf("]%s", option->value && !option->meanings ? ":value:_files" : "");
        print_choices(option, ":value:(", ")");
        printf("' \\\n");
    }
    print_commands(tool, "    '1:command:(", ")' \\\n");
    printf("    '*:file:_files'\n");
}

static void print_fish(const cli_tool *tool)
{
    const cli_option *option;
    for (size_t i = 0; (option = cli_option_at(tool, i)); i++) {
        printf("complete -c %s -l %s%s%s -d '", tool->name, option->name,
               option->letter ? tk_label_format(" -s %c", option->letter).text : "",
               option->value ? " -r" : "");
        print_replacing(option->help, "'\\", (const char *const[]){"\\'", "\\\\"});
        print_choices(option, "' -f -a '", "");
        printf("'\n");
    }
    tk_label start = tk_label_format("complete -c %s -n __fish_use_subcommand -f -a '", tool->name);
    print_commands(tool, start.text, "'\n");
}

bool cli_generate(cli_app *app)
{
    static void (*const printers[])(const cli_tool *) = {[CLI_MAN_PAGE] = print_man_page,
                                                         [CLI_BASH] = print_bash,
                                                         [CLI_ZSH] = print_zsh,
                                                         [CLI_FISH] = print_fish};
    int choice = CLI_MAN_PAGE;
    if (!cli_choice(app, FLAG_GENERATE, &choice) || !cli_exclusive(app, FLAG_GENERATE, FLAG_JSON))
        return false;
    printers[choice](app->tool);
    return true;
}
