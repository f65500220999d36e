/* --tensor-type, --tensor-type-file and --save-types. */
#include "cli/gguf-quantize/options.h"

#include "cli/jobs/writing.h"
#include "core/text/textfile.h"
#include "model/mixes.h"
#include "model/names.h"

#include <ctype.h>
#include <string.h>

#define BLANKS " \t"

static const char *trimmed(cli_app *app, const char *start, const char *end)
{
    start += strspn(start, BLANKS);
    while (end > start && strchr(BLANKS, end[-1]))
        end--;
    return tk_arena_copy(&app->arena, start, (size_t)(end - start), app->report);
}

static bool add_rule(cli_app *app, const char *text, tk_buffer *rules)
{
    const char *equals = strrchr(text, '=');
    if (!equals || equals == text + strspn(text, BLANKS))
        return cli_misuse(
            app, "A tensor type is written REGEX=TYPE, such as ffn_down=Q8_0, not '%s'.", text);
    tk_type_rule rule;
    const char *expression = trimmed(app, text, equals),
               *type = trimmed(app, equals + 1, equals + strlen(equals));
    return expression && type && cli_parse_type(app, type, &rule.type) &&
           (rule.pattern = cli_keep_pattern(app, tk_pattern_regex(expression, app->report))) &&
           tk_buffer_append(rules, &rule, sizeof rule, app->report);
}

/* Cuts the next rule off a line. It ends at a blank, unless that is beside its '='. */
static char *next_rule(char **rest)
{
    char *start = *rest + strspn(*rest, BLANKS), *end = start + strcspn(start, BLANKS), *next;
    while (*(next = end + strspn(end, BLANKS)) && (*next == '=' || end[-1] == '='))
        end = next + strcspn(next, BLANKS);
    *rest = next;
    *end = '\0';
    return *start && *start != '#' ? start : NULL;
}

/* Rules are parted by blanks or lines, and # starts a comment. */
static bool add_file(cli_app *app, const char *path, tk_buffer *rules)
{
    size_t before = rules->size;
    char *rest = tk_read_text(&app->arena, path, NULL, app->report), *line, *rule;
    if (!rest)
        return false;
    while ((line = tk_next_line(&rest)))
        while ((rule = next_rule(&line)))
            if (!add_rule(app, rule, rules))
                return false;
    if (rules->size == before)
        tk_warning(app->report, "text.empty", tk_nowhere(),
                   "%s holds no rule, so it changes no type. Check what wrote it.", path);
    return true;
}

bool cli_read_type_rules(cli_app *app, tk_quantize_options *options)
{
    tk_buffer rules = {0};
    bool ok = true;
    for (const cli_argument *a = app->arguments; ok && a < app->arguments + app->argument_count;
         a++) {
        if (a->option->flag == FLAG_TENSOR_TYPE)
            ok = add_rule(app, a->value, &rules);
        if (a->option->flag == FLAG_TENSOR_TYPE_FILE)
            ok = add_file(app, a->value, &rules);
    }
    options->rule_count = rules.size / sizeof(tk_type_rule);
    options->rules = tk_arena_adopt(&app->arena, rules.data, app->report);
    return ok && (options->rules || options->rule_count == 0);
}

/* llama-quantize takes no comments, and cuts a rule at its first '='. */
static bool put_rule(tk_buffer *text, const tk_step *step, tk_report *report)
{
    bool ok = tk_buffer_format(text, report, "^");
    for (const unsigned char *c = (const unsigned char *)step->name; ok && *c; c++)
        ok = tk_buffer_format(text, report,
                              isalnum(*c) || *c == '_' ? "%c"
                              : *c == '.'              ? "\\%c"
                                                       : "\\x%02x",
                              *c);
    return ok && tk_buffer_format(text, report, "$=%s\n", tk_type_name(step->encoding.type));
}

bool cli_save_types(cli_app *app, const char *output, const tk_plan *plan)
{
    const char *path = cli_value(app, FLAG_SAVE_TYPES);
    tk_output_options options;
    if (!path)
        return true;
    if (strcmp(path, output) == 0)
        return cli_misuse(app, "--save-types names OUT itself. Choose another name.");
    if (!cli_protect_inputs(app, FLAG_SAVE_TYPES, &options))
        return false;
    if (!plan)
        return tk_output_check(path, 0, &options, app->report);
    tk_buffer text = {0};
    bool ok = true;
    for (const tk_step *step = plan->steps; ok && step < plan->steps + plan->step_count; step++)
        if ((tk_tensor_is_quantizable(step->source) || tk_mix_takes(step->source)) &&
            tk_can_encode(step->encoding.type))
            ok = put_rule(&text, step, app->report);
    options.inputs = (const char *const *)plan->paths; /* the true inputs have been checked */
    options.input_count = cli_has(app, FLAG_SHARD) ? 0 : plan->shard_count;
    ok = ok && tk_output_save(path, text.data, text.size, &options, app->report);
    tk_buffer_free(&text);
    return ok;
}
