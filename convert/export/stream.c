/* Running an export: the arrays go to their places from all threads, and the frame goes last. */
#include "convert/export/parts.h"

#include "convert/engine.h"
#include "convert/run.h"
#include "convert/store.h"
#include "core/bytes.h"
#include "core/text.h"
#include "ternkit/quant/source.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <strings.h>
#include <zlib.h>

static const struct {
    const char *ending;
    bool (*frame)(const tk_export_store *store, tk_archive *archive, tk_output *output,
                  tk_report *report);
} formats[] = {
    [TK_SAFETENSORS] = {".safetensors", tk_frame_safetensors},
    [TK_NPZ] = {".npz", tk_frame_npz},
};

typedef struct exporter {
    tk_export_store *store;
    tk_write_options options;
    tk_output_options output_options;
    tk_work *work;
    tk_engine *engine;
    tk_sweep *sweep;
    tk_buffer *scratch; /* for each worker */
    tk_output **outputs;
    tk_report *report;
} exporter;

/* An array that is being written. */
typedef struct stream {
    const exporter *exporter;
    tk_output *output;
    const tk_array *array;
    _Atomic uint32_t crc;
} stream;

/* The length of the path before the format's ending, or all of it. */
static size_t stem_length(const char *path, tk_export_format format)
{
    size_t length = strlen(path), tail = strlen(formats[format].ending);
    bool has_it = length >= tail && strcasecmp(path + length - tail, formats[format].ending) == 0;
    return length - (has_it ? tail : 0);
}

bool tk_export_format_of(const char *path, tk_export_format *format, tk_report *report)
{
    for (*format = 0; *format < TK_COUNT(formats); ++*format)
        if (path[stem_length(path, *format)] != '\0')
            return true;
    return TK_FAIL(report, "usage.format", tk_nowhere(),
                   "The name %s gives no format. End it with .safetensors or .npz.", path);
}

/* A CRC is linear: that of the whole is the XOR of its pieces', each carried on to the end. So
 * the pieces may come in any order. */
static bool write_piece(void *context, uint64_t offset, const void *bytes, size_t size,
                        tk_report *report)
{
    stream *s = context;
    if (s->exporter->store->options.format == TK_NPZ)
        s->crc ^= (uint32_t)crc32_combine(crc32_z(0, bytes, size), 0,
                                          (z_off_t)(s->array->size - offset - size));
    return tk_output_write(s->output, s->array->position + offset, bytes, size, report);
}

/* `context` is the stream of the levels, followed by that of the scales. */
static bool write_levels(void *context, const tk_chunk *chunk, tk_report *report)
{
    stream *streams = context;
    size_t group = tk_type_about(chunk->tensor->type)->group;
    size_t scale_bytes = chunk->count / group * sizeof(uint16_t);
    int8_t *levels = tk_buffer_scratch(&streams->exporter->scratch[chunk->worker],
                                       chunk->count + scale_bytes, report);
    if (!levels)
        return false;
    uint16_t *scales = (void *)(levels + chunk->count);
    tk_unpack(chunk->tensor->type, chunk->blocks, chunk->count, levels, scales);
    return write_piece(&streams[0], chunk->first, levels, chunk->count, report) &&
           write_piece(&streams[1], chunk->first / group * sizeof *scales, scales, scale_bytes,
                       report);
}

static bool write_array(const exporter *e, tk_array *array, tk_output *output)
{
    stream streams[2] = {{e, output, array}, {e, output, array + 1}};
    tk_step *step = array->step;
    bool ok;
    if (array->bytes) {
        ok = write_piece(streams, 0, array->bytes, array->size, e->report);
    } else if (tk_type_is_low_bit(step->encoding.type)) {
        ok = tk_sweep_tensor(e->sweep, step->source, (tk_cut){.widest = TK_I8}, write_levels,
                             streams, e->report);
        array[1].crc = streams[1].crc;
    } else {
        ok = tk_engine_run(e->engine, step, &(tk_sink){write_piece, streams}, e->report) ==
             TK_STEP_DONE;
    }
    array->crc = streams[0].crc;
    return ok;
}

static bool write_archive(const exporter *e, tk_archive *archive, tk_output *output)
{
    for (tk_array *a = archive->arrays; a < archive->arrays + archive->array_count; a++)
        if ((a->step || a->bytes) && !write_array(e, a, output))
            return false;
    return formats[e->store->options.format].frame(e->store, archive, output, e->report);
}

