#include "cli/jobs/adapters.h"

#include "formats/checkpoint/adapter/open.h"
#include "formats/checkpoint/open.h"
#include "model/kind.h"

tk_model *cli_open_adapter(cli_app *app, const char *path, const tk_model *base, bool for_merging)
{
    if (tk_is_checkpoint(path, app->report))
        return cli_keep_model(
            app, tk_adapter_folder_open(path, base, for_merging, &app->work, app->report));
    return tk_report_blames_environment(app->report) ? NULL : cli_open(app, path);
}

bool cli_require_adapter(cli_app *app, const char *path, const tk_model *model)
{
    tk_kind kind = tk_header_kind(model->header);
    return kind == TK_KIND_ADAPTER ||
           TK_FAIL(
               app->report, "adapter.key", tk_nowhere(),
               "%s is %s, and no LoRA adapter. Name the base first, and the adapter with --lora.",
               path, tk_kind_about(kind)->description);
}
