/* Which files of a folder hold the weights. */
#include "formats/checkpoint/checkpoint.h"

#include "core/bytes.h"
#include "core/system/system.h"

#include <ctype.h>
#include <stdlib.h>

static bool list_file(tk_checkpoint *c, const char *name)
{
    const tk_file *part = tk_checkpoint_part(c, name);
    return part && tk_checkpoint_list_arrays(c, part, "");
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
    for (const char *member; ok && (member = tk_json_next_member(&walk, NULL));) {
        if (strcmp(member, "weight_map") != 0)
            json_decref(tk_json_take(&walk));
        else if (tk_json_enter(&walk, '{'))
            for (const char *array; ok && (array = tk_json_next_member(&walk, NULL));)
                ok = follow_entry(c, &walk, array, &files);
    }
    size_t count = files.count;
    tk_index_free(&files);
    return ok && tk_json_finish(&walk) &&
           (count > 0 || TK_FAIL(c->report, "checkpoint.index", tk_nowhere(),
                                 "%s lists no tensor. Download it again.", walk.path));
}

/* Lists a set of shards by their names alone, since MLX needs no index. */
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

bool tk_is_adapter_file(const char *name)
{
    return tk_starts_with(name, TK_PEFT_STEM) || strstr(name, TK_MLX_ADAPTER_STEM ".safetensors");
}

/* How many shards a name such as model-00001-of-00004.safetensors speaks of, or 0. */
static unsigned long count_shards(const char *name, tk_label *stem)
{
    static const char form[] = "-00000-of-00000.safetensors";
    size_t length = strlen(name), start = length - tk_min(length, strlen(form));
    for (size_t i = 0; form[i]; i++)
        if (form[i] == '0' ? !isdigit((unsigned char)name[start + i]) : name[start + i] != form[i])
            return 0;
    *stem = tk_label_format("%.*s", (int)start, name);
    return strtoul(name + start + strlen("-00000-of-"), NULL, 10);
}

/* Lists the arrays of one file, of the shards of an index, or of the set that a shard belongs
 * to. */
static bool list_named(tk_checkpoint *c, const char *name)
{
    tk_label stem;
    unsigned long count = count_shards(name, &stem);
    return tk_ends_with(name, ".json") ? follow_index(c, name)
           : count > 0                 ? list_numbered(c, stem.text, count)
                                       : list_file(c, name);
}

bool tk_is_weights_of(const char *name, const char *stem)
{
    tk_label own;
    return strcmp(name, tk_label_format("%s.safetensors", stem).text) == 0 ||
           (count_shards(name, &own) > 0 && strcmp(own.text, stem) == 0);
}

/* The file of weights that transformers would load, or NULL. */
static const char *usual_file(const char *const *paths, const char *stem)
{
    const char *index = NULL, *shard = NULL;
    for (const char *const *path = paths; *path; path++) {
        const char *name = tk_path_name(*path);
        if (strcmp(name, tk_label_format("%s.safetensors", stem).text) == 0)
            return name;
        index = strcmp(name, tk_label_format("%s.safetensors.index.json", stem).text) == 0 ? name
                                                                                           : index;
        shard = !shard && tk_is_weights_of(name, stem) ? name : shard;
    }
    return index ? index : shard;
}

/* Files that may lie unread in the folder: the same weights for another program, a trainer's
 * state, mlx-lm's earlier steps, and beside an adapter its base model. */
static bool is_harmless(const char *name, const char *stem)
{
    return tk_starts_with(name, "consolidated") || tk_starts_with(name, "optimizer") ||
           tk_ends_with(name, "_" TK_MLX_ADAPTER_STEM ".safetensors") ||
           (strcmp(stem, TK_MODEL_STEM) != 0 && tk_starts_with(name, TK_MODEL_STEM));
}

bool tk_checkpoint_has_read(const tk_checkpoint *c, const char *path)
{
    tk_status wanted, status;
    const tk_file *part;
    for (size_t i = 0; tk_link_status(path, &wanted) == 0 && (part = tk_file_part(c->folder, i));
         i++)
        if (strcmp(tk_path_name(tk_file_path(part)), tk_path_name(path)) == 0 &&
            tk_link_status(tk_file_path(part), &status) == 0 && tk_is_same_file(&wanted, &status))
            return true;
    return false;
}

static bool check_others(const tk_checkpoint *c, const char *const *paths, const char *stem,
                         const char *usual)
{
    for (const char *const *path = paths; *path; path++) {
        const char *name = tk_path_name(*path);
        bool is_beside = usual && strcmp(stem, TK_MODEL_STEM) == 0 && tk_is_adapter_file(name);
        if (!(tk_ends_with(name, ".safetensors") || (is_beside && tk_is_pickle(name))) ||
            is_harmless(name, stem) || tk_checkpoint_has_read(c, *path))
            continue;
        if (is_beside)
            return TK_FAIL(c->report, "checkpoint.adapter", tk_nowhere(),
                           "%s holds an adapter beside whole weights, which may or may not have it "
                           "merged. Name %s/%s for those weights alone, and merge the folder into "
                           "them if they lack it.",
                           c->path, c->path, usual);
        return TK_FAIL(c->report, "checkpoint.stray", tk_nowhere(),
                       "%s holds weights that %s%s. Name the file that is meant in place of the "
                       "folder, or move the other away.",
                       *path, usual ? "are no part of " : "transformers does not look for",
                       usual ? usual : "");
    }
    return true;
}

bool tk_checkpoint_list_weights(tk_checkpoint *c, const char *stem)
{
    if (c->weights_file)
        return list_named(c, c->weights_file);
    const char **paths = tk_folder_list(&c->scratch, c->path, c->report);
    if (!paths)
        return false;
    const char *usual = usual_file(paths, stem);
    if ((usual && !list_named(c, usual)) || !check_others(c, paths, stem, usual))
        return false;
    for (const char **path = paths; !usual && *path; path++)
        if (tk_is_pickle(tk_path_name(*path)))
            return TK_FAIL(
                c->report, "checkpoint.pickle", tk_nowhere(),
                "%s holds pickled weights, which only Python can load, by running them. Get the "
                "safetensors edition, or load the model once and save_pretrained it.",
                *path);
    return usual || list_file(c, tk_label_format("%s.safetensors", stem).text);
}
