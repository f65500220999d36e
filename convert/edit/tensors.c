/* The planners that rename tensors, widen vectors to F32, and clear bad scales. */
#include "convert/edit/edit.h"

#include "convert/edit/update_keys.h"
#include "convert/plan/planner.h"
#include "gguf/names.h"
#include "model/names.h"

#include <string.h>

bool tk_rename(tk_arena *arena, const char *name, const char *old, const char *new,
               const char **renamed, tk_report *report)
{
    size_t length = strlen(name), head = strcspn(old, "*"), start = strcspn(new, "*");
    const char *tail = old[head] ? old + head + 1 : "";
    *renamed = NULL;
    if (strncmp(name, old, head) != 0 || length < head + strlen(tail) ||
        !tk_ends_with(name, tail) || (!old[head] && length > head))
        return true;
    *renamed = tk_arena_format(arena, report, "%.*s%.*s%s", (int)start, new,
                               new[start] ? (int)(length - head - strlen(tail)) : 0, name + head,
                               new[start] ? new + start + 1 : "");
    return *renamed != NULL;
}

static bool rename_steps(tk_plan *plan, const tk_header *planned, const char *old, const char *new,
                         tk_buffer *listings, tk_report *report)
{
    for (tk_step *step = plan->steps; step < plan->steps + plan->step_count; step++) {
        const char *name;
        if (!tk_rename(&plan->arena, step->name, old, new, &name, report))
            return false;
        if (!name)
            continue;
        if (tk_header_tensor(planned, name) || (listings->size > 0 && !strchr(new, '*')))
            return TK_FAIL(
                report, "usage.tensor_exists", tk_at_tensor(name),
                "There would be two tensors named %s. Drop one first, or choose another name.",
                name);
        if (!tk_buffer_append(listings, &(tk_listing){step->name, name}, sizeof(tk_listing),
                              report))
            return false;
        step->name = name;
    }
    if (listings->size == 0 && plan->step_count < plan->model->header->tensor_count)
        return TK_FAIL(report, "usage.no_such_tensor", tk_at_tensor(old),
                       "No tensor is named %s once the others are dropped, and the blocks after "
                       "them renumbered. Use the new names.",
                       old);
    return listings->size > 0 || tk_require_tensor(planned, old, report);
}

static bool rename_tensors(tk_plan *plan, const tk_header *planned, const void *options,
                           tk_report *report)
{
    const char *assignment = options, *equals = strchr(assignment, '=');
    if (!equals || !equals[1] || strpbrk(equals, " \t\r\n"))
        return TK_FAIL(report, "usage.assignment", tk_nowhere(),
                       "'%.80s' is not two names. Write it as OLD=NEW, with no blank.", assignment);
    const char *old =
        tk_arena_copy(&plan->arena, assignment, (size_t)(equals - assignment), report);
    tk_buffer listings = {0};
    bool ok = old && rename_steps(plan, planned, old, equals + 1, &listings, report) &&
              tk_update_lists(plan, &listings, report);
    tk_buffer_free(&listings);
    return ok;
}

bool tk_plan_rename_tensors(tk_plan *plan, const char *assignment, tk_report *report)
{
    return tk_plan_apply(plan, rename_tensors, assignment, report);
}

static bool widen(tk_plan *plan, const tk_header *planned, const void *options, tk_report *report)
{
    (void)options;
    size_t count = 0;
    for (size_t i = 0; i < plan->step_count; i++) {
        const tk_tensor *t = &planned->tensors[i];
        if (t->type == TK_F32 || tk_type_about(t->type)->class == TK_CLASS_OTHER ||
            !tk_name_is_elementwise(t->name))
            continue;
        plan->steps[i].encoding = (tk_encoding){TK_F32};
        plan->steps[i].layout = NULL;
        count++;
    }
    if (count == 0)
        tk_note(report, "edit.nothing_to_widen", tk_nowhere(),
                "Every norm, bias and convolution is F32 already.");
    return true;
}

bool tk_plan_widen(tk_plan *plan, tk_report *report)
{
    return tk_plan_apply(plan, widen, NULL, report);
}

void tk_plan_clear_scales(tk_plan *plan)
{
    for (tk_step *step = plan->steps; step < plan->steps + plan->step_count; step++)
        step->clears_scales = tk_type_is_low_bit(step->source->type);
}
