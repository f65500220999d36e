#include "cli/jobs/operands.h"

#include "core/system/system.h"
#include "formats/checkpoint/open.h"
#include "formats/sums.h"
#include "gguf/paths.h"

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

/* Adds the folder's checkpoint and GGUF models to `paths`. Subfolders are not searched, so one that
 * holds models is an error unless it is an operand too. */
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

/* A shell's wildcard puts the shards of a set next to each other, so comparing neighbours is
 * enough. */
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
