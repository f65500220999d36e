/* gguf-export: writes a checkpoint folder with --format, and otherwise one file of arrays. */
#include "cli/jobs/ambiguities.h"
#include "cli/jobs/writing.h"
#include "cli/output/json.h"
#include "cli/output/print.h"
#include "cli/output/progress.h"
#include "cli/summary/summary.h"
#include "convert/export/export.h"
#include "convert/plan/planner.h"
#include "core/system/system.h"

#include <string.h>

enum { FORMAT_HF, FORMAT_MLX };

static const cli_option export_options[] = {
    {FLAG_TYPE, "type", "F32|F16|BF16",
     "the type of the weights (default: F32; in a folder, their own or F16); NumPy has no BF16",
     .meanings = (const int[]){TK_F32, TK_F16, TK_BF16}},
    {FLAG_UNFOLD, "unfold", NULL, "undo the Hadamard rotation"},
    {FLAG_FOLDED, "folded", NULL,
     "keep a folded model's weights in the basis that they are stored in"},
    {FLAG_LEVELS, "levels", NULL,
     "write low-bit tensors as NAME.levels (int8) and NAME.scales (fp16)"},
    {FLAG_ONLY, "only", "PATTERN", "export only the matching tensors; may be repeated"},
    {FLAG_EXCLUDE, "exclude", "PATTERN", "leave the matching tensors out; may be repeated"},
    {0},
};

static const cli_option folder_options[] = {
    {FLAG_FORMAT, "format", "hf|mlx",
     "write a folder: unfolded for transformers, or an exact pack for MLX",
     .meanings = (const int[]){FORMAT_HF, FORMAT_MLX}},
    {FLAG_SPLIT, "split", "SIZE", "the size of its shards (default: 5G)"},
    {FLAG_NO_TOKENIZER, "no-tokenizer", NULL, "leave the tokenizer's files out"},
    {0},
};

static void describe_arrays(cli_app *app, const tk_export *job)
{
    json_t *entries = cli_put_array(app->json, "arrays");
    size_t count = 0, folded = 0, with_levels = 0;
    for (const tk_archive *f = job->archives; f < job->archives + job->archive_count; f++) {
        for (const tk_array *a = f->arrays; a < f->arrays + f->array_count; a++, count++) {
            json_t *entry = cli_append_object(entries);
            cli_put_text(entry, "name", a->name);
            cli_put_text(entry, "type", tk_type_name(a->type));
            cli_put_dims(entry, "shape", a->shape, a->rank);
            cli_put_bool(entry, "folded", a->is_folded);
            folded += a->is_folded;
            with_levels += a->step && tk_type_is_low_bit(a->step->encoding.type);
        }
    }
    tk_label levels = tk_label_format(", with levels and scales for %zu tensor%s", with_levels,
                                      tk_plural(with_levels));
    cli_field(app, "arrays", "%zu%s", count, with_levels ? levels.text : "");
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
    int choice = TK_UNKNOWN;
    bool ok = cli_choice(app, FLAG_TYPE, &choice);
    *type = (tk_type)choice;
    return ok;
}

static bool parse_for_folder(cli_app *app, tk_checkpoint_options *options,
                             tk_write_options *writing)
{
    const cli_flag *unused =
        CLI_FLAGS(FLAG_LEVELS, FLAG_FOLDED, FLAG_ONLY, FLAG_EXCLUDE, FLAG_KEEP_SPLIT, FLAG_SHARD);
    int format = FORMAT_HF;
    if (!cli_choice(app, FLAG_FORMAT, &format) || !cli_forbid(app, unused, "a folder"))
        return false;
    options->for_mlx = format == FORMAT_MLX;
    options->omits_tokenizer = cli_has(app, FLAG_NO_TOKENIZER);
    if (options->for_mlx && cli_has(app, FLAG_UNFOLD))
        return cli_misuse(
            app, "Unfolded weights lie on no levels. Give --format hf, which MLX loads too.");
    return cli_size(app, FLAG_SPLIT, &options->shard_bytes) && read_type(app, &options->type) &&
           cli_write_options(app, writing);
}

static bool export_folder(cli_app *app)
{
    tk_checkpoint_options options = {0};
    tk_write_options writing;
    if (!parse_for_folder(app, &options, &writing))
        return false;
    tk_plan *plan = cli_new_plan(app, cli_open(app, app->operands[0]));
    if (!plan)
        return false;
    cli_catch_signals();
    tk_plan_own_warnings(plan, app->report);
    if (!cli_check_ambiguities(app, plan->model) ||
        !tk_export_checkpoint(plan, app->operands[1], &options, &writing, &app->work, app->report))
        return false;
    cli_summarize_plan(app, plan, writing.dry_run);
    return true;
}

static bool parse(cli_app *app, tk_export_options *options, tk_write_options *writing)
{
    if (!strchr(tk_path_name(app->operands[1]), '.'))
        return TK_FAIL(app->report, "usage.format", tk_nowhere(),
                       "The name %s gives no format. End it with .safetensors or .npz, or give "
                       "--format hf or mlx for a folder.",
                       app->operands[1]);
    bool ok =
        cli_exclusive(app, FLAG_UNFOLD, FLAG_FOLDED) &&
        cli_forbid_options(app, folder_options, "a run without --format") &&
        tk_export_format_of(app->operands[1], &options->format, app->report) &&
        read_type(app, &options->type) && cli_write_options(app, writing) &&
        (options->only.patterns = cli_patterns(app, FLAG_ONLY, &options->only.count)) &&
        (options->exclude.patterns = cli_patterns(app, FLAG_EXCLUDE, &options->exclude.count));
    options->unfold = cli_has(app, FLAG_UNFOLD);
    options->levels = cli_has(app, FLAG_LEVELS);
    options->keep_split = cli_has(app, FLAG_KEEP_SPLIT);
    return ok;
}

/* Floats in the folded basis look like ordinary weights, and compute nonsense as such. */
static bool check_basis(cli_app *app, const tk_model *model, const tk_plan *plan)
{
    if (cli_has(app, FLAG_UNFOLD) || cli_has(app, FLAG_LEVELS) || cli_has(app, FLAG_FOLDED))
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
    if (cli_has(app, FLAG_FORMAT))
        return export_folder(app);
    tk_export_options options = {0};
    tk_write_options writing;
    const tk_model *model = parse(app, &options, &writing) ? cli_open(app, app->operands[0]) : NULL;
    tk_export *job = model ? tk_export_new(model, &options, app->report) : NULL;
    cli_catch_signals();
    if (job)
        tk_plan_own_warnings(job->plan, app->report);
    if (job && cli_has(app, FLAG_ALLOW_ERRORS))
        tk_plan_allow_errors(job->plan);
    bool ok = job && check_basis(app, model, job->plan) && cli_check_ambiguities(app, model) &&
              tk_export_run(job, app->operands[1], &writing, &app->work, app->report);
    if (ok) {
        cli_summarize_plan(app, job->plan, writing.dry_run);
        describe_arrays(app, job);
    }
    tk_export_free(job);
    return ok;
}

const cli_tool cli_this_tool = {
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
