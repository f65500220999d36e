/* The writer of a checkpoint's safetensors files. Rows come in GGUF's order, and each goes to the
 * place that its counterpart gives. */
#include "convert/export/checkpoint/exporter.h"

#include "convert/engine/writer.h"
#include "core/bytes.h"
#include "quant/codec/half.h"

#include <math.h>
#include <stdatomic.h>

/* The arrays of a packed matrix, in order. */
enum { CODES, SCALES, BIASES };

/* Where one step's result goes. */
typedef struct destination {
    tk_counterpart part;
    size_t array;    /* the index of its first array in its archive */
    bool has_planes; /* each expert has its own array, and those are consecutive */
} destination;

typedef struct folder_writer {
    tk_writer writer; /* first, so that a pointer to it is a pointer to this */
    tk_folder_export *e;
    destination *destinations; /* for each step */
    json_t *metadata;

    /* Of the step that is running. */
    tk_output *output;
    const destination *to;
    const tk_array *arrays;

    atomic_size_t inexact; /* how many values an import would not restore exactly */
    tk_buffer scratch[TK_MAX_THREADS];
} folder_writer;

typedef struct listing {
    const tk_folder_export *e;
    tk_buffer arrays;
    tk_report *report;
} listing;

/* Lists an array. `array` has all axes of its shape but the last, which is `last` long. I32 stands
 * for MLX's U32 codes. */
static bool add(listing *l, tk_array array, const char *module, const char *leaf, tk_type type,
                uint64_t last)
{
    array.name =
        tk_arena_format(l->e->arena, l->report, "%s%s%s", tk_folder_prefix(l->e), module, leaf);
    array.type = type;
    array.dtype = type == TK_I32 ? "U32" : NULL;
    array.shape[array.rank++] = last;
    array.size = tk_type_size(type, 1);
    for (uint32_t i = 0; i < array.rank; i++)
        array.size *= array.shape[i];
    return array.name && tk_buffer_append(&l->arrays, &array, sizeof array, l->report);
}

static bool add_signs(listing *l, const char *module, const tk_tensor *tensor)
{
    const float *given = tk_rotation_basis(l->e->rotation, tensor).signs;
    float *ones =
        given ? NULL : tk_arena_alloc(l->e->arena, tensor->dims[0], sizeof *ones, l->report);
    for (size_t i = 0; ones && i < tensor->dims[0]; i++)
        ones[i] = 1;
    return (given || ones) && add(l, (tk_array){.bytes = given ? given : ones}, module, ".signs",
                                  TK_F32, tensor->dims[0]);
}

static size_t code_bytes(tk_type type)
{
    return tk_type_about(type)->bytes - sizeof(uint16_t);
}

static bool add_matrix(listing *l, const tk_step *step, const destination *d, const char *module)
{
    const tk_tensor *t = step->source;
    tk_type type = step->encoding.type;
    tk_use use = tk_name_about(step->name).use;
    tk_array array = {0};
    if (t->rank > 2 && !d->has_planes)
        array.shape[array.rank++] = t->dims[2];
    if ((use != TK_USE_VECTOR && use != TK_USE_BIAS) || d->part.expert)
        array.shape[array.rank++] = d->part.joint_rows ? d->part.joint_rows : t->dims[1];
    if (use == TK_USE_CONVOLUTION) {
        array.shape[array.rank++] = l->e->options.for_mlx ? t->dims[0] : 1;
        return add(l, array, module, d->part.leaf, type, l->e->options.for_mlx ? 1 : t->dims[0]);
    }
    if (!tk_type_is_low_bit(type))
        return add(l, array, module, d->part.leaf, type, t->dims[0]);
    uint64_t groups = t->dims[0] / tk_type_about(type)->group;
    return add(l, array, module, ".weight", TK_I32, groups * code_bytes(type) / sizeof(uint32_t)) &&
           add(l, array, module, ".scales", TK_F16, groups) &&
           add(l, array, module, ".biases", TK_F16, groups) &&
           (!tk_stays_folded(l->e, step) || add_signs(l, module, t));
}

/* Lists a step's arrays. Two steps that share a joint matrix list it once; `*joint` is the first of
 * them, while the second is awaited. */
