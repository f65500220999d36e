#include "cli/gguf-verify/parts.h"

const cli_option cli_matmul_options[] = {{0}};

bool cli_verify_matmuls(cli_app *app, const cli_subject *subject)
{
    (void)app, (void)subject;
    return true;
}
