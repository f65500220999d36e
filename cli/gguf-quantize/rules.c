#include "cli/gguf-quantize/rules.h"

#include "cli/writing.h"
#include "core/textfile.h"

#include <string.h>

static bool add_rule(cli_app *app, const char *text, tk_buffer *rules)
{
    const char *equals = strrchr(text, '=');
    if (!equals || equals == text)
        return cli_misuse(
            app, "A tensor type is written REGEX=TYPE, such as ffn_down=Q8_0, not '%s'.", text);
    tk_type_rule rule;
    const char *expression = tk_arena_copy(&app->arena, text, (size_t)(equals - text), app->report);
    return expression && cli_parse_type(app, equals + 1, &rule.type) &&
           (rule.pattern = cli_keep_pattern(app, tk_pattern_regex(expression, app->report))) &&
           tk_buffer_append(rules, &rule, sizeof rule, app->report);
}

/* Rules are parted by blanks or lines, and # starts a comment. */
static bool add_file(cli_app *app, const char *path, tk_buffer *rules)
{
    char *rest = tk_read_text(&app->arena, path, NULL, app->report), *line, *word;
    if (!rest)
        return false;
    while ((line = tk_next_line(&rest)))
        while ((word = strsep(&line, " \t")) && word[0] != '#')
            if (word[0] && !add_rule(app, word, rules))
                return false;
    return true;
}

bool cli_read_type_rules(cli_app *app, tk_quantize_options *options)
{
    tk_buffer rules = {0};
    bool ok = true;
    for (const cli_argument *a = app->arguments; ok && a < app->arguments + app->argument_count;
         a++) {
        if (strcmp(a->option->name, "tensor-type") == 0)
            ok = add_rule(app, a->value, &rules);
        if (strcmp(a->option->name, "tensor-type-file") == 0)
            ok = add_file(app, a->value, &rules);
    }
    options->rule_count = rules.size / sizeof(tk_type_rule);
    options->rules = tk_arena_adopt(&app->arena, rules.data, app->report);
    return ok && (options->rules || options->rule_count == 0);
}
