/* Parses the command line, and the values of options.
 *
 * Options may stand anywhere before "--". The forms are --name VALUE, --name=VALUE, -n VALUE and
 * -nVALUE, and letters that take no value may be joined, as in -fq. Every use of an option is kept
 * in order, since some may be repeated. */
#include "cli/app/options.h"

#include "core/bytes.h"
#include "core/system/system.h"

#include <assert.h>
#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <strings.h>

enum { MOST_LETTERS = 4 };

static const cli_option common_options[] = {
    {FLAG_JSON, "json", NULL, "print one JSON object, on failure too"},
    {FLAG_QUIET, "quiet", NULL, "print no progress, summary or notes", 'q'},
    {FLAG_STRICT, "strict", NULL, "exit with 1 on warnings too, and then write no model"},
    {FLAG_THREADS, "threads", "N", "use N threads (default: all cores)", 't'},
    {FLAG_ID42, "id42", "q2_0|legacy|oxibonsai",
     "what type id 42 means, where the file leaves it ambiguous",
     .meanings = (const int[]){TK_Q2_0, TK_Q2_0_LEGACY, TK_Q2_0_OXI}},
    {FLAG_I2S_ORDER, "i2s-order", "x86|arm",
     "the order of BitNet's I2_S; published files have the first",
     .meanings = (const int[]){CLI_ORDER_X86, CLI_ORDER_ARM}},
    {FLAG_HELP, "help", NULL, "show this help", 'h'},
    {FLAG_VERSION, "version", NULL, "show the version"},
    {FLAG_GENERATE, "generate", "man|bash|zsh|fish",
     "print the manual page, or a shell's completions",
     .meanings = (const int[]){CLI_MAN_PAGE, CLI_BASH, CLI_ZSH, CLI_FISH}},
    {0},
};

const cli_section *cli_section_at(const cli_tool *tool, size_t index)
{
    static const cli_section common = {"General", common_options};
    size_t count = 0;
    while (tool->sections[count].title)
        count++;
    return index < count ? &tool->sections[index] : index == count ? &common : NULL;
}

const cli_option *cli_option_at(const cli_tool *tool, size_t index)
{
    const cli_section *section;
    for (size_t i = 0; (section = cli_section_at(tool, i)); i++)
        for (const cli_option *option = section->options; option->name; option++)
            if (index-- == 0)
                return option;
    return NULL;
}

bool cli_misuse(cli_app *app, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    const char *message = tk_arena_vformat(&app->arena, app->report, format, arguments);
    va_end(arguments);
    if (message && !tk_report_find(app->report, "usage.arguments")) {
        tk_error(app->report, "usage.arguments", tk_nowhere(), "%s", message);
        tk_suggest(app->report, "%s --help", app->tool->name);
    }
    return false;
}

/* Finds an option by its letter, or by `name->word` if `letter` is 0. The names that do not match
 * are offered to `name`, for a hint. */
static const cli_option *find_option(const cli_tool *tool, char letter, tk_nearest *name)
{
    const cli_option *option;
    for (size_t i = 0; (option = cli_option_at(tool, i)); i++) {
        if (letter ? option->letter == letter : strcmp(option->name, name->word) == 0)
            return option;
        tk_nearest_offer(name, option->name);
    }
    return NULL;
}

/* Takes a word such as "-fq", if each letter is an option without a value. */
static bool take_letters(cli_app *app, const char *word)
{
    size_t count = app->argument_count;
    for (const char *letter = word + 1; *letter; letter++) {
        const cli_option *option = find_option(app->tool, *letter, &(tk_nearest){.word = ""});
        if (!option || option->value || letter - word > MOST_LETTERS)
            return false;
        app->arguments[count++] = (cli_argument){option, ""};
    }
    app->argument_count = count;
    return true;
}

