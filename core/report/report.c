/* A report is a list of findings that owns their strings. It keeps the first KEPT_PER_CODE
 * findings of each code and severity, and only counts the rest, so that its size is bounded.
 * Running out of memory is a flag rather than a finding, so reporting it cannot fail.
 *
 * Reports are allocated in pairs: the report itself, and after it the view that tk_report_quiet
 * gives. */
#include "core/report/report.h"

#include "core/bytes.h"
#include "core/text/text.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

enum { KEPT_PER_CODE = 5 };

struct tk_report {
    tk_buffer findings;
    tk_arena strings;
    bool last_was_kept; /* and so can be given a cure or a command */
    bool out_of_memory;
    bool is_quiet; /* the second of a pair */
};

static const tk_finding no_memory = {
    .severity = TK_ERROR,
    .code = "system.memory",
    .message = "Out of memory. Close other programs, raise the limit, or use fewer threads.",
    .count = 1,
};

tk_report *tk_report_begin(tk_report *report)
{
    tk_report *pair = tk_alloc(2, sizeof *pair, report);
    if (pair)
        pair[1].is_quiet = true;
    return pair;
}

tk_report *tk_report_new(void)
{
    return tk_report_begin(NULL);
}

tk_report *tk_report_quiet(tk_report *report)
{
    return report && !report->is_quiet ? report + 1 : report;
}

/* The report that takes a finding with this code, if any does. */
static tk_report *recipient(tk_report *report, const char *code)
{
    if (!report || !report->is_quiet)
        return report;
    return tk_starts_with(code, "system.") ? report - 1 : NULL;
}

void tk_report_clear(tk_report *report)
{
    tk_buffer_free(&report->findings);
    tk_arena_free(&report->strings);
    *report = (tk_report){.is_quiet = report->is_quiet};
}

void tk_report_free(tk_report *report)
{
    if (report)
        tk_report_clear(report);
    free(report);
}

static size_t stored_count(const tk_report *report)
{
    return report->findings.size / sizeof(tk_finding);
}

static tk_finding *stored(const tk_report *report, size_t index)
{
    return (tk_finding *)report->findings.data + index;
}

size_t tk_report_size(const tk_report *report)
{
    return report ? stored_count(report) + report->out_of_memory : 0;
}

const tk_finding *tk_report_at(const tk_report *report, size_t index)
{
    return index < stored_count(report) ? stored(report, index) : &no_memory;
}

const tk_finding *tk_report_find(const tk_report *report, const char *code)
{
    for (size_t i = 0; i < tk_report_size(report); i++)
        if (strcmp(tk_report_at(report, i)->code, code) == 0)
            return tk_report_at(report, i);
    return NULL;
}

const tk_finding *tk_report_first_error(const tk_report *report)
{
    for (size_t i = 0; i < tk_report_size(report); i++)
        if (tk_report_at(report, i)->severity == TK_ERROR)
            return tk_report_at(report, i);
    return NULL;
}

uint64_t tk_report_count(const tk_report *report, tk_severity severity)
{
    uint64_t count = 0;
    for (size_t i = 0; i < tk_report_size(report); i++)
        if (tk_report_at(report, i)->severity == severity)
            count += tk_report_at(report, i)->count;
    return count;
}

bool tk_report_blames_environment(const tk_report *report)
{
    for (size_t i = 0; i < tk_report_size(report); i++) {
        const tk_finding *finding = tk_report_at(report, i);
        if (finding->severity == TK_ERROR &&
            (tk_starts_with(finding->code, "usage.") || tk_starts_with(finding->code, "system.")))
            return true;
    }
    return false;
}

/* If enough findings of this code and severity are stored, adds to the count of the last one. */
static bool count_as_repeat(tk_report *report, const tk_finding *finding)
{
    size_t alike = 0;
    for (size_t i = 0; i < stored_count(report); i++) {
        tk_finding *other = stored(report, i);
        if (other->severity == finding->severity && strcmp(other->code, finding->code) == 0 &&
            ++alike == KEPT_PER_CODE) {
            other->count += finding->count;
            return true;
        }
    }
    return false;
}

static const char *copy(tk_report *report, const char *string)
{
    return string ? tk_arena_format(&report->strings, report, "%s", string) : NULL;
}

/* Stores a finding whose message and cure are in the report's arena already. The message is NULL
 * if there was no memory for it. */
static void keep(tk_report *report, tk_finding finding)
{
    finding.fix = copy(report, finding.fix);
    finding.place.tensor = copy(report, finding.place.tensor);
    finding.place.key = copy(report, finding.place.key);
    report->last_was_kept =
        finding.message && tk_buffer_append(&report->findings, &finding, sizeof finding, report);
}

/* The length of what `format` prints before its TK_CURE. The arguments may hold that character too,
 * so it cannot be looked for in the result. */
__attribute__((format(printf, 2, 0))) static int
message_length(tk_report *report, const char *format, va_list arguments)
{
    const char *start = tk_arena_copy(&report->strings, format, strcspn(format, TK_CURE), report);

#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wformat-nonliteral" /* it is the start of a checked format */
    return start ? vsnprintf(NULL, 0, start, arguments) : -1;
#pragma GCC diagnostic pop
}

