/* --markdown: the table for a model card. */
#include "cli/gguf-inspect/views.h"

#include "cli/jobs/operands.h"
#include "cli/output/json.h"
#include "cli/output/print.h"
#include "cli/summary/runtime_support.h"
#include "core/system/system.h"
#include "model/kind.h"
#include "verify/check.h"
#include "verify/model/companion.h"

#include <ctype.h>
#include <inttypes.h>

enum { DEFAULT_CONTEXT = 8192 };

/* Turns punctuation into entities, so that a file name cannot act as Markdown. An underscore inside
 * a word is harmless, and stays. */
static const char *escape(cli_app *app, const char *text)
{
    char *escaped = tk_arena_alloc(&app->arena, strlen(text) + 1, sizeof "&#127;", app->report),
         *end = escaped;
    for (const char *c = text; escaped && *c; c++) {
        bool is_inside = c > text && isalnum((unsigned char)c[-1]) && isalnum((unsigned char)c[1]);
        if (ispunct((unsigned char)*c) && !strchr("-.,+", *c) && !(*c == '_' && is_inside))
            end += snprintf(end, sizeof "&#127;", "&#%d;", *c);
        else
            *end++ = *c;
    }
    return escaped ? escaped : "";
}

static const char *list_runtimes(cli_app *app, const tk_model *model)
{
    cli_support supports[TK_RUNTIME_COUNT];
    tk_kind kind = tk_header_kind(model->header);
    if (cli_has_header_errors(app, model) || kind == TK_KIND_FRAGMENT)
        return "not judged, for its errors";
    if (tk_is_companion(model->header))
        return kind == TK_KIND_MODEL ? "(a drafter, given beside its model)"
                                     : tk_arena_format(&app->arena, app->report, "(%s)",
                                                       tk_kind_about(kind)->description);
    if (!cli_find_support(app, model, tk_runtimes, TK_RUNTIME_COUNT,
                          cli_put_array(app->json, "runtimes"), supports))
        return NULL;
    const char *list = "";
    bool is_unsure = false;
    for (const cli_support *s = supports; s < supports + TK_RUNTIME_COUNT; s++) {
        is_unsure |= s->support.outcome == TK_OUTCOME_UNKNOWN;
        if (s->support.outcome == TK_OUTCOME_RUNS)
            list = cli_join(app, list, "; ", s->description);
    }
    return *list ? list : is_unsure ? "not checked" : "no runtime that ternkit knows";
}

static void add_row(cli_app *app, const char *path, const tk_model *model, uint64_t context)
{
    tk_check_model(model, app->report);
    tk_hyperparameters sizes = tk_hyperparameters_read(model->header);
    bool has_cache = !tk_is_companion(model->header) && tk_report_count(app->report, TK_ERROR) == 0;
    uint64_t bytes = tk_model_expected_size(model),
             cache = has_cache ? tk_cache_size(&sizes, context) : 0;
    const char *runtimes = list_runtimes(app, model);
    tk_label shards = tk_label_format(" in %zu shards", model->shard_count);
    const char *types = cli_matrix_types(app, model->header);
    cli_print(app, "| %s | %s%s | %s%s | %s | %s |", escape(app, tk_path_name(path)),
              tk_size_label(bytes).text, model->shard_count > 1 ? shards.text : "", types,
              tk_rotation_is_declared(model->header) ? ", folded" : "", runtimes ? runtimes : "",
              cache ? tk_size_label(bytes + cache).text : "");
    cli_put_uint(app->json, "bytes", bytes);
    cli_put_text(app->json, "types", types);
    if (cache > 0)
        cli_put_uint(app->json, "cache_bytes", cache);
    if (cache > 0 && sizes.context > 0 && context > sizes.context && cli_has(app, FLAG_CONTEXT))
        tk_note(app->report, "model.context", tk_nowhere(),
                "The model was trained for a context of %" PRIu64 " tokens only.", sizes.context);
}

bool cli_show_card(cli_app *app)
{
    uint64_t context = DEFAULT_CONTEXT;
    size_t count;
    const char **paths =
        cli_uint(app, FLAG_CONTEXT, 1, UINT32_MAX, &context) ? cli_list_files(app, &count) : NULL;
    if (!paths)
        return false;
    cli_put_uint(app->json, "context", context);
    json_t *files = cli_put_array(app->json, "files");
    cli_print(app, "| File | Size | Types | Runs on | Memory at %" PRIu64 " tokens |", context);
    cli_print(app, "| --- | ---: | --- | --- | ---: |");
    for (size_t i = 0; i < count; i++) {
        cli_file_scope scope;
        if (count > 1 && cli_is_release_folder(paths[i], app->report))
            continue; /* the checkpoint that the GGUF files were made from */
        if (!cli_begin_file(app, cli_append_object(files), &scope))
            return false;
        cli_put_text(app->json, "file", paths[i]);
        const tk_model *model = cli_open_header(app, paths[i]);
        if (model)
            add_row(app, paths[i], model, context);
        if (!cli_end_file(app, &scope, paths[i]))
            return false;
    }
    cli_print(app, "%s", "");
    cli_print(
        app,
        "Memory is the weights and an F16 cache for one sequence. Runtimes add working buffers.");
    return true;
}
