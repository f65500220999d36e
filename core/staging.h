/* An output folder that appears whole or not at all. Its files are written in a hidden folder
 * beside it, which gets its name in one step. */
#ifndef TK_CORE_STAGING_H
#define TK_CORE_STAGING_H

#include "core/output.h"

typedef struct tk_staging {
    tk_output_options options;
    /* An older folder is replaced only if it holds nothing but files with such names. */
    bool (*is_ours)(const char *name);

    const char *path, *hidden;
    tk_buffer files; /* const char *, in the hidden folder */
    bool exists;
    tk_arena arena;
} tk_staging;

/* Set the first two fields, and zeros in the rest. This checks the target, and creates nothing. */
bool tk_staging_prepare(tk_staging *staging, const char *path, tk_report *report);
bool tk_staging_create(tk_staging *staging, tk_report *report);

/* The path to write a file at. */
const char *tk_staging_file(tk_staging *staging, const char *name, tk_report *report);
bool tk_staging_commit(tk_staging *staging, tk_report *report);

/* Discards the files, unless they were committed. */
void tk_staging_close(tk_staging *staging);

#endif