static bool add_step(listing *l, const tk_step *step, destination *d, const destination **joint)
{
    const tk_folder_export *e = l->e;
    tk_counterpart_of(&e->model, step->name, &d->part);
    if (e->options.for_mlx && tk_is_hybrid(&e->model) && d->part.change == TK_PLUS_ONE)
        d->part.change = TK_SAME_VALUE;
    if (tk_stays_folded(e, step))
        d->part.columns = (tk_order){TK_IN_ORDER};
    d->has_planes = d->part.expert && !e->options.for_mlx && !d->part.alternates;
    d->array = l->arrays.size / sizeof(tk_array);
    if (d->part.alternates) {
        d->part.leaf = tk_name_about(step->name).use == TK_USE_BIAS ? "_bias" : "";
        return add_matrix(l, step, d, tk_fused_array(&d->part).text);
    }
    if (d->part.joint_rows && *joint) {
        d->array = (*joint)->array;
        *joint = NULL;
        return true;
    }
    *joint = d->part.joint_rows ? d : *joint;
    bool ok = d->has_planes || add_matrix(l, step, d, tk_stacked_module(&d->part).text);
    for (uint64_t plane = 0; ok && d->has_planes && plane < step->source->dims[2]; plane++)
        ok = add_matrix(l, step, d, tk_expert_module(&d->part, plane).text);
    return ok;
}

static const char *name_shard(tk_writer *writer, tk_arena *arena, const char *path, unsigned number,
                              unsigned count, tk_report *report)
{
    (void)arena, (void)path;
    return tk_staging_file(&((folder_writer *)writer)->e->staging,
                           tk_label_format("model-%05u-of-%05u.safetensors", number, count).text,
                           report);
}

static bool lay_out(tk_writer *writer, tk_target *target, tk_report *report)
{
    folder_writer *w = (folder_writer *)writer;
    listing l = {w->e, .report = report};
    const destination *joint = NULL;
    bool ok = true;
    for (const tk_step *step = target->first; ok && step < target->end; step++)
        ok = add_step(&l, step, &w->destinations[step - w->e->plan->steps], &joint);
    tk_archive *archive = &w->e->archives[target->number];
    *archive = (tk_archive){target->path, tk_arena_adopt(w->e->arena, l.arrays.data, report),
                            l.arrays.size / sizeof(tk_array)};
    ok = ok && archive->arrays && tk_frame_safetensors(archive, w->metadata, NULL, report);
    target->size = archive->size;
    return ok;
}

static bool undo_change(folder_writer *w, const tk_tensor *tensor, float *values, size_t count,
                        tk_report *report)
{
    tk_value_transform change = w->to->part.change;
    for (size_t i = 0; change && i < count; i++) {
        float stored = tk_restore_value(change, values[i]);
        if (isnan(stored) && !isnan(values[i]))
            return tk_refuse_to_describe(w->e->planned, tensor->name, report);
        w->inexact += tk_transform_value(change, stored) != values[i];
        values[i] = stored;
    }
    return true;
}

/* Writes a chunk's rows to their places in one of its matrix's arrays: CODES, SCALES or BIASES, or
 * 0 for floats. */
static bool write_rows(const folder_writer *w, const tk_chunk *chunk, size_t which,
                       const uint8_t *bytes, size_t size, tk_report *report)
{
    const tk_tensor *t = chunk->tensor;
    const destination *d = w->to;
    uint64_t first = chunk->first / t->dims[0], count = chunk->count / t->dims[0];
    uint64_t row_size = size / tk_max(count, 1);
    for (uint64_t done = 0, length; done < count; done += length) {
        uint64_t plane = (first + done) / t->dims[1], row = (first + done) % t->dims[1];
        tk_segment segment = tk_order_at(&d->part.rows, row);
        length = tk_min(tk_min(segment.length, t->dims[1] - row), count - done);
        const tk_array *array = &w->arrays[d->array + (d->has_planes ? plane : which)];
        uint64_t place = segment.place + (d->has_planes ? 0 : plane * t->dims[1]);
        if (!tk_output_write(w->output, array->position + place * row_size, bytes + done * row_size,
                             length * row_size, report))
            return false;
    }
    return true;
}

