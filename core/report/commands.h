/* Commands that repair a finding, spelt for the shell. */
#ifndef TK_CORE_REPORT_COMMANDS_H
#define TK_CORE_REPORT_COMMANDS_H

#include "core/report/report.h"
#include "core/text/text.h"

typedef enum tk_action {
    TK_DO_VERIFY,
    TK_DO_CHECK_ROTATION,
    TK_DO_LIST_KEYS,
    TK_DO_LIST_TENSORS,
    TK_DO_SHOW_KEY,
    TK_DO_COPY,
    TK_DO_PQ2_0,
    TK_DO_Q8_0,
    TK_DO_UNFOLD_TO_Q8_0,
    TK_DO_UNFOLD_TO_F32,
    TK_DO_MERGE,
    TK_DO_RESTORE_ROTATION,
    TK_DO_SET,
    TK_DO_RETYPE,
    TK_DO_REMOVE,
    TK_DO_APPEND,
    TK_DO_TAKE,
    TK_DO_RENAME,
    TK_DO_COPY_KEY,
    TK_DO_RENAME_TENSOR,
    TK_DO_DROP,
    TK_DO_GRAFT,
    TK_DO_GRAFT_ONLY,
    TK_DO_WIDEN,
    TK_DO_CLEAR_SCALES,
    TK_DO_OVERRULE, /* for an edit that would be refused, but is known to be right */
} tk_action;

/* TOOL FILE ARGUMENTS, with a name for the output after FILE if it `writes`. */
typedef struct tk_command {
    const char *tool, *arguments;
    bool writes;
} tk_command;

/* Here and below, `file` is quoted for the shell already, as by tk_file_shell_path. */
const char *tk_spell_command(tk_arena *arena, const tk_command *command, const char *file,
                             tk_report *report);

/* Gives the finding just added a command. If it has one already, the action is appended to that
 * as one more option. After the action comes "KEY=VALUE", or "KEY" if `value` is NULL. If `key`
 * is NULL, `value` is the quoted path of another file, or NULL. */
void tk_offer(tk_report *report, const char *file, tk_action action, const char *key,
              const char *value);

/* As tk_offer, to drop exactly this tensor, and not those whose names contain its name. */
void tk_offer_drop(tk_report *report, const char *file, const char *tensor);

/* Gives the finding just added the command that inspects a model without downloading it. */
void tk_offer_preview(tk_report *report, const char *quoted_url);

/* The path of one part of a file that was cut by bytes. */
typedef struct tk_part_name {
    const char *path;
    size_t whole_length; /* of the path that the whole file would have */
    size_t number_at;    /* where the part's number or letters begin */
} tk_part_name;

/* Gives the finding just added the command that joins the parts. */
void tk_offer_join(tk_report *report, const tk_part_name *part);

#endif
