/* Models by name, in the folders where Hugging Face's clients and Ollama keep their downloads.
 * Nothing here uses the network, or writes. */
#ifndef TK_CORE_IO_STORES_H
#define TK_CORE_IO_STORES_H

#include "core/memory.h"

/* The path of hf:OWNER/NAME[/FILE] or ollama:NAME[:TAG]. Any other word is a path already, and so
 * is one that names a file. For a model that is absent, the error has the command that downloads
 * it. */
const char *tk_store_path(tk_arena *arena, const char *word, tk_report *report);

/* Whether the folder is a part of either store. */
bool tk_is_in_store(const char *folder, tk_report *report);

#endif
