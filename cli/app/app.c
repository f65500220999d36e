/* Every tool's main(), and the models and patterns that the app owns. */
#include "cli/app/app.h"

#include "cli/app/options.h"
#include "cli/output/json.h"
#include "cli/output/print.h"
#include "cli/output/progress.h"
#include "core/compute/cpu.h"
#include "core/io/stores.h"
#include "core/system/system.h"

#include <errno.h>
#include <string.h>

enum { EXIT_DONE, EXIT_FAULT, EXIT_TROUBLE };

static tk_model *open_model(cli_app *app, const char *path, bool header_only)
{
    int id42 = TK_UNKNOWN, order = CLI_ORDER_X86;
    if (!cli_choice(app, FLAG_ID42, &id42) || !cli_choice(app, FLAG_I2S_ORDER, &order))
        return NULL;
    /* --id42 may be meant for the first model only, so clear evidence overrules it in the rest. */
    tk_open_options options = {header_only, (tk_type)id42, .id42_yields = app->models.size > 0,
                               .i2_s_is_arm = order == CLI_ORDER_ARM,
                               .projector = cli_has(app, FLAG_PROJECTOR)};
    return cli_keep_model(app, tk_model_open(path, &options, app->report));
}

tk_model *cli_keep_model(cli_app *app, tk_model *model)
{
    if (model && tk_buffer_append(&app->models, &model, sizeof(tk_model *), app->report))
        return model;
    tk_model_close(model);
    return NULL;
}

tk_model *cli_open(cli_app *app, const char *path)
{
    return open_model(app, path, false);
}

tk_model *cli_open_header(cli_app *app, const char *path)
{
    return open_model(app, path, true);
}

bool cli_open_option(cli_app *app, cli_flag flag, const tk_model **model)
{
    const char *path = cli_value(app, flag);
    *model = path ? cli_open(app, path) : NULL;
    return *model || !path;
}

bool cli_require_distinct(cli_app *app, const tk_model *model, const tk_model *reference)
{
    return !tk_model_is_same(model, reference) ||
           TK_FAIL(app->report, "usage.own_reference", tk_nowhere(),
                   "The reference %s is the model %s itself, so a comparison would prove nothing. "
                   "Name the model's source.",
                   cli_value(app, FLAG_AGAINST), tk_file_path(model->shards[0].file));
}

void cli_close_models(cli_app *app, size_t size)
{
    for (; app->models.size > size; app->models.size -= sizeof(tk_model *))
        tk_model_close(((tk_model **)app->models.data)[app->models.size / sizeof(tk_model *) - 1]);
}

const tk_pattern *cli_keep_pattern(cli_app *app, tk_pattern *pattern)
{
    if (pattern && tk_buffer_append(&app->patterns, &pattern, sizeof(tk_pattern *), app->report))
        return pattern;
    tk_pattern_free(pattern);
    return NULL;
}

const tk_pattern **cli_patterns(cli_app *app, cli_flag flag, size_t *count)
{
    const tk_pattern **patterns =
        tk_arena_alloc(&app->arena, app->argument_count, sizeof(tk_pattern *), app->report);
    const char *text;
    *count = 0;
    for (size_t at = 0; patterns && (text = cli_next(app, flag, &at));)
        if (!(patterns[(*count)++] = cli_keep_pattern(app, tk_pattern_new(text, app->report))))
            return NULL;
    return patterns;
}

bool cli_protect_inputs(cli_app *app, cli_flag output, tk_output_options *options)
{
    tk_model *const *models = app->models.data;
    size_t model_count = app->models.size / sizeof(tk_model *), room = app->argument_count;
    for (size_t m = 0; m < model_count; m++)
        for (size_t i = 0; tk_model_file(models[m], i); i++)
            room++;
    const char **inputs = tk_arena_alloc(&app->arena, room, sizeof *inputs, app->report);
    if (!inputs)
        return false;
    *options = (tk_output_options){.replace = cli_has(app, FLAG_FORCE), .inputs = inputs};
    for (size_t m = 0; m < model_count; m++)
        for (size_t i = 0; tk_model_file(models[m], i); i++)
            inputs[options->input_count++] = tk_file_path(tk_model_file(models[m], i));
    for (const cli_argument *a = app->arguments; a < app->arguments + app->argument_count; a++)
        if (a->option->flag != output)
            inputs[options->input_count++] = a->value;
    return true;
}

