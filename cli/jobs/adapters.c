#include "cli/jobs/adapters.h"

#include "formats/checkpoint/adapter/open.h"
#include "formats/checkpoint/open.h"

tk_model *cli_open_adapter(cli_app *app, const char *path, const tk_model *base, bool for_merging)
{
    if (tk_is_checkpoint(path, app->report))
        return cli_keep_model(
            app, tk_adapter_folder_open(path, base, for_merging, &app->work, app->report));
    return tk_report_blames_environment(app->report) ? NULL : cli_open(app, path);
}
