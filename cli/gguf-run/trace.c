/* gguf-run trace: lists, saves or compares the intermediate values of a prompt. */
#include "cli/gguf-run/commands.h"

#include "cli/output/json.h"
#include "cli/output/print.h"
#include "cli/output/progress.h"
#include "infer/trace/trace.h"

static void put_value(json_t *object, const tk_traced *v)
{
    cli_put_text(object, "name", v->name);
    cli_put_text(object, "tensor", v->tensor);
    cli_put_uint(object, "width", v->width);
    cli_put_real(object, "rms", v->rms);
    if (v->is_compared) {
        cli_put_real(object, "relative_error", v->error);
        cli_put_uint(object, "token", v->token);
    }
}

static void list_values(cli_app *app, const tk_trace *trace, bool prints)
{
    json_t *list = cli_put_array(app->json, "values");
    cli_table table = {{"value", "fed by", ">width", ">rms", trace->compared ? ">error" : NULL}};
    for (const tk_traced *v = trace->values; v < trace->values + trace->count; v++) {
        put_value(cli_append_object(list), v);
        if (!prints || (trace->compared && !v->is_compared))
            continue;
        cli_cell(app, &table, "%s", v->name);
        cli_cell(app, &table, "%s", v->tensor);
        cli_cell(app, &table, "%zu", v->width);
        cli_cell(app, &table, "%.4g", v->rms);
        if (v->is_compared)
            cli_cell(app, &table, "%.2g", v->error);
    }
    cli_print_table(app, &table);
}

static void describe(cli_app *app, const tk_trace_options *options, const tk_trace *trace)
{
    const char *path = cli_value(app, FLAG_OUT);
    const tk_traced *first = trace->first_different, *worst = NULL;
    list_values(app, trace, cli_has(app, FLAG_ALL) || (!path && !trace->compared));
    cli_put_text(app->json, "output", path);
    if (path)
        cli_field(app, "wrote", "%s, %zu values of %zu token%s", path, trace->count,
                  options->prompt.length, tk_plural(options->prompt.length));
    for (const tk_traced *v = trace->values; v < trace->values + trace->count; v++)
        worst = v->is_compared && (!worst || v->error > worst->error) ? v : worst;
    if (!worst)
        return;
    cli_put_uint(app->json, "compared", trace->compared);
    cli_put_real(app->json, "tolerance", options->tolerance);
    cli_field(app, "compared", "%zu of %zu values; the largest error is %.2g, in %s",
              trace->compared, trace->count, worst->error, worst->name);
    if (first)
        put_value(cli_put_object(app->json, "first_difference"), first);
    else
        cli_field(app, "", "all agree within %g", options->tolerance);
}

static bool read_prompt(cli_app *app, const tk_network *network, tk_chunks *prompt)
{
    bool has_text = !cli_has(app, FLAG_TOKENS);
    tk_vocabulary *vocabulary =
        has_text ? tk_vocabulary_read(network->model.header, app->report) : NULL;
    bool ok = (vocabulary || !has_text) &&
              cli_read_prompt(app, network, vocabulary, TK_MAX_TRACE_TOKENS, prompt);
    tk_vocabulary_free(vocabulary);
    return ok;
}

static bool trace_prompt(cli_app *app, const cli_models *models)
{
    const char *path = cli_value(app, FLAG_OUT), *against = cli_value(app, FLAG_AGAINST);
    tk_trace_options options = {.precision = cli_has(app, FLAG_FAST) ? TK_PRECISION_FAST
                                                                     : TK_PRECISION_FLOAT,
                                .reference = models->count > 1 ? models->networks[1] : NULL,
                                .tolerance = TK_TRACE_TOLERANCE};
    tk_output_options output;
    tk_trace trace;
    if (path)
        cli_catch_signals();
    bool ok =
        cli_real(app, FLAG_TOLERANCE, 0, 1e6, &options.tolerance) &&
        read_prompt(app, models->networks[0], &options.prompt) &&
        (!against || options.reference || (options.arrays = tk_npz_open(against, app->report))) &&
        (!path || (cli_protect_inputs(app, FLAG_OUT, &output) &&
                   (options.output = tk_output_create(path, 0, &output, app->report)))) &&
        tk_trace_prompt(models->networks[0], &options, &trace, &app->arena, &app->work,
                        app->report) &&
        cli_check_unchanged(app) && (!path || tk_output_commit(&options.output, 1, app->report));
    if (ok)
        describe(app, &options, &trace);
    tk_output_close(options.output);
    tk_npz_close(options.arrays);
    return ok;
}

bool cli_trace(cli_app *app)
{
    const char *against = cli_value(app, FLAG_AGAINST);
    return cli_require_prompt(app) && cli_requires(app, FLAG_TOLERANCE, FLAG_AGAINST) &&
           cli_with_models(app, against && !tk_is_npz(against) ? against : NULL, trace_prompt);
}
