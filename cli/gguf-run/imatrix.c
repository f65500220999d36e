/* gguf-run imatrix: gathers an importance matrix on a text, and writes it. */
#include "cli/gguf-run/commands.h"

#include "cli/output/json.h"
#include "cli/output/print.h"
#include "cli/output/progress.h"
#include "core/system/system.h"
#include "infer/importance.h"

static void describe(cli_app *app, const char *path, const tk_imatrix *imatrix)
{
    size_t folded = 0;
    for (size_t i = 0; i < imatrix->entry_count; i++)
        folded += imatrix->entries[i].folded != NULL;
    cli_put_text(app->json, "output", path);
    cli_put_uint(app->json, "chunks", imatrix->chunk_count);
    cli_put_uint(app->json, "matrices", imatrix->entry_count);
    cli_put_text(app->json, "basis", "plain");
    cli_put_uint(app->json, "folded_matrices", folded);
    cli_field(app, "wrote", "%s, for %zu matrices", path, imatrix->entry_count);
    cli_field(app, "basis", "plain%s",
              folded ? ", as llama-quantize needs for an unfolded copy" : "");
    if (folded)
        cli_field(app, "", "%zu also in this model's rotation, for gguf-quantize", folded);
}

static bool gather(cli_app *app, const cli_models *models)
{
    const char *path = app->operands[2];
    tk_batch_job job;
    tk_output_options output;
    tk_imatrix imatrix;
    if (!cli_protect_inputs(app, FLAG_NONE, &output) ||
        !tk_output_check(path, 0, &output, app->report) || !cli_read_batch_job(app, models, &job) ||
        !tk_gather_importance(&job, &imatrix, &app->arena, &app->work, app->report) ||
        !cli_check_unchanged(app))
        return false;
    if (cli_has(app, FLAG_STRICT) && tk_report_count(app->report, TK_WARNING) > 0)
        return TK_FAIL(app->report, "convert.strict", tk_nowhere(),
                       "Nothing was written." TK_CURE
                       "--strict turns the warnings above into a refusal.");
    imatrix.dataset = tk_path_name(cli_value(app, FLAG_TEXT));
    cli_catch_signals();
    if (!tk_imatrix_write(&imatrix, path, &output, app->report))
        return false;
    describe(app, path, &imatrix);
    cli_describe_chunks(app, job.chunks);
    return true;
}

bool cli_imatrix(cli_app *app)
{
    return cli_with_models(app, NULL, gather);
}
