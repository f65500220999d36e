/* Planning one output, and running the plan.
 *
 * The plan starts as a copy of the input with any adapters merged. make_plan then changes it step
 * by step: the rotation, what a runtime needs, the types, the keys, the calibration and the shards.
 * The output is not written until every step has accepted the plan.
 *
 * A long job is planned twice, and the first time is a rehearsal. That gives an estimate of its
 * time and, for types by cost, the size of all that later steps add. */
#include "cli/gguf-quantize/options.h"

#include "cli/jobs/ambiguities.h"
#include "cli/output/print.h"
#include "convert/edit/assign.h"
#include "convert/edit/edit.h"
#include "convert/plan/planner.h"
#include "formats/metadata.h"
#include "formats/sensitivity.h"

/* What the real file may have beyond a rehearsal's: a longer key and its padding, or one more
 * shard. */
enum { SPARE_BYTES = 64, SPARE_SHARD_BYTES = 512 };

static bool override_keys(cli_app *app, const cli_source *source, tk_plan *plan)
{
    const char *assignment, *metadata = cli_value(app, FLAG_METADATA);
    if (metadata && !(tk_plan_protect(plan, metadata, app->report) &&
                      tk_import_metadata(plan->keys, metadata, source->metadata,
                                         source->metadata_size, app->report)))
        return false;
    for (size_t at = 0; (assignment = cli_next(app, FLAG_OVERRIDE_KV, &at));)
        if (!tk_plan_assign(plan, assignment, app->report))
            return false;
    /* `conclude` sets keys such as general.file_type, which must be there before the result is
     * vetted. */
    return (!cli_has(app, FLAG_OVERRIDE_KV) ||
            ((!plan->conclude || plan->conclude(plan, false, app->report)) &&
             tk_plan_vet(plan, plan->allows_errors, app->report))) &&
           (cli_has(app, FLAG_FOR) || cli_check_result(app, plan));
}

static bool plan_types(cli_app *app, const cli_source *source, cli_conversion *c, tk_plan *plan)
{
    tk_goal *goal = &c->goal;
    goal->options = c->options;
    goal->weighing =
        (tk_weighing){source->imatrix ? source->imatrix->header : NULL, c->options.imatrix};
    goal->is_by_cost =
        tk_has_limit(goal) && (cli_calibrates(app) || tk_is_sensitivity(goal->weighing.imatrix));
    if (goal->is_by_cost && source->sensitivity)
        goal->weighing.imatrix = source->sensitivity;
    if (!c->has_type && !goal->is_by_cost && cli_has(app, FLAG_LOSSY))
        return cli_misuse(
            app, "Without a measurement, a low-bit type that would lose weights is never chosen. "
                 "Name the type after OUT, give a size and --calibrate, or leave out --lossy.");
    return c->has_type ? tk_plan_quantize_by(plan, &c->options, goal->weighing, app->report)
                       : tk_plan_types_for(plan, goal, &app->work, &c->choice, app->report);
}

static bool make_plan(cli_app *app, cli_source *source, cli_conversion *c)
{
    const tk_runtime *runtime = cli_has(app, FLAG_FOR) ? c->goal.runtime : NULL;
    tk_plan *plan = cli_plan_source(app, source);
    if (!plan)
        return false;
    if (!c->has_type && cli_has(app, FLAG_KEEP_SPLIT))
        tk_plan_keep_split(plan);
    return (!cli_has(app, FLAG_UNFOLD) || tk_plan_unfold(plan, app->report)) &&
           (!cli_has(app, FLAG_FOLD) || cli_plan_fold(app, plan, source->like)) &&
           (!runtime || tk_plan_prepare_for(plan, runtime, app->report)) &&
           plan_types(app, source, c, plan) && override_keys(app, source, plan) &&
           (!*c->mark.text ||
            tk_header_set_text(plan->keys, CLI_KEY_LADDER_JOB, c->mark.text, app->report)) &&
           (!cli_calibrates(app) ||
            tk_plan_calibrate_on(plan, &source->corpus, c->goal.weighing.imatrix,
                                 source->distilling, &app->work, app->report)) &&
           cli_plan_shards(app, plan) &&
           (!runtime || tk_plan_check_for(plan, runtime, app->report)) &&
           cli_plan_modelfile(app, plan, c->output, source->projector) &&
           (cli_has(app, FLAG_DRY_RUN) || cli_check_ambiguities(app, plan->model));
}

