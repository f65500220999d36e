/* PiSSA and OLoRA start an adapter from a part of each matrix W, and take that part out of W. The
 * files do not hold it, so it is computed again, as PEFT does on loading. It is QQᵀW for
 * orthonormal columns Q: the first left singular vectors, or a basis of the first columns of W.
 * OLoRA takes out its scale times that. The halves go to a scratch file, so that memory does not
 * grow with the model. */
#include "formats/checkpoint/adapter/reader.h"

#include "core/bytes.h"
#include "core/compute/algebra.h"
#include "hadamard/rotation.h"
#include "quant/source.h"

#include <math.h>
#include <stdlib.h>

enum { MOST_THREADS = 8 }; /* each holds a whole matrix */

/* One plane of a tensor. */
typedef struct job {
    const tk_tensor *tensor;
    uint64_t plane, rank;
    tk_order columns;
    float factor;
    tk_region a, b;
} job;

static bool add_half(const tk_adapter_reading *r, const char *ending, tk_extent extent,
                     tk_region *region)
{
    tk_checkpoint *c = r->c;
    tk_label name = tk_adapter_name(r, ending);
    tk_assembly a = {tk_matrices_new(c, 1), 1};
    uint64_t size = extent.planes * extent.rows * extent.width * sizeof(float);
    region->type = TK_F32;
    if (!a.matrices ||
        !(region->file = tk_file_claim_scratch(c->folder, size, &region->position, c->report)))
        return false;
    *a.matrices = tk_matrix_of_floats(region, extent);
    return tk_checkpoint_assemble(
        c, &(tk_tensor){name.text, 3, {extent.width, extent.rows, extent.planes}}, &a);
}

/* The matrix must be the one that was trained on. Quantizing changes its singular vectors, and a
 * joint matrix of the checkpoint is two tensors here. */
static bool check_rebuildable(const tk_adapter_reading *r, uint64_t rank)
{
    const tk_tensor *t = r->tensor;
    tk_rotation *rotation = tk_rotation_read(r->base, r->c->report);
    if (!rotation)
        return false;
    bool is_original = tk_type_is_float(t->type) && !tk_rotation_lists(rotation, t->name) &&
                       !(r->is_tied_head && rotation->embedding);
    tk_rotation_free(rotation);
    if (is_original && !r->part.joint_rows && !r->is_tied_head &&
        rank <= tk_min(t->dims[0], t->dims[1]) && r->slot.place.shape.dims[1] == t->dims[1])
        return true;
    return TK_FAIL(r->c->report, "adapter.moved_base", tk_at_tensor(t->name),
                   "%s was trained with %s, which took a part out of %s. %s", r->c->path,
                   r->origin == TK_PISSA ? "PiSSA" : "OLoRA", t->name,
                   is_original ? "ternkit cannot rebuild it for this module. Merge it with PEFT, "
                                 "and convert the result."
                               : "That can be rebuilt only from the plain floats that it was "
                                 "trained on. Name their checkpoint as the base.");
}

/* A tensor that the adapter saved whole has had the part taken out already. */
bool tk_add_origin(tk_adapter_reading *r, uint64_t rank, double scale)
{
    if (tk_header_tensor(r->c->header, tk_adapter_name(r, TK_LORA_WHOLE).text))
        return true;
    const uint64_t *dims = r->tensor->dims;
    job j = {r->tensor, 0, rank, r->part.columns, r->origin == TK_OLORA ? (float)scale : 1};
    bool ok = tk_allow_for_merging(r, r->part.module.text, "moved its base") &&
              check_rebuildable(r, rank) &&
              add_half(r, TK_LORA_ORIGIN_A, (tk_extent){dims[2], rank, dims[0]}, &j.a) &&
              add_half(r, TK_LORA_ORIGIN_B, (tk_extent){dims[2], dims[1], rank}, &j.b);
    for (; ok && j.plane < dims[2]; j.plane++)
        ok = tk_buffer_append(&r->origins, &j, sizeof j, r->c->report);
    return ok;
}

static double dot(const float *a, const float *b, size_t count)
{
    double sum = 0;
    for (size_t i = 0; i < count; i++)
        sum += (double)a[i] * b[i];
    return sum;
}

/* Gram-Schmidt, with a second pass for accuracy. Returns false if the rows are not independent. */
static bool make_orthonormal(tk_dense q)
{
    for (size_t k = 0; k < q.rows; k++) {
        float *row = q.at + k * q.stride;
        double before = dot(row, row, q.columns);
        for (size_t other = 0; other < 2 * k; other++) {
            const float *done = q.at + other % k * q.stride;
            float share = (float)dot(row, done, q.columns);
            for (size_t i = 0; i < q.columns; i++)
                row[i] -= share * done[i];
        }
        double after = dot(row, row, q.columns);
        if (!(after > 1e-10 * before))
            return false;
        for (size_t i = 0; i < q.columns; i++)
            row[i] = (float)(row[i] / sqrt(after));
    }
    return true;
}

