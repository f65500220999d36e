/* Checks the fast matmul kernels and the Hadamard transform against their plain definitions, on a
 * few rows of each of a model's matrices. A mismatch is a fault of ternkit or of the machine. */
#include "verify/kernels/kernels.h"

#include "core/bytes.h"
#include "core/compute/cpu.h"
#include "hadamard/rotation.h"
#include "quant/codec/kernels.h"
#include "quant/source.h"

#include <math.h>
#include <stdlib.h>

enum {
    ROWS = 16,   /* a tile of GEMM, and whole bands of every layout */
    COLUMNS = 5, /* a group for GEMM, and one left for GEMV */
    MAX_BASES = 16,
};

/* In units of |row| × |input|. The inputs lose nothing when they are rounded to 8 bits, so the only
 * error left is that of single precision. */
#define TOLERANCE 1e-5

typedef struct sample {
    const tk_tensor *tensor;
    tk_matrix w;
    tk_batch x;
    float fast[COLUMNS * ROWS], reference[COLUMNS * ROWS];
    double norms[2][ROWS]; /* by plane */
    tk_arena arena;
} sample;

/* The expert that each column goes to, where the sample has rows of two. */
static const int32_t expert_ids[COLUMNS] = {1, 1, 0, 1, 1};

static double norm(const float *values, size_t count)
{
    return sqrt(tk_codecs_get()->distance(values, values, count).signal);
}

/* Takes rows from the middle of the first plane, and of the last if there are several. */
static bool load(sample *s, tk_reader *reader, tk_report *report)
{
    const tk_tensor *tensor = s->tensor;
    size_t width = tensor->dims[0], rows = tk_min(tensor->dims[1], ROWS);
    size_t size = rows * tk_type_size(tensor->type, width);
    uint64_t last_plane = tk_tensor_rows(tensor) - tensor->dims[1], planes = last_plane ? 2 : 1;
    uint8_t *data = tk_arena_alloc(&s->arena, planes, size, report);
    float *floats = data ? tk_arena_alloc(&s->arena, COLUMNS * width, sizeof(float), report) : NULL;
    if (!floats)
        return false;
    for (size_t plane = 0; plane < planes; plane++) {
        uint64_t first = plane * last_plane + (tensor->dims[1] - rows) / 2 / ROWS * ROWS;
        const uint8_t *plain = tk_read_blocks(reader, tensor, first * width, rows * width, report);
        if (!plain || !tk_read_matrix(tensor, first, rows, data + plane * size, &s->w, report))
            return false;
        for (size_t r = 0; r < rows; r++) {
            tk_decode(tensor->type, plain + r * (size / rows), width, floats);
            s->norms[plane][r] = norm(floats, width);
        }
    }
    s->w.data = data;
    s->w.planes[0] = planes;
    tk_seed_inputs(floats, COLUMNS * width);
    s->x = planes > 1 ? (tk_batch){floats, width, 1, {COLUMNS, 1}}
                      : (tk_batch){floats, width, COLUMNS, {1, 1}};
    return true;
}

static bool multiply(sample *s, tk_activations *x, tk_report *report)
{
    const tk_work alone = {.threads = 1};
    if (!tk_activations_set(x, s->w.type, &s->x, &alone, report))
        return false;
    if (s->w.planes[0] > 1)
        return tk_matmul_experts(&s->w, x, expert_ids, 1, s->fast, &alone, report) &&
               tk_reference_experts(&s->w, NULL, &s->x, expert_ids, 1, s->reference, report);
    return tk_matmul_slice(&s->w, x, s->fast, s->w.rows, report) &&
           tk_reference_matmul(&s->w, NULL, &s->x, s->reference, report);
}

/* Rows at the ends of a float's range are left out: that is a fault of the file, if any. */
static bool outputs_agree(const sample *s)
{
    for (size_t c = 0, at = 0; c < COLUMNS; c++) {
        double input = norm(s->x.values + c * s->x.width, s->x.width);
        for (size_t r = 0; r < s->w.rows; r++, at++) {
            double unit = input * s->norms[s->w.planes[0] > 1 ? expert_ids[c] : 0][r];
            bool in_range = unit == 0 || (unit > 1e-30 && unit < 1e30);
            if (in_range && !(fabs((double)s->fast[at] - s->reference[at]) <= TOLERANCE * unit))
                return false;
        }
    }
    return true;
}

typedef struct job {
    const tk_tensor *tensors;
    tk_case *cases;
    tk_work *work;
} job;

