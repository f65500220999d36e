#include "cli/jobs/ambiguities.h"

#include <math.h>

/* A model that cannot be run gives TK_VERDICT_NOT_CHECKED, and no finding. */
static bool score(cli_app *app, const tk_model *model, tk_passage_score *score)
{
    tk_run_result *result = tk_run(model, NULL, &app->work, tk_report_quiet(app->report));
    if (result)
        *score = (tk_passage_score){result->verdict, result->perplexity};
    tk_run_result_free(result);
    return !tk_report_blames_environment(app->report);
}

static bool has_i2_s(const tk_model *model)
{
    for (size_t i = 0; !model->format && i < model->header->tensor_count; i++)
        if (model->header->tensors[i].type == TK_I2_S)
            return true;
    return false;
}

static bool check_i2_s_order(cli_app *app, const tk_model *model)
{
    const tk_file *file = model->shards[0].file;
    tk_passage_score x86 = {TK_VERDICT_NOT_CHECKED}, arm = x86;
    if (cli_has(app, FLAG_I2S_ORDER) || !has_i2_s(model) || tk_file_is_pipe(file))
        return true;
    if (!score(app, model, &x86) ||
        (x86.verdict != TK_VERDICT_DOUBTFUL && x86.verdict != TK_VERDICT_NONSENSE))
        return !tk_report_blames_environment(app->report);
    tk_model *other = tk_model_open(tk_file_path(file), &(tk_open_options){.i2_s_is_arm = true},
                                    tk_report_quiet(app->report));
    bool ok = other ? score(app, other, &arm) : !tk_report_blames_environment(app->report);
    tk_model_close(other);
    return ok && (arm.verdict != TK_VERDICT_SENSE ||
                  TK_FAIL(app->report, "type.i2_s_order", tk_nowhere(),
                          "%s has I2_S in the order of bitnet.cpp's ARM builds: its perplexity on "
                          "plain English is %s so, and %s otherwise. Give --i2s-order arm.",
                          tk_file_path(file), tk_perplexity_label(arm.perplexity).text,
                          tk_perplexity_label(x86.perplexity).text));
}

/* tk_run tries the repairs of a rotation by itself. Its findings count only if one helps. */
static bool check_suspect_rotation(cli_app *app, const tk_model *model)
{
    tk_rotation *rotation = NULL;
    bool is_suspect = false;
    if (!tk_rotation_peek(model->header, &rotation, &is_suspect, app->report))
        return false;
    is_suspect &= rotation != NULL;
    tk_rotation_free(rotation);
    tk_report *found = is_suspect ? tk_report_begin(app->report) : NULL;
    if (!found)
        return !is_suspect;
    tk_run_result *result = tk_run(model, NULL, &app->work, found);
    bool needs_repair = result && !isnan(result->repaired_perplexity);
    tk_run_result_free(result);
    tk_report_end(needs_repair ? app->report : tk_report_quiet(app->report), found);
    return !needs_repair && !tk_report_blames_environment(app->report);
}

bool cli_check_ambiguities(cli_app *app, const tk_model *model)
{
    return check_i2_s_order(app, model) && check_suspect_rotation(app, model);
}
