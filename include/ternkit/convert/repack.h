/* The planner that changes layouts. docs/repack.md has the rules. */
#ifndef TERNKIT_CONVERT_REPACK_H
#define TERNKIT_CONVERT_REPACK_H

#include <ternkit/convert/plan.h>

TK_BEGIN_API

/* For each type: whether it is to change, and to which layout. NULL is plain rows. */
typedef struct tk_layout_choice {
    bool chosen[TK_TYPE_COUNT];
    const tk_layout *layout[TK_TYPE_COUNT];
} tk_layout_choice;

/* Parses names with commas between them, in any case; a later one overrides an earlier. A name is
 * "plain", for every type; a layout such as "PQ2_0_4x8", for its own type; or a shape such as
 * "4x8", for every type that has it. */
bool tk_layout_choice_parse(const char *names, tk_layout_choice *choice, tk_report *report);

/* Sets each tensor's layout, and notes what stays plain. Fails if layouts were chosen and no tensor
 * takes any of them. */
bool tk_plan_repack(tk_plan *plan, const tk_layout_choice *choice, tk_report *report);

TK_END_API

#endif