/* So that the tools see a folder of several models, or the files beside one, as they do by its
 * path. */
static bool find_named_models(cli_app *app)
{
    for (size_t i = 0; i < app->operand_count; i++)
        if (!(app->operands[i] = tk_store_path(&app->arena, app->operands[i], app->report)))
            return false;
    return true;
}

static bool check_operands(cli_app *app)
{
    const cli_tool *tool = app->tool;
    int form = (int)strcspn(tool->usage, "\n");
    if (app->operand_count > tool->most_operands)
        return cli_misuse(app, "'%s' is one argument too many. Use: %s %.*s",
                          app->operands[tool->most_operands], tool->name, form, tool->usage);
    return app->operand_count >= tool->least_operands ||
           cli_misuse(app, "An argument is missing. Use: %s %.*s", tool->name, form, tool->usage);
}

static bool run(cli_app *app)
{
    if (cli_has(app, FLAG_VERSION)) {
        cli_print(app, "%s (ternkit) %s", app->tool->name, TK_VERSION);
        cli_put_text(app->json, "version", TK_VERSION);
        return true;
    }
    if (cli_has(app, FLAG_GENERATE))
        return cli_generate(app);
    uint64_t threads = 0;
    if (!check_operands(app) || !find_named_models(app) || !tk_cpu_check_setting(app->report) ||
        !cli_uint(app, FLAG_THREADS, 1, UINT16_MAX, &threads))
        return false;
    app->work.threads = (unsigned)threads;
    tk_process_raise_limits();
    cli_start_progress(app);
    bool ok = app->tool->run(app);
    tk_plan_free(app->plan);
    return ok;
}

static int exit_code(const cli_app *app, bool ok)
{
    if (tk_report_blames_environment(app->report) || cli_json_ran_out_of_memory())
        return EXIT_TROUBLE;
    bool warned = cli_has(app, FLAG_STRICT) && tk_report_count(app->report, TK_WARNING) > 0;
    return !ok || warned || tk_report_count(app->report, TK_ERROR) > 0 ? EXIT_FAULT : EXIT_DONE;
}

static int flush_results(int code)
{
    if (fflush(stdout) == 0 && !ferror(stdout))
        return code;
    fprintf(stderr, "error: Cannot write the results to standard output: %s. [system.io]\n",
            strerror(errno));
    return EXIT_TROUBLE;
}

static int finish(cli_app *app, bool ok)
{
    cli_clear_progress();
    if (cli_has(app, FLAG_JSON))
        cli_finish_json(app, exit_code(app, ok));
    else
        cli_print_findings(app);
    return flush_results(exit_code(app, ok));
}

static void free_app(cli_app *app)
{
    cli_close_models(app, 0);
    for (size_t i = 0; i < app->patterns.size / sizeof(tk_pattern *); i++)
        tk_pattern_free(((tk_pattern **)app->patterns.data)[i]);
    tk_buffer_free(&app->models);
    tk_buffer_free(&app->patterns);
    tk_arena_free(&app->arena);
    tk_report_free(app->report);
}

int main(int argc, char **argv)
{
    cli_app app = {.tool = &cli_this_tool, .report = tk_report_new(), .started = tk_seconds()};
    if (!app.report || !(argv = tk_process_start(&argc, argv, &app.arena))) {
        free_app(&app);
        fputs("error: Out of memory. Close other programs, or raise the limit. [system.memory]\n",
              stderr);
        return EXIT_TROUBLE;
    }
    bool ok = cli_parse(&app, argc, argv);
    int code;
    if (cli_has(&app, FLAG_HELP)) {
        cli_print_help(app.tool);
        code = flush_results(EXIT_DONE);
    } else {
        app.quiet = cli_has(&app, FLAG_QUIET);
        if (cli_has(&app, FLAG_JSON))
            cli_start_json(&app);
        code = finish(&app, ok && !cli_json_ran_out_of_memory() && run(&app));
    }
    free_app(&app);
    cli_reraise_signal();
    return code;
}