static bool check_matrix(void *context, uint64_t item, unsigned worker, tk_report *report)
{
    (void)worker;
    const job *j = context;
    sample s = {&j->tensors[item]};
    j->cases[item] = TK_CASE_UNSUPPORTED;
    if (!tk_tensor_is_matrix(s.tensor) || !tk_reference_takes(s.tensor))
        return true;
    tk_reader *reader = tk_reader_new(report);
    tk_activations *x = reader ? tk_activations_new(TK_PRECISION_FAST, report) : NULL;
    bool ok = x && load(&s, reader, report) && multiply(&s, x, report);
    j->cases[item] = ok && outputs_agree(&s) ? TK_CASE_PASSED : TK_CASE_FAILED;
    tk_activations_free(x);
    tk_reader_free(reader);
    tk_arena_free(&s.arena);
    return ok && tk_work_advance(j->work, 0, report);
}

static void record(tk_kernel_table *table, const char *name, tk_case result,
                   const tk_tensor *tensor, tk_report *report)
{
    size_t i = 0;
    while (i < table->count && strcmp(table->tallies[i].name, name) != 0)
        i++;
    if (i == table->count)
        table->tallies[table->count++].name = name;
    table->tallies[i].cases[result]++;
    if (result == TK_CASE_FAILED)
        tk_error(report, "kernel.mismatch", tk_at_tensor(tensor->name),
                 "The %s kernel for %s disagrees with the reference on %s. This is a fault of "
                 "ternkit or of the machine, not of the file. Set TERNKIT_CPU=scalar, and report "
                 "this with the name of the CPU.",
                 tk_cpu_name(tk_cpu_level()), name, tensor->name);
}

static bool check_matrices(const tk_header *header, tk_kernel_table *table, tk_work *work,
                           tk_report *report)
{
    job j = {header->tensors, tk_alloc(header->tensor_count, sizeof(tk_case), report), work};
    bool ok = j.cases && tk_parallel(work, header->tensor_count, check_matrix, &j, report);
    for (size_t i = 0; ok && i < header->tensor_count; i++) {
        const tk_tensor *tensor = &header->tensors[i];
        if (tk_tensor_is_matrix(tensor))
            record(table, tensor->layout ? tensor->layout->name : tk_type_name(tensor->type),
                   j.cases[i], tensor, report);
    }
    free(j.cases);
    return ok;
}

/* Folding must match the definition, and unfolding must then give the input back. */
static bool check_basis(const tk_basis *basis, tk_case *result, tk_report *report)
{
    size_t width = basis->width;
    double *expected = tk_alloc(width, sizeof(double) + 3 * sizeof(float), report);
    if (!expected)
        return false;
    float *input = (float *)(expected + width), *row = input + width, *scratch = row + width;
    tk_seed_inputs(input, width);
    tk_seed_inputs(row, width);
    tk_reference_fold(basis, input, expected);

    double error = 0;
    tk_fold_rows(basis, row, 1, scratch);
    for (size_t j = 0; j < width; j++)
        error += (row[j] - expected[j]) * (row[j] - expected[j]);
    tk_unfold_rows(basis, row, 1, scratch);
    for (size_t j = 0; j < width; j++)
        error += (double)(row[j] - input[j]) * (row[j] - input[j]);
    *result = sqrt(error) <= TOLERANCE * norm(input, width) ? TK_CASE_PASSED : TK_CASE_FAILED;
    free(expected);
    return true;
}

static bool check_bases(const tk_header *header, const tk_rotation *rotation,
                        tk_kernel_table *table, tk_report *report)
{
    tk_basis seen[MAX_BASES];
    size_t count = 0;
    for (size_t i = 0; i < header->tensor_count; i++) {
        tk_basis basis = tk_rotation_basis(rotation, &header->tensors[i]);
        bool is_new = basis.block > 0 && basis.width > 0;
        for (size_t k = 0; k < count; k++)
            is_new &= seen[k].width != basis.width || seen[k].repeats != basis.repeats;
        tk_case result = TK_CASE_UNSUPPORTED;
        if (is_new && count < MAX_BASES) {
            seen[count++] = basis;
            if (tk_reference_rotates(&basis) && !check_basis(&basis, &result, report))
                return false;
        }
        if (is_new)
            record(table, "rotation", result, &header->tensors[i], report);
    }
    return true;
}

bool tk_check_kernels(const tk_model *model, tk_kernel_table *table, tk_work *work,
                      tk_report *report)
{
    *table = (tk_kernel_table){0};
    tk_work_begin(work, "checking kernels", 0);
    if (!check_matrices(model->header, table, work, report))
        return false;
    /* Faults in the rotation's keys are for tk_check_model to tell. */
    tk_rotation *rotation = tk_rotation_read(model->header, tk_report_quiet(report));
    bool ok = rotation ? check_bases(model->header, rotation, table, report)
                       : !tk_report_blames_environment(report);
    tk_rotation_free(rotation);
    return ok;
}
