/* Changing keys as a user spells it. After a failure the header is as it was. */
#ifndef TK_CONVERT_EDIT_ASSIGN_H
#define TK_CONVERT_EDIT_ASSIGN_H

#include "convert/plan/plan.h"
#include "ternkit/convert/assign.h"

/* As tk_plan_assign, for any header. */
bool tk_header_assign(tk_header *header, const char *assignment, tk_report *report);

/* "KEY=PATH" or "KEY=TYPE:PATH": the same, with the value in a text file, or on "-". A list
 * may also have one item on each line. */
bool tk_plan_assign_file(tk_plan *plan, const char *assignment, tk_report *report);

/* "KEY=TYPE": stores the same value as another type. */
bool tk_header_retype(tk_header *header, const char *assignment, tk_report *report);

/* "KEY=ITEM". Appending makes a list of strings if the key is absent. Taking removes every equal
 * item, and fails if there is none. */
bool tk_header_append(tk_header *header, const char *assignment, tk_report *report);
bool tk_header_take(tk_header *header, const char *assignment, tk_report *report);

/* "OLD=NEW", where a "*" works as in tk_rename. */
bool tk_header_rename(tk_header *header, const char *assignment, tk_report *report);

#endif
