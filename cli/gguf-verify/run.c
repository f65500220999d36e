#include "cli/gguf-verify/parts.h"

const cli_option cli_run_options[] = {{0}};

bool cli_verify_run(cli_app *app, const cli_subject *subject)
{
    (void)app, (void)subject;
    return true;
}
