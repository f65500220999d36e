#include "cli/adapters.h"

#include "formats/checkpoint/open.h"

tk_model *cli_open_adapter(cli_app *app, const char *path, const tk_header *base, bool for_merging)
{
    return tk_is_checkpoint(path)
               ? cli_keep_model(app, tk_peft_open(path, base, for_merging, app->report))
               : cli_open(app, path);
}
