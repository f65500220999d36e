/* gguf-hadamard: the subcommands check, fold and unfold. */
#include "cli/jobs/ambiguities.h"
#include "cli/jobs/writing.h"
#include "cli/summary/summary.h"
#include "convert/quantize/choose.h"

static const cli_option type_options[] = {
    {FLAG_TYPE, "type", "TYPE",
     "the type of the rotated weights: F16, BF16, F32, Q8_0 or Q4_0 (default: F16; for fold, the "
     "source's float type)"},
    {0},
};

static bool check(cli_app *app)
{
    const tk_model *model = cli_open_header(app, app->operands[1]);
    if (!model)
        return false;
    cli_describe_briefly(app, model);
    tk_model_check_data(model, app->report);
    if (!model->shards_missing)
        tk_rotation_free(tk_rotation_read(model->header, app->report));
    cli_give_verdict(app);
    return true;
}

static bool rotate(cli_app *app, bool folds)
{
    tk_quantize_options options = {.spare_plain = true, .allow_requantize = true};
    if (!cli_type(app, FLAG_TYPE, &options.type) ||
        (!folds && !cli_forbid_options(app, cli_fold_options, "unfold")))
        return false;
    const tk_model *model = cli_open(app, app->operands[1]), *like;
    tk_plan *plan = cli_new_plan(app, model);
    if (!plan || !cli_open_option(app, FLAG_LIKE, &like) ||
        !(folds ? cli_plan_fold(app, plan, like) : tk_plan_unfold(plan, app->report)))
        return false;
    if (options.type == TK_UNKNOWN)
        options.type = folds ? tk_plan_float_type(plan) : TK_F16;
    return tk_plan_quantize(plan, &options, app->report) && cli_check_result(app, plan) &&
           cli_check_ambiguities(app, model) && cli_write(app, plan, app->operands[2]);
}

static bool fold(cli_app *app)
{
    return rotate(app, true);
}

static bool unfold(cli_app *app)
{
    return rotate(app, false);
}

static const cli_command commands[] = {
    {"check", "FILE", 1, check, CLI_FLAGS(FLAG_NONE)},
    {"fold", "IN OUT", 2, fold},
    {"unfold", "IN OUT", 2, unfold},
    {0},
};

static bool run(cli_app *app)
{
    return cli_run_command(app, commands);
}

const cli_tool cli_this_tool = {
    .name = "gguf-hadamard",
    .summary = "check, fold and unfold the Hadamard rotation of a GGUF model",
    .usage = "check FILE\nfold IN OUT\nunfold IN OUT",
    .description =
        "A folded model stores its weights in a rotated basis, declared by the prism.hadamard "
        "keys. A runtime that ignores them loads it and talks nonsense.\n"
        "check lists every fault in the declaration, and reads no weight. unfold writes an "
        "ordinary model that any runtime runs. fold rotates a plain model and declares it. To fold "
        "straight into a low-bit type, use gguf-quantize --fold.",
    .sections = (const cli_section[]){{"Type", type_options},
                                      {"Folding", cli_fold_options},
                                      {"Output", cli_output_options},
                                      {"Splitting", cli_split_options},
                                      {"Shards", cli_shard_options},
                                      {0}},
    .examples =
        (const cli_example[]){
            {"gguf-hadamard check pack.gguf", "validate the rotation before you deploy"},
            {"gguf-hadamard unfold pack.gguf plain.gguf --type Q8_0",
             "make a file for older runtimes"},
            {"gguf-hadamard fold edited.gguf folded.gguf --like pack.gguf",
             "fold back after an edit"},
            {0}},
    .least_operands = 1,
    .most_operands = 3,
    .run = run,
};
