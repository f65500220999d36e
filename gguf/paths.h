/* What file names say: shard numbers, parts of a cut file, the model in a folder. */
#ifndef TK_GGUF_PATHS_H
#define TK_GGUF_PATHS_H

#include "core/report/commands.h"

/* "STEM-00002-of-00005.gguf" */
typedef struct tk_shard_name {
    size_t stem_length;
    unsigned number; /* from 1 */
    unsigned count;
    const char *ending; /* ".gguf" or ".gguf.gz" */
} tk_shard_name;

bool tk_parse_shard_name(const char *path, tk_shard_name *name);

/* The path of shard `number` (from 1) of `count`, given any shard's path, or "STEM.gguf". */
const char *tk_shard_path(tk_arena *arena, const char *path, unsigned number, unsigned count,
                          tk_report *report);

/* Whether `path` is named like a part of a file cut by bytes: ".gguf.part1of2", ".gguf.001",
 * ".gguf-split-a". */
bool tk_parse_part_name(const char *path, tk_part_name *name);

/* Whether the two are shards of one set, by their names. */
bool tk_is_same_set(const char *a, const char *b);

/* Appends the path of each GGUF file in a folder, or of one shard for a set, as a const char *. */
bool tk_list_models(tk_arena *arena, const char *folder, tk_buffer *paths, tk_report *report);

/* Whether any of these paths, which end with NULL, is named like a GGUF model. */
bool tk_lists_a_model(const char **paths);

/* The one model in a folder. Projectors and imatrix files count only if there is nothing else. */
const char *tk_find_model(tk_arena *arena, const char *folder, tk_report *report);

#endif
