/* The formats that open as a model. Each gives GGUF's keys, names and types, so no tool has code
 * for one; gguf/provider.h says how it supplies bytes that lie otherwise. */
#include "formats/checkpoint/open.h"

#include "core/io/stores.h"
#include "formats/i2_s.h"
#include "gguf/reader.h"

typedef struct format {
    /* Whether the path is of this format. It never reads from a pipe, and reports any failure to
     * look. */
    bool (*probe)(const char *path, tk_report *report);
    tk_model *(*open)(const char *path, const tk_open_options *options, tk_report *report);
} format;

static tk_model *open_gguf(const char *path, const tk_open_options *options, tk_report *report)
{
    tk_model *model = tk_gguf_open(path, options, report);
    if (!model || tk_provide_i2_s(model->header, options->i2_s_is_arm, report))
        return model;
    tk_model_close(model);
    return NULL;
}

/* GGUF comes last and takes all the rest, since its reader says what a stray file really is. */
static const format formats[] = {
    {tk_is_checkpoint, tk_checkpoint_open},
    {NULL, open_gguf},
};

static tk_model *open_path(const char *path, const tk_open_options *options, tk_report *report)
{
    const format *f = formats;
    uint64_t errors = tk_report_count(report, TK_ERROR);
    while (f->probe && !f->probe(path, report))
        f++;
    return tk_report_count(report, TK_ERROR) > errors ? NULL : f->open(path, options, report);
}

tk_model *tk_model_open(const char *path, const tk_open_options *options, tk_report *report)
{
    tk_arena arena = {0};
    path = tk_store_path(&arena, path, report);
    tk_model *model =
        path ? open_path(path, options ? options : &(tk_open_options){0}, report) : NULL;
    tk_arena_free(&arena);
    return model;
}
