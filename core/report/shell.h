/* Commands that a user is to paste, in the language of the system's shell. */
#ifndef TK_CORE_REPORT_SHELL_H
#define TK_CORE_REPORT_SHELL_H

#include "core/memory.h"

typedef struct tk_shell {
    /* `word` as one word that holds no control character. */
    const char *(*quote)(tk_arena *arena, const char *word, tk_report *report);

    /* %1, %2 and %3 in these stand for words that are quoted already, once each. */
    const char *download; /* URL %1 into the command %2, which may stop reading */
    const char
        *join; /* in order, the files whose names are %1 and then the glob %2, into a new file %3 */
    const char *save; /* the line %1 as the file %2, and then the command %3 */
} tk_shell;

extern const tk_shell tk_bash, tk_powershell;

/* PowerShell on Windows. */
const tk_shell *tk_native_shell(void);

/* For the native shell. It accepts NULL, and then gives NULL. */
const char *tk_shell_quote(tk_arena *arena, const char *word, tk_report *report);

/* One of a shell's commands with its words. NULL if any of the first `count` is. */
const char *tk_shell_fill(tk_arena *arena, const char *command, const char *const *words,
                          size_t count, tk_report *report);

#endif
