#include "cli/gguf-verify/parts.h"
#include "cli/summary.h"
#include "verify/check.h"

static bool check(cli_app *app, const cli_subject *subject)
{
    tk_check_model(subject->model, app->report);
    if (!cli_verify_runtime(app, subject) || !cli_verify_checksum(app, subject))
        return false;
    /* Faults in the model's own data have been reported just now. */
    if (!tk_model_check_data(subject->model, tk_report_quiet(app->report)) ||
        (subject->reference && !tk_model_check_data(subject->reference, app->report)))
        return false;
    tk_check_weights(subject->model, &app->work, app->report);
    return !tk_report_blames_environment(app->report) && cli_verify_matmuls(app, subject) &&
           cli_verify_run(app, subject);
}

static bool run(cli_app *app)
{
    const char *against = cli_value(app, "against");
    cli_subject subject = {cli_open(app, app->operands[0]), NULL};
    if (!subject.model || (against && !(subject.reference = cli_open(app, against))))
        return false;
    cli_describe_file(app, subject.model);
    cli_describe_rotation(app, subject.model);
    bool ok = check(app, &subject);
    cli_give_verdict(app);
    return ok;
}

static const cli_tool tool = {
    .name = "gguf-verify",
    .summary = "check a GGUF model before you deploy it",
    .usage = "FILE",
    .description =
        "Checks every rule of the container, the rotation and the architecture, reads all weights, "
        "and runs sampled rows through the fast and the reference kernels. It lists all that it "
        "finds. "
        "What llama.cpp's loader refuses is an error; a type that it merely lacks is no fault.\n"
        "Wrong signs or a wrong block size show in no header. --against finds them beside a file "
        "that "
        "you trust, and --run with no such file.",
    .sections = (const cli_section[]){{"Deployment", cli_runtime_options},
                                      {"Download", cli_checksum_options},
                                      {"Comparing matmuls", cli_matmul_options},
                                      {"Running the model", cli_run_options},
                                      {0}},
    .examples =
        (const cli_example[]){
            {"gguf-verify pack.gguf", "is the file sound?"},
            {"gguf-verify pack.gguf --for llama.cpp --strict", "gate a deployment"},
            {"gguf-verify new.gguf --against pack.gguf", "does a conversion compute the same?"},
            {"gguf-verify pack.gguf --run", "does it talk sense?"},
            {0}},
    .least_operands = 1,
    .most_operands = 1,
    .run = run,
};

int main(int argc, char **argv)
{
    return cli_main(&tool, argc, argv);
}