/* Takes the option at argv[*at], and its value from the same word or the next. */
static bool take_option(cli_app *app, char **argv, int *at)
{
    const char *word = argv[*at], *body = word + (word[1] == '-' ? 2 : 1);
    tk_label name = tk_label_format("%.*s", (int)strcspn(body, "="), body);
    tk_nearest nearest = {.word = name.text};
    bool is_long = word[1] == '-';
    const cli_option *option = find_option(app->tool, (char)(is_long ? 0 : word[1]), &nearest);
    const char *value = is_long ? strchr(body, '=') : word[2] ? word + 1 : NULL;
    if (!option || (!is_long && value && !option->value)) {
        nearest.best = NULL;
        option = find_option(app->tool, 0, &nearest);
        const char *meant = option ? option->name : nearest.best;
        return cli_misuse(app, "There is no option %s%s.%s", is_long ? "--" : "-", name.text,
                          meant ? tk_label_format(" Did you mean --%s?", meant).text : "");
    }
    if (value && !option->value)
        return cli_misuse(app, "--%s takes no value.", option->name);
    if (!value && option->value && !argv[*at + 1])
        return cli_misuse(app, "--%s needs a value: %s.", option->name, option->value);
    value = value ? value + 1 : option->value ? argv[++*at] : "";
    app->arguments[app->argument_count++] = (cli_argument){option, value};
    return true;
}

/* Only operands may have wildcards: the value of an option is often a pattern of our own. */
static bool take_operand(cli_app *app, const char *word, tk_buffer *operands)
{
    const char **words = tk_path_expand(&app->arena, word, app->report);
    for (const char **each = words; words && *each; each++)
        if (!tk_buffer_append(operands, each, sizeof *each, app->report))
            return false;
    return words != NULL;
}

bool cli_parse(cli_app *app, int argc, char **argv)
{
    tk_buffer operands = {0};
    if (!(app->arguments = tk_arena_alloc(&app->arena, (size_t)argc * MOST_LETTERS,
                                          sizeof *app->arguments, app->report)))
        return false;
    bool ok = true, options_ended = false;
    for (int at = 1; at < argc; at++) {
        if (options_ended || argv[at][0] != '-' || argv[at][1] == '\0')
            ok &= take_operand(app, argv[at], &operands);
        else if (strcmp(argv[at], "--") == 0)
            options_ended = true;
        else
            ok &= take_letters(app, argv[at]) || take_option(app, argv, &at);
    }
    size_t count = operands.size / sizeof(char *);
    ok &= tk_buffer_append(&operands, &(char *){NULL}, sizeof(char *), app->report);
    app->operands = tk_arena_adopt(&app->arena, operands.data, app->report);
    app->operand_count = app->operands ? count : 0;
    return ok && app->operands;
}

static const cli_option *option_of(const cli_tool *tool, cli_flag flag)
{
    for (size_t i = 0;; i++) {
        const cli_option *option = cli_option_at(tool, i);
        assert(option && "the tool must take this option");
        if (option->flag == flag)
            return option;
    }
}

const char *cli_flag_name(const cli_app *app, cli_flag flag)
{
    return option_of(app->tool, flag)->name;
}

const char *cli_next(const cli_app *app, cli_flag flag, size_t *at)
{
    while (*at < app->argument_count) {
        const cli_argument *argument = &app->arguments[(*at)++];
        if (argument->option->flag == flag)
            return argument->value;
    }
    return NULL;
}

const char *cli_value(const cli_app *app, cli_flag flag)
{
    const char *last = NULL, *value;
    for (size_t at = 0; (value = cli_next(app, flag, &at));)
        last = value;
    return last;
}

bool cli_has(const cli_app *app, cli_flag flag)
{
    return cli_value(app, flag) != NULL;
}

bool cli_parse_uint(const char *text, uint64_t *result)
{
    errno = 0;
    *result = strtoull(text, NULL, 10);
    return *text && strspn(text, "0123456789") == strlen(text) && errno == 0;
}

bool cli_parse_size(const char *text, uint64_t *bytes)
{
    static const struct {
        const char *names[2];
        double bytes;
    } units[] = {
        {{"B", "bytes"}, 1},     {{"K", "KB"}, 1e3},      {{"M", "MB"}, 1e6},
        {{"G", "GB"}, 1e9},      {{"T", "TB"}, 1e12},     {{"Ki", "KiB"}, 0x1p10},
        {{"Mi", "MiB"}, 0x1p20}, {{"Gi", "GiB"}, 0x1p30}, {{"Ti", "TiB"}, 0x1p40},
    };
    char *unit;
    double number = strtod(text, &unit);
    unit += strspn(unit, " ");
    for (size_t i = 0; i < TK_COUNT(units); i++) {
        double size = number * units[i].bytes;
        if ((strcasecmp(unit, units[i].names[0]) == 0 ||
             strcasecmp(unit, units[i].names[1]) == 0) &&
            size >= 1 && size < 0x1p63) {
            *bytes = (uint64_t)llround(size);
            return true;
        }
    }
    return false;
}

