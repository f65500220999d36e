#include "cli/jobs/release.h"

#include "cli/output/json.h"
#include "core/bytes.h"
#include "core/report/report.h"
#include "core/system/system.h"
#include "core/text/text.h"
#include "formats/checkpoint/open.h"
#include "formats/sums.h"
#include "gguf/names.h"
#include "gguf/paths.h"
#include "model/names.h"

enum { MOST_TYPES = 4 };

bool cli_is_operand(const cli_app *app, const char *folder)
{
    tk_status ours, theirs;
    for (size_t i = 0; i < app->operand_count; i++)
        if (tk_path_status(folder, &ours) == 0 && tk_path_status(app->operands[i], &theirs) == 0 &&
            tk_is_same_file(&ours, &theirs))
            return true;
    return false;
}

static bool holds_release(const char *folder, tk_report *report)
{
    tk_arena arena = {0};
    const char **paths = tk_folder_list(&arena, folder, tk_report_quiet(report));
    bool holds = paths && tk_lists_a_model(paths);
    for (; paths && *paths; paths++)
        holds |= tk_is_sums_name(tk_path_name(*paths));
    tk_arena_free(&arena);
    return holds;
}

bool cli_is_release_folder(const char *path, tk_report *report)
{
    return tk_path_is_folder(path) &&
           (!tk_is_checkpoint(path, report) || holds_release(path, report));
}

static bool list_folder(cli_app *app, const char *folder, tk_buffer *paths)
{
    const char **all = tk_folder_list(&app->arena, folder, app->report);
    for (const char **path = all; all && *path; path++) {
        tk_buffer inside = {0};
        if (*tk_path_name(*path) != '.' && tk_path_is_folder(*path) &&
            !cli_is_operand(app, *path) &&
            tk_list_models(&app->arena, *path, &inside, tk_report_quiet(app->report)))
            tk_error(app->report, "folder.skipped", tk_nowhere(),
                     "The GGUF files in %s were left out. Name that folder too.", *path);
        tk_buffer_free(&inside);
    }
    if (!all || !tk_is_checkpoint(folder, app->report))
        return all && tk_list_models(&app->arena, folder, paths, app->report);
    return tk_buffer_append(paths, &folder, sizeof folder, app->report) &&
           (!tk_lists_a_model(all) || tk_list_models(&app->arena, folder, paths, app->report));
}

/* A shell's pattern gives the shards of a set side by side. */
const char **cli_list_files(cli_app *app, size_t *count)
{
    tk_buffer paths = {0};
    bool ok = true;
    for (size_t i = 0; ok && i < app->operand_count; i++) {
        const char *operand = app->operands[i];
        if (cli_is_release_folder(operand, app->report))
            ok = list_folder(app, operand, &paths);
        else if (i == 0 || !tk_is_same_set(app->operands[i - 1], operand))
            ok = tk_buffer_append(&paths, &operand, sizeof operand, app->report);
    }
    *count = paths.size / sizeof(const char *);
    if (ok)
        return tk_arena_adopt(&app->arena, paths.data, app->report);
    tk_buffer_free(&paths);
    return NULL;
}

bool cli_enter(cli_app *app, json_t *json, cli_visit *visit)
{
    tk_report *own = tk_report_begin(app->report);
    if (!own)
        return false;
    *visit = (cli_visit){app->report, app->json, app->models.size, app->quiet};
    app->report = own;
    app->json = json;
    app->quiet = true;
    return true;
}

bool cli_leave(cli_app *app, const cli_visit *visit, const char *path)
{
    tk_report *own = app->report;
    const char *preface = tk_arena_format(&app->arena, visit->report, "%s: ", path);
    cli_put_findings(app);
    for (size_t i = 0; preface && i < tk_report_size(own); i++) {
        const tk_finding *finding = tk_report_at(own, i);
        tk_quote(visit->report, finding->severity, finding->code,
                 strstr(finding->message, path) ? "" : preface, finding);
        if (finding->fix)
            tk_suggest(visit->report, "%s", finding->fix);
    }
    bool goes_on = preface && !tk_report_find(own, "system.memory") &&
                   !tk_report_find(own, "system.interrupted");
    tk_report_free(own);
    cli_close_models(app, visit->models);
    app->report = visit->report;
    app->json = visit->json;
    app->quiet = visit->quiet;
    return goes_on;
}

tk_label cli_types_label(const tk_header *header)
{
    double weights[TK_TYPE_COUNT] = {0};
    const tk_tensor *examples[TK_TYPE_COUNT] = {0};
    for (const tk_tensor *t = header->tensors; t < header->tensors + header->tensor_count; t++) {
        bool is_matrix =
            tk_tensor_is_quantizable(t) || tk_type_about(t->type)->family == TK_FAMILY_OTHER;
        weights[t->type] += is_matrix ? (double)t->count : 0;
        examples[t->type] = t;
    }
    tk_label label = {""};
    for (size_t shown = 0; shown < MOST_TYPES; shown++) {
        tk_type most = TK_UNKNOWN;
        for (tk_type type = TK_F32; type < TK_TYPE_COUNT; type++)
            most = weights[type] > weights[most] ? type : most;
        if (weights[most] == 0 || !examples[most])
            break;
        label = tk_label_format("%s%s%s", label.text, shown ? ", " : "",
                                tk_tensor_type_label(examples[most]).text);
        weights[most] = 0;
    }
    return label;
}
