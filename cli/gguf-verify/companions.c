/* --with and --lora: the files that a runtime loads beside the model. */
#include "cli/gguf-verify/checks.h"

#include "cli/output/json.h"
#include "cli/output/print.h"
#include "convert/lora/lora.h"
#include "verify/check.h"
#include "verify/model/companion.h"

#include <stdlib.h>

const cli_option cli_companion_options[] = {
    {FLAG_WITH, "with", "FILE",
     "check that this projector, drafter or kv-mean-center file goes with the model; may be "
     "repeated"},
    {FLAG_LORA, "lora", "ADAPTER", "the same for a LoRA adapter: a GGUF file or a PEFT folder"},
    {0},
};

/* One NaN in an adapter spoils every token. */
static void check_weights(cli_app *app, const tk_model *adapter)
{
    tk_stats *survey = tk_survey_weights(adapter, TK_STATS_QUICK, &app->work, app->report);
    if (survey && tk_check_survey(adapter, survey, false, app->report))
        tk_require_trained(adapter->header, cli_has(app, FLAG_ALLOW_ERRORS), app->report);
    free(survey);
}

static bool check(cli_app *app, const cli_tested *tested, const char *path, bool is_adapter,
                  json_t *entry)
{
    static const char *const roles[] = {[TK_COMPANION_OTHER] = "other",
                                        [TK_COMPANION_PROJECTOR] = "projector",
                                        [TK_COMPANION_DRAFTER] = "drafter",
                                        [TK_COMPANION_ADAPTER] = "adapter",
                                        [TK_COMPANION_KEY_MEANS] = "kv-mean-center"};
    cli_file_scope scope;
    if (!cli_begin_file(app, entry, &scope))
        return false;
    const tk_header *base = tested->model->header;
    const tk_model *companion =
        is_adapter ? cli_keep_model(app, tk_adapter_open_unmerged(path, tested->model, &app->work,
                                                                  app->report))
                   : cli_open(app, path);
    tk_companion role = TK_COMPANION_OTHER;
    if (companion) {
        bool is_sound = tk_check_model_in(companion, tested->builds, app->report);
        role = tk_check_companion(base, companion->header, app->report);
        if (is_sound && role == TK_COMPANION_ADAPTER)
            check_weights(app, companion);
    }
    bool is_checked =
        role != TK_COMPANION_OTHER && !tk_report_find(app->report, "companion.unchecked");
    bool has_errors = tk_report_count(app->report, TK_ERROR) > 0;
    cli_put_text(entry, "file", path);
    cli_put_text(entry, "role", roles[role]);
    cli_put_bool(entry, "fits", is_checked && !has_errors);
    bool ok = cli_end_file(app, &scope, path);
    cli_field(app, "with", "%s: %s%s", path,
              has_errors   ? "does not fit"
              : is_checked ? role == TK_COMPANION_ADAPTER ? "fits, as an " : "fits, as a "
                           : "not checked",
              is_checked && !has_errors ? roles[role] : "");
    return ok;
}

bool cli_verify_companions(cli_app *app, const cli_tested *tested)
{
    if (!(cli_has(app, FLAG_WITH) || cli_has(app, FLAG_LORA)) || tested->is_companion)
        return true;
    json_t *list = cli_put_array(app->json, "with");
    const char *path;
    for (const cli_option *option = cli_companion_options; option->name; option++)
        for (size_t at = 0; (path = cli_next(app, option->flag, &at));)
            if (!check(app, tested, path, option->flag == FLAG_LORA, cli_append_object(list)))
                return false;
    return true;
}
