/* What a plan did, or in a dry run would do. */
#include "cli/summary/summary.h"

#include "cli/output/json.h"
#include "cli/output/print.h"
#include "convert/quantize/quantize.h"
#include "core/system/system.h"
#include "gguf/names.h"
#include "model/mixes.h"

#include <math.h>
#include <string.h>

/* A tensor with a smaller relative error counts only in the total, and gets no line of its own. */
#define NOTABLE_ERROR 0.01

/* A K-quant's error is worth a line only where it is well above what the type usually loses. */
static bool is_notable(const tk_plan *plan, const tk_step *step)
{
    tk_type type = step->encoding.type;
    double error = tk_relative_error(step->loss);
    if (step->is_calibrated)
        return false;
    if (tk_type_about(type)->class != TK_CLASS_QUANTIZED)
        return step->reason != TK_AS_ASKED || error >= NOTABLE_ERROR;
    return error >= fmax(NOTABLE_ERROR, 1.5 * tk_usual_error(type)) ||
           (step->reason != TK_AS_ASKED &&
            (step->reason != TK_ROW_LENGTH || tk_stand_in_for(plan->target) == TK_UNKNOWN));
}

static bool changes(const tk_step *step)
{
    return tk_step_converts(step) || step->layout != step->source->layout;
}

static const char *action(const tk_step *step)
{
    if (step->is_trained)
        return "distill";
    if (step->is_calibrated)
        return "calibrate";
    if (step->unmerged)
        return "merge";
    if (tk_step_rotates(step))
        return !step->fold.block ? "unfold" : step->unfold.block ? "refold" : "fold";
    return tk_step_converts(step) ? "convert" : changes(step) ? "repack" : "copy";
}

static void list_steps(cli_app *app, const tk_plan *plan, bool dry_run)
{
    cli_table table = {{"tensor", "shape", "step", "from", "to", ">error", ""}};
    json_t *tensors = cli_put_array(app->json, "tensors");
    for (const tk_step *step = plan->steps; step < plan->steps + plan->step_count; step++) {
        if (!plan->paths[step->shard])
            continue;
        tk_tensor result = tk_step_result(step);
        double error = tk_relative_error(step->loss);
        json_t *entry = cli_append_tensor(tensors, &result);
        cli_put_text(entry, "from", tk_tensor_type_label(step->source).text);
        cli_put_text(entry, "step", action(step));
        cli_put_real(entry, "relative_error", error);
        cli_put_text(entry, "reason",
                     step->reason != TK_AS_ASKED ? tk_reason_text(step->reason) : NULL);
        if (!dry_run && (app->quiet || !is_notable(plan, step)))
            continue;
        cli_cell(app, &table, "%s", step->name);
        cli_cell(app, &table, "%s", tk_shape_label(&result).text);
        cli_cell(app, &table, "%s", action(step));
        cli_cell(app, &table, "%s", tk_tensor_type_label(step->source).text);
        cli_cell(app, &table, "%s", tk_tensor_type_label(&result).text);
        cli_cell(app, &table, "%s", error > 0 ? tk_label_format("%.3g", error).text : "");
        cli_cell(app, &table, "%s", tk_reason_text(step->reason));
    }
    bool has_rows = table.cells.size > 0;
    cli_print_table(app, &table);
    if (has_rows)
        cli_print(app, "%s", "");
}

static void count_steps(cli_app *app, const tk_plan *plan)
{
    size_t converted = 0, rotated = 0, copied = 0;
    const char *how = "unfolded";
    for (const tk_step *step = plan->steps; step < plan->steps + plan->step_count; step++) {
        if (!plan->paths[step->shard])
            continue;
        converted += changes(step);
        rotated += tk_step_rotates(step);
        copied += !changes(step);
        how = step->fold.block > 0 ? "folded" : how;
    }
    cli_field(app, "tensors", "%zu converted%s, %zu copied", converted,
              rotated ? tk_label_format(" (%zu %s)", rotated, how).text : "", copied);
    cli_put_uint(app->json, "converted", converted);
    cli_put_uint(app->json, "copied", copied);
}

