/* Checking a model against a manifest: which lines are about it, and whether they hold. */
#include "verify/compare/manifest.h"

#include "core/index.h"
#include "core/text.h"

#include <string.h>

enum { COLONS_TRIED = 8 };

/* What a line is about. */
typedef struct target {
    const char *file;
    const char *tensor; /* NULL for the whole */
    bool chosen;
    size_t shard; /* TK_ABSENT unless the line is to be checked */
} target;

typedef struct checking {
    tk_manifest *manifest;
    const tk_model *model;
    target *targets;
    tk_arena arena;
    tk_report *report;
} checking;

/* The colon before a tensor, as opposed to one in "C:\models" or "model:latest". */
static const char *find_separator(const char *subject, const tk_header *header)
{
    const char *colon = strchr(subject, ':');
    for (size_t tried = 0; colon && tried < COLONS_TRIED; tried++, colon = strchr(colon + 1, ':'))
        if (tk_header_tensor(header, colon + 1) ||
            (colon - subject >= 5 && tk_starts_with(colon - 5, ".gguf")))
            return colon;
    return NULL;
}

static bool find_targets(checking *c, const tk_digest_choice *choice)
{
    c->targets = tk_arena_alloc(&c->arena, c->manifest->count, sizeof *c->targets, c->report);
    for (size_t i = 0; c->targets && i < c->manifest->count; i++) {
        tk_manifest_line *line = &c->manifest->lines[i];
        const char *file = line->subject, *colon = find_separator(file, c->model->header);
        if (colon && !(file = tk_arena_copy(&c->arena, file, (size_t)(colon - file), c->report)))
            return false;
        c->targets[i] = (target){file, colon ? colon + 1 : NULL,
                                 (colon ? choice->tensors : choice->whole)[line->kind], TK_ABSENT};
        line->outcome = TK_LINE_UNCHECKED;
    }
    return c->targets != NULL;
}

/* The manifest may come from Windows. */
static const char *file_name(const char *path)
{
    const char *name = path + strlen(path);
    while (name > path && name[-1] != '/' && name[-1] != '\\')
        name--;
    return name;
}

/* The manifest's spelling of `path`. NULL if it has none, or several that differ in folder. */
static const char *spelling_of(const checking *c, const char *path)
{
    const char *found = NULL, *name = file_name(path);
    bool several = false;
    for (const target *t = c->targets; t < c->targets + c->manifest->count; t++) {
        if (strcmp(t->file, path) == 0)
            return t->file;
        if (strcmp(file_name(t->file), name) == 0) {
            several |= found && strcmp(found, t->file) != 0;
            found = t->file;
        }
    }
    return several ? NULL : found;
}

static const char *only_file(const checking *c)
{
    const char *found = NULL;
    for (const target *t = c->targets; t < c->targets + c->manifest->count; t++) {
        if (t->chosen && found && strcmp(found, t->file) != 0)
            return NULL;
        found = t->chosen ? t->file : found;
    }
    return found;
}

/* Has the lines about `file` checked against a shard, and returns how many they are. */
static size_t assign(checking *c, const char *file, size_t shard)
{
    size_t count = 0;
    for (target *t = c->targets; file && t < c->targets + c->manifest->count; t++) {
        if (t->chosen && strcmp(t->file, file) == 0) {
            t->shard = shard;
            count++;
        }
    }
    return count;
}

static bool assign_lines(checking *c)
{
    const char *path = tk_file_path(c->model->shards[0].file), *name = c->manifest->name;
    size_t count = 0;
    bool named = false;
    for (size_t shard = 0; shard < c->model->shard_count; shard++) {
        const char *file = spelling_of(c, tk_file_path(c->model->shards[shard].file));
        named |= file != NULL;
        count += assign(c, file, shard);
    }
    const char *other = named ? NULL : only_file(c);
    if (other)
        tk_note(c->report, "manifest.other_name", tk_nowhere(),
                "%s names only %s, so %s was checked against those lines.", name, other, path);
    return count + assign(c, other, 0) > 0 ||
           TK_FAIL(c->report, "manifest.no_line", tk_nowhere(),
                   "%s has no line for %s, or none of the kind asked for. Give the path as the "
                   "manifest spells it, and no option that picks a digest.",
                   name, path);
}

static void judge(checking *c, tk_manifest_line *line, const target *t, const tk_digests *digests)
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
static void check_coverage(checking *c)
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
    for (size_t i = 0; i < header->tensor_count; i++)
        if (!tensors[i] && !shards[header->tensors[i].shard])
            tk_warning(c->report, "manifest.partial", tk_at_tensor(header->tensors[i].name),
                       "No line of %s covers %s, so it was not checked. Get the whole manifest.",
                       c->manifest->name, header->tensors[i].name);
}

static void check_lines(checking *c, tk_work *work)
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
            judge(c, &lines[i], &c->targets[i], digests);
    tk_digests_free(digests);
    check_coverage(c);
}

bool tk_manifest_check(tk_manifest *manifest, const tk_model *model, const tk_digest_choice *choice,
                       tk_work *work, tk_report *report)
{
    checking c = {manifest, model, .report = tk_report_begin(report)};
    if (c.report && find_targets(&c, choice) && assign_lines(&c))
        check_lines(&c, work);
    tk_arena_free(&c.arena);
    return tk_report_end(report, c.report);
}
