/* Commands that a user is to paste, in the language of the system's shell. */
#ifndef TK_CORE_REPORT_SHELL_H
#define TK_CORE_REPORT_SHELL_H

#include "core/memory.h"

typedef struct tk_shell {
    /* `word` as one word that holds no control character. */
    const char *(*quote)(tk_arena *arena, const char *word, tk_report *report);

    /* Templates for tk_shell_fill. %1, %2 and %3 stand for quoted words, and occur once each. */
    const char *download; /* pipes the URL %1 into the command %2, which may stop early */
    const char *join;     /* joins the files that match %1 and the glob %2, as a new %3 */
} tk_shell;

extern const tk_shell tk_bash, tk_powershell;

/* PowerShell on Windows, and Bash elsewhere. */
const tk_shell *tk_native_shell(void);

/* Quotes a word for the native shell. NULL gives NULL. */
const char *tk_shell_quote(tk_arena *arena, const char *word, tk_report *report);

/* Fills a template with `count` words. Gives NULL if any of them is NULL. */
const char *tk_shell_fill(tk_arena *arena, const char *command, const char *const *words,
                          size_t count, tk_report *report);

#endif
