/* Opening an adapter, whether it is a GGUF file or a folder. */
#include "convert/lora/lora.h"

#include "core/io/stores.h"
#include "formats/checkpoint/open.h"
#include "model/kind.h"

static tk_model *open_path(const char *path, const tk_model *base, bool for_merging, tk_work *work,
                           tk_report *report)
{
    if (tk_is_checkpoint(path, report))
        return tk_adapter_folder_open(path, base, for_merging, work, report);
    tk_model *model =
        tk_report_blames_environment(report) ? NULL : tk_model_open(path, NULL, report);
    if (!model || tk_header_kind(model->header) == TK_KIND_ADAPTER)
        return model;
    tk_error(report, "adapter.key", tk_nowhere(),
             "%s is %s, and no LoRA adapter." TK_CURE
             "Name the base first, and the adapter with --lora.",
             path, tk_kind_about(tk_header_kind(model->header))->description);
    tk_model_close(model);
    return NULL;
}

static tk_model *open_adapter(const char *name, const tk_model *base, bool for_merging,
                              tk_work *work, tk_report *report)
{
    tk_arena arena = {0};
    const char *path = tk_store_path(&arena, name, report);
    tk_model *model = path ? open_path(path, base, for_merging, work, report) : NULL;
    tk_arena_free(&arena);
    return model;
}

tk_model *tk_adapter_open(const char *path, const tk_model *base, tk_work *work, tk_report *report)
{
    return open_adapter(path, base, true, work, report);
}

tk_model *tk_adapter_open_unmerged(const char *path, const tk_model *base, tk_work *work,
                                   tk_report *report)
{
    return open_adapter(path, base, false, work, report);
}
