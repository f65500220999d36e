/* The writer for files of named arrays. All threads write the arrays to their places, and the
 * headers around them go last, since those of an .npz hold the arrays' CRCs. */
#include "convert/export/export.h"

#include "convert/engine/writer.h"
#include "core/bytes.h"

#include <stdatomic.h>
#include <strings.h>

static const struct {
    const char *ending;
    tk_framer *frame;
} formats[] = {
    [TK_SAFETENSORS] = {".safetensors", tk_frame_safetensors},
    [TK_NPZ] = {".npz", tk_frame_npz},
};

typedef struct export_writer {
    tk_writer writer; /* first, so that a pointer to it is a pointer to this */
    tk_export *job;
    tk_output *output;
    tk_array *array; /* that is being written; levels are followed by their scales */
    tk_buffer scratch[TK_MAX_THREADS];
} export_writer;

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

static const char *name_shard(tk_writer *writer, tk_arena *arena, const char *path, unsigned number,
                              unsigned count, tk_report *report)
{
    tk_export_format format = ((export_writer *)writer)->job->options.format;
    return tk_arena_format(arena, report, "%.*s-%05u-of-%05u%s", (int)stem_length(path, format),
                           path, number, count, formats[format].ending);
}

static bool frame(const tk_export *job, const tk_target *target, tk_report *report)
{
    tk_archive *archive = &job->archives[target->number];
    json_t *metadata = tk_archive_metadata(job, archive, report);
    bool ok =
        metadata && formats[job->options.format].frame(archive, metadata, target->output, report);
    json_decref(metadata);
    return ok;
}

static bool lay_out(tk_writer *writer, tk_target *target, tk_report *report)
{
    tk_export *job = ((export_writer *)writer)->job;
    tk_archive *archive = &job->archives[job->archive_count++];
    archive->path = target->path;
    bool ok = tk_archive_fill(job, target->first, target->end, archive, report) &&
              frame(job, target, report);
    target->size = archive->size;
    return ok;
}

static bool write_slice(const export_writer *w, tk_array *array, uint64_t offset, const void *bytes,
                        size_t size, tk_report *report)
{
    if (w->job->options.format == TK_NPZ)
        __atomic_fetch_xor(&array->crc, tk_npz_crc_of_slice(array, offset, bytes, size),
                           __ATOMIC_RELAXED);
    return tk_output_write(w->output, array->position + offset, bytes, size, report);
}

static bool write_numbers(void *context, const tk_chunk *chunk, tk_report *report)
{
    const export_writer *w = context;
    tk_type type = chunk->tensor->type;
    return write_slice(w, w->array, tk_type_size(type, chunk->first), chunk->blocks,
                       tk_type_size(type, chunk->count), report);
}

static bool write_levels(void *context, const tk_chunk *chunk, tk_report *report)
{
    export_writer *w = context;
    size_t group = tk_type_about(chunk->tensor->type)->group;
    size_t scale_bytes = chunk->count / group * sizeof(uint16_t);
    int8_t *levels =
        tk_buffer_scratch(&w->scratch[chunk->worker], chunk->count + scale_bytes, report);
    if (!levels)
        return false;
    uint16_t *scales = (void *)(levels + chunk->count);
    tk_unpack(chunk->tensor->type, chunk->blocks, chunk->count, levels, scales);
    return write_slice(w, w->array, chunk->first, levels, chunk->count, report) &&
           write_slice(w, w->array + 1, chunk->first / group * sizeof *scales, scales, scale_bytes,
                       report);
}

static tk_sink place(tk_writer *writer, const tk_target *target, const tk_step *step)
{
    export_writer *w = (export_writer *)writer;
    w->output = target->output;
    if (step == target->first)
        w->array = w->job->archives[target->number].arrays;
    while (w->array->step != step)
        w->array++;
    return tk_type_is_low_bit(step->encoding.type) ? (tk_sink){write_levels, w, TK_I8}
                                                   : (tk_sink){write_numbers, w};
}

static bool finish(tk_writer *writer, tk_target *target, tk_report *report)
{
    export_writer *w = (export_writer *)writer;
    const tk_archive *archive = &w->job->archives[target->number];
    w->output = target->output;
    for (tk_array *a = archive->arrays; a < archive->arrays + archive->array_count; a++)
        if (a->bytes && !write_slice(w, a, 0, a->bytes, a->size, report))
            return false;
    return frame(w->job, target, report);
}

/* Drops the other shards' steps, so that the plan's figures describe what this run writes. */
static void keep_only_shard(tk_plan *plan, size_t shard)
{
    size_t kept = 0;
    for (size_t i = 0; i < plan->step_count; i++)
        if (plan->steps[i].shard == shard)
            plan->steps[kept++] = plan->steps[i];
    plan->step_count = kept;
}

bool tk_export_run(tk_export *job, const char *path, const tk_write_options *options, tk_work *work,
                   tk_report *report)
{
    export_writer w = {{name_shard, lay_out, place, finish}, job};
    if (options && options->only_shard)
        keep_only_shard(job->plan, options->only_shard - 1);
    job->archives =
        tk_arena_alloc(&job->plan->arena, job->plan->shard_count, sizeof *job->archives, report);
    bool ok = job->archives && tk_plan_write(job->plan, &w.writer, path, options, work, report);
    for (size_t i = 0; i < TK_MAX_THREADS; i++)
        tk_buffer_free(&w.scratch[i]);
    return ok;
}
