#include "cli/gguf-verify/parts.h"

const cli_option cli_checksum_options[] = {{0}};

bool cli_verify_checksum(cli_app *app, const cli_subject *subject)
{
    (void)app, (void)subject;
    return true;
}