/* Copies to the rows of `q` the columns of W that come first in the checkpoint's order. */
static void take_first_columns(const job *j, tk_dense w, tk_dense q)
{
    for (size_t x = 0; x < w.columns; x++) {
        uint64_t place = tk_order_at(&j->columns, x).place;
        for (size_t y = 0; place < q.rows && y < w.rows; y++)
            q.at[place * q.stride + y] = w.at[y * w.stride + x];
    }
}

/* From the smaller of WWᵀ and WᵀW. The second has the right singular vectors, which W maps to the
 * left ones. `spare` has the size of A. */
static bool take_singular_vectors(tk_dense w, tk_dense q, tk_dense spare, tk_report *report)
{
    bool is_tall = w.rows > w.columns;
    size_t size = tk_min(w.rows, w.columns);
    tk_dense gram = tk_dense_of(tk_alloc(size * size, sizeof(float), report), size, size);
    if (!gram.at)
        return false;
    tk_multiply_dense(gram, 0, 1, is_tall ? tk_transposed(w) : w, is_tall ? w : tk_transposed(w));
    bool ok = tk_top_eigenvectors(gram, is_tall ? spare : q, report);
    if (ok && is_tall)
        tk_multiply_dense(q, 0, 1, spare, tk_transposed(w));
    free(gram.at);
    return ok;
}

static bool save(const job *j, const tk_region *region, const float *values, size_t count,
                 tk_report *report)
{
    size_t size = count * sizeof *values;
    return tk_file_write_scratch(region->file, region->position + j->plane * size, values, size,
                                 report);
}

/* Computes and saves the halves: A is QᵀW times the job's factor, and B is Q. `q` gets Qᵀ, and `w`
 * is overwritten by B. */
static bool split(const tk_adapter_reading *r, const job *j, tk_dense w, tk_dense q, tk_dense a,
                  tk_report *report)
{
    bool is_finite = dot(w.at, w.at, w.rows * w.columns) < 1e30;
    if (r->origin == TK_OLORA)
        take_first_columns(j, w, q);
    else if (is_finite && !take_singular_vectors(w, q, a, report))
        return false;
    if (!is_finite || !make_orthonormal(q))
        return TK_FAIL(
            report, "adapter.moved_base", tk_at_tensor(j->tensor->name),
            "%s has NaN, or too few independent columns, so the part that %s started from cannot "
            "be rebuilt. Name the checkpoint that it was trained on as the base.",
            j->tensor->name, r->c->path);
    tk_multiply_dense(a, 0, j->factor, q, w);
    for (size_t i = 0; i < w.rows * q.rows; i++)
        w.at[i] = q.at[i % q.rows * q.stride + i / q.rows];
    return save(j, &j->a, a.at, a.rows * a.columns, report) &&
           save(j, &j->b, w.at, w.rows * q.rows, report);
}

static bool compute(void *context, uint64_t item, unsigned worker, tk_report *report)
{
    (void)worker;
    const tk_adapter_reading *r = context;
    const job *j = (const job *)r->origins.data + item;
    size_t width = j->tensor->dims[0], rows = j->tensor->dims[1], count = width * rows;
    tk_reader *reader = tk_reader_new(report);
    float *room = reader ? tk_alloc(count + j->rank * (rows + width), sizeof *room, report) : NULL;
    bool ok = room && tk_read_floats(reader, j->tensor, j->plane * count, count, room, report) &&
              split(r, j, tk_dense_of(room, rows, width), tk_dense_of(room + count, j->rank, rows),
                    tk_dense_of(room + count + j->rank * rows, j->rank, width), report) &&
              tk_work_advance(r->work, j->tensor->size / j->tensor->dims[2], report);
    free(room);
    tk_reader_free(reader);
    return ok;
}

bool tk_compute_origins(const tk_adapter_reading *r)
{
    const job *jobs = r->origins.data;
    size_t count = r->origins.size / sizeof *jobs;
    uint64_t total = 0;
    if (count == 0)
        return true;
    for (size_t i = 0; i < count; i++)
        total += jobs[i].tensor->size / jobs[i].tensor->dims[2];
    tk_work_begin(r->work, "rebuilding the base", total);
    return tk_algebra_load(r->c->report) &&
           tk_parallel(&(tk_work){(unsigned)tk_min(tk_work_threads(r->work), MOST_THREADS)}, count,
                       compute, (void *)r, r->c->report);
}
