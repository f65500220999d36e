/* gguf-inspect: chooses the views, and reads only as much of the model as they need. */
#include "cli/gguf-inspect/views.h"
#include "cli/html/html.h"
#include "cli/output/print.h"
#include "cli/summary/summary.h"
#include "core/bytes.h"
#include "verify/check.h"

static const cli_option view_options[] = {
    {FLAG_METADATA, "metadata", NULL, "list the keys, with long values abridged"},
    {FLAG_KEY, "key", "KEY",
     "print one whole value and nothing else: a string's own bytes, or one item of an array on "
     "each line"},
    {FLAG_TENSORS, "tensors", NULL, "list the tensors"},
    {FLAG_STATS, "stats", NULL,
     "read the weights: for each tensor, the share of each level, the range of the scales, and "
     "non-finite values"},
    {FLAG_VALUES, "values", "TENSOR", "print the first weights of a tensor"},
    {FLAG_MARKDOWN, "markdown", NULL,
     "print the table for a model card, of one file or several: size, types, where it runs, and "
     "memory"},
    {FLAG_CONTEXT, "context", "N", "with --markdown, give the memory at N tokens (default: 8192)"},
    {FLAG_ROW, "row", "N", "with --values, start at row N"},
    {FLAG_COUNT, "count", "N", "with --values, print N weights (default: 256)"},
    {0},
};

/* Returns whether the view is asked for, and if so prints a blank line after any earlier view. */
static bool begin_view(cli_app *app, cli_flag view, size_t *printed)
{
    if (!cli_has(app, view))
        return false;
    if ((*printed)++ > 0)
        cli_print(app, "%s", "");
    return true;
}

static bool show(cli_app *app, const tk_model *model, bool has_weights, const tk_stats *survey)
{
    size_t printed = 0;
    if (begin_view(app, FLAG_METADATA, &printed))
        cli_show_metadata(app, model);
    if (begin_view(app, FLAG_TENSORS, &printed))
        cli_show_tensors(app, model);
    if (survey && begin_view(app, FLAG_STATS, &printed))
        cli_show_stats(app, model, survey);
    if (has_weights && begin_view(app, FLAG_VALUES, &printed) && !cli_show_values(app, model))
        return false;
    /* JSON always has the summary's members. */
    if (printed == 0 || app->json)
        cli_describe_all(app, model);
    return cli_write_page(app, model, cli_page_model, &(cli_map_data){survey});
}

static bool check_options(cli_app *app)
{
    static const cli_flag views[] = {FLAG_METADATA, FLAG_TENSORS, FLAG_STATS, FLAG_VALUES,
                                     FLAG_HTML};
    for (size_t i = 0; i < TK_COUNT(views); i++)
        if (!cli_exclusive(app, FLAG_KEY, views[i]) || !cli_exclusive(app, FLAG_MARKDOWN, views[i]))
            return false;
    if (app->operand_count > 1 && !cli_has(app, FLAG_MARKDOWN))
        return cli_misuse(app,
                          "'%s' is one argument too many. Only --markdown takes several files.",
                          app->operands[1]);
    return cli_exclusive(app, FLAG_KEY, FLAG_MARKDOWN) &&
           cli_requires(app, FLAG_CONTEXT, FLAG_MARKDOWN) &&
           cli_requires(app, FLAG_ROW, FLAG_VALUES) && cli_requires(app, FLAG_COUNT, FLAG_VALUES);
}

static bool run(cli_app *app)
{
    bool surveys = cli_has(app, FLAG_STATS) || cli_has(app, FLAG_HTML);
    bool reads = surveys || cli_has(app, FLAG_VALUES);
    if (!check_options(app))
        return false;
    if (cli_has(app, FLAG_MARKDOWN))
        return cli_show_card(app);
    const tk_model *model = (reads ? cli_open : cli_open_header)(app, app->operands[0]);
    if (!model || !cli_check_html(app))
        return false;
    if (cli_has(app, FLAG_KEY))
        return cli_show_key(app, model);

    tk_check_model(model, app->report);
    bool has_weights = reads && tk_model_check_data(model, tk_report_quiet(app->report));
    tk_stats *survey = NULL;
    if (has_weights && surveys) {
        tk_stats_depth depth = cli_has(app, FLAG_STATS) ? TK_STATS_VALUES : TK_STATS_QUICK;
        survey = tk_survey_weights(model, depth, &app->work, app->report);
        if (!survey || !tk_arena_adopt(&app->arena, survey, app->report))
            return false;
        tk_check_survey(model, survey, false, app->report);
    }
    return show(app, model, has_weights, survey);
}

const cli_tool cli_this_tool = {
    .name = "gguf-inspect",
    .summary = "say what a GGUF file is, and what is wrong with it",
    .usage = "FILE\nFILE... --markdown",
    .description =
        "By default it prints a one-screen summary from the header alone, and checks the header. "
        "FILE may be any shard of a set, a folder with one model, a gzip file, or - for a pipe.",
    .sections = (const cli_section[]){{"Views", view_options}, {"Report", cli_html_options}, {0}},
    .examples =
        (const cli_example[]){
            {"gguf-inspect pack.gguf", "what is this, and where does it run?"},
            {"gguf-inspect pack.gguf --key tokenizer.chat_template > template.jinja",
             "save a value"},
            {"gguf-inspect pack.gguf --stats", "levels and scales, tensor by tensor"},
            {"gguf-inspect pack.gguf --html report.html", "a page with heat maps"},
            {"{ curl -fsL URL || test $? = 23; } | gguf-inspect -", "look before you download"},
            {0}},
    .least_operands = 1,
    .most_operands = SIZE_MAX,
    .run = run,
};
