/* Test vectors for people who port a model: seeded inputs and the reference kernels' outputs, as
 * NumPy files. All names are checked first, the tensors are then written in parallel to temporary
 * files, and those get their names together at the end. */
#include "verify/kernels/kernels.h"

#include "core/bytes.h"
#include "core/system/system.h"
#include "formats/npy.h"
#include "gguf/names.h"
#include "hadamard/rotation.h"
#include "model/names.h"

#include <stdio.h>

enum { COLUMNS = 4, CHUNK_ROWS = 16, QUICK_ROWS = 64 };

typedef enum array_kind { IDS, ROWS, INPUT, ROTATED, OUTPUT, ARRAY_KINDS } array_kind;

typedef struct npy_file {
    const char *path; /* NULL if the tensor has no array of that kind */
    tk_output *output;
} npy_file;

typedef struct job {
    const tk_model *model;
    const tk_rotation *rotation;
    const char *folder;
    const tk_vector_options *options;
    tk_work *work;
    npy_file (*files)[ARRAY_KINDS]; /* for each tensor */
    tk_arena arena;
} job;

typedef struct tensor_job {
    const job *job;
    const tk_tensor *tensor;
    tk_basis basis;
    npy_file *files;
    float *floats; /* COLUMNS rows */
    void *stored;  /* CHUNK_ROWS rows */
    tk_arena arena;
    tk_report *report;
} tensor_job;

/* A tensor's name as the start of a file name. It may hold any bytes, so all that could lead out of
 * the folder are escaped as in a URL. */
