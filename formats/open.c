/* The formats that open as a model. Each gives GGUF's keys, names and types, so no tool has code
 * for one; gguf/provider.h says how it supplies bytes that lie otherwise. */
#include "gguf/reader.h"

typedef struct format {
    bool (*probe)(const char *path); /* by name or by a look, but never by reading a pipe */
    tk_model *(*open)(const char *path, const tk_open_options *options, tk_report *report);
} format;

/* GGUF comes last and takes all the rest, since its reader says what a stray file really is. */
static const format formats[] = {
    {NULL, tk_gguf_open},
};

tk_model *tk_model_open(const char *path, const tk_open_options *options, tk_report *report)
{
    const format *f = formats;
    while (f->probe && !f->probe(path))
        f++;
    return f->open(path, options ? options : &(tk_open_options){0}, report);
}
