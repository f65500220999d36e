/* An output folder that appears whole or not at all. Its files are written in a hidden folder
 * beside it, which gets its name in one step. */
#ifndef TK_CORE_IO_STAGING_H
#define TK_CORE_IO_STAGING_H

#include "core/io/output.h"

typedef struct tk_staging {
    tk_output_options options;
    /* An older folder is replaced only if this is true of each path in it. */
    bool (*may_replace)(void *context, const char *path, tk_report *report);
    void *context;

    const char *path, *hidden;
    tk_buffer files; /* const char *, in the hidden folder */
    bool exists;
    bool is_counted; /* among the temporaries */
    tk_arena arena;
} tk_staging;

/* Checks that `path` can be written, and creates nothing. First set `options`, `may_replace` and
 * `context`, and zero the rest. */
bool tk_staging_prepare(tk_staging *staging, const char *path, tk_report *report);
bool tk_staging_create(tk_staging *staging, tk_report *report);

/* The path to write a file at. */
const char *tk_staging_file(tk_staging *staging, const char *name, tk_report *report);
/* Fails unless the older folder, if there is one, may be replaced. tk_staging_commit checks
 * again. */
bool tk_staging_check(tk_staging *staging, tk_report *report);

/* The new folder and its files get the permissions of those that they replace. */
bool tk_staging_commit(tk_staging *staging, tk_report *report);

/* Discards the files, unless they were committed. */
void tk_staging_close(tk_staging *staging);

#endif
