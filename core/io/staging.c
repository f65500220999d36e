/* Building a folder under a hidden name, and swapping it with the older one. */
#include "core/io/staging.h"

#include "core/system/system.h"

#include <errno.h>
#include <string.h>

/* The files of the folder that is to be replaced, if any, with NULL after the last. */
static const char **list_older(tk_staging *s, tk_report *report)
{
    static const char *none[] = {NULL};
    const char *name = tk_path_name(s->path);
    tk_status status;
    int error = tk_link_status(s->path, &status);
    if (error != ENOENT && !tk_system_ok(report, error, "write", s->path))
        return NULL;
    if ((!error && status.kind != TK_NODE_FOLDER) || !name[strspn(name, ".")] ||
        strcmp(s->path, "-") == 0) {
        tk_error(report, "usage.not_a_folder", tk_nowhere(),
                 "The output '%s' cannot be replaced by a folder. Name a new folder.", s->path);
        return NULL;
    }
    return error ? none : tk_folder_list_all(&s->arena, s->path, report);
}

static bool check_older(const tk_staging *s, const char *const *paths, tk_report *report)
{
    tk_output_options replacing = s->options;
    replacing.replace = true;
    for (const char *const *path = paths; *path; path++) {
        if (!tk_path_is_folder(*path) && !tk_output_check(*path, 0, &replacing, report))
            return false;
        if (!s->may_replace(s->context, *path, report))
            return !tk_report_blames_environment(report) &&
                   TK_FAIL(report, "usage.output_exists", tk_nowhere(),
                           "%s exists, and is never replaced, since %s would be lost, and is not "
                           "known to be from an export. Name a new folder, or move that away.",
                           s->path, tk_path_name(*path));
    }
    return !*paths || s->options.replace ||
           TK_FAIL(report, "usage.output_exists", tk_nowhere(),
                   "%s exists already." TK_CURE
                   "Choose another name, or give --force to replace it.",
                   s->path);
}

bool tk_staging_check(tk_staging *s, tk_report *report)
{
    const char **paths = list_older(s, report);
    return paths && check_older(s, paths, report);
}

bool tk_staging_prepare(tk_staging *s, const char *path, tk_report *report)
{
    const char *parent;
    return (s->path = tk_path_trim(&s->arena, path, report)) && list_older(s, report) &&
           (parent = tk_path_folder(&s->arena, s->path, report)) &&
           (s->hidden = tk_temporary_name(&s->arena, parent, report)) &&
           tk_output_check(s->hidden, 0, &s->options, report);
}

/* The older folder's permissions are taken before any file is written, so that the content of a
 * private folder is never open to others. */
bool tk_staging_create(tk_staging *s, tk_report *report)
{
    tk_status older;
    tk_count_temporaries(1);
    s->is_counted = true;
    s->exists = tk_folder_make(s->hidden, report);
    if (s->exists && tk_path_status(s->path, &older) == 0) {
        older.mode |= 0700;
        tk_path_inherit(s->hidden, &older);
    }
    return s->exists;
}

/* Before the hidden folder exists, the path lies beside it, which is enough for tk_output_check. */
const char *tk_staging_file(tk_staging *s, const char *name, tk_report *report)
{
    const char *path =
        tk_arena_format(&s->arena, report, "%s%c%s", s->hidden, s->exists ? '/' : '-', name);
    return path && tk_buffer_append(&s->files, &path, sizeof path, report) ? path : NULL;
}

/* As with a file (output.c), a finished folder is not lost because another program holds a name. */
static bool is_named(tk_staging *s, int error, tk_report *report)
{
    bool ok = tk_system_ok(report, error, "write", s->path);
    if (error == EBUSY) {
        s->exists = false;
        tk_warning(report, "output.kept", tk_nowhere(),
                   "The finished folder is kept as %s." TK_CURE
                   "Rename it to %s once the other program has let go.",
                   s->hidden, s->path);
    }
    return ok;
}

/* Every path is made beforehand, so that no lack of memory can leave the job half done. */
static bool replace_older(tk_staging *s, const char **paths, tk_report *report)
{
    const char *aside = tk_arena_format(&s->arena, report, "%s.old", s->hidden);
    for (const char **path = paths; aside && *path; path++)
        if (!(*path = tk_arena_format(&s->arena, report, "%s/%s", aside, tk_path_name(*path))))
            return false;
    if (!aside)
        return false;
    int error = tk_path_rename(s->path, aside);
    if (!error && (error = tk_path_rename(s->hidden, s->path)))
        tk_path_rename(aside, s->path);
    if (!is_named(s, error, report))
        return false;
    for (; *paths; paths++)
        tk_path_remove(*paths);
    tk_path_remove(aside);
    return true;
}

/* Each file gets the permissions of the older file of its name. If there is none, as for a shard
 * of another count, it gets those that all the older files have in common. */
static void inherit_permissions(const tk_staging *s, const char *const *older)
{
    for (size_t i = 0; *older && i < s->files.size / sizeof(char *); i++) {
        const char *file = ((const char **)s->files.data)[i];
        tk_status chosen = {.mode = 0777}, status;
        for (const char *const *path = older; *path; path++) {
            if (tk_path_status(*path, &status) != 0)
                continue;
            if (strcmp(tk_path_name(*path), tk_path_name(file)) == 0) {
                chosen = status;
                break;
            }
            chosen = (tk_status){.mode = chosen.mode & status.mode, .group = status.group};
        }
        if (chosen.mode != 0777)
            tk_path_inherit(file, &chosen);
    }
}

bool tk_staging_commit(tk_staging *s, tk_report *report)
{
    const char **older = list_older(s, report),
               *parent = tk_path_folder(&s->arena, s->path, report);
    if (!older || !parent || !check_older(s, older, report))
        return false;
    inherit_permissions(s, older);
    if (*older ? !replace_older(s, older, report)
               : !is_named(s, tk_path_rename(s->hidden, s->path), report))
        return false;
    s->exists = false;
    if (!s->options.no_sync)
        tk_folder_sync(parent);
    return true;
}

void tk_staging_close(tk_staging *s)
{
    for (size_t i = 0; s->exists && i < s->files.size / sizeof(char *); i++)
        tk_path_remove(((const char **)s->files.data)[i]);
    if (s->exists)
        tk_path_remove(s->hidden);
    tk_count_temporaries(-s->is_counted);
    tk_buffer_free(&s->files);
    tk_arena_free(&s->arena);
}
