/* --for: the types that a runtime needs, and what to do there next. */
#include "cli/gguf-quantize/options.h"

#include "cli/output/json.h"
#include "cli/output/print.h"
#include "core/bytes.h"
#include "core/report/shell.h"
#include "core/system/system.h"

#include <ctype.h>
#include <strings.h>

const cli_option cli_goal_options[] = {
    {FLAG_FOR, "for", "RUNTIME",
     "make a file that RUNTIME runs: ollama, lm-studio, koboldcpp, llama.cpp, llama.cpp-old, "
     "llama.cpp-b9222, prism or prism-v5"},
    {FLAG_MAX_SIZE, "max-size", "SIZE",
     "take the most faithful types that fit in SIZE, such as 14G or 7.5GiB"},
    {0},
};

static bool is_for_ollama(const cli_app *app)
{
    return strcasecmp(cli_value(app, FLAG_FOR), "ollama") == 0;
}

/* A Modelfile has no escapes, so what follows a line break or a quote would be a directive. */
static bool check_name(cli_app *app, const char *output)
{
    for (const char *c = tk_path_name(output); is_for_ollama(app) && *c; c++)
        if (*c == '"' || iscntrl((unsigned char)*c))
            return cli_misuse(app, "Ollama's Modelfile cannot name a file with a quote or a "
                                   "control character in its name. Choose another OUT.");
    return true;
}

bool cli_read_goal(cli_app *app, const char *output, bool has_type, tk_goal *goal)
{
    size_t at = 0;
    const char *name = cli_next(app, FLAG_FOR, &at), *size = cli_value(app, FLAG_MAX_SIZE);
    if (!cli_requires(app, FLAG_MAX_SIZE, FLAG_FOR) || !cli_exclusive(app, FLAG_FOR, FLAG_FOLD))
        return false;
    if (!name)
        return true;
    if (cli_next(app, FLAG_FOR, &at))
        return cli_misuse(app, "A file is made for one runtime. Give --for once.");
    if (size && has_type)
        return cli_misuse(app, "--max-size chooses the type. Leave out one of the two.");
    if (!has_type && cli_has(app, FLAG_LOSSY))
        return cli_misuse(app, "--for never takes a low-bit type that would lose weights. Name the "
                               "type after OUT, or leave out --lossy.");
    if (!check_name(app, output) || !cli_size(app, FLAG_MAX_SIZE, &goal->most_bytes))
        return false;
    goal->reads_all = !cli_has(app, FLAG_DRY_RUN);
    return (goal->runtime = tk_runtime_named(name, app->report)) != NULL;
}

/* Ollama takes up to 80 letters, digits, dots and dashes, and a letter or digit first. */
static tk_label name_for_ollama(const char *file)
{
    while (*file && !isalnum((unsigned char)*file))
        file++;
    size_t length = strlen(file) - (tk_ends_with(file, ".gguf") ? strlen(".gguf") : 0);
    tk_label name = tk_label_format("%.*s", (int)tk_min(length, 80), *file ? file : "model");
    for (char *c = name.text; *c; c++)
        *c =
            isalnum((unsigned char)*c) || strchr("._", *c) ? (char)tolower((unsigned char)*c) : '-';
    return *name.text ? name : (tk_label){"model"};
}

static const char *quote(cli_app *app, const char *word)
{
    return tk_shell_quote(&app->arena, word, app->report);
}

/* The command that writes OUT.Modelfile and imports the model. FROM is relative to that file. An
 * existing Modelfile may hold the user's own settings, so it is used as it is. */
static const char *import_to_ollama(cli_app *app, const char *path)
{
    tk_arena *arena = &app->arena;
    const char *file = tk_path_name(path);
    const char *line = quote(app, tk_arena_format(arena, app->report, "FROM \"./%s\"", file));
    const char *beside = tk_arena_format(arena, app->report, "%s.Modelfile", path);
    const char *modelfile = quote(app, beside);
    const char *create = modelfile ? tk_arena_format(arena, app->report, "ollama create %s -f %s",
                                                     name_for_ollama(file).text, modelfile)
                                   : NULL;
    return create && tk_path_exists(beside)
               ? create
               : tk_shell_fill(arena, tk_native_shell()->save,
                               (const char *[]){line, modelfile, create}, 3, app->report);
}

static const char *next_step(cli_app *app, const char *path)
{
    const char *name = cli_value(app, FLAG_FOR), *quoted = quote(app, path);
    if (is_for_ollama(app))
        return import_to_ollama(app, path);
    const char *start = strncasecmp(name, "lm", 2) == 0      ? "lms import"
                        : strcasecmp(name, "koboldcpp") == 0 ? "koboldcpp --model"
                                                             : "llama-cli -m";
    return quoted ? tk_arena_format(&app->arena, app->report, "%s %s", start, quoted) : NULL;
}

static void describe_choice(cli_app *app, const tk_choice *choice, json_t *json)
{
    const tk_route *smaller = &choice->smaller;
    cli_field(app, "chose", "%s: %s", choice->route.name.text, choice->reason.text);
    cli_put_text(json, "type", choice->route.name.text);
    cli_put_text(json, "reason", choice->reason.text);
    if (smaller->size)
        cli_field(app, "", "--max-size %s would allow %s, with a relative error of about %.1g",
                  tk_limit_label(smaller->size).text, smaller->name.text, smaller->error);
}

bool cli_describe_route(cli_app *app, const tk_plan *plan, const tk_goal *goal,
                        const tk_choice *choice)
{
    json_t *json = cli_put_object(app->json, "for");
    bool unfolds =
        tk_rotation_is_declared(plan->model->header) && !tk_rotation_is_declared(plan->keys);
    cli_field(app, "for", "%s%s", goal->runtime->title,
              unfolds && !cli_has(app, FLAG_UNFOLD)
                  ? ", which ignores the rotation, so it is unfolded"
                  : "");
    cli_put_text(json, "runtime", goal->runtime->name);
    cli_put_bool(json, "unfolded", unfolds);
    if (choice)
        describe_choice(app, choice, json);
    if (cli_has(app, FLAG_DRY_RUN) || !plan->paths[0])
        return true;
    const char *next = next_step(app, plan->paths[0]);
    if (next) {
        cli_field(app, "next", "%s", next);
        cli_put_text(json, "next", next);
    }
    return next != NULL;
}
