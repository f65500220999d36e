/* gguf-verify --for: an error for each named runtime that is not known to run the file. */
#include "cli/gguf-verify/checks.h"

#include "cli/output/json.h"
#include "cli/output/print.h"
#include "cli/summary/runtime_support.h"
#include "model/kind.h"
#include "verify/runtimes/runtimes.h"

const cli_option cli_runtime_options[] = {
    {FLAG_FOR, "for", "RUNTIME",
     "fail unless RUNTIME runs the file: llama.cpp, prism, ollama, llama.cpp-old (or lm-studio, "
     "koboldcpp), llama.cpp-b9222 or prism-v5; may be repeated"},
    {0},
};

static void report_failure(cli_app *app, const cli_support *item, bool is_checkpoint)
{
    bool refused = item->support.outcome == TK_OUTCOME_REFUSED;
    tk_label cure = tk_label_format("Convert it. %s.", cli_route_label(item).text);
    if (item->support.outcome == TK_OUTCOME_UNKNOWN)
        tk_error(app->report, "runtime.unchecked", tk_nowhere(),
                 "Nothing can be promised for %s. %s", item->description,
                 item->command ? cure.text : "Test the file there.");
    else if (is_checkpoint)
        tk_error(app->report, "runtime.refuses", tk_nowhere(),
                 "A checkpoint must become a GGUF file for %s. %s", item->runtime->title,
                 item->command ? cure.text : "No conversion gets this one there.");
    else
        tk_error(app->report, refused ? "runtime.refuses" : "runtime.nonsense", tk_nowhere(),
                 "The file %s %s. %s", refused ? "is refused by" : "loads but computes nonsense in",
                 item->description,
                 item->command ? cure.text
                               : "Use another runtime, or another edition of the model.");
    if (item->command)
        tk_suggest(app->report, "%s", item->command);
}

bool cli_read_runtimes(cli_app *app, tk_builds *builds)
{
    const char *name;
    *builds = cli_has(app, FLAG_FOR) ? 0 : TK_ALL_BUILDS;
    for (size_t at = 0; (name = cli_next(app, FLAG_FOR, &at));) {
        const tk_runtime *runtime = tk_runtime_named(name, app->report);
        if (!runtime)
            return false;
        *builds |= runtime->builds;
    }
    return true;
}

bool cli_verify_runtime(cli_app *app, const cli_tested *tested)
{
    if (!cli_has(app, FLAG_FOR) || tested->is_companion || tested->is_source)
        return true;
    const tk_kind_info *kind = tk_kind_about(tk_header_kind(tested->model->header));
    if (!kind->is_loaded)
        tk_error(app->report, "runtime.not_a_model", tk_nowhere(),
                 "The file is %s, so no runtime runs it. Name the model's file.",
                 kind->description);
    bool is_valid = tk_report_count(app->report, TK_ERROR) == 0;
    json_t *entries = cli_put_array(app->json, "runtimes");
    const char *name;
    for (size_t at = 0; (name = cli_next(app, FLAG_FOR, &at));) {
        const tk_runtime *runtime = tk_runtime_named(name, app->report);
        cli_support support;
        if (!runtime ||
            (is_valid && !cli_find_support(app, tested->model, runtime, 1, entries, &support)))
            return false;
        if (is_valid && support.support.outcome == TK_OUTCOME_RUNS)
            cli_field(app, "runs on", "%s", support.description);
        else if (is_valid)
            report_failure(app, &support, tested->model->format);
    }
    return true;
}
