/* Checks a model against a manifest.
 *
 * A manifest may list several files, under the paths that they had on another machine. So each line
 * is first split into a file and perhaps a tensor, and the lines are grouped by file. Each shard of
 * the model then claims one group. Only the digests that the claimed lines need are computed. Last,
 * every tensor must have been covered by some line. */
#include "verify/digest/manifest.h"

#include "core/index.h"
#include "core/text/text.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

enum { COLONS_TRIED = 8 };

/* What a line is about. */
typedef struct target {
    const char *file;
    const char *tensor;      /* NULL for the whole file */
    bool chosen;             /* the caller asked for lines of this kind */
    size_t shard;            /* TK_ABSENT unless the line is to be checked */
    size_t first;            /* the first line about the same file */
    bool has_ambiguous_name; /* other files differ from this one only in their folder */
} target;

typedef struct checker {
    tk_manifest *manifest;
    const tk_model *model;
    target *targets;
    tk_index tensors;      /* by their unescaped names */
    tk_index paths, names; /* the first line with each */
    tk_arena arena;
    tk_report *report;
} checker;

/* A manifest spells control characters as \n, \t or \x1b, but a backslash as it is, and a line
 * loses its last blanks. That cannot be undone exactly, so a name is compared with its printed form
 * by passing both through this function. */
static const char *unescape(checker *c, const char *text)
{
    char *copy = tk_arena_copy(&c->arena, text, strlen(text), c->report), *end = copy;
    if (!copy)
        return NULL;
    for (const char *at = text; *at;) {
        if (at[0] == '\\' && (at[1] == 'n' || at[1] == 't')) {
            *end++ = at[1] == 'n' ? '\n' : '\t';
            at += 2;
        } else if (tk_starts_with(at, "\\x") && isxdigit((unsigned char)at[2]) &&
                   isxdigit((unsigned char)at[3]) && !tk_starts_with(at, "\\x00")) {
            *end++ = (char)strtol((char[]){at[2], at[3], '\0'}, NULL, 16);
            at += 4;
        } else {
            *end++ = *at++;
        }
    }
    while (end > copy && end[-1] == ' ')
        end--;
    *end = '\0';
    return copy;
}

static bool add(checker *c, tk_index *index, const char *name, size_t position)
{
    return name && tk_index_add(index, name, strlen(name), position, c->report);
}

static size_t find(const tk_index *index, const char *name)
{
    return name ? tk_index_find(index, name, strlen(name)) : TK_ABSENT;
}

static const tk_tensor *find_tensor(checker *c, const char *printed)
{
    const tk_tensor *tensor = tk_header_tensor(c->model->header, printed);
    size_t at = tensor ? TK_ABSENT : find(&c->tensors, unescape(c, printed));
    return at == TK_ABSENT ? tensor : &c->model->header->tensors[at];
}

/* Cuts at the colon before a tensor, as opposed to one in "C:\models" or "model:latest". */
static bool split_target(checker *c, const char *text, target *t)
{
    const char *colon = strchr(text, ':');
    for (size_t tried = 0; colon && tried < COLONS_TRIED; tried++, colon = strchr(colon + 1, ':')) {
        const tk_tensor *tensor = find_tensor(c, colon + 1);
        if (tensor || (colon - text >= 5 && tk_starts_with(colon - 5, ".gguf"))) {
            t->tensor = tensor ? tensor->name : colon + 1;
            t->file = tk_arena_copy(&c->arena, text, (size_t)(colon - text), c->report);
            return t->file != NULL;
        }
    }
    t->file = text;
    return true;
}

/* The last part of a path. Backslashes count too, since the manifest may come from Windows. */
static const char *file_name(const char *path)
{
    const char *name = path + strlen(path);
    while (name > path && name[-1] != '/' && name[-1] != '\\')
        name--;
    return name;
}

static bool index_file(checker *c, size_t line)
{
    target *t = &c->targets[line];
    const char *path = unescape(c, t->file), *name = file_name(t->file);
    if (!add(c, &c->paths, path, line) || !add(c, &c->names, name, line))
        return false;
    t->first = find(&c->paths, path);
    target *same_name = &c->targets[find(&c->names, name)];
    same_name->has_ambiguous_name |= same_name->first != t->first;
    return true;
}

static bool find_targets(checker *c, const tk_digest_choice *choice)
{
    const tk_header *header = c->model->header;
    for (size_t i = 0; i < header->tensor_count; i++)
        if (!add(c, &c->tensors, unescape(c, header->tensors[i].name), i))
            return false;
    c->targets = tk_arena_alloc(&c->arena, c->manifest->count, sizeof *c->targets, c->report);
    for (size_t i = 0; c->targets && i < c->manifest->count; i++) {
        tk_manifest_line *line = &c->manifest->lines[i];
        target *t = &c->targets[i];
        if (!split_target(c, line->target, t) || !index_file(c, i))
            return false;
        t->chosen = (t->tensor ? choice->tensors : choice->whole)[line->kind];
        t->shard = TK_ABSENT;
        line->outcome = TK_LINE_UNCHECKED;
    }
    return c->targets != NULL;
}

/* The first line about `path`. NULL if there is none, or several that differ in folder. */
static target *first_about(checker *c, const char *path)
{
    size_t at = find(&c->paths, unescape(c, path));
    if (at != TK_ABSENT)
        return &c->targets[at];
    at = find(&c->names, file_name(path));
    return at == TK_ABSENT || c->targets[at].has_ambiguous_name ? NULL
                                                                : &c->targets[c->targets[at].first];
}

/* The first line about the one file that all chosen lines name, or NULL. */
static target *only_file(const checker *c)
{
    target *found = NULL;
    for (const target *t = c->targets; t < c->targets + c->manifest->count; t++) {
        if (t->chosen && found && found != &c->targets[t->first])
            return NULL;
        found = t->chosen ? &c->targets[t->first] : found;
    }
    return found;
}

