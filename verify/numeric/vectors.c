/* Test vectors for porters: seeded inputs and the reference kernels' outputs, as NumPy files. */
#include "verify/numeric/numeric.h"

#include "core/bytes.h"
#include "core/system.h"
#include "gguf/names.h"
#include "hadamard/rotation.h"
#include "verify/numeric/probe.h"

#include <inttypes.h>

enum { COLUMNS = 4, CHUNK_ROWS = 16, QUICK_ROWS = 64, HEADER_BYTES = 128 };

typedef struct job {
    const tk_header *header;
    const tk_rotation *rotation;
    const char *folder;
    const tk_vector_options *options;
    tk_work *work;
} job;

typedef struct subject {
    const job *job;
    const tk_tensor *tensor;
    tk_basis basis;
    const char *stem; /* of its files' paths */
    float *floats;    /* COLUMNS rows */
    void *stored;     /* CHUNK_ROWS rows */
    tk_arena arena;
    tk_report *report;
} subject;

/* A name may hold any bytes, so all that could lead elsewhere are spelt as in a URL. */
static const char *make_stem(subject *s)
{
    static const char safe[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-.";
    static const char digits[] = "0123456789ABCDEF";
    const char *name = s->tensor->name;
    char *spelt = tk_arena_alloc(&s->arena, strlen(name) + 1, 3, s->report), *end = spelt;
    for (const char *c = name; spelt && *c; c++) {
        if (strchr(safe, *c) && (c > name || *c != '.')) {
            *end++ = *c;
            continue;
        }
        *end++ = '%';
        *end++ = digits[(uint8_t)*c >> 4];
        *end++ = digits[(uint8_t)*c & 15];
    }
    return spelt ? tk_arena_format(&s->arena, s->report, "%s/%s", s->job->folder, spelt) : NULL;
}

/* An array of COLUMNS × `count` items of four bytes. */
typedef struct array {
    const char *role, *type;
    tk_label dims; /* after the first */
    uint64_t count;
} array;

static tk_output *start_array(subject *s, const array *a)
{
    static const char magic[] = {'\x93', 'N', 'U', 'M', 'P', 'Y', 1, 0, HEADER_BYTES - 10, 0};
    tk_label fields = tk_label_format("{'descr': '%s', 'fortran_order': False, 'shape': (%d, %s)}",
                                      a->type, COLUMNS, a->dims.text);
    tk_label padded = tk_label_format("%-*s\n", HEADER_BYTES - (int)sizeof magic - 1, fields.text);
    const char *path = tk_arena_format(&s->arena, s->report, "%s.%s.npy", s->stem, a->role);
    tk_output *output =
        path ? tk_output_create(path, 0, &s->job->options->output, s->report) : NULL;
    if (output && tk_output_write(output, 0, magic, sizeof magic, s->report) &&
        tk_output_write(output, sizeof magic, padded.text, strlen(padded.text), s->report))
        return output;
    tk_output_close(output);
    return NULL;
}

static bool end_array(subject *s, const array *a, tk_output *output, bool ok)
{
    ok = ok && tk_output_finish(output, HEADER_BYTES + 4 * COLUMNS * a->count, s->report) &&
         tk_output_commit(&output, 1, s->report);
    tk_output_close(output);
    return ok;
}

static bool save_array(subject *s, const array *a, const void *items)
{
    tk_output *output = start_array(s, a);
    return end_array(
        s, a, output,
        output && tk_output_write(output, HEADER_BYTES, items, 4 * COLUMNS * a->count, s->report));
}

static bool save_floats(subject *s, const char *role)
{
    size_t width = s->basis.width;
    return save_array(s, &(array){role, "<f4", tk_label_format("%zu", width), width}, s->floats);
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
    return save_array(s, &(array){"ids", "<i4", {""}, 1}, ids) && save_floats(s, "rows");
}

/* Leaves what the stored weights are to be multiplied by in s->floats. */
static bool write_inputs(subject *s)
{
    size_t width = s->basis.width;
    tk_seed_inputs(s->floats, COLUMNS * width);
    double *folded = tk_arena_alloc(&s->arena, width, sizeof *folded, s->report);
    if (!folded || !save_floats(s, "input"))
        return false;
    for (float *x = s->floats; x < s->floats + COLUMNS * width; x += width) {
        tk_reference_fold(&s->basis, x, folded);
        for (size_t j = 0; j < width; j++)
            x[j] = (float)folded[j];
    }
    return s->basis.block == 0 || save_floats(s, "rotated");
}

static bool write_outputs(subject *s)
{
    const tk_tensor *tensor = s->tensor;
    uint64_t height = tensor->dims[1];
    uint64_t rows = s->job->options->quick ? tk_min(height, QUICK_ROWS) : tk_tensor_rows(tensor);
    array a = {"output", "<f4", tk_label_format("%" PRIu64, rows), rows};
    if (rows > height)
        a.dims = tk_label_format("%" PRIu64 ", %" PRIu64, rows / height, height);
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
            ok = tk_output_write(output, HEADER_BYTES + (c * rows + row) * sizeof *y,
                                 y + c * w.rows, w.rows * sizeof *y, s->report);
    }
    return end_array(s, &a, output, ok);
}