/* A bias of minus the scale centres the codes. One bit spans twice the scale. */
static bool write_packed(const folder_writer *w, const tk_chunk *chunk, const uint8_t *blocks,
                         uint8_t *room, tk_report *report)
{
    tk_type type = chunk->tensor->type;
    size_t groups = chunk->count / tk_type_about(type)->group, size = code_bytes(type);
    uint8_t *codes = room, *scales = codes + groups * size,
            *biases = scales + groups * sizeof(uint16_t);
    for (size_t i = 0; i < groups; i++, blocks += sizeof(uint16_t) + size) {
        uint16_t step = tk_load16(blocks),
                 scale = type == TK_Q1_0 ? tk_half_from_float(2 * tk_half_to_float(step)) : step;
        if (!tk_half_is_finite(scale))
            return TK_FAIL(report, "export.inexpressible", tk_at_tensor(chunk->tensor->name),
                           "%s has a scale that is too large for MLX, or is no number." TK_CURE
                           "Check it with gguf-verify.",
                           chunk->tensor->name);
        tk_store16(scales + i * sizeof scale, scale);
        tk_store16(biases + i * sizeof scale, step ^ TK_HALF_SIGN);
        memcpy(codes + i * size, blocks + sizeof step, size);
    }
    return write_rows(w, chunk, CODES, codes, groups * size, report) &&
           write_rows(w, chunk, SCALES, scales, groups * sizeof(uint16_t), report) &&
           write_rows(w, chunk, BIASES, biases, groups * sizeof(uint16_t), report);
}

static bool write_chunk(void *context, const tk_chunk *chunk, tk_report *report)
{
    folder_writer *w = context;
    const tk_counterpart *part = &w->to->part;
    const tk_tensor *t = chunk->tensor;
    size_t size = tk_type_size(t->type, chunk->count);
    const uint8_t *bytes = chunk->blocks;
    uint8_t *room = tk_buffer_scratch(&w->scratch[chunk->worker], 3 * size, report);
    if (!room)
        return false;
    if (part->columns.shuffle || part->change) {
        tk_move_columns(&part->columns, TK_TO_CHECKPOINT, t->type, t->dims[0],
                        chunk->count / t->dims[0], bytes, room);
        bytes = room;
    }
    return undo_change(w, t, (float *)(void *)room, chunk->count, report) &&
           (tk_type_is_low_bit(t->type) ? write_packed(w, chunk, bytes, room + size, report)
                                        : write_rows(w, chunk, 0, bytes, size, report));
}

static tk_sink place(tk_writer *writer, const tk_target *target, const tk_step *step)
{
    folder_writer *w = (folder_writer *)writer;
    w->output = target->output;
    w->to = &w->destinations[step - w->e->plan->steps];
    w->arrays = w->e->archives[target->number].arrays;
    return (tk_sink){write_chunk, w, step->encoding.type, true};
}

static bool finish(tk_writer *writer, tk_target *target, tk_report *report)
{
    folder_writer *w = (folder_writer *)writer;
    tk_archive *archive = &w->e->archives[target->number];
    for (const tk_array *a = archive->arrays; a < archive->arrays + archive->array_count; a++)
        if (a->bytes && !tk_output_write(target->output, a->position, a->bytes, a->size, report))
            return false;
    return tk_frame_safetensors(archive, w->metadata, target->output, report);
}

bool tk_write_folder_weights(tk_folder_export *e, const tk_write_options *options, tk_work *work)
{
    folder_writer w = {{name_shard, lay_out, place, finish}, e};
    /* The framer reports it if this is NULL. */
    w.metadata = json_pack("{ssss}", "format", e->options.for_mlx ? "mlx" : "pt", TK_PRODUCER_KEY,
                           TK_PRODUCER);
    const char *path;
    bool ok =
        (w.destinations =
             tk_arena_alloc(e->arena, e->plan->step_count, sizeof *w.destinations, e->report)) &&
        (e->archives =
             tk_arena_alloc(e->arena, e->plan->shard_count, sizeof *e->archives, e->report)) &&
        (path = tk_staging_file(&e->staging, "model.safetensors", e->report)) &&
        tk_plan_write(e->plan, &w.writer, path, options, work, e->report);
    if (ok && w.inexact > 0)
        tk_note(e->report, "export.reparameterized", tk_nowhere(),
                "A checkpoint of this class holds %s. %zu such value%s would "
                "come back different, by the rounding of F32.",
                !tk_is_hybrid(&e->model) ? "its norms less 1"
                : e->options.for_mlx     ? "its decay rates as logarithms"
                                         : "its decay rates as logarithms, and its norms less 1",
                (size_t)w.inexact, tk_plural(w.inexact));
    json_decref(w.metadata);
    for (size_t i = 0; i < TK_MAX_THREADS; i++)
        tk_buffer_free(&w.scratch[i]);
    return ok;
}
