/* Weights beside the model's own: an MTP block in a folder of its own, and those that go unused. */
#include "formats/checkpoint/checkpoint.h"

#include "core/bytes.h"
#include "core/system/system.h"

enum { MOST_DEPTH = 2 };

bool tk_checkpoint_list_mtp(tk_checkpoint *c)
{
    tk_hyperparameters model = tk_hyperparameters_read(c->header);
    const char *folder = tk_arena_format(&c->scratch, c->report, "%s/" TK_MTP_FOLDER, c->path);
    if (!folder || !tk_is_hybrid(&model) || !tk_path_is_folder(folder))
        return folder != NULL;
    const char **paths = tk_folder_list(&c->scratch, folder, c->report);
    size_t files = 0;
    for (const char **path = paths; paths && *path; path++) {
        if (!tk_ends_with(*path, ".safetensors") || *tk_path_name(*path) == '.')
            continue;
        const tk_file *part =
            tk_checkpoint_part(c, tk_label_format(TK_MTP_FOLDER "%s", tk_path_name(*path)).text);
        if (!part || !tk_checkpoint_list_arrays(c, part, TK_MTP_FOLDER))
            return false;
        files++;
    }
    return paths && (files > 0 || !tk_checkpoint_has(c, TK_MTP_FOLDER "head-manifest.json") ||
                     TK_FAIL(c->report, "checkpoint.file_missing", tk_nowhere(),
                             "%s has the manifest of an MTP block, and not its weights. Download "
                             "them, or remove that folder.",
                             folder));
}

typedef struct unread {
    tk_name_list copies; /* of the same weights for other programs, or a trainer's state */
    tk_name_list others;
} unread;

bool tk_checkpoint_has_mtp_folder(const tk_checkpoint *c)
{
    const tk_stored *last = tk_checkpoint_array(c, c->arrays.size / sizeof *last - 1);
    return last && tk_starts_with(last->name, TK_MTP_FOLDER);
}

static bool is_copy(const char *name)
{
    static const char *const starts[] = {"original",      "metal",       "onnx",
                                         "openvino",      "checkpoint-", "consolidated",
                                         "pytorch_model", "optimizer"};
    for (size_t i = 0; i < TK_COUNT(starts); i++)
        if (tk_starts_with(name, starts[i]))
            return true;
    return false;
}

static bool holds_weights(const char *name)
{
    return tk_ends_with(name, ".safetensors") || tk_ends_with(name, ".npz") ||
           (tk_is_pickle(name) && !tk_ends_with(name, ".json") &&
            !tk_starts_with(name, "rng_state") && !tk_starts_with(name, "sche") &&
            !tk_starts_with(name, "scaler"));
}

/* `within` is the folder's path from the checkpoint's, with a slash after it. */
static void look_in(tk_checkpoint *c, const char *folder, const char *within, unsigned depth,
                    unread *found)
{
    for (const char **path = tk_folder_list(&c->scratch, folder, tk_report_quiet(c->report));
         path && *path; path++) {
        const char *name = tk_path_name(*path);
        tk_label shown = tk_label_format("%s%s", within, name);
        if (*name != '.' && depth < MOST_DEPTH && tk_path_is_folder(*path))
            look_in(c, *path, tk_label_format("%s/", shown.text).text, depth + 1, found);
        else if (*name != '.' && holds_weights(name) && !tk_checkpoint_has_read(c, *path))
            tk_name_list_add(is_copy(shown.text) ? &found->copies : &found->others, shown.text);
    }
}

bool tk_checkpoint_name_unread(tk_checkpoint *c)
{
    unread found = {0};
    if (!c->weights_file)
        look_in(c, c->path, "", 0, &found);
    if (found.others.count > 0)
        tk_warning(c->report, "checkpoint.unread", tk_nowhere(),
                   "%s also has weights in %s, which transformers does not load, and which were "
                   "left out." TK_CURE "If they belong to the model, convert them apart.",
                   c->path, found.others.text);
    if (found.copies.count > 0)
        tk_note(c->report, "checkpoint.unread", tk_nowhere(),
                "%s also has %s, which by name is another form or an earlier state of the model, "
                "and was left out.",
                c->path, found.copies.text);
    return !tk_report_blames_environment(c->report);
}
