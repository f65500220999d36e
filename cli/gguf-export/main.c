#include "cli/json.h"
#include "cli/plan_summary.h"
#include "cli/print.h"
#include "cli/progress.h"
#include "cli/writing.h"
#include "convert/planner.h"
#include "ternkit/convert/export.h"

static const cli_option export_options[] = {
    {"type", "F32|F16|BF16", "the type of the weights (default: F32); NumPy has no BF16"},
    {"unfold", NULL, "undo the Hadamard rotation (default: the basis as stored)"},
    {"levels", NULL, "write low-bit tensors as NAME.levels (int8) and NAME.scales (fp16)"},
    {"only", "PATTERN", "export only the matching tensors; may be repeated"},
    {"exclude", "PATTERN", "leave the matching tensors out; may be repeated"},
    {0},
};

static void put_array(json_t *entry, const tk_array *array)
{
    cli_put_text(entry, "name", array->name);
    cli_put_text(entry, "type", tk_type_name(array->type));
    json_t *shape = cli_put_array(entry, "shape");
    for (uint32_t i = 0; i < array->rank; i++)
        json_array_append_new(shape, cli_json_uint(array->shape[i]));
    cli_put_bool(entry, "folded", array->is_folded);
}

static void tell_arrays(cli_app *app, const tk_export *job)
{
    json_t *entries = cli_put_array(app->json, "arrays");
    size_t count = 0, folded = 0, with_levels = 0;
    for (const tk_archive *f = job->archives; f < job->archives + job->archive_count; f++) {
        for (const tk_array *a = f->arrays; a < f->arrays + f->array_count; a++, count++) {
            put_array(cli_append_object(entries), a);
            folded += a->is_folded;
            with_levels += a->step && tk_type_is_low_bit(a->step->encoding.type);
        }
    }
    cli_field(app, "arrays", "%zu%s", count,
              with_levels ? tk_label_format(", with levels and scales for %zu tensor%s",
                                            with_levels, tk_plural(with_levels))
                                .text
                          : "");
    cli_field(app, "basis", "%s", folded ? "folded" : "plain");
    cli_put_text(app->json, "basis", folded ? "folded" : "plain");
    if (folded)
        tk_note(app->report, "export.folded", tk_nowhere(),
                "%zu exported tensor%s folded, and of no use to an ordinary matmul. The signs are "
                "in the arrays " TK_ROTATION_PREFIX "signs.WIDTH; for plain weights, give "
                "--unfold.",
                folded, folded == 1 ? " is" : "s are");
}

static bool parse(cli_app *app, tk_export_options *options, tk_write_options *writing)
{
    static const tk_type types[] = {TK_F32, TK_F16, TK_BF16};
    size_t type = 0;
    bool ok = tk_export_format_of(app->operands[1], &options->format, app->report) &&
              cli_choice(app, "type", &type) && cli_write_options(app, writing) &&
              (options->only.patterns = cli_patterns(app, "only", &options->only.count)) &&
              (options->exclude.patterns = cli_patterns(app, "exclude", &options->exclude.count));
    options->type = types[type];
    options->unfold = cli_flag(app, "unfold");
    options->levels = cli_flag(app, "levels");
    options->keep_split = cli_flag(app, "keep-split");
    return ok;
}

static bool run(cli_app *app)
{
    tk_export_options options = {0};
    tk_write_options writing;
    const tk_model *model = parse(app, &options, &writing) ? cli_open(app, app->operands[0]) : NULL;
    tk_export *job = model ? tk_export_new(model, &options, app->report) : NULL;
    cli_catch_signals();
    if (job)
        tk_plan_own_warnings(job->plan, app->report);
    bool ok = job && tk_export_run(job, app->operands[1], &writing, &app->work, app->report);
    if (ok) {
        cli_summarize_plan(app, job->plan, writing.dry_run);
        tell_arrays(app, job);
    }
    tk_export_free(job);
    return ok;
}

static const cli_tool tool = {
    .name = "gguf-export",
    .summary = "write the weights of a GGUF model as safetensors or for NumPy",
    .usage = "IN OUT.safetensors\nIN OUT.npz",
    .description =
        "Streams tensors under their GGUF names, shaped (out, in), with experts first. F32 is "
        "always exact, and F16 is for the low-bit types.\n"
        "A folded model stays folded unless you give --unfold. Such an export says so in its "
        "metadata, and carries the signs.",
    .sections = (const cli_section[]){{"Weights", export_options},
                                      {"Output", cli_output_options},
                                      {"Shards", cli_shard_options},
                                      {0}},
    .examples =
        (const cli_example[]){{"gguf-export pack.gguf plain.safetensors --unfold --type BF16",
                               "ordinary weights for PyTorch"},
                              {"gguf-export pack.gguf block.npz --only blk.0 --levels",
                               "study the levels and scales of one block"},
                              {0}},
    .least_operands = 2,
    .most_operands = 2,
    .run = run,
};

int main(int argc, char **argv)
{
    return cli_main(&tool, argc, argv);
}
