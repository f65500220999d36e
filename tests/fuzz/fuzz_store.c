/* Any bytes as a manifest of Ollama's, as the hub's refs/main, and as a model's name. */
#include "tests/fuzz/input.h"

#include "core/io/stores.h"
#include "core/text/text.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static void put(const char *root, const char *name, const char *file)
{
    tk_label path = tk_label_format("%s/%s", root, name);
    unlink(path.text);
    insist(symlink(file, path.text) == 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    tk_label root = tk_label_format("%s/stores", getenv("FUZZ_SEEDS"));
    const char *file = input_file(data, size);
    setenv("HF_HUB_CACHE", root.text, 1);
    setenv("OLLAMA_MODELS", root.text, 1);
    put(root.text, "manifests/a/b/c/latest", file);
    put(root.text, "models--a--b/refs/main", file);
    tk_label own = tk_label_format("%.*s", (int)size, (const char *)data);
    const char *const names[] = {"ollama:a/b/c", "hf:a/b", own.text, NULL};
    tk_arena arena = {0};
    for (const char *const *name = names; *name; name++) {
        tk_report *report = fresh_report();
        const char *path = tk_store_path(&arena, *name, report);
        if (explained(path, report) && path != *name)
            insist(tk_starts_with(path, root.text) && !strstr(path + strlen(root.text), "/../"));
    }
    tk_arena_free(&arena);
    return 0;
}
