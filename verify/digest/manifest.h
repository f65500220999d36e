/* Manifests: lines of "KIND DIGEST FILE" or "KIND DIGEST FILE:TENSOR", as gguf-hash and
 * llama-gguf-hash print them. */
#ifndef TK_VERIFY_DIGEST_MANIFEST_H
#define TK_VERIFY_DIGEST_MANIFEST_H

#include "core/memory.h"
#include "verify/digest/digest.h"

typedef enum tk_line_outcome {
    TK_LINE_UNCHECKED, /* it is about another file, or its kind was not chosen */
    TK_LINE_MATCHES,
    TK_LINE_DIFFERS,
    TK_LINE_NO_TENSOR,
} tk_line_outcome;

typedef struct tk_manifest_line {
    size_t number; /* from 1 */
    tk_digest_kind kind;
    tk_digest digest;
    const char *target; /* FILE or FILE:TENSOR; either may hold colons and blanks */

    /* From tk_manifest_check. */
    tk_line_outcome outcome;
    tk_digest found;
} tk_manifest_line;

typedef struct tk_manifest {
    const char *name; /* for messages */
    tk_manifest_line *lines;
    size_t count;
    tk_buffer buffer; /* holds the lines */
    tk_arena arena;   /* holds the strings */
} tk_manifest;

/* Parses `size` bytes with LF line ends, and keeps no pointer to them or to `name`. Empty lines
 * and comments (#) are skipped. It reports every other line that it cannot read. */
tk_manifest *tk_manifest_parse(const char *text, size_t size, const char *name, tk_report *report);
void tk_manifest_free(tk_manifest *manifest);

/* Checks the lines that are about this model and within `choice`, and sets their outcomes. Lines
 * are about it if they have its path; failing that, its file name; failing that, if the manifest
 * names only one file. Returns whether there are some, and all of them match. */
bool tk_manifest_check(tk_manifest *manifest, const tk_model *model, const tk_digest_choice *choice,
                       tk_work *work, tk_report *report);

#endif
