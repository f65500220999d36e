/* Test vectors for porters: seeded inputs and the reference kernels' outputs, as NumPy files. */
#include "verify/numeric/numeric.h"

#include "core/bytes.h"
#include "core/io/output.h"
#include "core/system/system.h"
#include "formats/npy.h"
#include "gguf/model.h"
#include "gguf/names.h"
#include "hadamard/rotation.h"
#include "model/names.h"
#include "verify/numeric/probe.h"

enum { COLUMNS = 4, CHUNK_ROWS = 16, QUICK_ROWS = 64 };

typedef enum role { IDS, ROWS, INPUT, ROTATED, OUTPUT, ROLE_COUNT } role;

typedef struct target {
    const char *path; /* NULL if the tensor has no file in that role */
    tk_output *output;
} target;

typedef struct job {
    const tk_model *model;
    const tk_rotation *rotation;
    const char *folder;
    const tk_vector_options *options;
    tk_work *work;
    target (*targets)[ROLE_COUNT]; /* for each tensor */
    tk_arena arena;
} job;

typedef struct subject {
    const job *job;
    const tk_tensor *tensor;
    tk_basis basis;
    target *targets;
    float *floats; /* COLUMNS rows */
    void *stored;  /* CHUNK_ROWS rows */
    tk_arena arena;
    tk_report *report;
} subject;

