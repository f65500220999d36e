/* A tool's manual page and shell completions, from the same tables as its --help. */
#include "cli/app/options.h"

#include "core/bytes.h"

#include <stdio.h>

/* Prints `size` bytes, with each character of `special` replaced by its entry in `replacements`. */
static void print_replacing(const char *text, size_t size, const char *special,
                            const char *const *replacements)
{
    for (size_t i = 0; i < size; i++) {
        const char *found = strchr(special, text[i]);
        if (found)
            fputs(replacements[found - special], stdout);
        else
            putchar(text[i]);
    }
}

static void each_option(const cli_tool *tool, void (*print)(const cli_tool *, const cli_option *))
{
    const cli_section *section;
    for (size_t i = 0; (section = cli_section_at(tool, i)); i++)
        for (const cli_option *option = section->options; option->name; option++)
            print(tool, option);
}

static bool has_choices(const cli_option *option)
{
    return option->value && strchr(option->value, '|');
}

static void print_choices(const cli_option *option)
{
    print_replacing(option->value, strlen(option->value), "|", (const char *const[]){" "});
}

/* Prints the subcommands: the first word of each form of the usage, if it is in lower case. */
static void print_commands(const cli_tool *tool)
{
    for (const char *form = tool->usage; form; form = strchr(form, '\n')) {
        form += *form == '\n';
        if (*form >= 'a' && *form <= 'z')
            printf(" %.*s", (int)strcspn(form, " \n"), form);
    }
}

static bool has_commands(const cli_tool *tool)
{
    return tool->usage[0] >= 'a' && tool->usage[0] <= 'z';
}

/* Prints text for roff, with `between` in place of each line break. */
static void roff(const char *text, const char *between)
{
    fputs("\\&", stdout);
    print_replacing(text, strlen(text), "\\-'\n",
                    (const char *const[]){"\\e", "\\-", "\\(aq", between});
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

static void print_bash_choices(const cli_tool *tool, const cli_option *option)
{
    (void)tool;
    if (!has_choices(option))
        return;
    printf("    [[ $3 == --%s ]] && words='", option->name);
    print_choices(option);
    printf("'\n");
}

static void print_bash_name(const cli_tool *tool, const cli_option *option)
{
    (void)tool;
    printf(" --%s", option->name);
}

static void print_bash(const cli_tool *tool)
{
    printf("_%s() {\n    local words=\n", tool->name);
    if (has_commands(tool)) {
        printf("    ((COMP_CWORD == 1)) && words='");
        print_commands(tool);
        printf("'\n");
    }
    each_option(tool, print_bash_choices);
    printf("    [[ $2 == -* ]] && words='");
    each_option(tool, print_bash_name);
    printf(
        "'\n    COMPREPLY=($(compgen -W \"$words\" -- \"$2\"))\n}\ncomplete -o default -F _%s %s\n",
        tool->name, tool->name);
}

static void print_zsh_option(const cli_tool *tool, const cli_option *option)
{
    (void)tool;
    printf("    '*--%s%s[", option->name, option->value ? "=" : "");
    print_replacing(option->help, strlen(option->help), "'[]\\",
                    (const char *const[]){"'\\''", "\\[", "\\]", "\\\\"});
    printf("]%s", has_choices(option) ? ":value:(" : option->value ? ":value:_files" : "");
    if (has_choices(option)) {
        print_choices(option);
        putchar(')');
    }
    printf("' \\\n");
}

static void print_zsh(const cli_tool *tool)
{
    printf("#compdef %s\n_arguments \\\n", tool->name);
    each_option(tool, print_zsh_option);
    if (has_commands(tool)) {
        printf("    '1:command:(");
        print_commands(tool);
        printf(")' \\\n");
    }
    printf("    '*:file:_files'\n");
}

static void print_fish_option(const cli_tool *tool, const cli_option *option)
{
    printf("complete -c %s -l %s%s%s -d '", tool->name, option->name,
           option->letter ? tk_label_format(" -s %c", option->letter).text : "",
           option->value ? " -r" : "");
    print_replacing(option->help, strlen(option->help), "'\\",
                    (const char *const[]){"\\'", "\\\\"});
    if (has_choices(option)) {
        printf("' -f -a '");
        print_choices(option);
    }
    printf("'\n");
}

static void print_fish(const cli_tool *tool)
{
    each_option(tool, print_fish_option);
    if (has_commands(tool)) {
        printf("complete -c %s -n __fish_use_subcommand -f -a '", tool->name);
        print_commands(tool);
        printf("'\n");
    }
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
