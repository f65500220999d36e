/* The files of a checkpoint. Each that is read becomes a part of the folder, so that no output
 * replaces it, and a change to it is noticed. */
#include "formats/checkpoint/checkpoint.h"

#include "core/bytes.h"
#include "core/file.h"
#include "core/system.h"
#include "core/textfile.h"
#include "gguf/reader.h"

#include <errno.h>
#include <stdlib.h>

static const char *path_of(tk_arena *arena, const tk_checkpoint *c, const char *name)
{
    return tk_arena_format(arena, c->report, "%s/%s", c->path, name);
}

/* Where it cannot tell, opening the file will say why. */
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
        tk_error(
            c->report, "checkpoint.file_missing", tk_nowhere(),
            tk_checkpoint_has(c, name)
                ? "%s is a link that leads nowhere. Download it again; a folder from the hub's "
                  "cache must be copied with its links followed."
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
        return json_null(); /* which has no members either */
    if (!tk_checkpoint_walk(c, name, &walk) ||
        (tk_json_peek(&walk) != '{' && !tk_json_enter(&walk, '{')))
        return NULL;
    json_t *tree = tk_checkpoint_keep(c, tk_json_take(&walk));
    return tree && tk_json_finish(&walk) ? tree : NULL;
}

static bool list_file(tk_checkpoint *c, const char *name)
{
    const tk_file *part = tk_checkpoint_part(c, name);
    return part && tk_checkpoint_list_arrays(c, part);
}

static bool follow_entry(tk_checkpoint *c, tk_json_walk *walk, const char *array, tk_index *files)
{
    size_t size;
    const char *file = tk_json_take_string(walk, &size);
    if (!file)
        return false;
    if (strcspn(file, "/\\:") != size || !tk_ends_with(file, ".safetensors"))
        return TK_FAIL(c->report, "checkpoint.index", tk_at_tensor(array),
                       "%s puts %.200s in '%.200s', which is not a safetensors file of its own "
                       "folder. Get the checkpoint from a source that you trust.",
                       walk->path, array, file);
    if (tk_index_find(files, file, size) == TK_ABSENT &&
        !(tk_index_add(files, file, size, 0, c->report) && list_file(c, file)))
        return false;
    return tk_checkpoint_find(c, array, "") ||
           TK_FAIL(c->report, "checkpoint.index", tk_at_tensor(array),
                   "%s puts %.200s in %s, which lacks it, so the two are from different editions. "
                   "Download the whole checkpoint again.",
                   walk->path, array, file);
}

static bool follow_index(tk_checkpoint *c, const char *name)
{
    tk_json_walk walk;
    tk_index files = {0};
    bool ok = tk_checkpoint_walk(c, name, &walk) && tk_json_enter(&walk, '{');
    for (const char *member; ok && (member = tk_json_next_member(&walk));) {
        if (strcmp(member, "weight_map") != 0)
            json_decref(tk_json_take(&walk));
        else if (tk_json_enter(&walk, '{'))
            for (const char *array; ok && (array = tk_json_next_member(&walk));)
                ok = follow_entry(c, &walk, array, &files);
    }
    size_t count = files.count;
    tk_index_free(&files);
    return ok && tk_json_finish(&walk) &&
           (count > 0 || TK_FAIL(c->report, "checkpoint.index", tk_nowhere(),
                                 "%s lists no tensor. Download it again.", walk.path));
}

/* MLX needs no index, and the names say how many shards there are. */
static bool list_numbered(tk_checkpoint *c, const char *stem, unsigned long count)
{
    for (unsigned long number = 1; number <= count; number++)
        if (!list_file(c,
                       tk_label_format("%s-%05lu-of-%05lu.safetensors", stem, number, count).text))
            return false;
    return true;
}

bool tk_is_pickle(const char *name)
{
    static const char *const endings[] = {".pt", ".pth", ".ckpt", ".pkl"};
    for (size_t i = 0; i < TK_COUNT(endings); i++)
        if (tk_ends_with(name, endings[i]))
            return true;
    return strstr(name, "model") && strstr(name, ".bin");
}

bool tk_checkpoint_list_weights(tk_checkpoint *c, const char *stem)
{
    tk_label single = tk_label_format("%s.safetensors", stem),
             index = tk_label_format("%s.index.json", single.text);
    if (tk_checkpoint_has(c, single.text))
        return list_file(c, single.text);
    if (tk_checkpoint_has(c, index.text))
        return follow_index(c, index.text);
    const char **paths = tk_folder_list(&c->scratch, c->path, c->report), *pickle = NULL;
    for (const char **path = paths; paths && *path; path++) {
        const char *name = tk_path_name(*path), *of = strstr(name, "-of-");
        unsigned long count = of ? strtoul(of + strlen("-of-"), NULL, 10) : 0;
        if (count > 0 && tk_starts_with(name, stem) && tk_ends_with(name, ".safetensors"))
            return list_numbered(c, stem, count);
        pickle = !pickle && tk_is_pickle(name) ? *path : pickle;
    }
    if (pickle)
        return TK_FAIL(c->report, "checkpoint.pickle", tk_nowhere(),
                       "%s holds pickled weights, which only Python can load, by running them. Get "
                       "the safetensors edition, or load the model once and save_pretrained it.",
                       pickle);
    return paths && list_file(c, single.text);
}
