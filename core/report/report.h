/* Findings, for the library and the tools. */
#ifndef TK_CORE_REPORT_REPORT_H
#define TK_CORE_REPORT_REPORT_H

#include "ternkit/core/report.h"

#include <stdarg.h>

void tk_report_clear(tk_report *report);

/* How many findings of this severity were made, including those that were only counted. */
uint64_t tk_report_count(const tk_report *report, tk_severity severity);

/* Whether an error blames the caller or the machine rather than the input. */
bool tk_report_blames_environment(const tk_report *report);

/* Adds copies of all findings of `from`. */
void tk_report_merge(tk_report *report, const tk_report *from);

/* These bracket a check that must know whether it found errors. tk_report_begin gives an empty
 * report, or NULL for lack of memory. tk_report_end moves its findings to `report`, frees it,
 * and returns true if none was an error. */
tk_report *tk_report_begin(tk_report *report);
bool tk_report_end(tk_report *report, tk_report *found);

/* Adds the error that nothing is written because of the warnings. Returns false. */
bool tk_refuse_warnings(tk_report *report);

/* A view of `report`, for trying something whose failure is not to be reported. It discards all
 * findings but the "system." errors, which go to `report`, since a failed read would otherwise
 * look like a fault of the input. It lasts as long as `report`. */
tk_report *tk_report_quiet(tk_report *report);

/* As tk_error. */
void tk_warning(tk_report *report, const char *code, tk_place place, const char *format, ...)
    TK_PRINTF(4);
void tk_note(tk_report *report, const char *code, tk_place place, const char *format, ...)
    TK_PRINTF(4);

/* Gives the finding just added its `fix`. Paths in it must be quoted for the shell. */
void tk_suggest(tk_report *report, const char *format, ...) TK_PRINTF(2);

/* Adds the error "system.memory", which itself needs no memory. Returns false. */
bool tk_out_of_memory(tk_report *report);

/* Whether the errno value `number`, from trying to `verb` `path`, is 0. If not, it adds a "system."
 * error. */
bool tk_system_ok(tk_report *report, int number, const char *verb, const char *path);

static inline tk_place tk_nowhere(void)
{
    return (tk_place){NULL, NULL, NULL, 0};
}

static inline tk_place tk_at_key(const char *key)
{
    return (tk_place){NULL, key, NULL, 0};
}

static inline tk_place tk_in_tensor(const char *tensor, const char *unit, uint64_t index)
{
    return (tk_place){tensor, NULL, unit, index};
}

static inline tk_place tk_at_byte(uint64_t offset)
{
    return tk_in_tensor(NULL, "byte", offset);
}

/* In the format of a finding, this ends the message and starts the cure:
 *
 *     tk_error(report, code, place, "%s exists." TK_CURE "Give --force to replace it.", path);
 *
 * A cure may name tools and flags. A message may not, since the library's callers have none. */
#define TK_CURE "\v"

/* Gives the finding just added a cure, where that depends on more than the finding. Returns false.
 */
bool tk_advise(tk_report *report, const char *format, ...) TK_PRINTF(2);

/* An error that a user may overrule, as for a model that was pruned on purpose. It is only a
 * warning if it `is_allowed`, which is also what this returns. */
bool tk_error_unless_allowed(tk_report *report, bool is_allowed, const char *code, tk_place place,
                             const char *format, ...) TK_PRINTF(5);

/* Adds `finding`, but with its message made from `format`. Every string is copied. */
void tk_report_add(tk_report *report, tk_finding finding, const char *format, ...) TK_PRINTF(3);

/* Repeats a finding of another report after `preface`. Its `fix` is left out. */
void tk_quote(tk_report *report, tk_severity severity, const char *code, const char *preface,
              const tk_finding *finding);

/* The finding just added, or NULL if it was only counted, or discarded. */
const tk_finding *tk_report_last(const tk_report *report);

/* NULL if the report has no error. */
const tk_finding *tk_report_first_error(const tk_report *report);

#endif