static const char *make_stem(job *j, const char *name, tk_report *report)
{
    static const char safe[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-.";

    char *spelt = tk_arena_alloc(&j->arena, strlen(name) + 1, 3, report), *end = spelt;
    for (const char *c = name; spelt && *c; c++) {
        if (strchr(safe, *c) && (c > name || *c != '.'))
            *end++ = *c;
        else
            end += snprintf(end, sizeof "%FF", "%%%02X", (uint8_t)*c);
    }
    return spelt;
}

/* An array of COLUMNS × `count` items of four bytes. */
typedef struct array {
    array_kind kind;
    tk_npy_header header;
    uint64_t count;
} array;

/* Creates the file and writes its header. commit() closes it, after a failure too. */
static tk_output *start_array(tensor_job *t, const array *a)
{
    npy_file *file = &t->files[a->kind];
    file->output = tk_output_create(file->path, 0, &t->job->options->output, t->report);
    bool ok = file->output &&
              tk_output_write(file->output, 0, a->header.bytes, a->header.size, t->report);
    return ok ? file->output : NULL;
}

static bool end_array(tensor_job *t, const array *a, tk_output *output)
{
    return tk_output_finish(output, a->header.size + 4 * COLUMNS * a->count, t->report) &&
           tk_output_park(output, t->report);
}

static bool save_array(tensor_job *t, const array *a, const void *items)
{
    tk_output *output = start_array(t, a);
    return output &&
           tk_output_write(output, a->header.size, items, 4 * COLUMNS * a->count, t->report) &&
           end_array(t, a, output);
}

static bool save_floats(tensor_job *t, array_kind kind)
{
    uint64_t shape[] = {COLUMNS, t->basis.width};
    return save_array(t, &(array){kind, tk_npy_header_for("<f4", shape, 2), shape[1]}, t->floats);
}

/* Writes a few token ids, and the unfolded rows that they look up. */
static bool write_lookup(tensor_job *t)
{
    const tk_tensor *tensor = t->tensor;
    size_t band = tensor->layout ? tensor->layout->rows : 1;
    uint64_t last = tk_min(tensor->dims[1] - 1, INT32_MAX);
    int32_t ids[COLUMNS];
    for (size_t c = 0; c < COLUMNS; c++) {
        uint64_t row = c * last / (COLUMNS - 1);
        ids[c] = (int32_t)row;
        tk_matrix w;
        if (!tk_read_matrix(tensor, row - row % band, band, t->stored, &w, t->report) ||
            !tk_reference_lookup(&w, &t->basis, &(int32_t){(int32_t)(row % band)}, 1,
                                 t->floats + c * w.width, t->report))
            return false;
    }
    array a = {IDS, tk_npy_header_for("<i4", &(uint64_t){COLUMNS}, 1), 1};
    return save_array(t, &a, ids) && save_floats(t, ROWS);
}

/* Leaves what the stored weights are to be multiplied by in t->floats. */
static bool write_inputs(tensor_job *t)
{
    size_t width = t->basis.width;
    tk_seed_inputs(t->floats, COLUMNS * width);
    double *folded = tk_arena_alloc(&t->arena, width, sizeof *folded, t->report);
    if (!folded || !save_floats(t, INPUT))
        return false;
    for (float *x = t->floats; x < t->floats + COLUMNS * width; x += width) {
        tk_reference_fold(&t->basis, x, folded);
        for (size_t j = 0; j < width; j++)
            x[j] = (float)folded[j];
    }
    return !t->files[ROTATED].path || save_floats(t, ROTATED);
}

static bool write_outputs(tensor_job *t)
{
    const tk_tensor *tensor = t->tensor;
    uint64_t height = tensor->dims[1];
    uint64_t rows = t->job->options->quick ? tk_min(height, QUICK_ROWS) : tk_tensor_rows(tensor);
    uint64_t shape[] = {COLUMNS, rows > height ? rows / height : rows, height};
    array a = {OUTPUT, tk_npy_header_for("<f4", shape, rows > height ? 3 : 2), rows};
    tk_batch x = {t->floats, tensor->dims[0], COLUMNS, {1, 1}};
    tk_output *output = start_array(t, &a);
    bool ok = output != NULL;
    for (uint64_t row = 0; ok && row < rows; row += CHUNK_ROWS) {
        float y[COLUMNS * CHUNK_ROWS];
        tk_matrix w;
        ok =
            tk_read_matrix(tensor, row, tk_min(CHUNK_ROWS, rows - row), t->stored, &w, t->report) &&
            tk_reference_matmul(&w, NULL, &x, y, t->report) &&
            tk_work_advance(t->job->work, tk_type_size(w.type, w.rows * w.width), t->report);
        for (size_t c = 0; ok && c < COLUMNS; c++)
            ok = tk_output_write(output, a.header.size + (c * rows + row) * sizeof *y,
                                 y + c * w.rows, w.rows * sizeof *y, t->report);
    }
    return ok && end_array(t, &a, output);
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
static bool name_files(job *j, const tk_tensor *tensor, npy_file *files, tk_report *report)
{
    bool is_lookup = tk_name_is_lookup(tensor->name);
    bool multiplies = !is_lookup || (strcmp(tensor->name, TK_EMBEDDING) == 0 &&
                                     !tk_header_tensor(j->model->header, TK_OUTPUT_HEAD));
    const struct {
        const char *name;
        bool applies;
    } kinds[ARRAY_KINDS] = {
        [IDS] = {"ids", is_lookup},
        [ROWS] = {"rows", is_lookup},
        [INPUT] = {"input", multiplies},
        [ROTATED] = {"rotated", multiplies && tk_rotation_basis(j->rotation, tensor).block > 0},
        [OUTPUT] = {"output", multiplies},
    };
    const char *stem = make_stem(j, tensor->name, report);
    for (array_kind k = 0; stem && k < ARRAY_KINDS; k++) {
        if (!kinds[k].applies)
            continue;
        const char *path =
            tk_arena_format(&j->arena, report, "%s/%s.%s.npy", j->folder, stem, kinds[k].name);
        if (!path || !tk_output_check(path, 0, &j->options->output, report))
            return false;
        files[k] = (npy_file){path};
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
    tensor_job t = {j, tensor, tk_rotation_basis(j->rotation, tensor), j->files[item],
                    .report = report};
    size_t width = tensor->dims[0];
    bool ok = (t.floats = tk_arena_alloc(&t.arena, COLUMNS * width, sizeof(float), report)) &&
              (t.stored = tk_arena_alloc(&t.arena, CHUNK_ROWS, tk_type_size(tensor->type, width),
                                         report)) &&
              (!t.files[IDS].path || write_lookup(&t)) &&
              (!t.files[INPUT].path || (write_inputs(&t) && write_outputs(&t)));
    tk_arena_free(&t.arena);
    return ok;
}

/* All files get their names together, or none does. */
static bool commit(job *j, bool ok, tk_report *report)
{
    size_t tensors = j->model->header->tensor_count, count = 0;
    tk_output **outputs =
        ok ? tk_arena_alloc(&j->arena, tensors * ARRAY_KINDS, sizeof(tk_output *), report) : NULL;
    for (size_t i = 0; outputs && i < tensors * ARRAY_KINDS; i++)
        if (j->files[i / ARRAY_KINDS][i % ARRAY_KINDS].output)
            outputs[count++] = j->files[i / ARRAY_KINDS][i % ARRAY_KINDS].output;
    ok = outputs && tk_model_check_unchanged(j->model, report) &&
         tk_output_commit(outputs, count, report);
    for (size_t i = 0; i < tensors * ARRAY_KINDS; i++)
        tk_output_close(j->files[i / ARRAY_KINDS][i % ARRAY_KINDS].output);
    return ok;
}

static bool write_files(job *j, tk_report *report)
{
    const tk_tensor *tensors = j->model->header->tensors;
    size_t count = j->model->header->tensor_count;
    bool had_folder = tk_path_exists(j->folder);
    j->files = tk_arena_alloc(&j->arena, count, sizeof *j->files, report);
    if (!j->files || !tk_folder_make(j->folder, report))
        return false;
    bool ok = true;
    for (size_t i = 0; ok && i < count; i++)
        ok = !has_vectors(j, &tensors[i]) || name_files(j, &tensors[i], j->files[i], report);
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
