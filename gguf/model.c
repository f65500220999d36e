/* From a path to a model: find the shards, check that they are one set, and join their tables. */
#include "gguf/reader.h"

#include "core/bytes.h"
#include "core/system/system.h"
#include "gguf/names.h"
#include "gguf/paths.h"

#include <inttypes.h>
#include <stdlib.h>

typedef struct opening {
    tk_model *model;
    tk_open_options options;
    tk_arena paths;
    uint64_t header_bytes; /* of all shards so far */
    uint64_t tensors;
    tk_report *report;
} opening;

static void close_shard(tk_shard *shard)
{
    tk_header_free(shard->header);
    tk_file_close(shard->file);
    *shard = (tk_shard){0};
}

static bool within_limits(opening *o, const tk_shard *shard)
{
    o->header_bytes += shard->header_size + shard->header->key_count * sizeof(tk_key);
    o->tensors += shard->header->tensor_count;
    return (o->header_bytes <= 2 * (uint64_t)TK_MAX_HEADER_BYTES && o->tensors <= TK_MAX_TENSORS) ||
           TK_FAIL(o->report, "limit.header", tk_nowhere(),
                   "With %s, the shards' headers hold far more than any model has. They are "
                   "probably damaged: download them again.",
                   tk_file_path(shard->file));
}

static bool open_shard(opening *o, const char *path, tk_shard *shard)
{
    shard->file = tk_file_open(path, o->report);
    bool ok = shard->file && tk_parse_header(shard, o->report) && within_limits(o, shard) &&
              (o->options.header_only || tk_file_reach(shard->file, UINT64_MAX, o->report));
    if (!ok)
        close_shard(shard);
    return ok;
}

static uint64_t split_number(const tk_shard *shard, const char *key)
{
    uint64_t number = 0;
    tk_value_uint(tk_header_get(shard->header, key), &number);
    return number;
}

/* Whether `shard` says that it is number `index` (from 0) of the set that `given` is in. */
static bool belongs(const tk_shard *shard, uint64_t index, const tk_shard *given, tk_report *report)
{
    const char *path = tk_file_path(shard->file);
    uint64_t count = split_number(shard, TK_KEY_SPLIT_COUNT);
    uint64_t tensors = split_number(shard, TK_KEY_SPLIT_TENSORS);
    if (count != split_number(given, TK_KEY_SPLIT_COUNT) ||
        tensors != split_number(given, TK_KEY_SPLIT_TENSORS))
        return TK_FAIL(report, "shard.foreign", tk_nowhere(),
                       "%s is not from the same set as %s: it declares %" PRIu64 " shards and "
                       "%" PRIu64 " tensors, not %" PRIu64 " and %" PRIu64 ". Download the set "
                       "again from one place.",
                       path, tk_file_path(given->file), count, tensors,
                       split_number(given, TK_KEY_SPLIT_COUNT),
                       split_number(given, TK_KEY_SPLIT_TENSORS));
    return split_number(shard, TK_KEY_SPLIT_NO) == index ||
           TK_FAIL(report, "shard.repeated", tk_at_key(TK_KEY_SPLIT_NO),
                   "%s is named as shard %" PRIu64 " but holds shard %" PRIu64 ", so it is a copy "
                   "or was renamed. Download shard %" PRIu64 " again.",
                   path, index + 1, split_number(shard, TK_KEY_SPLIT_NO) + 1, index + 1);
}

static bool open_sibling(opening *o, const tk_shard *given, unsigned number, unsigned count,
                         tk_shard *shard)
{
    const char *path =
        tk_shard_path(&o->paths, tk_file_path(given->file), number, count, o->report);
    if (path && !tk_path_exists(path))
        return TK_FAIL(o->report, "shard.missing", tk_nowhere(),
                       "Shard %u of %u is missing: %s. Download it into the same folder.", number,
                       count, path);
    if (path && open_shard(o, path, shard) && belongs(shard, number - 1, given, o->report))
        return true;
    close_shard(shard);
    return false;
}

