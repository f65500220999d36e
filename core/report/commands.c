/* Spelling the commands that findings suggest. */
#include "core/report/commands.h"

#include "core/bytes.h"
#include "core/report/shell.h"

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

const char *tk_spell_command(tk_arena *arena, const tk_command *command, const char *file,
                             tk_report *report)
{
    const char *output = strstr(file, "out.gguf") ? " new.gguf" : " out.gguf";
    return tk_arena_format(arena, report, "%s %s%s%s%s", command->tool, file,
                           command->writes ? output : "", *command->arguments ? " " : "",
                           command->arguments);
}

void tk_offer(tk_report *report, const char *file, tk_action action, const char *key,
              const char *value)
{
    const tk_finding *finding = tk_report_last(report);
    if (!finding)
        return;
    tk_arena arena = {0};
    const tk_command *command = &commands[action];
    const char *start =
        finding->fix ? tk_arena_format(&arena, report, "%s %s", finding->fix, command->arguments)
                     : tk_spell_command(&arena, command, file, report);
    const char *word = value ? value : "";
    if (key) {
        word = value ? tk_arena_format(&arena, report, "%s=%s", key, value) : key;
        word = tk_shell_quote(&arena, word, report);
    }
    if (start && word)
        tk_suggest(report, "%s%s%s", start, *word ? " " : "", word);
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
