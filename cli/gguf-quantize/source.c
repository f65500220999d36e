/* The inputs that all of a run's plans share. Each is opened once, before the first plan that might
 * be thrown away: it may be a pipe, and what is wrong with it should be said once. */
#include "cli/gguf-quantize/options.h"

#include "convert/lora/lora.h"
#include "core/text/textfile.h"
#include "formats/sensitivity.h"
#include "model/kind.h"
#include "verify/model/adapter.h"

/* With --base, IN is an adapter that is converted by itself. */
static bool open_adapter(cli_app *app, cli_source *source)
{
    if (!cli_open_option(app, FLAG_BASE, &source->base))
        return false;
    const tk_model *adapter = source->model = cli_keep_model(
        app, tk_adapter_open_unmerged(app->operands[0], source->base, &app->work, app->report));
    return adapter &&
           tk_check_adapter_fit(adapter->header, source->base->header, false, app->report) &&
           tk_require_trained(adapter->header, cli_has(app, FLAG_ALLOW_ERRORS), app->report);
}

static bool open_model(cli_app *app, cli_source *source)
{
    if (!cli_exclusive(app, FLAG_BASE, FLAG_LORA) || !cli_exclusive(app, FLAG_BASE, FLAG_FOR) ||
        !cli_exclusive(app, FLAG_PROJECTOR, FLAG_BASE) ||
        !cli_exclusive(app, FLAG_PROJECTOR, FLAG_LORA))
        return false;
    if (cli_has(app, FLAG_BASE))
        return open_adapter(app, source);
    return (source->model = cli_open(app, app->operands[0])) &&
           (!cli_has(app, FLAG_PROJECTOR) ||
            tk_header_kind(source->model->header) == TK_KIND_PROJECTOR ||
            cli_misuse(app,
                       "--projector takes the vision tower from a checkpoint, and a GGUF model "
                       "has none. Name the checkpoint's folder."));
}

static bool plan_copy(cli_app *app, cli_source *source)
{
    tk_plan *plan = cli_plan_merged(app, source->model, &source->adapters);
    const char *path;
    for (size_t at = 0; plan && (path = cli_next(app, FLAG_TENSOR_TYPE_FILE, &at));)
        if (!tk_plan_protect(plan, path, app->report))
            return false;
    return plan && (!source->base || tk_plan_protect_model(plan, source->base, app->report));
}

static bool open_importance(cli_app *app, cli_source *source)
{
    const char *path = cli_value(app, FLAG_IMATRIX);
    source->imatrix =
        cli_keep_model(app, tk_open_importance(app->plan, path, &app->work, app->report));
    return source->imatrix &&
           (!cli_calibrates(app) || tk_is_sensitivity(source->imatrix->header) ||
            cli_misuse(
                app,
                "%s is a plain importance matrix, and a calibration finds all that it has by "
                "itself. Leave out --imatrix, or give it a file from gguf-run sensitivity.",
                path));
}

bool cli_open_source(cli_app *app, cli_source *source)
{
    const char *metadata = cli_value(app, FLAG_METADATA);
    return open_model(app, source) && plan_copy(app, source) &&
           cli_open_option(app, FLAG_TEACHER, &source->distilling.teacher) &&
           (!cli_has(app, FLAG_IMATRIX) || open_importance(app, source)) &&
           cli_open_option(app, FLAG_LIKE, &source->like) &&
           cli_open_option(app, FLAG_WITH, &source->projector) &&
           (!metadata || (source->metadata = tk_read_text(&app->arena, metadata,
                                                          &source->metadata_size, app->report)));
}

tk_plan *cli_plan_source(cli_app *app, cli_source *source)
{
    tk_report *report = app->report, *found = tk_report_begin(report);
    if (!found)
        return NULL;
    app->report = found;
    bool ok = plan_copy(app, source);
    app->report = report;
    tk_report_end(ok ? tk_report_quiet(report) : report, found);
    return ok ? app->plan : NULL;
}

/* The plan borrows from the source. */
void cli_close_source(cli_app *app, cli_source *source)
{
    if (source->saved)
        tk_note(app->report, "calibrate.resumable", tk_nowhere(),
                "The measurement is kept in %s. The same command goes on from there; otherwise "
                "delete it.",
                source->saved);
    tk_plan_free(app->plan);
    app->plan = NULL;
    tk_header_free(source->measured);
    tk_arena_free(&source->corpus.arena);
}
