#include "cli/gguf-inspect/views.h"
#include "cli/print.h"
#include "core/bytes.h"
#include "verify/check.h"

static const cli_option view_options[] = {
    {"metadata", NULL, "list the keys, with long values abridged"},
    {"key", "KEY",
     "print one whole value and nothing else: a string's own bytes, or one item of an array on "
     "each line"},
    {"tensors", NULL, "list the tensors"},
    {"stats", NULL,
     "read the weights: for each tensor, the share of each level, the range of the scales, and "
     "non-finite values"},
    {"values", "TENSOR", "print the first weights of a tensor"},
    {"row", "N", "with --values, start at row N"},
    {"count", "N", "with --values, print N weights (default: 256)"},
    {0},
};

static const struct {
    const char *option;
    bool (*show)(cli_app *app, const tk_model *model);
    bool reads_weights;
} views[] = {
    {"metadata", cli_show_metadata, false},
    {"tensors", cli_show_tensors, false},
    {"stats", cli_show_stats, true},
    {"values", cli_show_values, true},
};

static bool show_views(cli_app *app, const tk_model *model)
{
    bool ok = true, any = false;
    for (size_t i = 0; ok && i < TK_COUNT(views); i++) {
        if (!cli_flag(app, views[i].option))
            continue;
        if (any)
            cli_print(app, "%s", "");
        any = true;
        ok = (!views[i].reads_weights || tk_model_check_data(model, NULL)) &&
             views[i].show(app, model);
    }
    /* JSON always has the summary's members. */
    return (any && !app->json) ? ok : cli_show_summary(app, model) && ok;
}

static bool run(cli_app *app)
{
    bool reads_weights = false;
    for (size_t i = 0; i < TK_COUNT(views); i++) {
        reads_weights |= views[i].reads_weights && cli_flag(app, views[i].option);
        if (!cli_exclusive(app, "key", views[i].option))
            return false;
    }
    if (!cli_requires(app, "row", "values") || !cli_requires(app, "count", "values"))
        return false;
    const tk_model *model = (reads_weights ? cli_open : cli_open_header)(app, app->operands[0]);
    if (!model)
        return false;
    if (cli_flag(app, "key"))
        return cli_show_key(app, model);
    bool sound = tk_check_model(model, app->report);
    return show_views(app, model) && sound;
}

static const cli_tool tool = {
    .name = "gguf-inspect",
    .summary = "say what a GGUF file is, and what is wrong with it",
    .usage = "FILE",
    .description =
        "By default it prints a one-screen summary from the header alone, and checks the header. "
        "FILE may be any shard of a set, a folder with one model, a gzip file, or - for a pipe.",
    .sections = (const cli_section[]){{"Views", view_options}, {0}},
    .examples =
        (const cli_example[]){
            {"gguf-inspect pack.gguf", "what is this, and where does it run?"},
            {"gguf-inspect pack.gguf --key tokenizer.chat_template > template.jinja",
             "save a value"},
            {"gguf-inspect pack.gguf --stats", "levels and scales, tensor by tensor"},
            {"curl -sL URL | gguf-inspect -", "look before you download"},
            {0}},
    .least_operands = 1,
    .most_operands = 1,
    .run = run,
};

int main(int argc, char **argv)
{
    return cli_main(&tool, argc, argv);
}
