/* The general.* keys that describe a model to people, set from JSON values. */
#ifndef TK_FORMATS_METADATA_H
#define TK_FORMATS_METADATA_H

#include "core/text/json.h"
#include "gguf/header.h"

enum { TK_MAX_METADATA_ITEMS = 4096 }; /* in a list; a card may name a thousand languages */

/* `name` is a member of the file that convert_hf_to_gguf.py --metadata takes: a key, or one of the
 * lists general.base_models and general.datasets. A null removes it. `path` is for messages. */
bool tk_set_metadata(tk_header *header, const char *name, const json_t *value, const char *path,
                     tk_report *report);

/* Sets all the members of such a file, from its text. */
bool tk_import_metadata(tk_header *header, const char *path, const char *text, size_t size,
                        tk_report *report);

#endif