/* A name may hold any bytes, so all that could lead elsewhere are spelt as in a URL. */
static const char *make_stem(job *j, const char *name, tk_report *report)
{
    static const char safe[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-.";
    static const char digits[] = "0123456789ABCDEF";
    char *spelt = tk_arena_alloc(&j->arena, strlen(name) + 1, 3, report), *end = spelt;
    for (const char *c = name; spelt && *c; c++) {
        if (strchr(safe, *c) && (c > name || *c != '.')) {
            *end++ = *c;
            continue;
        }
        *end++ = '%';
        *end++ = digits[(uint8_t)*c >> 4];
        *end++ = digits[(uint8_t)*c & 15];
    }
    return spelt;
}

/* An array of COLUMNS × `count` items of four bytes. */
typedef struct array {
    role role;
    tk_npy_header header;
    uint64_t count;
} array;

static tk_output *start_array(subject *s, const array *a)
{
    tk_output *output =
        tk_output_create(s->targets[a->role].path, 0, &s->job->options->output, s->report);
    if (output && tk_output_write(output, 0, a->header.bytes, a->header.size, s->report))
        return output;
    tk_output_close(output);
    return NULL;
}

static bool end_array(subject *s, const array *a, tk_output *output, bool ok)
{
    ok = ok && tk_output_finish(output, a->header.size + 4 * COLUMNS * a->count, s->report) &&
         tk_output_park(output, s->report);
    s->targets[a->role].output = output;
    return ok;
}

static bool save_array(subject *s, const array *a, const void *items)
{
    tk_output *output = start_array(s, a);
    return end_array(s, a, output,
                     output && tk_output_write(output, a->header.size, items,
                                               4 * COLUMNS * a->count, s->report));
}

static bool save_floats(subject *s, role which)
{
    uint64_t shape[] = {COLUMNS, s->basis.width};
    return save_array(s, &(array){which, tk_npy_header_for("<f4", shape, 2), shape[1]}, s->floats);
}

static bool write_lookup(subject *s)
{
    const tk_tensor *tensor = s->tensor;
    size_t band = tensor->layout ? tensor->layout->rows : 1;
    uint64_t last = tk_min(tensor->dims[1] - 1, INT32_MAX);
    int32_t ids[COLUMNS];
    for (size_t c = 0; c < COLUMNS; c++) {
        uint64_t row = c * last / (COLUMNS - 1);
        ids[c] = (int32_t)row;
        tk_matrix w;
        if (!tk_read_matrix(tensor, row - row % band, band, s->stored, &w, s->report) ||
            !tk_reference_lookup(&w, &s->basis, &(int32_t){(int32_t)(row % band)}, 1,
                                 s->floats + c * w.width, s->report))
            return false;
    }
    array a = {IDS, tk_npy_header_for("<i4", &(uint64_t){COLUMNS}, 1), 1};
    return save_array(s, &a, ids) && save_floats(s, ROWS);
}

/* Leaves what the stored weights are to be multiplied by in s->floats. */
static bool write_inputs(subject *s)
{
    size_t width = s->basis.width;
    tk_seed_inputs(s->floats, COLUMNS * width);
    double *folded = tk_arena_alloc(&s->arena, width, sizeof *folded, s->report);
    if (!folded || !save_floats(s, INPUT))
        return false;
    for (float *x = s->floats; x < s->floats + COLUMNS * width; x += width) {
        tk_reference_fold(&s->basis, x, folded);
        for (size_t j = 0; j < width; j++)
            x[j] = (float)folded[j];
    }
    return !s->targets[ROTATED].path || save_floats(s, ROTATED);
}

static bool write_outputs(subject *s)
{
    const tk_tensor *tensor = s->tensor;
    uint64_t height = tensor->dims[1];
    uint64_t rows = s->job->options->quick ? tk_min(height, QUICK_ROWS) : tk_tensor_rows(tensor);
    uint64_t shape[] = {COLUMNS, rows > height ? rows / height : rows, height};
    array a = {OUTPUT, tk_npy_header_for("<f4", shape, rows > height ? 3 : 2), rows};
    tk_batch x = {s->floats, tensor->dims[0], COLUMNS, {1, 1}};
    tk_output *output = start_array(s, &a);
    bool ok = output != NULL;
    for (uint64_t row = 0; ok && row < rows; row += CHUNK_ROWS) {
        float y[COLUMNS * CHUNK_ROWS];
        tk_matrix w;
        ok =
            tk_read_matrix(tensor, row, tk_min(CHUNK_ROWS, rows - row), s->stored, &w, s->report) &&
            tk_reference_matmul(&w, NULL, &x, y, s->report) &&
            tk_work_advance(s->job->work, tk_type_size(w.type, w.rows * w.width), s->report);
        for (size_t c = 0; ok && c < COLUMNS; c++)
            ok = tk_output_write(output, a.header.size + (c * rows + row) * sizeof *y,
                                 y + c * w.rows, w.rows * sizeof *y, s->report);
    }
    return end_array(s, &a, output, ok);
}

static bool needs_vectors(const tk_tensor *tensor)
{
    return tk_tensor_is_matrix(tensor) && !tk_name_is_elementwise(tensor->name);
}

static bool has_vectors(const job *j, const tk_tensor *tensor)
{
    tk_basis basis = tk_rotation_basis(j->rotation, tensor);
    return needs_vectors(tensor) && tk_reference_takes(tensor) && tk_reference_rotates(&basis);
}

/* Names the tensor's files, and checks that each may be written. */
static bool choose_targets(job *j, const tk_tensor *tensor, target *targets, tk_report *report)
{
    bool is_lookup = tk_name_is_lookup(tensor->name);
    bool multiplies = !is_lookup || (strcmp(tensor->name, TK_EMBEDDING) == 0 &&
                                     !tk_header_tensor(j->model->header, TK_OUTPUT_HEAD));
    const struct {
        const char *name;
        bool applies;
    } roles[ROLE_COUNT] = {
        [IDS] = {"ids", is_lookup},
        [ROWS] = {"rows", is_lookup},
        [INPUT] = {"input", multiplies},
        [ROTATED] = {"rotated", multiplies && tk_rotation_basis(j->rotation, tensor).block > 0},
        [OUTPUT] = {"output", multiplies},
    };
    const char *stem = make_stem(j, tensor->name, report);
    for (role r = 0; stem && r < ROLE_COUNT; r++) {
        if (!roles[r].applies)
            continue;
        const char *path =
            tk_arena_format(&j->arena, report, "%s/%s.%s.npy", j->folder, stem, roles[r].name);
        if (!path || !tk_output_check(path, 0, &j->options->output, report))
            return false;
        targets[r] = (target){path};
    }
    return stem != NULL;
}

static bool write_tensor(void *context, uint64_t item, unsigned worker, tk_report *report)
{
    (void)worker;
    const job *j = context;
    const tk_tensor *tensor = &j->model->header->tensors[item];
    if (!has_vectors(j, tensor))
        return true;
    subject s = {j, tensor, tk_rotation_basis(j->rotation, tensor), j->targets[item],
                 .report = report};
    size_t width = tensor->dims[0];
    bool ok = (s.floats = tk_arena_alloc(&s.arena, COLUMNS * width, sizeof(float), report)) &&
              (s.stored = tk_arena_alloc(&s.arena, CHUNK_ROWS, tk_type_size(tensor->type, width),
                                         report)) &&
              (!s.targets[IDS].path || write_lookup(&s)) &&
              (!s.targets[INPUT].path || (write_inputs(&s) && write_outputs(&s)));
    tk_arena_free(&s.arena);
    return ok;
}

/* All files get their names together, or none does. */
static bool commit(job *j, bool ok, tk_report *report)
{
    size_t tensors = j->model->header->tensor_count, count = 0;
    tk_output **outputs =
        ok ? tk_arena_alloc(&j->arena, tensors * ROLE_COUNT, sizeof(tk_output *), report) : NULL;
    for (size_t i = 0; outputs && i < tensors * ROLE_COUNT; i++)
        if (j->targets[i / ROLE_COUNT][i % ROLE_COUNT].output)
            outputs[count++] = j->targets[i / ROLE_COUNT][i % ROLE_COUNT].output;
    ok = outputs && tk_model_check_unchanged(j->model, report) &&
         tk_output_commit(outputs, count, report);
    for (size_t i = 0; i < tensors * ROLE_COUNT; i++)
        tk_output_close(j->targets[i / ROLE_COUNT][i % ROLE_COUNT].output);
    return ok;
}

static bool write_files(job *j, tk_report *report)
{
    const tk_tensor *tensors = j->model->header->tensors;
    size_t count = j->model->header->tensor_count;
    bool had_folder = tk_path_exists(j->folder);
    j->targets = tk_arena_alloc(&j->arena, count, sizeof *j->targets, report);
    if (!j->targets || !tk_folder_make(j->folder, report))
        return false;
    bool ok = true;
    for (size_t i = 0; ok && i < count; i++)
        ok = !has_vectors(j, &tensors[i]) || choose_targets(j, &tensors[i], j->targets[i], report);
    ok = commit(j, ok && tk_parallel(j->work, count, write_tensor, j, report), report);
    if (!ok && !had_folder)
        tk_path_remove(j->folder);
    return ok;
}

bool tk_write_vectors(const tk_model *model, const char *folder, const tk_vector_options *options,
                      size_t *count, tk_work *work, tk_report *report)
{
    tk_rotation *rotation = tk_rotation_read(model->header, tk_report_quiet(report));
    if (!rotation && !tk_report_blames_environment(report))
        tk_error(
            report, "vectors.rotation", tk_nowhere(),
            "The rotation's keys have errors, so test vectors would mislead. Repair them first.");

    job j = {model, rotation, folder, options, work};
    tk_work_begin(work, "writing vectors", options->quick ? 0 : tk_model_size(model));
    bool ok = rotation && write_files(&j, report);
    tk_arena_free(&j.arena);
    *count = 0;
    for (size_t i = 0; ok && i < j.model->header->tensor_count; i++) {
        const tk_tensor *tensor = &j.model->header->tensors[i];
        if (has_vectors(&j, tensor))
            ++*count;
        else if (needs_vectors(tensor))
            tk_note(report, "vectors.skipped", tk_at_tensor(tensor->name),
                    "%s has no test vectors, since no reference kernel takes %s of the shape %s.",
                    tensor->name, tk_tensor_type_label(tensor).text, tk_shape_label(tensor).text);
    }
    tk_rotation_free(rotation);
    return ok;
}
