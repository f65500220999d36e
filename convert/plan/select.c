/* Choosing tensors by patterns on their names. */
#include "convert/plan/select.h"

#include "convert/plan/planner.h"
#include "core/report/commands.h"

#include <string.h>

bool tk_selects(tk_selection selection, const char *name)
{
    for (size_t i = 0; i < selection.count; i++)
        if (tk_pattern_matches(selection.patterns[i], name))
            return true;
    return false;
}

static bool check_pattern(const tk_pattern *pattern, const tk_header *header, const char *path,
                          tk_report *report)
{
    bool matches_any = false, matches;
    for (const tk_tensor *t = header->tensors; t < header->tensors + header->tensor_count; t++) {
        if (!tk_pattern_test(pattern, t->name, strlen(t->name), &matches, report))
            return false;
        matches_any |= matches;
    }
    if (matches_any)
        return true;

    tk_nearest nearest = {.word = tk_pattern_text(pattern)};
    for (size_t i = 0; i < header->tensor_count; i++)
        tk_nearest_offer(&nearest, header->tensors[i].name);
    tk_error(report, "usage.no_such_tensor", tk_nowhere(), "No tensor of %s matches '%s'.%s", path,
             nearest.word, tk_nearest_hint(&nearest).text);
    tk_offer(report, header->shell_path, TK_DO_LIST_TENSORS, NULL, NULL);
    return false;
}

bool tk_selection_check_in(tk_selection selection, const tk_header *header, const char *path,
                           tk_report *report)
{
    for (size_t i = 0; i < selection.count; i++)
        if (!check_pattern(selection.patterns[i], header, path, report))
            return false;
    return true;
}

bool tk_selection_check(tk_selection selection, const tk_model *model, tk_report *report)
{
    return tk_selection_check_in(selection, model->header, tk_file_path(model->shards[0].file),
                                 report);
}