/* Sets `shard` on the first line about each of the model's files, and copies it to that file's
 * chosen lines. The copying runs backwards, so that the first line is overwritten last. */
static bool assign_lines(checker *c)
{
    const char *path = tk_file_path(c->model->shards[0].file), *name = c->manifest->name;
    target *targets = c->targets;
    bool named = false, any = false;
    for (size_t shard = 0; shard < c->model->shard_count; shard++) {
        target *first = first_about(c, tk_file_path(c->model->shards[shard].file));
        if (first)
            first->shard = shard;
        named |= first != NULL;
    }
    target *other = named ? NULL : only_file(c);
    if (other) {
        other->shard = 0;
        tk_note(c->report, "manifest.other_name", tk_nowhere(),
                "%s names only %s, so %s was checked against those lines.", name, other->file,
                path);
    }
    for (size_t i = c->manifest->count; i-- > 0;) {
        target *t = &targets[i];
        t->shard = t->chosen ? targets[t->first].shard : TK_ABSENT;
        any |= t->shard != TK_ABSENT;
    }
    return any ||
           TK_FAIL(c->report, "manifest.no_line", tk_nowhere(),
                   "%s has no line for %s, or none of the kind asked for. Give the path as the "
                   "manifest spells it, and no option that picks a digest.",
                   name, path);
}

static void check_line(checker *c, tk_manifest_line *line, const target *t,
                       const tk_digests *digests)
{
    const tk_header *header = c->model->header;
    const tk_tensor *tensor = t->tensor ? tk_header_tensor(header, t->tensor) : NULL;
    const char *path = tk_file_path(c->model->shards[t->shard].file);
    bool of_weights = line->kind == TK_DIGEST_WEIGHTS;
    tk_place place = tk_in_tensor(t->tensor, "line", line->number);
    if (t->tensor && !tensor) {
        line->outcome = TK_LINE_NO_TENSOR;
        tk_error(c->report, "digest.no_tensor", place,
                 "Line %zu of %s lists %s, which %s lacks. Get the manifest that was made for "
                 "this edition of the model.",
                 line->number, c->manifest->name, t->tensor, path);
        return;
    }
    line->found = tensor ? digests->tensors[line->kind][tensor - header->tensors]
                         : digests->whole[line->kind][of_weights ? 0 : t->shard];
    bool matches = strcmp(line->found.text, line->digest.text) == 0;
    line->outcome = matches ? TK_LINE_MATCHES : TK_LINE_DIFFERS;
    if (!matches)
        tk_error(c->report, "digest.mismatch", place,
                 "The %s digest of %s is %s, but line %zu of %s has %s. The file is damaged, or is "
                 "%s: download it again.",
                 tk_digest_name(line->kind), tensor ? tensor->name : path, line->found.text,
                 line->number, c->manifest->name, line->digest.text,
                 of_weights ? "another model" : "another model or packing");
}

/* A manifest that was cut short must not pass for a check of everything. */
static void check_coverage(checker *c)
{
    const tk_header *header = c->model->header;
    bool *tensors = tk_arena_alloc(&c->arena, header->tensor_count, sizeof(bool), c->report);
    bool *shards = tk_arena_alloc(&c->arena, c->model->shard_count, sizeof(bool), c->report);
    if (!tensors || !shards)
        return;
    for (size_t i = 0; i < c->manifest->count; i++) {
        const tk_manifest_line *line = &c->manifest->lines[i];
        const target *t = &c->targets[i];
        if (line->outcome != TK_LINE_MATCHES && line->outcome != TK_LINE_DIFFERS)
            continue;
        if (t->tensor)
            tensors[tk_header_tensor(header, t->tensor) - header->tensors] = true;
        else if (line->kind == TK_DIGEST_WEIGHTS)
            return;
        else
            shards[t->shard] = true;
    }
    const char *first = NULL;
    size_t count = 0;
    for (const tk_tensor *t = header->tensors; t < header->tensors + header->tensor_count; t++)
        if (!tensors[t - header->tensors] && !shards[t->shard] && count++ == 0)
            first = t->name;
    if (count > 0)
        tk_error(
            c->report, "manifest.partial", tk_at_tensor(first),
            "%s leaves %zu tensor%s of %zu unchecked, starting with %s. Get the whole manifest.",
            c->manifest->name, count, tk_plural(count), header->tensor_count, first);
}

static void check_lines(checker *c, tk_work *work)
{
    tk_manifest_line *lines = c->manifest->lines;
    tk_digest_choice needed = {0};
    for (size_t i = 0; i < c->manifest->count; i++)
        if (c->targets[i].shard != TK_ABSENT)
            (c->targets[i].tensor ? needed.tensors : needed.whole)[lines[i].kind] = true;
    tk_digests *digests = tk_digest_model(c->model, &needed, work, c->report);
    if (!digests)
        return;
    for (size_t i = 0; i < c->manifest->count; i++)
        if (c->targets[i].shard != TK_ABSENT)
            check_line(c, &lines[i], &c->targets[i], digests);
    tk_digests_free(digests);
    check_coverage(c);
}

bool tk_manifest_check(tk_manifest *manifest, const tk_model *model, const tk_digest_choice *choice,
                       tk_work *work, tk_report *report)
{
    checker c = {manifest, model, .report = tk_report_begin(report)};
    if (c.report && find_targets(&c, choice) && assign_lines(&c))
        check_lines(&c, work);
    tk_index_free(&c.tensors);
    tk_index_free(&c.paths);
    tk_index_free(&c.names);
    tk_arena_free(&c.arena);
    return tk_report_end(report, c.report);
}
