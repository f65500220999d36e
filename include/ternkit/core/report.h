/* Findings: the one way to say what is wrong.
 *
 * A code is stable, and reads "subject.fault". Codes under "usage." blame the caller and codes
 * under "system." the machine; all others are about the input. A message is one or two whole
 * sentences that name the subject, the cause and the cure. It may hold any bytes from a file,
 * so escape it before showing it. A report belongs to one thread at a time. */
#ifndef TK_CORE_REPORT_H
#define TK_CORE_REPORT_H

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
    uint64_t count; /* 1, plus the later findings of this code that were folded into it */
} tk_finding;

typedef struct tk_report tk_report;

/* NULL when memory is short. */
tk_report *tk_report_new(void);
void tk_report_free(tk_report *report);
void tk_report_clear(tk_report *report);

/* The findings, oldest first. A pointer lasts until the report next changes. */
size_t tk_report_size(const tk_report *report);
const tk_finding *tk_report_at(const tk_report *report, size_t index);
const tk_finding *tk_report_find(const tk_report *report, const char *code);

/* How many findings of this severity were made, folded ones included. */
uint64_t tk_report_count(const tk_report *report, tk_severity severity);

/* Whether an error blames the caller or the machine rather than the input. */
bool tk_report_blames_environment(const tk_report *report);

/* Adds copies of all findings of `from`. */
void tk_report_merge(tk_report *report, const tk_report *from);

/* Bracket a check that collects findings. The first gives a fresh report to collect them in, or
 * NULL. The second moves them to `report`, and says whether there was no error among them. */
tk_report *tk_report_begin(tk_report *report);
bool tk_report_end(tk_report *report, tk_report *found);

/* A view of `report` for asking a question without reporting the answer. It passes on only the
 * "system." errors, which would otherwise pass for a fault of the input. It lasts as long as
 * `report`, and is itself always empty. */
tk_report *tk_report_quiet(tk_report *report);

/* Add a finding. `code` must be a literal; the rest is copied. The first few findings of a code
 * are kept, and later ones only counted. A NULL report discards them. */
void tk_error(tk_report *report, const char *code, tk_place place, const char *format, ...)
    TK_PRINTF(4);
void tk_warning(tk_report *report, const char *code, tk_place place, const char *format, ...)
    TK_PRINTF(4);
void tk_note(tk_report *report, const char *code, tk_place place, const char *format, ...)
    TK_PRINTF(4);

/* Gives the finding just added its `fix`. Paths in it must be quoted for the shell. */
void tk_suggest(tk_report *report, const char *format, ...) TK_PRINTF(2);

/* Adds the error "system.memory", which itself needs no memory. */
void tk_out_of_memory(tk_report *report);

/* Adds a "system." error for the errno value `number`, met while trying to `verb` `path`. */
void tk_system_error(tk_report *report, int number, const char *verb, const char *path);

const char *tk_severity_name(tk_severity severity);

TK_END_API

/* tk_error as an expression that is false: `return TK_FAIL(...)`. */
#define TK_FAIL(...) (tk_error(__VA_ARGS__), false)

static inline tk_place tk_nowhere(void)
{
    tk_place place = {NULL, NULL, NULL, 0};
    return place;
}

static inline tk_place tk_at_key(const char *key)
{
    tk_place place = {NULL, key, NULL, 0};
    return place;
}

static inline tk_place tk_at_tensor(const char *tensor)
{
    tk_place place = {tensor, NULL, NULL, 0};
    return place;
}

static inline tk_place tk_in_tensor(const char *tensor, const char *unit, uint64_t index)
{
    tk_place place = {tensor, NULL, unit, index};
    return place;
}

static inline tk_place tk_at_byte(uint64_t offset)
{
    return tk_in_tensor(NULL, "byte", offset);
}

#endif
