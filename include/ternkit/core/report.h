/* Findings: the one way to say what is wrong.
 *
 * A code is stable, and reads "subject.fault". Codes under "usage." blame the caller and codes
 * under "system." the machine; all others are about the input. A message says in whole sentences
 * what is wrong and why. It may hold any bytes from a file, so escape it before showing it. A
 * report belongs to one thread at a time. */
#ifndef TERNKIT_CORE_REPORT_H
#define TERNKIT_CORE_REPORT_H

#include <ternkit/core/api.h>

TK_BEGIN_API

typedef enum tk_severity { TK_NOTE, TK_WARNING, TK_ERROR } tk_severity;

/* Where a finding applies. Each pointer may be NULL. */
typedef struct tk_place {
    const char *tensor;
    const char *key;
    const char *unit; /* a literal that says what `index` counts: "byte", "block", "row"... */
    uint64_t index;
} tk_place;

typedef struct tk_finding {
    tk_severity severity;
    const char *code;
    const char *message;
    const char *fix; /* a shell command that repairs it, or NULL */
    tk_place place;
    uint64_t count;      /* 1, plus the later findings of this code that were folded into it */
    const char *cure;    /* what to do, in terms of the tools and their flags; or NULL */
    bool can_be_allowed; /* an error that tk_plan_allow_errors would make a warning */
} tk_finding;

typedef struct tk_report tk_report;

/* NULL when memory is short. */
tk_report *tk_report_new(void);
void tk_report_free(tk_report *report);

/* The findings, oldest first. A pointer lasts until the report next changes. */
size_t tk_report_size(const tk_report *report);
const tk_finding *tk_report_at(const tk_report *report, size_t index);
const tk_finding *tk_report_find(const tk_report *report, const char *code);

/* Adds a finding. `code` must be a literal; the rest is copied. The first few findings of a code
 * are kept, and later ones only counted. A NULL report discards them. */
void tk_error(tk_report *report, const char *code, tk_place place, const char *format, ...)
    TK_PRINTF(4);

const char *tk_severity_name(tk_severity severity);

/* tk_error as an expression that is false: `return TK_FAIL(...)`. */
#define TK_FAIL(...) (tk_error(__VA_ARGS__), false)

static inline tk_place tk_at_tensor(const char *tensor)
{
    tk_place place = {tensor, NULL, NULL, 0};
    return place;
}

TK_END_API

#endif
