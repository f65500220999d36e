/* Lists as people type and save them: JSON, or one item on each line. */
#ifndef TK_CONVERT_EDIT_LISTS_H
#define TK_CONVERT_EDIT_LISTS_H

#include "convert/edit/literal.h"

/* Adds the items of a JSON list to `list`, in little more memory than the result takes. */
bool tk_list_parse_json(tk_literal *list, const char *text, tk_report *report);

/* The same for the text of a file, in either form. It overwrites the text. `old` is the key's
 * present value, or NULL; it decides whether a blank line or a comment is an item. */
bool tk_list_parse_file(tk_literal *list, char *text, const tk_value *old, tk_report *report);

#endif