static void explain_lone_shard(opening *o, uint64_t count)
{
    tk_shard *shard = &o->model->shards[0];
    const char *path = tk_file_path(shard->file);
    if (tk_place_tensors(shard, shard->header, o->report) &&
        tk_resolve_id42(o->model, &o->options, o->report) &&
        tk_shard_runs_into_another(shard, o->report))
        tk_error(o->report, "shard.joined", tk_at_byte(tk_shard_expected_size(shard)),
                 "%s is several shards joined with cat, but each shard is a GGUF file of its "
                 "own." TK_CURE "Use the shards as they came, or make one file of them with "
                 "gguf-edit FIRST-SHARD OUT --merge.",
                 path);
    else
        tk_error(o->report, "shard.missing", tk_at_key(TK_KEY_SPLIT_COUNT),
                 "%s is shard %" PRIu64 " of %" PRIu64 ", and its name does not lead to the "
                 "others. Put them all in one folder, named NAME-00001-of-%05" PRIu64 ".gguf and "
                 "so on; in a Hugging Face cache, use the path under snapshots.",
                 path, split_number(shard, TK_KEY_SPLIT_NO) + 1, count, count);
}

/* Replaces the model's one shard with all the valid shards of its set. Fails unless that is all
 * of them. */
static bool open_set(opening *o, uint64_t count)
{
    tk_model *model = o->model;
    tk_shard_name name;
    if (!tk_parse_shard_name(tk_file_path(model->shards[0].file), &name) || name.count != count) {
        explain_lone_shard(o, count);
        return false;
    }
    tk_shard given = model->shards[0], *shards = tk_alloc(count, sizeof *shards, o->report);
    if (!shards)
        return false;
    free(model->shards);
    model->shards = shards;
    model->shard_count = 0;

    bool ok = belongs(&given, name.number - 1, &given, o->report);
    for (unsigned number = 1; number <= count; number++) {
        if (number == name.number)
            shards[model->shard_count++] = given;
        else if (open_sibling(o, &given, number, name.count, &shards[model->shard_count]))
            model->shard_count++;
    }
    return ok && model->shard_count == count;
}

static bool join_tables(tk_model *model, tk_report *report)
{
    model->header = tk_header_derive(model->shards[0].header, report);
    bool ok = model->header != NULL;
    for (size_t i = 0; ok && i < model->shard_count; i++) {
        tk_header *header = model->shards[i].header;
        ok = tk_find_alignment(&model->shards[i], report);
        for (size_t t = 0; ok && t < header->tensor_count; t++) {
            header->tensors[t].shard = (uint32_t)i;
            ok = tk_header_add_tensor(model->header, &header->tensors[t], report);
        }
    }
    return ok;
}

/* Shards of another split of the same model declare the right totals, but do not add up. */
static bool check_totals(const tk_model *model, tk_report *report)
{
    const tk_header *header = model->header;
    for (size_t i = 0; i < header->tensor_count; i++) {
        const tk_tensor *tensor = &header->tensors[i];
        const tk_tensor *first = tk_header_tensor(header, tensor->name);
        if (first->shard != tensor->shard)
            return TK_FAIL(report, "shard.foreign", tk_at_tensor(tensor->name),
                           "%s is in both %s and %s, so they are not from the same set. Download "
                           "the set again from one place.",
                           tensor->name, tk_file_path(first->file), tk_file_path(tensor->file));
    }
    uint64_t declared = split_number(&model->shards[0], TK_KEY_SPLIT_TENSORS);
    return declared == header->tensor_count ||
           TK_FAIL(report, "shard.foreign", tk_at_key(TK_KEY_SPLIT_TENSORS),
                   "%s declares %" PRIu64 " tensors and its shards hold %zu, so they are not from "
                   "the same set. Download the set again from one place.",
                   tk_file_path(model->shards[0].file), declared, header->tensor_count);
}

/* Shards that separate runs wrote fit together even if the runs had different options or inputs.
 * Only the job's mark tells. */