bool cli_uint(cli_app *app, cli_flag flag, uint64_t least, uint64_t most, uint64_t *result)
{
    const char *value = cli_value(app, flag);
    return !value || (cli_parse_uint(value, result) && *result >= least && *result <= most) ||
           cli_misuse(app, "--%s takes a whole number from %" PRIu64 " to %" PRIu64 ", not '%s'.",
                      cli_flag_name(app, flag), least, most, value);
}

bool cli_real(cli_app *app, cli_flag flag, double least, double most, double *result)
{
    const char *value = cli_value(app, flag);
    if (!value)
        return true;
    char *end;
    *result = strtod(value, &end);
    if (end > value && *end == '%') {
        *result /= 100;
        end++;
    }
    return (end > value && *end == '\0' && *result >= least && *result <= most) ||
           cli_misuse(app, "--%s takes a number from %g to %g, not '%s'.", cli_flag_name(app, flag),
                      least, most, value);
}

bool cli_choice(cli_app *app, cli_flag flag, int *result)
{
    const char *value = cli_value(app, flag);
    if (!value)
        return true;
    const cli_option *option = option_of(app->tool, flag);
    tk_label choices = tk_label_format("%s", option->value);
    assert(option->meanings && strcmp(choices.text, option->value) == 0);
    tk_nearest nearest = {.word = value};
    char *rest = choices.text, *choice;
    for (const int *meaning = option->meanings; (choice = tk_next_field(&rest, '|')); meaning++) {
        if (strcasecmp(choice, value) == 0) {
            *result = *meaning;
            return true;
        }
        tk_nearest_offer(&nearest, choice);
    }
    return cli_misuse(app, "--%s takes %s, not '%s'.%s", option->name, option->value, value,
                      tk_nearest_hint(&nearest).text);
}

bool cli_exclusive(cli_app *app, cli_flag a, cli_flag b)
{
    return !cli_has(app, a) || !cli_has(app, b) ||
           cli_misuse(app, "--%s and --%s do not go together. Give one of them.",
                      cli_flag_name(app, a), cli_flag_name(app, b));
}

bool cli_requires(cli_app *app, cli_flag flag, cli_flag needed)
{
    return !cli_has(app, flag) || cli_has(app, needed) ||
           cli_misuse(app, "--%s goes with --%s. Add that, or leave this out.",
                      cli_flag_name(app, flag), cli_flag_name(app, needed));
}

bool cli_size(cli_app *app, cli_flag flag, uint64_t *result)
{
    const char *text = cli_value(app, flag);
    return !text || cli_parse_size(text, result) ||
           cli_misuse(app, "--%s takes a size such as 14G, 500M or 7.5GiB, not '%s'.",
                      cli_flag_name(app, flag), text);
}

bool cli_tokens(cli_app *app, cli_flag flag, const uint32_t **ids, size_t *count)
{
    static const char separators[] = ", []\r\n";
    const char *list = cli_value(app, flag);
    if (!list)
        return true;
    uint32_t *parsed = tk_arena_alloc(&app->arena, strlen(list), sizeof *parsed, app->report);
    if (!(*ids = parsed))
        return false;
    *count = 0;
    for (size_t length; *(list += strspn(list, separators)); list += length) {
        length = strcspn(list, separators);
        tk_label item = tk_label_format("%.*s", (int)tk_min(length, sizeof item.text), list);
        uint64_t id;
        if (!cli_parse_uint(item.text, &id) || id > UINT32_MAX)
            return cli_misuse(app, "'%s' is no token id. Give --%s numbers, such as 1,75,104.",
                              item.text, cli_flag_name(app, flag));
        parsed[(*count)++] = (uint32_t)id;
    }
    return true;
}
