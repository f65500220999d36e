#include "tests/fuzz/input.h"

#include "core/text/text.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static tk_label paths[2];

static void remove_files(void)
{
    unlink(paths[0].text);
    unlink(paths[1].text);
}

static const char *path(size_t which)
{
    if (!paths[0].text[0]) {
        const char *folder = getenv("TMPDIR");
        for (size_t i = 0; i < 2; i++)
            paths[i] = tk_label_format("%s/ternkit-fuzz-%d-%zu.gguf", folder ? folder : "/tmp",
                                       (int)getpid(), i);
        atexit(remove_files);
    }
    return paths[which].text;
}

const char *input_file(const uint8_t *data, size_t size)
{
    unlink(path(0)); /* truncating it instead would make some file systems flush it */
    FILE *file = fopen(path(0), "wb");
    insist(file && fwrite(data, 1, size, file) == size && fclose(file) == 0);
    return path(0);
}

const char *output_path(void)
{
    unlink(path(1));
    return path(1);
}

const tk_model *fixed_model(void)
{
    static const tk_model *model;
    const char *name = getenv("FUZZ_MODEL");
    if (!model && name)
        model = tk_model_open(name, NULL, NULL);
    insist(model != NULL);
    return model;
}

tk_report *fresh_report(void)
{
    static tk_report *report;
    if (!report)
        report = tk_report_new();
    insist(report != NULL);
    tk_report_clear(report);
    return report;
}

bool explained(bool ok, const tk_report *report)
{
    insist(ok || tk_report_count(report, TK_ERROR) > 0);
    return ok;
}

void insist(bool holds)
{
    if (!holds)
        abort();
}
