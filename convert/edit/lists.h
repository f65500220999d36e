/* Lists as people type and save them: JSON, or one item on each line. */
#ifndef TK_CONVERT_EDIT_LISTS_H
#define TK_CONVERT_EDIT_LISTS_H

#include "convert/edit/literal.h"

/* It takes an item at a time, so memory is that of the result. */
bool tk_list_parse_json(tk_literal *list, const char *text, tk_report *report);

/* The text of a file, in either form, which it cuts up. `old` is the key's value so far, or NULL.
 * Where a line may be an item or not, as a blank one may, what that holds decides. */
bool tk_list_parse_file(tk_literal *list, char *text, const tk_value *old, tk_report *report);

#endif
