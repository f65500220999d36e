/* A finding as a report keeps it, for report.c and advice.c. */
#ifndef TK_CORE_ENTRY_H
#define TK_CORE_ENTRY_H

#include "core/cures.h"
#include "core/memory.h"

typedef struct tk_entry {
    tk_finding finding;  /* first, so that a pointer to it is a pointer to the entry */
    size_t cause_length; /* of the message, up to the cure */
    tk_cure cure;
    const char *subject; /* these two are NULL without a cure */
    const char *for_tools;
    bool is_objection; /* an error that the user may allow */
} tk_entry;

/* The finding just added, or NULL if it was only counted, or discarded. */
tk_entry *tk_report_last(tk_report *report);

/* As tk_error, tk_warning or tk_note. */
void tk_report_add(tk_report *report, tk_finding finding, const char *format, va_list arguments)
    __attribute__((format(printf, 3, 0)));

/* What lasts as long as the findings. */
tk_arena *tk_report_strings(tk_report *report);

#endif