static bool check_smallest(cli_app *app, cli_conversion *c)
{
    tk_goal *goal = &c->goal;
    tk_route smallest = c->choice.smallest;
    smallest.size -= goal->more_bytes;
    goal->more_bytes = app->plan->size - c->choice.route.size + SPARE_BYTES +
                       (cli_has(app, FLAG_SPLIT) ? SPARE_SHARD_BYTES : 0);
    smallest.size += goal->more_bytes;
    return tk_is_within(goal, &smallest) || tk_refuse_limit(goal, &smallest, app->report);
}

static void keep_estimate(const tk_calibration_outcome *o, cli_source *source, cli_conversion *c)
{
    c->seconds = o->seconds - o->text_seconds;
    source->text_seconds = fmax(source->text_seconds, o->text_seconds);
    source->token_seconds = fmax(source->token_seconds, o->token_seconds);
}

bool cli_rehearse(cli_app *app, cli_source *source, cli_conversion *c, const char *path,
                  bool replaces)
{
    tk_report *report = app->report, *found = tk_report_begin(report);
    tk_write_options options;
    if (!found)
        return false;
    app->report = found;
    bool ok = cli_write_options(app, &options) && make_plan(app, source, c);
    if (ok) {
        tk_plan_own_warnings(app->plan, report);
        options.dry_run = true;
        options.replace |= replaces;
        app->plan->most_bytes = c->goal.is_by_cost ? 0 : app->plan->most_bytes;
        app->plan->side_file.path = replaces ? NULL : app->plan->side_file.path;
        ok = tk_plan_run(app->plan, path, &options, &app->work, found) &&
             (!c->goal.is_by_cost || check_smallest(app, c));
    }
    if (ok && tk_calibration_result(app->plan))
        keep_estimate(tk_calibration_result(app->plan), source, c);
    app->report = report;
    tk_report_end(ok ? tk_report_quiet(report) : report, found);
    return ok;
}

bool cli_needs_measuring(const cli_conversion *c)
{
    return !c->goal.weighing.imatrix && tk_rests_on_costs(&c->goal, &c->choice);
}

double cli_announce(cli_app *app, const cli_source *source, double seconds, bool measures)
{
    if (seconds == 0)
        return 0;
    seconds += source->text_seconds + (measures ? cli_measuring_seconds(source) : 0);
    cli_field(app, "estimate", "about %s in all", cli_duration_label(seconds).text);
    fflush(stdout);
    return seconds;
}

bool cli_convert(cli_app *app, cli_source *source, cli_conversion *c)
{
    if (!make_plan(app, source, c) || !cli_save_types(app, c->output, NULL) ||
        !cli_run_plan(app, app->plan, c->output))
        return false;
    const tk_plan *plan = app->plan;
    if (tk_calibration_result(plan))
        cli_describe_calibration(app, tk_calibration_result(plan));
    if (cli_has(app, FLAG_LORA))
        cli_describe_merge(app, plan);
    return cli_describe_route(app, plan, &c->goal, c->has_type ? NULL : &c->choice) &&
           cli_save_types(app, c->output, plan);
}

static bool needs_rehearsal(const cli_app *app, const cli_conversion *c)
{
    bool shows_estimate = !app->json && !app->quiet && !cli_has(app, FLAG_DRY_RUN);
    return tk_has_limit(&c->goal) ? cli_calibrates(app) || cli_has(app, FLAG_IMATRIX)
                                  : cli_calibrates(app) && shows_estimate;
}

static bool prepare(cli_app *app, cli_source *source, cli_conversion *c)
{
    if (!cli_rehearse(app, source, c, c->output, false) || !cli_save_types(app, c->output, NULL))
        return false;
    if (!cli_has(app, FLAG_DRY_RUN))
        cli_announce(app, source, c->seconds, cli_needs_measuring(c));
    return !cli_needs_measuring(c) || cli_measure(app, source, c->output);
}

bool cli_convert_one(cli_app *app, cli_source *source, cli_conversion *c)
{
    if (!cli_open_source(app, source) || (needs_rehearsal(app, c) && !prepare(app, source, c)) ||
        !cli_convert(app, source, c))
        return false;
    cli_forget_measurement(source);
    return true;
}