static bool write_archives(const exporter *e)
{
    const tk_export *job = &e->store->job;
    uint64_t total = 0;
    for (size_t i = 0; i < job->plan->step_count; i++)
        total += job->plan->steps[i].source->size;
    tk_work_begin(e->work, "writing", total);

    bool ok = true;
    for (size_t i = 0; ok && i < job->archive_count; i++) {
        tk_archive *archive = &job->archives[i];
        e->outputs[i] =
            tk_output_create(archive->path, archive->size, &e->output_options, e->report);
        ok = e->outputs[i] && write_archive(e, archive, e->outputs[i]);
    }
    tk_work_begin(e->work, "syncing", 0);
    for (size_t i = 0; ok && i < job->archive_count; i++)
        ok = tk_output_finish(e->outputs[i], job->archives[i].size, e->report) &&
             tk_work_advance(e->work, 0, e->report);
    return ok && tk_may_commit(&e->options, e->report) &&
           tk_output_commit(e->outputs, job->archive_count, e->report);
}

static bool sample_steps(const exporter *e)
{
    tk_plan *plan = e->store->job.plan;
    for (size_t i = 0; i < plan->step_count; i++)
        if (tk_engine_sample(e->engine, &plan->steps[i], e->report) != TK_STEP_DONE)
            return false;
    return true;
}

static const char *name_archive(const exporter *e, const char *path, size_t shard)
{
    tk_export_format format = e->store->options.format;
    size_t count = e->store->job.plan->shard_count;
    if (count == 1)
        return tk_arena_format(&e->store->arena, e->report, "%s", path);
    return tk_arena_format(&e->store->arena, e->report, "%.*s-%05zu-of-%05zu%s",
                           (int)stem_length(path, format), path, shard + 1, count,
                           formats[format].ending);
}

/* Lays out the files to write, and drops the steps of those that are left to other runs. */
static bool plan_archives(const exporter *e, const char *path)
{
    tk_export *job = &e->store->job;
    tk_plan *plan = job->plan;
    size_t only = e->options.only_shard, kept = 0;
    for (size_t i = 0; i < plan->step_count; i++)
        if (!only || plan->steps[i].shard == only - 1)
            plan->steps[kept++] = plan->steps[i];
    plan->step_count = kept;

    tk_step *next = plan->steps;
    for (size_t shard = only ? only - 1 : 0; shard < (only ? only : plan->shard_count); shard++) {
        tk_archive *archive = &job->archives[job->archive_count++];
        tk_step *first = next;
        while (next < plan->steps + kept && next->shard == shard)
            next++;
        plan->paths[shard] = archive->path = name_archive(e, path, shard);
        if (!archive->path || !tk_archive_fill(e->store, first, next, archive, e->report) ||
            !formats[e->store->options.format].frame(e->store, archive, NULL, e->report) ||
            !tk_output_check(archive->path, plan->size += archive->size, &e->output_options,
                             e->report))
            return false;
    }
    return true;
}

bool tk_export_run(tk_export *job, const char *path, const tk_write_options *options, tk_work *work,
                   tk_report *report)
{
    exporter e = {(tk_export_store *)job, options ? *options : (tk_write_options){0}, .work = work,
                  .report = report};
    tk_arena *arena = &e.store->arena;
    size_t shards = job->plan->shard_count;
    e.output_options = tk_plan_output_options(job->plan, &e.options);
    e.engine = tk_engine_new(work, report);
    e.sweep = tk_sweep_new(work, report);
    e.scratch = tk_arena_alloc(arena, TK_MAX_THREADS, sizeof *e.scratch, report);
    e.outputs = tk_arena_alloc(arena, shards, sizeof(tk_output *), report);
    job->archives = tk_arena_alloc(arena, shards, sizeof *job->archives, report);
    bool ok = e.engine && e.sweep && e.scratch && e.outputs && job->archives &&
              tk_plan_start_paths(job->plan, e.options.only_shard, report) &&
              plan_archives(&e, path) &&
              (e.options.dry_run ? sample_steps(&e) : write_archives(&e));

    for (size_t i = 0; e.outputs && i < shards; i++)
        tk_output_close(e.outputs[i]);
    for (size_t i = 0; e.scratch && i < TK_MAX_THREADS; i++)
        tk_buffer_free(&e.scratch[i]);
    tk_sweep_free(e.sweep);
    tk_engine_free(e.engine);
    return ok;
}
