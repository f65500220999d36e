/* Parsing the names of shards and of parts, and finding the models in a folder. */
#include "gguf/paths.h"

#include "core/bytes.h"
#include "core/system/system.h"

#include <stdlib.h>
#include <strings.h>

#define DIGITS "0123456789"

static const char *gguf_ending(const char *path)
{
    static const char *const endings[] = {".gguf", ".gguf.gz"};
    size_t length = strlen(path);
    for (size_t i = 0; i < TK_COUNT(endings); i++) {
        size_t tail = strlen(endings[i]);
        if (length >= tail && strcasecmp(path + length - tail, endings[i]) == 0)
            return path + length - tail;
    }
    return NULL;
}

bool tk_parse_shard_name(const char *path, tk_shard_name *name)
{
    const size_t length = strlen("-00001-of-00002");
    const char *ending = gguf_ending(path);
    if (!ending || (size_t)(ending - path) < length)
        return false;
    const char *tag = ending - length;
    if (tag[0] != '-' || strspn(tag + 1, DIGITS) != 5 || !tk_starts_with(tag + 6, "-of-") ||
        strspn(tag + 10, DIGITS) != 5)
        return false;
    *name = (tk_shard_name){(size_t)(tag - path), (unsigned)strtoul(tag + 1, NULL, 10),
                            (unsigned)strtoul(tag + 10, NULL, 10), ending};
    return name->number >= 1 && name->number <= name->count;
}

const char *tk_shard_path(tk_arena *arena, const char *path, unsigned number, unsigned count,
                          tk_report *report)
{
    tk_shard_name name;
    if (!tk_parse_shard_name(path, &name)) {
        name.ending = ".gguf";
        name.stem_length =
            strlen(path) - (tk_ends_with(path, name.ending) ? strlen(name.ending) : 0);
    }
    return tk_arena_format(arena, report, "%.*s-%05u-of-%05u%s", (int)name.stem_length, path,
                           number, count, name.ending);
}

/* Skips the mark between ".gguf" and a part's number or letters. NULL if `tail` is no part's. */
static const char *part_number(const char *tail)
{
    static const char *const marks[] = {".part-", ".part_", ".part", "-split-", "-part-", "."};
    for (size_t i = 0; i < TK_COUNT(marks); i++) {
        if (!tk_starts_with(tail, marks[i]))
            continue;
        const char *number = tail + strlen(marks[i]);
        size_t length = strlen(number);
        bool counted = strspn(number, DIGITS) > 0 && strspn(number, DIGITS "of-") == length;
        bool lettered = length == 1 || (length == 2 && number[0] == 'a');
        bool is_copy = strcmp(marks[i], ".") == 0 && length == 1; /* as wget names a second one */
        return (counted || lettered) && !is_copy ? number : NULL;
    }
    return NULL;
}

bool tk_parse_part_name(const char *path, tk_part_name *name)
{
    const char *tail = strstr(tk_path_name(path), ".gguf");
    const char *number = tail ? part_number(tail += strlen(".gguf")) : NULL;
    if (number)
        *name = (tk_part_name){path, (size_t)(tail - path), (size_t)(number - path)};
    return number != NULL;
}

bool tk_is_same_set(const char *a, const char *b)
{
    tk_shard_name x, y;
    return tk_parse_shard_name(a, &x) && tk_parse_shard_name(b, &y) && x.count == y.count &&
           x.stem_length == y.stem_length && strncmp(a, b, x.stem_length) == 0;
}

static bool is_companion(const char *path)
{
    return strstr(tk_path_name(path), "mmproj") || strstr(tk_path_name(path), "imatrix.");
}

/* Finds up to two different models among `paths`, and returns how many. */
static size_t find_two(const char **paths, bool companions, const char *found[2])
{
    size_t count = 0;
    for (; *paths && count < 2; paths++)
        if (gguf_ending(*paths) && is_companion(*paths) == companions &&
            !tk_path_is_folder(*paths) && (count == 0 || !tk_is_same_set(found[0], *paths)))
            found[count++] = *paths;
    return count;
}

bool tk_lists_a_model(const char **paths)
{
    return find_two(paths, false, (const char *[2]){NULL}) > 0;
}

bool tk_list_models(tk_arena *arena, const char *folder, tk_buffer *paths, tk_report *report)
{
    const char **all = tk_folder_list(arena, folder, report), *last = NULL;
    for (const char **path = all; all && *path; path++) {
        if (!gguf_ending(*path) || tk_path_is_folder(*path) ||
            (last && tk_is_same_set(last, *path)))
            continue;
        last = *path;
        if (!tk_buffer_append(paths, &last, sizeof last, report))
            return false;
    }
    /* If there is none, tk_find_model reports that. */
    return all && (last || tk_find_model(arena, folder, report));
}

const char *tk_find_model(tk_arena *arena, const char *folder, tk_report *report)
{
    const char **paths = tk_folder_list(arena, folder, report), *found[2];
    if (!paths)
        return NULL;
    size_t count = find_two(paths, false, found);
    count = count ? count : find_two(paths, true, found);
    if (count == 1)
        return found[0];
    if (count == 0)
        tk_error(
            report, "usage.no_model", tk_nowhere(),
            "The folder %s holds no .gguf file and no checkpoint. Name the model's file or folder, "
            "such as one of a trainer's checkpoint-N.",
            folder);
    else
        tk_error(report, "usage.several_models", tk_nowhere(),
                 "The folder %s holds several models, such as %s and %s. Name one of them.", folder,
                 tk_path_name(found[0]), tk_path_name(found[1]));
    return NULL;
}
