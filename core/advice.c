#include "core/advice.h"

#include "core/bytes.h"
#include "core/entry.h"
#include "core/shell.h"
#include "core/text.h"

#include <limits.h>
#include <string.h>

static const tk_command commands[] = {
    [TK_DO_VERIFY] = {"gguf-verify", ""},
    [TK_DO_CHECK_ROTATION] = {"gguf-hadamard check", ""},
    [TK_DO_LIST_KEYS] = {"gguf-inspect", "--metadata"},
    [TK_DO_LIST_TENSORS] = {"gguf-inspect", "--tensors"},
    [TK_DO_SHOW_KEY] = {"gguf-inspect", "--key"},
    [TK_DO_COPY] = {"gguf-quantize", "COPY", .writes = true},
    [TK_DO_PQ2_0] = {"gguf-quantize", "PQ2_0", .writes = true},
    [TK_DO_Q8_0] = {"gguf-quantize", "Q8_0", .writes = true},
    [TK_DO_UNFOLD_TO_Q8_0] = {"gguf-hadamard unfold", "--type Q8_0", .writes = true},
    [TK_DO_UNFOLD_TO_F32] = {"gguf-hadamard unfold", "--type F32", .writes = true},
    [TK_DO_MERGE] = {"gguf-edit", "--merge", .writes = true},
    [TK_DO_RESTORE_ROTATION] = {"gguf-edit", "--hadamard-from", .writes = true},
    [TK_DO_SET] = {"gguf-edit", "--set", .writes = true},
    [TK_DO_RETYPE] = {"gguf-edit", "--retype", .writes = true},
    [TK_DO_REMOVE] = {"gguf-edit", "--remove", .writes = true},
    [TK_DO_APPEND] = {"gguf-edit", "--append", .writes = true},
    [TK_DO_TAKE] = {"gguf-edit", "--take", .writes = true},
    [TK_DO_RENAME] = {"gguf-edit", "--rename", .writes = true},
    [TK_DO_COPY_KEY] = {"gguf-edit", "--copy", .writes = true},
    [TK_DO_RENAME_TENSOR] = {"gguf-edit", "--rename-tensor", .writes = true},
    [TK_DO_DROP] = {"gguf-edit", "--drop", .writes = true},
    [TK_DO_GRAFT] = {"gguf-edit", "--graft", .writes = true},
    [TK_DO_GRAFT_ONLY] = {"gguf-edit", "--only", .writes = true},
    [TK_DO_WIDEN] = {"gguf-edit", "--widen", .writes = true},
    [TK_DO_CLEAR_SCALES] = {"gguf-edit", "--clear-scales", .writes = true},
    [TK_DO_OVERRULE] = {"gguf-edit", "--allow-errors", .writes = true},
};

#define HOW_TO_ALLOW " To go on all the same, give --allow-errors."

/* The entry's cause, and then its cure in one of the two wordings. */
static const char *word_message(const tk_entry *entry, bool for_tools, tk_report *report)
{
    const char *text = entry->cure ? tk_cures[entry->cure].text : "";
    const char *subject = entry->subject ? entry->subject : "";
    size_t room = entry->cause_length + strlen(text) + strlen(subject) + sizeof HOW_TO_ALLOW + 1;
    char *message = tk_arena_alloc(tk_report_strings(report), room, 1, report);
    if (!message)
        return entry->finding.message;
    char *end =
        (char *)memcpy(message, entry->finding.message, entry->cause_length) + entry->cause_length;
    end = tk_put_text(end, *text ? " " : "");
    for (bool is_shown = true; *text; text++) {
        if (strchr("{~}", *text))
            is_shown = *text == '}' || (*text == '{') == for_tools;
        else if (is_shown)
            end = tk_put_text(end, *text == '$' ? subject : (char[]){*text, '\0'});
    }
    tk_put_text(end, for_tools && entry->is_objection ? HOW_TO_ALLOW : "");
    return message;
}

static void mark_as_objection(tk_report *report)
{
    tk_entry *entry = tk_report_last(report);
    if (entry && entry->finding.severity == TK_ERROR) {
        entry->is_objection = true;
        entry->for_tools = word_message(entry, true, report);
    }
}

bool tk_object(tk_report *report, bool is_allowed, const char *code, tk_place place,
               const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    tk_report_add(report, (tk_finding){is_allowed ? TK_WARNING : TK_ERROR, code, .place = place},
                  format, arguments);
    va_end(arguments);
    mark_as_objection(report);
    return is_allowed;
}

bool tk_advise_on(tk_report *report, tk_cure cure, const char *subject)
{
    tk_entry *entry = tk_report_last(report);
    if (!entry || cure == TK_CURE_NONE ||
        !(entry->subject = tk_arena_format(tk_report_strings(report), report, "%s", subject)))
        return false;
    entry->cure = cure;
    entry->for_tools = word_message(entry, true, report);
    entry->finding.message = word_message(entry, false, report);
    return false;
}

bool tk_advise(tk_report *report, tk_cure cure)
{
    return tk_advise_on(report, cure, "");
}

const char *tk_message_for_tools(const tk_finding *finding)
{
    const tk_entry *entry = (const tk_entry *)finding;
    return entry->for_tools ? entry->for_tools : finding->message;
}

const tk_finding *tk_report_first_error(const tk_report *report)
{
    for (size_t i = 0; i < tk_report_size(report); i++)
        if (tk_report_at(report, i)->severity == TK_ERROR)
            return tk_report_at(report, i);
    return NULL;
}

