/* The files of a checkpoint. Each that is read becomes a part of the folder, so that no output
 * replaces it, and a change to it is noticed. */
#include "formats/checkpoint/checkpoint.h"

#include "core/bytes.h"
#include "core/system/system.h"
#include "core/text/textfile.h"
#include "gguf/reader.h"

#include <errno.h>

static const char *path_of(tk_arena *arena, const tk_checkpoint *c, const char *name)
{
    return tk_arena_format(arena, c->report, "%s/%s", c->path, name);
}

/* True also after any error but absence, so that opening the file reports the cause. */
bool tk_checkpoint_has(const tk_checkpoint *c, const char *name)
{
    tk_arena arena = {0};
    const char *path = path_of(&arena, c, name);
    bool has = !path || tk_link_status(path, &(tk_status){0}) != ENOENT;
    tk_arena_free(&arena);
    return has;
}

tk_file *tk_checkpoint_part(tk_checkpoint *c, const char *name)
{
    const char *path = path_of(&c->scratch, c, name);
    if (!path)
        return NULL;
    if (tk_path_status(path, &(tk_status){0}) == ENOENT) {
        tk_error(c->report, "checkpoint.file_missing", tk_nowhere(),
                 tk_checkpoint_has(c, name)
                     ? "%s is a link that leads nowhere. Download it again; a folder from the "
                       "hub's cache must be copied with its links followed."
                     : "%s is missing. Download it into the same folder.",
                 path);
        return NULL;
    }
    if (tk_file_part(c->folder, TK_MAX_PARTS - 1)) {
        tk_error(c->report, "limit.checkpoint", tk_nowhere(),
                 "%s has over %d files. Save it in larger shards.", c->path, TK_MAX_PARTS);
        return NULL;
    }
    tk_file *part = tk_file_add_part(c->folder, path, c->report);
    return part && tk_check_download(part, c->report) ? part : NULL;
}

char *tk_checkpoint_text(tk_checkpoint *c, const char *name, size_t *size)
{
    const tk_file *part = tk_checkpoint_part(c, name);
    return part ? tk_read_text(&c->scratch, tk_file_path(part), size, c->report) : NULL;
}

bool tk_checkpoint_walk(tk_checkpoint *c, const char *name, tk_json_walk *walk)
{
    size_t size;
    const char *path = path_of(&c->scratch, c, name);
    char *text = path ? tk_checkpoint_text(c, name, &size) : NULL;
    if (text)
        *walk = (tk_json_walk){path, text, text + size, c->report};
    return text != NULL;
}

json_t *tk_checkpoint_keep(tk_checkpoint *c, json_t *tree)
{
    c->trees = c->trees ? c->trees : json_array();
    if (!tree || json_array_append_new(c->trees, tree) == 0)
        return tree;
    tk_out_of_memory(c->report);
    return NULL;
}

json_t *tk_checkpoint_json(tk_checkpoint *c, const char *name, bool is_required)
{
    tk_json_walk walk;
    if (!is_required && !tk_checkpoint_has(c, name))
        return json_null(); /* in which every look-up finds nothing */
    if (!tk_checkpoint_walk(c, name, &walk))
        return NULL;
    size_t size = (size_t)(walk.end - walk.at);
    if (!(walk.at = tk_json_quote_non_finite(&c->scratch, walk.at, &size, c->report)))
        return NULL;
    walk.end = walk.at + size;
    if (tk_json_peek(&walk) != '{' && !tk_json_enter(&walk, '{'))
        return NULL;
    json_t *tree = tk_checkpoint_keep(c, tk_json_take(&walk));
    return tree && tk_json_finish(&walk) ? tree : NULL;
}
