/* Verifies a release, which is given as several files or as a folder. Each file is checked as if
 * it were alone, and against its folder's list of sums. The results make one table and one exit
 * code. */
#include "cli/gguf-verify/checks.h"

#include "cli/jobs/operands.h"
#include "cli/output/json.h"
#include "cli/output/print.h"
#include "cli/summary/summary.h"
#include "core/bytes.h"
#include "core/system/system.h"
#include "formats/checkpoint/open.h"
#include "gguf/paths.h"
#include "model/kind.h"

typedef struct release {
    cli_app *app;
    const cli_tested *settings;
    const char *sole_model; /* the one model of a folder, or NULL */
    cli_sums sums;
    cli_table table;
    json_t *files;
    size_t count, compared; /* files in all, and those compared with the reference */
} release;

/* If the folder itself is an operand, every file in its list of sums is checked, models or not. */
static void finish_folder(release *r)
{
    if (r->sums.path && cli_is_operand(r->app, r->sums.folder))
        cli_check_other_sums(r->app, &r->sums);
}

static bool enter_folder(release *r, const char *path)
{
    const char *folder = (tk_path_is_folder(path) ? tk_path_trim : tk_path_folder)(
        &r->app->arena, path, r->app->report);
    if (!folder || (r->sums.folder && strcmp(folder, r->sums.folder) == 0))
        return folder != NULL;
    finish_folder(r);
    return cli_read_sums(&r->app->arena, folder, &r->sums, r->app->report);
}

static void add_row(release *r, const char *path, const tk_model *model, const char *sum)
{
    cli_app *app = r->app;
    const char *kind = model ? tk_kind_about(tk_header_kind(model->header))->name : NULL;
    tk_label verdict = cli_verdict(app);
    cli_cell(app, &r->table, "%s", path);
    cli_cell(app, &r->table, "%s", model ? kind : "unreadable");
    cli_cell(app, &r->table, "%s", model ? tk_size_label(tk_model_size(model)).text : "");
    cli_cell(app, &r->table, "%s", model ? cli_matrix_types(app, model->header) : "");
    cli_cell(app, &r->table, "%s", sum);
    cli_cell(app, &r->table, "%s", verdict.text);
    cli_put_text(app->json, "file", path);
    cli_put_text(app->json, "kind", kind);
    cli_put_bool(app->json, "ok", !tk_starts_with(verdict.text, "FAILED"));
}

static bool verify(release *r, const char *path)
{
    cli_app *app = r->app;
    cli_tested tested = *r->settings;
    json_t *entry = cli_append_object(r->files);
    bool is_sole_model =
        r->sole_model && (strcmp(path, r->sole_model) == 0 || tk_is_same_set(path, r->sole_model));
    tested.path = path;
    tested.is_in_release = !is_sole_model;
    tested.has_other_files = r->count > 1;
    tested.is_source = r->count > 1 && cli_is_release_folder(path, app->report);
    cli_file_scope scope;
    if (!enter_folder(r, path) || !cli_begin_file(app, entry, &scope))
        return false;
    cli_verify_file(app, &tested);
    r->compared += tested.reference != NULL;
    add_row(r, path, tested.model,
            cli_has(app, FLAG_SHA256) && is_sole_model ? "given"
            : tk_path_is_folder(path)                  ? ""
                                                       : cli_check_listed(app, &r->sums, path));
    bool ok = cli_end_file(app, &scope, path);
    /* The members of a folder's one model stand at the top too, as for a file. */
    const char *key;
    json_t *value;
    json_object_foreach(is_sole_model ? entry : NULL, key, value)
        cli_put(app->json, key, json_incref(value));
    return ok;
}

static bool check_options(const release *r)
{
    static const cli_flag single[] = {FLAG_SHA256, FLAG_VECTORS, FLAG_HTML};
    for (size_t i = 0; !r->sole_model && i < TK_COUNT(single); i++)
        if (cli_has(r->app, single[i]))
            return cli_misuse(r->app,
                              "--%s is for one model, and there are several. Name one of them.",
                              cli_flag_name(r->app, single[i]));
    return true;
}

bool cli_verify_release(cli_app *app, const cli_tested *settings)
{
    release r = {app, settings, .table = {{"file", "kind", ">size", "types", "sha256", "result"}}};
    const char **paths = cli_list_files(app, &r.count);
    if (paths && app->operand_count == 1)
        r.sole_model =
            tk_is_checkpoint(app->operands[0], app->report)
                ? app->operands[0]
                : tk_find_model(&app->arena, app->operands[0], tk_report_quiet(app->report));
    if (!paths || !check_options(&r))
        return false;
    r.files = cli_put_array(app->json, "files");
    bool ok = true;
    for (size_t i = 0; ok && i < r.count; i++)
        ok = verify(&r, paths[i]);
    if (ok)
        finish_folder(&r);
    if (ok && cli_has(app, FLAG_AGAINST) && r.compared == 0 &&
        tk_report_count(app->report, TK_ERROR) == 0)
        tk_error(app->report, "usage.own_reference", tk_nowhere(),
                 "No model but the reference %s itself was named, so nothing was compared. Name "
                 "the model's source.",
                 cli_value(app, FLAG_AGAINST));
    if (!app->quiet)
        cli_print_table(app, &r.table);
    tk_buffer_free(&r.table.cells);
    tk_buffer_free(&r.sums.lines);
    return ok;
}
