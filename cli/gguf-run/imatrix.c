/* gguf-run imatrix and sensitivity: each gathers an importance matrix on a text, and writes it. */
#include "cli/gguf-run/commands.h"

#include "cli/jobs/writing.h"
#include "cli/output/json.h"
#include "cli/output/print.h"
#include "cli/output/progress.h"
#include "convert/allocate/costs.h"
#include "core/system/system.h"
#include "infer/fisher.h"
#include "infer/importance.h"

typedef bool gatherer(cli_app *app, const cli_models *models, const tk_batch_job *job,
                      tk_header *imatrix);

static void describe(cli_app *app, const char *path, const tk_header *imatrix, tk_chunks chunks)
{
    size_t matrices = 0, folded = 0;
    for (const tk_tensor *t = imatrix->tensors; t < imatrix->tensors + imatrix->tensor_count; t++) {
        matrices += tk_ends_with(t->name, ".in_sum2");
        folded += strstr(t->name, ".folded_") != NULL;
    }
    cli_put_text(app->json, "output", path);
    cli_put_uint(app->json, "chunks", chunks.count);
    cli_put_uint(app->json, "matrices", matrices);
    cli_put_text(app->json, "basis", "plain");
    cli_put_uint(app->json, "folded_matrices", folded);
    cli_field(app, "wrote", "%s, for %zu matrices", path, matrices);
    cli_field(app, "basis", "plain%s",
              folded ? ", as llama-quantize needs for an unfolded copy" : "");
    if (folded)
        cli_field(app, "", "%zu also in this model's rotation, for gguf-quantize", folded);
    cli_describe_chunks(app, chunks);
}

static bool check_strictly(cli_app *app)
{
    return !cli_has(app, FLAG_STRICT) || tk_report_count(app->report, TK_WARNING) == 0 ||
           tk_refuse_warnings(app->report);
}

/* Unless it `has_text`, the model writes one. */
static bool write_imatrix(cli_app *app, const cli_models *models, bool has_text, gatherer *gather)
{
    const char *path = app->operands[2];
    tk_batch_job job;
    tk_corpus own = {0};
    tk_output_options output;
    tk_header *imatrix = NULL;
    bool ok =
        cli_protect_inputs(app, FLAG_NONE, &output) &&
        tk_output_check(path, 0, &output, app->report) &&
        (has_text ? cli_read_batch_job(app, models, &job)
                  : cli_write_own_text(app, models, &own, &job)) &&
        (imatrix = tk_imatrix_new(has_text ? tk_path_name(cli_value(app, FLAG_TEXT)) : own.source,
                                  job.chunks.count, job.chunks.length, app->report)) &&
        gather(app, models, &job, imatrix) && cli_check_unchanged(app) && check_strictly(app);
    cli_catch_signals();
    if ((ok = ok && tk_imatrix_write(imatrix, path, &output, app->report)))
        describe(app, path, imatrix, job.chunks);
    tk_header_free(imatrix);
    tk_arena_free(&own.arena);
    return ok;
}

static bool gather_importance(cli_app *app, const cli_models *models, const tk_batch_job *job,
                              tk_header *imatrix)
{
    (void)models;
    return tk_gather_importance(job, imatrix, &app->work, app->report);
}

static bool gather_costs(cli_app *app, const cli_models *models, const tk_batch_job *job,
                         tk_header *imatrix)
{
    const tk_plan *plan = app->plan ? app->plan : cli_new_plan(app, models->models[0]);
    tk_label weights;
    bool ok = plan && tk_plan_name_weights(plan, &weights, &app->work, app->report) &&
              tk_header_set_text(imatrix, TK_KEY_SENSITIVITY_MODEL, weights.text, app->report) &&
              tk_gather_fisher(job, imatrix, &app->work, app->report) &&
              tk_store_costs(plan, imatrix, &app->work, app->report);
    cli_put_text(app->json, "weights", ok ? weights.text : NULL);
    return ok;
}

static bool run_imatrix(cli_app *app, const cli_models *models)
{
    return write_imatrix(app, models, true, gather_importance);
}

static bool run_sensitivity(cli_app *app, const cli_models *models)
{
    const char *text = cli_value(app, FLAG_TEXT);
    bool has_text = text && strcmp(text, "self") != 0;
    return (!has_text ||
            cli_forbid(app, CLI_FLAGS(FLAG_SEED, FLAG_MEMORY), "a run on a file's text")) &&
           write_imatrix(app, models, has_text, gather_costs);
}

bool cli_imatrix(cli_app *app)
{
    return cli_with_models(app, NULL, run_imatrix);
}

bool cli_sensitivity(cli_app *app)
{
    return cli_with_models(app, NULL, run_sensitivity);
}
