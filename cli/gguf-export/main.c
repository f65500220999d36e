#include "cli/app/progress.h"
#include "cli/jobs/doubts.h"
#include "cli/jobs/writing.h"
#include "cli/output/json.h"
#include "cli/output/print.h"
#include "cli/summary/plan_summary.h"
#include "convert/export/checkpoint/checkpoint.h"
#include "convert/export/export.h"
#include "convert/plan/planner.h"
#include "core/system/system.h"

#include <string.h>

static const cli_option export_options[] = {
    {"type", "F32|F16|BF16",
     "the type of the weights (default: F32; in a folder, their own or F16); NumPy has no BF16"},
    {"unfold", NULL, "undo the Hadamard rotation"},
    {"folded", NULL, "keep a folded model's weights in the basis that they are stored in"},
    {"levels", NULL, "write low-bit tensors as NAME.levels (int8) and NAME.scales (fp16)"},
    {"only", "PATTERN", "export only the matching tensors; may be repeated"},
    {"exclude", "PATTERN", "leave the matching tensors out; may be repeated"},
    {0},
};

static const cli_option folder_options[] = {
    {"format", "hf|mlx", "write a folder: unfolded for transformers, or an exact pack for MLX"},
    {"split", "SIZE", "the size of its shards (default: 5G)"},
    {"no-tokenizer", NULL, "leave the tokenizer's files out"},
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

static bool read_type(cli_app *app, tk_type *type)
{
    static const tk_type types[] = {TK_F32, TK_F16, TK_BF16, TK_UNKNOWN};
    size_t choice = 3;
    bool ok = cli_choice(app, "type", &choice);
    *type = types[choice];
    return ok;
}

static bool parse_for_folder(cli_app *app, tk_checkpoint_options *options,
                             tk_write_options *writing)
{
    static const cli_option idle[] = {{"levels"},     {"folded"}, {"only"}, {"exclude"},
                                      {"keep-split"}, {"shard"},  {0}};
    size_t format = 0;
    if (!cli_choice(app, "format", &format) || !cli_forbid(app, idle, "a folder"))
        return false;
    options->for_mlx = format == 1;
    options->omits_tokenizer = cli_flag(app, "no-tokenizer");
    if (options->for_mlx && cli_flag(app, "unfold"))
        return cli_misuse(
            app, "Unfolded weights lie on no levels. Give --format hf, which MLX loads too.");
    return cli_size(app, "split", &options->shard_bytes) && read_type(app, &options->type) &&
           cli_write_options(app, writing);
}

static bool export_folder(cli_app *app)
{
    tk_checkpoint_options options = {0};
    tk_write_options writing;
    const tk_model *model =
        parse_for_folder(app, &options, &writing) ? cli_open(app, app->operands[0]) : NULL;
    tk_plan *plan = cli_new_plan(app, model);
    cli_catch_signals();
    if (plan)
        tk_plan_own_warnings(plan, app->report);
    bool ok =
        plan && cli_settle_doubts(app, model) &&
        tk_export_checkpoint(plan, app->operands[1], &options, &writing, &app->work, app->report);
    if (ok)
        cli_summarize_plan(app, plan, writing.dry_run);
    tk_plan_free(plan);
    return ok;
}

static bool parse(cli_app *app, tk_export_options *options, tk_write_options *writing)
{
    if (!strchr(tk_path_name(app->operands[1]), '.'))
        return TK_FAIL(app->report, "usage.format", tk_nowhere(),
                       "The name %s gives no format. End it with .safetensors or .npz, or give "
                       "--format hf or mlx for a folder.",
                       app->operands[1]);
    bool ok = cli_exclusive(app, "unfold", "folded") &&
              cli_forbid(app, folder_options, "a run without --format") &&
              tk_export_format_of(app->operands[1], &options->format, app->report) &&
              read_type(app, &options->type) && cli_write_options(app, writing) &&
              (options->only.patterns = cli_patterns(app, "only", &options->only.count)) &&
              (options->exclude.patterns = cli_patterns(app, "exclude", &options->exclude.count));
    options->unfold = cli_flag(app, "unfold");
    options->levels = cli_flag(app, "levels");
    options->keep_split = cli_flag(app, "keep-split");
    return ok;
}

/* Floats in the folded basis look like ordinary weights, and compute nonsense as such. */
static bool check_basis(cli_app *app, const tk_model *model, const tk_plan *plan)
{
    if (cli_flag(app, "unfold") || cli_flag(app, "levels") || cli_flag(app, "folded"))
        return true;
    tk_rotation *rotation = tk_rotation_read(model->header, tk_report_quiet(app->report));
    bool is_folded = false;
    for (size_t i = 0; rotation && i < plan->step_count; i++)
        is_folded |= tk_rotation_lists(rotation, plan->steps[i].source->name);
    tk_rotation_free(rotation);
    return is_folded
               ? TK_FAIL(app->report, "export.folded", tk_nowhere(),
                         "%s is folded, so its weights as stored are of no use to an ordinary "
                         "matmul. Give --unfold for plain weights, or --folded for those as "
                         "stored.",
                         tk_plan_path(plan))
               : !tk_report_blames_environment(app->report);
}

static bool run(cli_app *app)
{
    if (cli_flag(app, "format"))
        return export_folder(app);
    tk_export_options options = {0};
    tk_write_options writing;
    const tk_model *model = parse(app, &options, &writing) ? cli_open(app, app->operands[0]) : NULL;
    tk_export *job = model ? tk_export_new(model, &options, app->report) : NULL;
    cli_catch_signals();
    if (job)
        tk_plan_own_warnings(job->plan, app->report);
    if (job && cli_flag(app, "allow-errors"))
        tk_plan_allow_errors(job->plan);
    bool ok = job && check_basis(app, model, job->plan) && cli_settle_doubts(app, model) &&
              tk_export_run(job, app->operands[1], &writing, &app->work, app->report);
    if (ok) {
        cli_summarize_plan(app, job->plan, writing.dry_run);
        tell_arrays(app, job);
    }
    tk_export_free(job);
    return ok;
}

static const cli_tool tool = {
    .name = "gguf-export",
    .summary = "write a model for transformers or MLX, or its weights as safetensors or for NumPy",
    .usage = "IN FOLDER --format hf|mlx\nIN OUT.safetensors\nIN OUT.npz",
    .description =
        "A folder gets the config, the tokenizer, and the names and orders that its library "
        "expects.\n"
        "A file gets tensors under their GGUF names, shaped (out, in), with experts first. F32 is "
        "always exact, and F16 is for the low-bit types.\n"
        "In a file, a folded model needs --unfold, or else --folded or --levels. A folded export "
        "says so in its metadata, and carries the signs.",
    .sections = (const cli_section[]){{"Folders", folder_options},
                                      {"Weights", export_options},
                                      {"Output", cli_output_options},
                                      {"Shards", cli_shard_options},
                                      {0}},
    .examples =
        (const cli_example[]){
            {"gguf-export pack.gguf model --format hf", "a checkpoint to fine-tune"},
            {"gguf-export pack.gguf model-mlx --format mlx", "the same levels and scales for MLX"},
            {"gguf-export pack.gguf plain.safetensors --unfold --type BF16",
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
