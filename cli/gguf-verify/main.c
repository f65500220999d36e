/* gguf-verify: runs the checks of checks.h on one file, those of the header first. */
#include "cli/gguf-verify/checks.h"
#include "cli/html/html.h"
#include "cli/jobs/ambiguities.h"
#include "cli/jobs/operands.h"
#include "cli/summary/summary.h"
#include "gguf/names.h"
#include "model/family.h"
#include "model/kind.h"
#include "verify/chat/chat.h"
#include "verify/check.h"
#include "verify/model/companion.h"

static const cli_option weight_options[] = {
    {FLAG_ALLOW_ERRORS, "allow-errors", NULL,
     "only warn of matrices and stretches of zeros, as in a pruned model"},
    {0},
};

/* Warns if nothing has checked the list of tensors. --against and --for make their own checks. */
static void warn_of_unknown_schema(cli_app *app, const cli_tested *tested)
{
    const tk_header *header = tested->model->header;
    tk_kind kind = tk_header_kind(header);
    if (tested->reference || cli_has(app, FLAG_FOR) || tk_report_count(app->report, TK_ERROR) > 0 ||
        !(kind == TK_KIND_FRAGMENT ||
          (kind == TK_KIND_MODEL && !tk_architecture_can(tk_architecture_of(header), TK_RUNS))))
        return;
    tk_warning(app->report, "model.unchecked", tk_nowhere(),
               "ternkit does not know which tensors %s needs, so some may be missing or misshapen. "
               "Compare it with its source, using --against, or test it in a runtime.",
               kind == TK_KIND_FRAGMENT
                   ? "a file with so few hyperparameters"
                   : tk_label_format("a model of '%s'",
                                     tk_text_label(tk_header_get(header, TK_KEY_ARCHITECTURE)).text)
                         .text);
}

static bool check(cli_app *app, cli_tested *tested)
{
    const tk_model *model = tested->model;
    tk_check_model_in(model, tested->builds, app->report);
    warn_of_unknown_schema(app, tested);
    cli_verify_required(app, tested);
    if (!cli_verify_runtime(app, tested) || !cli_verify_checksum(app, tested) ||
        !cli_verify_companions(app, tested))
        return false;
    /* Faults in the model's own data have been reported just now. */
    if (!tk_model_check_data(model, tk_report_quiet(app->report)) ||
        (tested->reference && !tk_model_check_data(tested->reference, app->report)))
        return false;
    tk_stats *survey = tk_survey_weights(model, TK_STATS_QUICK, &app->work, app->report);
    if (!(tested->figures.stats = tk_arena_adopt(&app->arena, survey, app->report)))
        return false;
    if (tk_check_survey(model, survey, cli_has(app, FLAG_ALLOW_ERRORS), app->report))
        tk_check_markers_trained(model->header, app->report);
    return tested->is_companion ||
           (cli_verify_matmuls(app, tested) && cli_verify_run(app, tested) &&
            (tk_report_count(app->report, TK_ERROR) > 0 || cli_check_ambiguities(app, model)));
}

/* The reference may be among the files of a release. It is then checked, but not compared. */
static bool open_reference(cli_app *app, cli_tested *tested, const char *path)
{
    const tk_model *reference = cli_open(app, path);
    if (reference && tested->has_other_files && tk_model_is_same(tested->model, reference))
        return true;
    tested->reference = reference;
    return reference && cli_require_distinct(app, tested->model, reference);
}

bool cli_verify_file(cli_app *app, cli_tested *tested)
{
    const char *against = cli_value(app, FLAG_AGAINST);

    if (!(tested->model = cli_open(app, tested->path)))
        return false;
    tested->is_companion = tested->is_in_release && tk_is_companion(tested->model->header);
    if ((against && !tested->is_companion && !open_reference(app, tested, against)) ||
        (!tested->is_in_release && !cli_check_html(app)))
        return false;
    cli_describe_briefly(app, tested->model);
    bool ok = check(app, tested);
    if (!tested->is_in_release && !tk_report_blames_environment(app->report))
        ok &= cli_write_page(app, tested->model, cli_page_model, &tested->figures);
    return ok;
}

static bool run(cli_app *app)
{
    cli_tested tested = {app->operands[0]};
    if (!cli_read_runtimes(app, &tested.builds) || !cli_read_matmul_options(app, &tested.compare) ||
        !cli_read_run_options(app, &tested.run))
        return false;
    bool is_release = app->operand_count > 1 || cli_is_release_folder(tested.path, app->report);
    bool ok = is_release ? cli_verify_release(app, &tested) : cli_verify_file(app, &tested);
    if (is_release || (tested.model && (tested.reference || !cli_has(app, FLAG_AGAINST))))
        cli_give_verdict(app);
    return ok;
}

const cli_tool cli_this_tool = {
    .name = "gguf-verify",
    .summary = "check a GGUF model before you deploy it",
    .usage = "FILE...\nFOLDER",
    .description =
        "Checks every rule of the container, the rotation and the architecture, reads all weights, "
        "and runs sampled rows through the fast and the reference kernels. It lists all that it "
        "finds. What llama.cpp's loader refuses is an error; a type that it merely lacks is no "
        "fault.\n"
        "Several files, or a folder, give one table and one exit code. Files are checked against a "
        "SHA256SUMS beside them.\n"
        "Wrong signs or a wrong block size show in no header. --against finds them beside a file "
        "that you trust, and --run with no such file.",
    .sections = (const cli_section[]){{"Deployment", cli_runtime_options},
                                      {"Weights", weight_options},
                                      {"Companions", cli_companion_options},
                                      {"Download", cli_checksum_options},
                                      {"Comparing matmuls", cli_matmul_options},
                                      {"Running the model", cli_run_options},
                                      {0}},
    .examples =
        (const cli_example[]){
            {"gguf-verify pack.gguf", "is the file valid?"},
            {"gguf-verify pack.gguf --for llama.cpp --strict", "gate a deployment"},
            {"gguf-verify new.gguf --against pack.gguf", "does a conversion compute the same?"},
            {"gguf-verify pack.gguf --run", "does it talk sense?"},
            {"gguf-verify release/ --strict", "check every file, and SHA256SUMS"},
            {0}},
    .least_operands = 1,
    .most_operands = SIZE_MAX,
    .run = run,
};