static bool check_job(const tk_model *model, tk_report *report)
{
    const tk_shard *marked = NULL, *unmarked = NULL;
    for (const tk_shard *s = model->shards; s < model->shards + model->shard_count; s++) {
        const tk_value *mark = tk_header_get(s->header, TK_KEY_JOB);
        if (mark && marked && !tk_value_equal(mark, tk_header_get(marked->header, TK_KEY_JOB)))
            return TK_FAIL(report, "shard.other_job", tk_at_key(TK_KEY_JOB),
                           "%s and %s were written by different jobs: with other options, or from "
                           "another input. Write every shard again with one command.",
                           tk_file_path(marked->file), tk_file_path(s->file));
        marked = mark && !marked ? s : marked;
        unmarked = !mark && !unmarked ? s : unmarked;
    }
    if (marked && unmarked)
        return TK_FAIL(report, "shard.unmarked", tk_at_key(TK_KEY_JOB),
                       "%s has the mark of a job and %s has none, so they are from different jobs. "
                       "Write every shard again with one command. If another program has merged "
                       "and split the model since, remove " TK_KEY_JOB
                       " from its merged file first.",
                       tk_file_path(marked->file), tk_file_path(unmarked->file));
    return true;
}

static bool open_model(opening *o, const char *path)
{
    tk_model *model = o->model;
    if (strcmp(path, "-") != 0 && tk_path_is_folder(path))
        path = tk_find_model(&o->paths, path, o->report);
    model->shards = tk_alloc(1, sizeof *model->shards, o->report);
    if (!path || !model->shards || !open_shard(o, path, &model->shards[0]))
        return false;
    model->shard_count = 1;

    uint64_t count = split_number(&model->shards[0], TK_KEY_SPLIT_COUNT);
    model->shards_missing = count > 1 && !open_set(o, count);
    bool ok = !model->shards_missing || o->options.header_only;
    for (size_t i = 0; ok && i < model->shard_count; i++)
        ok = tk_place_tensors(&model->shards[i], model->shards[0].header, o->report);
    if (!ok || !tk_resolve_id42(model, &o->options, o->report) || !join_tables(model, o->report))
        return false;
    if (count > 1 && !model->shards_missing)
        model->shards_missing = !check_totals(model, o->report) || !check_job(model, o->report);
    return !model->shards_missing || o->options.header_only;
}

tk_model *tk_gguf_open(const char *path, const tk_open_options *options, tk_report *report)
{
    opening o = {tk_alloc(1, sizeof(tk_model), report), *options, .report = report};
    bool ok = o.model && open_model(&o, path);
    tk_arena_free(&o.paths);
    if (ok)
        return o.model;
    tk_model_close(o.model);
    return NULL;
}

void tk_model_close(tk_model *model)
{
    if (!model)
        return;
    tk_header_free(model->header);
    for (size_t i = 0; i < model->shard_count; i++)
        close_shard(&model->shards[i]);
    free(model->shards);
    free(model);
}

bool tk_model_check_unchanged(const tk_model *model, tk_report *report)
{
    for (size_t i = 0; i < model->shard_count; i++)
        if (!tk_file_check_unchanged(model->shards[i].file, report))
            return false;
    return true;
}

const tk_file *tk_model_file(const tk_model *model, size_t index)
{
    if (model->format)
        return tk_file_part(model->shards[0].file, index);
    return index < model->shard_count ? model->shards[index].file : NULL;
}

uint64_t tk_model_size(const tk_model *model)
{
    uint64_t size = 0;
    for (size_t i = 0; i < model->shard_count; i++)
        size += tk_file_size(model->shards[i].file);
    return size;
}

uint64_t tk_model_expected_size(const tk_model *model)
{
    uint64_t size = 0;
    for (size_t i = 0; i < model->shard_count; i++)
        size += tk_shard_expected_size(&model->shards[i]);
    return size;
}

bool tk_model_is_same(const tk_model *a, const tk_model *b)
{
    size_t i = 0;
    while (tk_model_file(a, i) && tk_model_file(b, i) &&
           tk_file_is_same(tk_model_file(a, i), tk_model_file(b, i)))
        i++;
    return !tk_model_file(a, i) && !tk_model_file(b, i);
}