static bool has_vectors(const job *j, const tk_tensor *tensor)
{
    tk_basis basis = tk_rotation_basis(j->rotation, tensor);
    return tk_tensor_is_matrix(tensor) && tk_reference_takes(tensor) &&
           tk_reference_rotates(&basis);
}

static bool write_tensor(void *context, uint64_t item, unsigned worker, tk_report *report)
{
    (void)worker;
    const job *j = context;
    const tk_tensor *tensor = &j->header->tensors[item];
    if (!has_vectors(j, tensor))
        return true;
    subject s = {j, tensor, tk_rotation_basis(j->rotation, tensor), .report = report};
    size_t width = tensor->dims[0];
    bool is_lookup = tk_name_is_lookup(tensor->name);
    bool is_head =
        strcmp(tensor->name, TK_EMBEDDING) == 0 && !tk_header_tensor(j->header, TK_OUTPUT_HEAD);
    bool ok = (s.stem = make_stem(&s)) &&
              (s.floats = tk_arena_alloc(&s.arena, COLUMNS * width, sizeof(float), report)) &&
              (s.stored = tk_arena_alloc(&s.arena, CHUNK_ROWS, tk_type_size(tensor->type, width),
                                         report)) &&
              (!is_lookup || write_lookup(&s)) &&
              ((is_lookup && !is_head) || (write_inputs(&s) && write_outputs(&s)));
    tk_arena_free(&s.arena);
    return ok;
}

bool tk_write_vectors(const tk_model *model, const char *folder, const tk_vector_options *options,
                      size_t *count, tk_work *work, tk_report *report)
{
    tk_rotation *rotation = tk_rotation_read(model->header, tk_report_quiet(report));
    if (!rotation && !tk_report_blames_environment(report))
        tk_error(
            report, "vectors.rotation", tk_nowhere(),
            "The rotation's keys have errors, so test vectors would mislead. Mend them first.");

    job j = {model->header, rotation, folder, options, work};
    tk_work_begin(work, "writing vectors", options->quick ? 0 : tk_model_size(model));
    bool ok = rotation && tk_folder_make(folder, report) &&
              tk_parallel(work, j.header->tensor_count, write_tensor, &j, report);
    *count = 0;
    for (size_t i = 0; ok && i < j.header->tensor_count; i++) {
        const tk_tensor *tensor = &j.header->tensors[i];
        if (has_vectors(&j, tensor))
            ++*count;
        else if (tk_tensor_is_matrix(tensor))
            tk_note(report, "vectors.skipped", tk_at_tensor(tensor->name),
                    "%s has no test vectors, since no reference kernel takes %s of the shape %s.",
                    tensor->name, tk_tensor_type_label(tensor).text, tk_shape_label(tensor).text);
    }
    tk_rotation_free(rotation);
    return ok;
}
