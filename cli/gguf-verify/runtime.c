/* What a deployment asks of a file: --for, with an error for each named runtime that is not known
 * to run it, and --require. */
#include "cli/gguf-verify/checks.h"

#include "cli/output/json.h"
#include "cli/output/print.h"
#include "cli/summary/runtime_support.h"
#include "convert/modelfile/modelfile.h"
#include "core/report/commands.h"
#include "core/system/system.h"
#include "hadamard/rotation.h"
#include "infer/chat/template.h"
#include "model/kind.h"
#include "model/tokenizers.h"
#include "verify/runtimes/runtimes.h"

const cli_option cli_runtime_options[] = {
    {FLAG_FOR, "for", "RUNTIME",
     "fail unless RUNTIME runs the file: llama.cpp, ollama, prism, ik_llama.cpp, koboldcpp or "
     "lm-studio; or an older one, such as ollama@0.24 or llama.cpp@b9222; may be repeated"},
    {FLAG_REQUIRE, "require", "rotation|no-rotation",
     "fail unless the file has a valid rotation, or has none; that catches keys which were "
     "stripped",
     .meanings = (const int[]){true, false}},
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
    return cli_choice(app, FLAG_REQUIRE, &(int){0});
}

void cli_verify_required(cli_app *app, const cli_tested *tested)
{
    const tk_header *header = tested->model->header;
    int is_wanted = false;
    tk_rotation *rotation;
    if (!cli_has(app, FLAG_REQUIRE) || tested->is_companion || tested->is_source ||
        !cli_choice(app, FLAG_REQUIRE, &is_wanted) ||
        !tk_rotation_peek(header, &rotation, NULL, app->report))
        return;
    bool is_declared = tk_rotation_is_declared(header),
         is_valid = rotation && rotation->version > 0;
    tk_rotation_free(rotation);
    if (is_wanted && !is_valid)
        tk_error(app->report, "require.rotation", tk_nowhere(),
                 "A rotation is required, and the file %s." TK_CURE
                 "If its weights are folded, restore the keys from a good copy with gguf-edit "
                 "--hadamard-from.",
                 is_declared ? "declares no valid one" : "has no prism.hadamard key");
    if (!is_wanted && is_declared) {
        tk_error(app->report, "require.no_rotation", tk_nowhere(),
                 "No rotation is allowed, and the file declares one. Unfold it.");
        tk_offer(app->report, header->shell_path, TK_DO_UNFOLD_TO_Q8_0, NULL, NULL);
    }
}

/* Ollama 0.24 runs no Jinja. */
static void check_modelfile(cli_app *app, const cli_tested *tested)
{
    const tk_header *header = tested->model->header;
    const char *beside = tk_arena_format(&app->arena, app->report, "%s" TK_MODELFILE_ENDING,
                                         tk_file_path(tested->model->shards[0].file));
    if (!beside || !tk_has_chat_template(header) || tk_path_exists(beside))
        return;
    tk_warning(
        app->report, "runtime.no_modelfile", tk_at_key(TK_KEY_CHAT_TEMPLATE),
        "Ollama 0.24 does not run the file's chat template, and there is no %s to stand for it, "
        "so chats may reach the model as bare text." TK_CURE "gguf-quantize writes one.",
        beside);
    const char *fix =
        tk_spell_command(&app->arena, &(tk_command){"gguf-quantize", "--for ollama@0.24", true},
                         header->shell_path, app->report);
    if (fix)
        tk_suggest(app->report, "%s", fix);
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
        if (!is_valid)
            continue;
        tk_warn_of_limits(runtime, tested->model->header, &support.support, app->report);
        if (support.support.outcome == TK_OUTCOME_RUNS && (runtime->builds & TK_BUILD_OLLAMA))
            check_modelfile(app, tested);
        if (support.support.outcome == TK_OUTCOME_RUNS)
            cli_field(app, "runs on", "%s", support.description);
        else
            report_failure(app, &support, tested->model->format);
    }
    return true;
}