static void quote(tk_report *report, tk_severity severity, const char *code, const char *preface,
                  const tk_entry *entry, tk_cure cure)
{
    (severity == TK_ERROR     ? tk_error
     : severity == TK_WARNING ? tk_warning
                              : tk_note)(report, code, entry->finding.place, "%s%.*s", preface,
                                         entry->cause_length ? (int)entry->cause_length : INT_MAX,
                                         entry->finding.message);
    tk_advise_on(report, cure, entry->subject ? entry->subject : "");
    if (entry->is_objection)
        mark_as_objection(report);
}

void tk_quote(tk_report *report, tk_severity severity, const char *code, const char *preface,
              const tk_finding *finding)
{
    const tk_entry *entry = (const tk_entry *)finding;
    quote(report, severity, code, preface, entry, entry->cure);
}

bool tk_quote_as_objection(tk_report *report, bool is_allowed, const char *code,
                           const char *preface, const tk_finding *finding)
{
    tk_quote(report, is_allowed ? TK_WARNING : TK_ERROR, code, preface, finding);
    mark_as_objection(report);
    return is_allowed;
}

void tk_quote_for_edit(tk_report *report, tk_severity severity, const tk_finding *finding)
{
    const tk_entry *entry = (const tk_entry *)finding;
    quote(report, severity, finding->code, "", entry,
          tk_cures[entry->cure].scope == TK_NOT_FOR_EDITS ? TK_CURE_NONE : entry->cure);
}

/* A route's arguments outlive every report, so they are literals. */
tk_command tk_command_for_runtime(const char *name)
{
    static const char *const choices[] = {"--for llama.cpp",     "--for prism",
                                          "--for llama.cpp-old", "--for llama.cpp-b9222",
                                          "--for prism-v5",      "--for ollama"};
    for (size_t i = 0; i < TK_COUNT(choices); i++)
        if (strcmp(choices[i] + strlen("--for "), name) == 0)
            return (tk_command){commands[TK_DO_COPY].tool, choices[i], .writes = true};
    return (tk_command){0};
}

static const char *output_for(const char *file)
{
    return strstr(file, "out.gguf") ? "new.gguf" : "out.gguf";
}

const char *tk_spell_command(tk_arena *arena, const tk_command *command, const char *file,
                             tk_report *report)
{
    return tk_arena_format(arena, report, "%s %s%s%s%s%s", command->tool, file,
                           command->writes ? " " : "", command->writes ? output_for(file) : "",
                           *command->arguments ? " " : "", command->arguments);
}

static const char *spell_word(tk_arena *arena, const char *key, const char *value,
                              tk_report *report)
{
    if (!key)
        return value ? value : "";
    const char *word = value ? tk_arena_format(arena, report, "%s=%s", key, value) : key;
    return tk_shell_quote(arena, word, report);
}

static const char *join(tk_arena *arena, const char *start, const char *key, const char *value,
                        tk_report *report)
{
    const char *word = start ? spell_word(arena, key, value, report) : NULL;
    return word ? tk_arena_format(arena, report, "%s%s%s", start, *word ? " " : "", word) : NULL;
}

static const char *spell_edit(tk_arena *arena, const char *start, tk_action action, const char *key,
                              const char *value, tk_report *report)
{
    return join(arena,
                tk_arena_format(arena, report, "%s%s%s", start, *start ? " " : "",
                                commands[action].arguments),
                key, value, report);
}

void tk_offer(tk_report *report, const char *file, tk_action action, const char *key,
              const char *value)
{
    const tk_entry *entry = tk_report_last(report);
    if (!entry)
        return;
    tk_arena arena = {0};
    const char *fix = entry->finding.fix;
    fix = fix ? spell_edit(&arena, fix, action, key, value, report)
              : join(&arena, tk_spell_command(&arena, &commands[action], file, report), key, value,
                     report);
    if (fix)
        tk_suggest(report, "%s", fix);
    tk_arena_free(&arena);
}

void tk_offer_drop(tk_report *report, const char *file, const char *tensor)
{
    if (!strstr(tensor, "\\E") && strlen(tensor) < sizeof(tk_label) - sizeof "^\\Q\\E$")
        tk_offer(report, file, TK_DO_DROP, tk_label_format("^\\Q%s\\E$", tensor).text, NULL);
}

static void offer_in_shell(tk_report *report, const char *command, const char *const *words,
                           size_t count)
{
    tk_arena arena = {0};
    if ((command = tk_shell_fill(&arena, command, words, count, report)))
        tk_suggest(report, "%s", command);
    tk_arena_free(&arena);
}

void tk_offer_preview(tk_report *report, const char *quoted_url)
{
    offer_in_shell(report, tk_native_shell()->download,
                   (const char *[]){quoted_url, "gguf-inspect -"}, 2);
}

void tk_offer_join(tk_report *report, const tk_part_name *part)
{
    tk_arena arena = {0};
    const char *number = part->path + part->number_at;
    const char *const words[] = {
        tk_shell_quote(&arena, tk_arena_copy(&arena, part->path, part->number_at, report), report),
        *number >= '0' && *number <= '9' ? "[0-9]*"
        : number[1]                      ? "a[a-z]"
                                         : "[a-z]",
        tk_shell_quote(&arena, tk_arena_copy(&arena, part->path, part->whole_length, report),
                       report)};
    offer_in_shell(report, tk_native_shell()->join, words, TK_COUNT(words));
    tk_arena_free(&arena);
}