static void describe_exactness(cli_app *app, const tk_plan *plan, bool dry_run)
{
    double error = tk_relative_error(tk_plan_loss(plan));
    const char *sampled = dry_run ? " (estimated from a sample)" : "";
    bool is_trained = false;
    for (size_t i = 0; i < plan->step_count; i++)
        is_trained |= plan->steps[i].is_trained;
    if (tk_plan_is_exact(plan))
        cli_field(app, "values", "exact%s", sampled);
    else if (is_trained)
        cli_field(app, "values", "%s",
                  error > 0 ? "rounded, and then trained" : "the same levels, with trained scales");
    else if (error > 0)
        cli_field(app, "values", "rounded, with a relative error of %.3g%s", error, sampled);
    else
        cli_field(app, "values", "rounded only by float arithmetic%s", sampled);
    cli_put_bool(app->json, "exact", tk_plan_is_exact(plan));
    cli_put_real(app->json, "relative_error", error);
}

static void describe_answer(cli_app *app, const char *label, const tk_behaviour *b, json_t *json)
{
    bool is_cut = strlen(b->answer) + 1 == sizeof(tk_label);
    cli_field(app, label, "%s%s", b->answer,
              !b->answer_ends ? "... (and it has not ended)"
              : is_cut        ? "..."
                              : "");
    cli_put_text(json, "answer", b->answer);
    cli_put_bool(json, "ended", b->answer_ends);
}

static void describe_passage(cli_app *app, const tk_plan *plan)
{
    const tk_passage_score *before = &plan->before.passage, *after = &plan->after.passage;
    if (after->verdict == TK_VERDICT_NOT_CHECKED)
        return;
    cli_field(app, "perplexity", "%s (%s), from %s (%s), on a short English passage, with KL %.3g",
              tk_perplexity_label(after->perplexity).text, tk_verdict_name(after->verdict),
              tk_perplexity_label(before->perplexity).text, tk_verdict_name(before->verdict),
              after->divergence);
    json_t *json = cli_put_object(app->json, "passage");
    cli_put_real(json, "perplexity", after->perplexity);
    cli_put_text(json, "verdict", tk_verdict_name(after->verdict));
    cli_put_real(json, "source_perplexity", before->perplexity);
    cli_put_text(json, "source_verdict", tk_verdict_name(before->verdict));
    cli_put_real(json, "kl_divergence", after->divergence);
    if (!plan->before.answer || !plan->after.answer)
        return;
    json = cli_put_object(app->json, "chat");
    cli_field(app, "question", TK_RUN_QUESTION);
    cli_put_text(json, "question", TK_RUN_QUESTION);
    describe_answer(app, "before", &plan->before, cli_put_object(json, "before"));
    describe_answer(app, "after", &plan->after, cli_put_object(json, "after"));
}

static void name_files(cli_app *app, const tk_plan *plan, bool dry_run)
{
    enum { MOST_FILES_NAMED = 8 }; /* and the last; JSON has them all */
    json_t *files = cli_put_array(app->json, "files");
    const char *label = dry_run ? "would be" : "wrote";
    for (size_t i = 0, named = 0; i < plan->shard_count; i++) {
        if (!plan->paths[i])
            continue;
        if (named < MOST_FILES_NAMED || i + 1 == plan->shard_count)
            cli_field(app, named ? "" : label, "%s", plan->paths[i]);
        else if (named == MOST_FILES_NAMED)
            cli_field(app, "", "...");
        json_array_append_new(files, cli_json_bytes(plan->paths[i], strlen(plan->paths[i])));
        named++;
    }
}

void cli_summarize_plan(cli_app *app, const tk_plan *plan, bool dry_run)
{
    uint64_t before = tk_model_size(plan->model);
    double seconds = tk_seconds() - app->started;
    cli_put_bool(app->json, "dry_run", dry_run);
    list_steps(app, plan, dry_run);
    name_files(app, plan, dry_run);
    count_steps(app, plan);
    describe_exactness(app, plan, dry_run);
    describe_passage(app, plan);
    cli_field(app, "size", "%s, from %s", tk_size_label(plan->size).text,
              tk_size_label(before).text);
    if (!dry_run)
        cli_field(app, "time", "%.2f s", seconds);
    cli_put_uint(app->json, "input_bytes", before);
    cli_put_uint(app->json, "output_bytes", plan->size);
    cli_put_real(app->json, "seconds", seconds);
}
