/* The SHA256SUMS that comes with a release. */
#include "cli/gguf-verify/checks.h"

#include "cli/jobs/file_sums.h"
#include "cli/jobs/operands.h"
#include "cli/output/json.h"
#include "core/bytes.h"
#include "core/system/system.h"
#include "core/text/textfile.h"
#include "formats/sums.h"
#include "gguf/paths.h"

static cli_sum *line_at(const cli_sums *sums, size_t index)
{
    return index < sums->lines.size / sizeof(cli_sum) ? (cli_sum *)sums->lines.data + index : NULL;
}

static bool is_regular(const char *path)
{
    tk_status status;
    return tk_path_status(path, &status) == 0 && status.kind == TK_NODE_FILE;
}

/* The path of a listed file. Sums that were made from another folder have longer paths, which then
 * mean the file with that base name here. Nothing outside `folder` is ever opened. */
static const char *locate(tk_arena *arena, const char *folder, const char *name, tk_report *report)
{
    const char *whole = tk_arena_format(arena, report, "%s/%s", folder, name);
    const char *bare = tk_arena_format(arena, report, "%s/%s", folder, tk_path_name(name));
    if (!whole || !bare)
        return NULL;
    return !tk_stays_inside(name) || (!is_regular(whole) && is_regular(bare)) ? bare : whole;
}

static bool parse(tk_arena *arena, char *text, cli_sums *sums, tk_report *report)
{
    tk_buffer parsed = {0};
    bool ok =
        tk_parse_sums(text, sums->path, &parsed, report) || !tk_report_blames_environment(report);
    for (size_t i = 0; ok && i < parsed.size / sizeof(tk_sum); i++) {
        const tk_sum *sum = (const tk_sum *)parsed.data + i;
        cli_sum entry = {sum->digits};
        if (!sum->name)
            tk_error(report, "checksum.line", (tk_place){.unit = "line", .index = sum->line},
                     "Line %zu of %s does not name its file in full. Make it again with sha256sum.",
                     sum->line, sums->path);
        else
            ok = (entry.path = locate(arena, sums->folder, sum->name, report)) &&
                 tk_buffer_append(&sums->lines, &entry, sizeof entry, report);
    }
    tk_buffer_free(&parsed);
    return ok;
}

bool cli_read_sums(tk_arena *arena, const char *folder, cli_sums *sums, tk_report *report)
{
    *sums = (cli_sums){folder, .lines = sums->lines};
    sums->lines.size = 0;
    if (!tk_path_is_folder(folder))
        return true;
    const char **paths = tk_folder_list(arena, folder, report);
    for (const char **path = paths; paths && *path && !sums->path; path++)
        if (tk_is_sums_name(tk_path_name(*path)) && is_regular(*path))
            sums->path = *path;
    char *text = sums->path ? tk_read_text(arena, sums->path, NULL, report) : NULL;
    return sums->path ? text && parse(arena, text, sums, report) : paths != NULL;
}

/* The outcome goes into the JSON array `member`, which is made if need be. */
static void check_line(cli_app *app, cli_sum *line, const char *member)
{
    json_t *list = json_object_get(app->json, member);
    list = list ? list : cli_put_array(app->json, member);
    line->is_checked = true;
    if (!is_regular(line->path)) {
        tk_error(app->report, "checksum.absent", tk_nowhere(),
                 "%s has a sum, but is not there. Download it; or to check only what you have, "
                 "name those files and not their folder.",
                 line->path);
        return;
    }
    tk_file *file = tk_file_open_as_stored(line->path, app->report);
    if (file)
        cli_check_sum(app, file, line->digits, list);
    tk_file_close(file);
}

/* Checks the lines that name this file or another shard of its set, and counts them. */
static size_t check_lines_about(cli_app *app, const cli_sums *sums, const char *path)
{
    size_t count = 0;
    cli_sum *line;
    for (size_t i = 0; (line = line_at(sums, i)); i++) {
        const char *listed = line->path + strlen(sums->folder) + 1, *name = tk_path_name(path);
        if (strcmp(listed, name) == 0 || tk_is_same_set(listed, name)) {
            check_line(app, line, "sha256");
            count++;
        }
    }
    return count;
}

const char *cli_check_listed(cli_app *app, cli_sums *sums, const char *path)
{
    if (!sums->path)
        return "none";
    cli_put_array(app->json, "sha256");
    const char *name = tk_path_name(path);
    size_t findings = tk_report_size(app->report), count = check_lines_about(app, sums, path);
    tk_shard_name shard = {.count = 1};
    if (count < (tk_parse_shard_name(name, &shard) ? shard.count : 1))
        (count > 0 || cli_is_operand(app, sums->folder) ? tk_error : tk_warning)(
            app->report, "checksum.unchecked", tk_nowhere(),
            "%s has no line for %s%s. Check where that came from, or add its sum.", sums->path,
            count ? "a shard of " : "", name);
    return tk_report_find(app->report, "checksum.mismatch") ? "DIFFERS"
           : tk_report_size(app->report) > findings         ? "not checked"
                                                            : "matches";
}

void cli_check_other_sums(cli_app *app, cli_sums *sums)
{
    cli_sum *line;
    for (size_t i = 0; (line = line_at(sums, i)) && !tk_report_blames_environment(app->report); i++)
        if (!line->is_checked && strcmp(tk_path_name(line->path), tk_path_name(sums->path)) != 0)
            check_line(app, line, "other_sha256");
}

/* The list beside a single file may be about other things, so its faults are not reported. */
bool cli_check_sums_beside(cli_app *app, const char *path)
{
    const char *folder = tk_path_folder(&app->arena, path, app->report);
    tk_report *faults = folder ? tk_report_begin(app->report) : NULL;
    if (!faults)
        return false;
    cli_sums sums = {0};
    cli_read_sums(&app->arena, folder, &sums, faults);
    bool ok = !tk_report_find(faults, "system.memory") || tk_out_of_memory(app->report);
    tk_report_free(faults);
    if (ok)
        check_lines_about(app, &sums, path);
    tk_buffer_free(&sums.lines);
    return ok;
}