__attribute__((format(printf, 3, 0))) static void add(tk_report *report, tk_finding finding,
                                                      const char *format, va_list arguments)
{
    report = recipient(report, finding.code);
    if (!report)
        return;
    finding.count = tk_max(finding.count, 1);
    report->last_was_kept = false;
    if (count_as_repeat(report, &finding))
        return;
    va_list again;
    va_copy(again, arguments);
    int length = message_length(report, format, again);
    va_end(again);
    char *text = length < 0 ? NULL : tk_arena_vformat(&report->strings, report, format, arguments);
    finding.message = text;
    finding.cure = text && text[length] ? text + length + 1 : copy(report, finding.cure);
    if (text)
        text[length] = '\0';
    keep(report, finding);
}

void tk_report_add(tk_report *report, tk_finding finding, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    add(report, finding, format, arguments);
    va_end(arguments);
}

void tk_report_merge(tk_report *report, const tk_report *from)
{
    for (size_t i = 0; i < stored_count(from); i++)
        tk_report_add(report, *stored(from, i), "%s", stored(from, i)->message);
    if (from->out_of_memory)
        tk_out_of_memory(report);
}

bool tk_report_end(tk_report *report, tk_report *found)
{
    if (!found)
        return false;
    bool clean = tk_report_count(found, TK_ERROR) == 0;
    tk_report_merge(report, found);
    tk_report_free(found);
    return clean;
}

void tk_error(tk_report *report, const char *code, tk_place place, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    add(report, (tk_finding){TK_ERROR, code, .place = place}, format, arguments);
    va_end(arguments);
}

void tk_warning(tk_report *report, const char *code, tk_place place, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    add(report, (tk_finding){TK_WARNING, code, .place = place}, format, arguments);
    va_end(arguments);
}

void tk_note(tk_report *report, const char *code, tk_place place, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    add(report, (tk_finding){TK_NOTE, code, .place = place}, format, arguments);
    va_end(arguments);
}

bool tk_error_unless_allowed(tk_report *report, bool is_allowed, const char *code, tk_place place,
                             const char *format, ...)
{
    tk_finding finding = {is_allowed ? TK_WARNING : TK_ERROR, code, .place = place,
                          .can_be_allowed = !is_allowed};
    va_list arguments;
    va_start(arguments, format);
    add(report, finding, format, arguments);
    va_end(arguments);
    return is_allowed;
}

void tk_quote(tk_report *report, tk_severity severity, const char *code, const char *preface,
              const tk_finding *finding)
{
    tk_finding quote = {severity, code, .place = finding->place, .cure = finding->cure,
                        .can_be_allowed = finding->can_be_allowed && severity == TK_ERROR};
    tk_report_add(report, quote, "%s%s", preface, finding->message);
}

const tk_finding *tk_report_last(const tk_report *report)
{
    return report && report->last_was_kept ? stored(report, stored_count(report) - 1) : NULL;
}

bool tk_advise(tk_report *report, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    if (tk_report_last(report))
        stored(report, stored_count(report) - 1)->cure =
            tk_arena_vformat(&report->strings, report, format, arguments);
    va_end(arguments);
    return false;
}

void tk_suggest(tk_report *report, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    if (tk_report_last(report))
        stored(report, stored_count(report) - 1)->fix =
            tk_arena_vformat(&report->strings, report, format, arguments);
    va_end(arguments);
}

bool tk_out_of_memory(tk_report *report)
{
    report = recipient(report, no_memory.code);
    if (report)
        report->out_of_memory = true;
    return false;
}

bool tk_system_ok(tk_report *report, int number, const char *verb, const char *path)
{
    static const struct {
        int number;
        const char *code, *cure;
    } cures[] = {
        {ENOENT, "system.not_found", "Check the path."},
        {ENOTDIR, "system.not_found", "Check the path."},
        {EACCES, "system.permission", "Check the permissions, or choose another place."},
        {EPERM, "system.permission", "Check the permissions, or choose another place."},
        {EROFS, "system.permission", "Choose a folder that can be written."},
        {ENOSPC, "system.disk_full", "Free some space, or write to another disk."},
#ifdef _WIN32
        {EBUSY, "system.permission", "Another program has it open. Close that, and try again."},
        {EILSEQ, "system.not_found", "On Windows a name cannot hold any of < > : \" | ? *."},
#else
        {EDQUOT, "system.disk_full", "Free some space, or write to another disk."},
#endif
        {EFBIG, "system.disk_full", "Raise the limit on file size, or write to another disk."},
        {EMFILE, "system.io", "Raise the limit on open files (ulimit -n)."},
        {0, "system.io", "Check the path and the disk, and try again."},
    };
    if (number == 0)
        return true;
    if (number == ENOMEM)
        return tk_out_of_memory(report);
    size_t i = 0;
    while (cures[i].number != 0 && cures[i].number != number)
        i++;
    return TK_FAIL(report, cures[i].code, tk_nowhere(), "Cannot %s %s: %s. %s", verb, path,
                   number == EILSEQ ? "Invalid name" : strerror(number), cures[i].cure);
}

const char *tk_severity_name(tk_severity severity)
{
    static const char *const names[] = {
        [TK_NOTE] = "note", [TK_WARNING] = "warning", [TK_ERROR] = "error"};
    return names[severity];
}

bool tk_refuse_warnings(tk_report *report)
{
    return TK_FAIL(report, "convert.strict", tk_nowhere(),
                   "Nothing was written." TK_CURE
                   "--strict turns the warnings above into a refusal.");
}
