/* --with: the files that a runtime loads beside the model. */
#include "cli/gguf-verify/parts.h"

#include "cli/json.h"
#include "cli/print.h"
#include "cli/release.h"
#include "verify/check.h"
#include "verify/companion.h"

const cli_option cli_companion_options[] = {
    {"with", "FILE", "check that this projector or drafter goes with the model; may be repeated"},
    {0},
};

static bool check(cli_app *app, const cli_subject *subject, const char *path, json_t *entry)
{
    static const char *const roles[] = {[TK_COMPANION_OTHER] = "other",
                                        [TK_COMPANION_PROJECTOR] = "projector",
                                        [TK_COMPANION_DRAFTER] = "drafter"};
    cli_visit visit;
    if (!cli_enter(app, entry, &visit))
        return false;
    const tk_model *companion = cli_open(app, path);
    tk_companion role = TK_COMPANION_OTHER;
    if (companion) {
        tk_check_model_in(companion, subject->builds, app->report);
        role = tk_check_companion(subject->model->header, companion->header, app->report);
    }
    bool is_checked =
        role != TK_COMPANION_OTHER && !tk_report_find(app->report, "companion.unchecked");
    bool has_errors = tk_report_count(app->report, TK_ERROR) > 0;
    cli_put_text(entry, "file", path);
    cli_put_text(entry, "role", roles[role]);
    cli_put_bool(entry, "fits", is_checked && !has_errors);
    bool ok = cli_leave(app, &visit, path);
    cli_field(app, "with", "%s: %s%s", path,
              has_errors   ? "does not fit"
              : is_checked ? "fits, as a "
                           : "not checked",
              is_checked && !has_errors ? roles[role] : "");
    return ok;
}

bool cli_verify_companions(cli_app *app, const cli_subject *subject)
{
    if (!cli_flag(app, "with") || subject->is_companion)
        return true;
    json_t *list = cli_put_array(app->json, "with");
    const char *path;
    for (size_t at = 0; (path = cli_next(app, "with", &at));)
        if (!check(app, subject, path, cli_append_object(list)))
            return false;
    return true;
}
