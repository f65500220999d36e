/* Any bytes as one file of a checkpoint or an adapter. The first byte says which file, and which of
 * the folders in $FUZZ_SEEDS lends the others. */
#include "tests/fuzz/input.h"

#include "core/bytes.h"
#include "core/text/text.h"
#include "formats/checkpoint/open.h"
#include "verify/check.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { FOLDERS = 11 };

static const char *const names[] = {
    "config.json",
    "model.safetensors",
    "model.safetensors.index.json",
    "tokenizer.json",
    "tokenizer_config.json",
    "tokenizer.model",
    "hadamard_packing.json",
    "a/adapter_config.json",
    "a/adapter_model.safetensors",
    "a/tokenizer_config.json",
    "a/tokenizer.json",
    "generation_config.json",
    "modules.json",
    "preprocessor_config.json",
    "mtp/head.safetensors",
};

static void use(const tk_model *model, tk_report *report)
{
    tk_check_model(model, report);
    uint8_t bytes[3000];
    for (const tk_tensor *t = model->header->tensors;
         t < model->header->tensors + model->header->tensor_count; t++) {
        size_t size = tk_min(t->size, sizeof bytes);
        explained(tk_tensor_read(t, t->size - size, bytes, size, report), report);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size == 0)
        return 0;
    size_t which = data[0] % 16 % TK_COUNT(names);
    tk_label folder = tk_label_format("%s/folder-%d", getenv("FUZZ_SEEDS"), data[0] / 16 % FOLDERS);
    tk_label path = tk_label_format("%s/%s", folder.text, names[which]);
    unlink(path.text);
    insist(symlink(input_file(data + 1, size - 1), path.text) == 0);

    tk_report *report = fresh_report();
    tk_model *model = tk_model_open(folder.text, NULL, report);
    if (explained(model, report))
        use(model, report);
    tk_model *adapter =
        model && tk_starts_with(names[which], "a/")
            ? tk_adapter_folder_open(tk_label_format("%s/a", folder.text).text, model,
                                     data[0] / 16 < FOLDERS, &(tk_work){1}, report)
            : NULL;
    if (adapter)
        use(adapter, report);
    tk_model_close(adapter);
    tk_model_close(model);
    model =
        tk_model_open(folder.text, &(tk_open_options){.projector = true}, report = fresh_report());
    if (explained(model, report))
        use(model, report);
    tk_model_close(model);

    tk_label original = tk_label_format("%s/original/%s", folder.text, names[which]);
    unlink(path.text);
    insist(access(original.text, F_OK) != 0 || symlink(original.text, path.text) == 0);
    return 0;
}
