/* How far apart two tensors are.
 *
 * Every row meets a few columns of activations that lose nothing to rounding. Their outputs give
 * the tensor's error, but only a noisy guess at each row's: among a million rows some output is
 * nearly zero by chance. So a row that looks bad is measured again, as |a - b| / |b| in the plain
 * basis, which is what its error over |b| and over the size of an input comes to on average. Only
 * that can fail a row. */
#include "verify/numeric/pair.h"

#include "core/bytes.h"
#include "quant/codec/kernels.h"
#include "quant/matmul/products.h"
#include "quant/source.h"
#include "verify/numeric/probe.h"

#include <math.h>
#include <stdlib.h>

enum {
    /* A group for the tiled kernel, and one column left over. */
    FLOAT_COLUMNS = TK_DOT_COLUMNS + 1,
    COLUMNS = TK_GEMM_COLUMNS + 1,
    MOST_ROWS = 256, /* in a chunk */
    CHUNK_BYTES = 1 << 19,
    QUICK_CHUNKS = 4,
    QUICK_ROWS = 16,
    FEW = 64,        /* fewer rows or inputs than this are too few to average over */
    PIECE = 1 << 16, /* longer rows are not multiplied, and past TK_MAX_ROW are cut to this */
};

/* The square of the smallest normal fp16. A row of lesser weights is judged as if it had these:
 * most types flush it to zero, and no model depends on it. */
#define FAINT 0x1p-28

_Static_assert(FLOAT_COLUMNS <= COLUMNS, "outputs have room for COLUMNS");

typedef struct sums {
    double error, subject, reference; /* of squares */
    double worst;
    uint64_t worst_row, rows;
} sums;

typedef struct worker {
    tk_reader *readers[TK_SIDES];
    tk_buffer floats;
    sums sums;
    char apart[64]; /* from the next worker's cache lines */
} worker;

struct tk_error_meter {
    tk_compare_options options;
    tk_work *work;
    tk_activations *rounded[TK_SIDES], *unrounded;
    tk_buffer floats;
    worker workers[TK_MAX_THREADS];
};

typedef struct job {
    tk_error_meter *meter;
    tk_pair pair;
    const tk_activations *inputs[TK_SIDES];
    size_t width, columns, chunk_rows;
    uint64_t rows, chunks, visits;
    bool multiplies; /* or else measures every row */
} job;

typedef struct chunk {
    const uint8_t *blocks[TK_SIDES];
    uint64_t first_row;
    size_t rows, count;
    float *floats; /* room for three rows */
    sums sums;
} chunk;

tk_error_meter *tk_error_meter_new(const tk_compare_options *options, tk_work *work,
                                   tk_report *report)
{
    tk_error_meter *meter = tk_alloc(1, sizeof *meter, report);
    if (!meter)
        return NULL;
    meter->options = *options;
    meter->work = work;
    bool ok = (meter->unrounded = tk_activations_new(TK_PRECISION_FLOAT, report)) != NULL;
    for (size_t side = 0; ok && side < TK_SIDES; side++) {
        ok = (meter->rounded[side] = tk_activations_new(TK_PRECISION_FAST, report)) != NULL;
        for (unsigned i = 0; ok && i < tk_work_threads(work); i++)
            ok = (meter->workers[i].readers[side] = tk_reader_new(report)) != NULL;
    }
    if (ok)
        return meter;
    tk_error_meter_free(meter);
    return NULL;
}

void tk_error_meter_free(tk_error_meter *meter)
{
    if (!meter)
        return;
    for (worker *w = meter->workers; w < meter->workers + TK_MAX_THREADS; w++) {
        tk_reader_free(w->readers[TK_TESTED]);
        tk_reader_free(w->readers[TK_REFERENCE]);
        tk_buffer_free(&w->floats);
    }
    tk_activations_free(meter->rounded[TK_TESTED]);
    tk_activations_free(meter->rounded[TK_REFERENCE]);
    tk_activations_free(meter->unrounded);
    tk_buffer_free(&meter->floats);
    free(meter);
}

static double ratio(double error, double signal)
{
    double result = error == 0 ? 0 : sqrt(error / signal);
    return isnan(result) ? INFINITY : result;
}

static void note_row(sums *s, double error, uint64_t row)
{
    if (error > s->worst || (error == s->worst && row < s->worst_row)) {
        s->worst = error;
        s->worst_row = row;
    }
}

static void measure_row(const job *j, chunk *c, size_t row)
{
    const tk_codecs *codecs = tk_codecs_get();
    size_t first = row * j->width, count = tk_min(j->width, c->count - first);
    float *rows[TK_SIDES] = {c->floats, c->floats + j->width};
    for (size_t side = 0; side < TK_SIDES; side++) {
        tk_type type = j->pair.tensors[side]->type;
        tk_decode(type, c->blocks[side] + tk_type_size(type, first), count, rows[side]);
        tk_unfold_rows(&j->pair.bases[side], rows[side], 1, c->floats + 2 * j->width);
    }
    tk_loss loss = codecs->distance(rows[TK_REFERENCE], rows[TK_TESTED], count);
    note_row(&c->sums, ratio(loss.error, fmax(loss.signal, FAINT * (double)count)),
             (c->first_row + row) * j->width / j->pair.tensors[TK_TESTED]->dims[0]);
    if (j->multiplies)
        return;
    c->sums.error += loss.error;
    c->sums.reference += loss.signal;
    c->sums.subject += codecs->distance(rows[TK_TESTED], rows[TK_TESTED], count).signal;
}

static bool multiply_chunk(const job *j, chunk *c, tk_report *report)
{
    float y[TK_SIDES][COLUMNS][MOST_ROWS];
    for (size_t side = 0; side < TK_SIDES; side++) {
        tk_matrix w = {
            j->pair.tensors[side]->type, NULL, c->blocks[side], j->width, c->rows, {1, 1}};
        if (!tk_matmul_slice(&w, j->inputs[side], (float *)y[side], MOST_ROWS, report))
            return false;
    }

    double guesses[MOST_ROWS] = {0};
    size_t likeliest = 0;
    for (size_t r = 0; r < c->rows; r++) {
        double error = 0, signal = 0;
        for (size_t i = 0; i < j->columns; i++) {
            double a = y[TK_TESTED][i][r], b = y[TK_REFERENCE][i][r];
            error += (a - b) * (a - b);
            signal += b * b;
            c->sums.subject += a * a;
        }
        c->sums.error += error;
        c->sums.reference += signal;
        guesses[r] = ratio(error, signal);
        likeliest = guesses[r] > guesses[likeliest] ? r : likeliest;
    }

    /* Once one row has failed, only a far worse one is news. */
    double limit = tk_row_tolerance(j->pair.tolerance);
    measure_row(j, c, likeliest);
    for (size_t r = 0; r < c->rows; r++)
        if (guesses[r] > (c->sums.worst > limit ? 2 * c->sums.worst : limit / 2))
            measure_row(j, c, r);
    if (c->sums.worst == 0) /* two kernels added the same terms in different orders */
        c->sums.error = 0;
    return true;
}

static void add_sums(sums *to, const sums *more)
{
    to->error += more->error;
    to->subject += more->subject;
    to->reference += more->reference;
    to->rows += more->rows;
    note_row(to, more->worst, more->worst_row);
}

static bool visit(void *context, uint64_t item, unsigned index, tk_report *report)
{
    const job *j = context;
    worker *w = &j->meter->workers[index];
    const tk_tensor *subject = j->pair.tensors[TK_TESTED];
    uint64_t place = j->visits == j->chunks ? item : item * (j->chunks - 1) / (j->visits - 1);
    chunk c = {.first_row = place * j->chunk_rows};
    c.sums.rows = c.rows = tk_min(j->chunk_rows, j->rows - c.first_row);
    c.count = tk_min(c.rows * j->width, subject->count - c.first_row * j->width);
    c.floats = tk_buffer_scratch(&w->floats, 3 * j->width * sizeof(float), report);
    bool ok = c.floats != NULL;
    for (size_t side = 0; ok && side < TK_SIDES; side++)
        ok = (c.blocks[side] = tk_read_blocks(w->readers[side], j->pair.tensors[side],
                                              c.first_row * j->width, c.count, report)) != NULL;
    if (!ok || (j->multiplies && !multiply_chunk(j, &c, report)))
        return false;
    for (size_t r = 0; !j->multiplies && r < c.rows; r++)
        measure_row(j, &c, r);
    add_sums(&w->sums, &c.sums);
    return tk_work_advance(j->meter->work, tk_type_size(subject->type, c.count), report);
}

/* Each side gets the inputs in its own basis, as a runtime would give them. They are seeded in the
 * basis of a side that has integer kernels, since there 8 bits hold them exactly. In any other
 * basis they stay floats. */
static bool set_inputs(job *j, tk_report *report)
{
    const tk_basis *bases = j->pair.bases;
    tk_type types[TK_SIDES] = {j->pair.tensors[0]->type, j->pair.tensors[1]->type};
    size_t first = tk_matmul_rounds(types[TK_REFERENCE]) ? TK_REFERENCE : TK_TESTED;
    bool one_basis = tk_basis_equal(&bases[0], &bases[1]);
    j->columns = one_basis && tk_matmul_rounds(types[0]) && tk_matmul_rounds(types[1])
                     ? COLUMNS
                     : FLOAT_COLUMNS;

    size_t count = j->columns * j->width;
    float *x = tk_buffer_scratch(&j->meter->floats, (count + j->width) * sizeof *x, report);
    if (!x)
        return false;
    const tk_batch batch = {x, j->width, j->columns, {1, 1}};
    const tk_work alone = {.threads = 1};
    tk_activations *ours = j->meter->rounded[first];
    tk_activations *theirs = one_basis ? j->meter->rounded[!first] : j->meter->unrounded;
    j->inputs[first] = ours;
    j->inputs[!first] = theirs;
    tk_seed_inputs(x, count);
    if (!tk_activations_set(ours, types[first], &batch, &alone, report))
        return false;
    tk_unfold_rows(&bases[first], x, j->columns, x + count);
    tk_fold_rows(&bases[!first], x, j->columns, x + count);
    return tk_activations_set(theirs, types[!first], &batch, &alone, report);
}

static bool cut(job *j, tk_report *report)
{
    const tk_tensor *a = j->pair.tensors[TK_TESTED], *b = j->pair.tensors[TK_REFERENCE];
    tk_basis *bases = j->pair.bases;
    /* A rotation that both have changes no distance, and would only add its rounding. */
    if (tk_basis_equal(&bases[TK_TESTED], &bases[TK_REFERENCE]))
        bases[TK_TESTED].block = bases[TK_REFERENCE].block = 0;
    else if (!tk_require_short_rows(a, report))
        return false;

    j->width = a->dims[0] <= TK_MAX_ROW ? a->dims[0] : PIECE;
    j->rows = tk_divide_up(a->count, j->width);
    j->multiplies = j->width >= FEW && a->dims[0] <= PIECE && j->rows >= FEW;
    size_t row_size = tk_max(tk_type_size(a->type, j->width), tk_type_size(b->type, j->width));
    size_t rows = tk_min(CHUNK_BYTES / row_size, j->meter->options.quick ? QUICK_ROWS : MOST_ROWS);
    size_t unit = j->multiplies ? TK_GEMM_BANDS * TK_BAND : a->layout || b->layout ? TK_BAND : 1;
    j->chunk_rows = tk_max(rows / unit, 1) * unit;
    j->chunks = tk_divide_up(j->rows, j->chunk_rows);
    j->visits = j->meter->options.quick ? tk_min(j->chunks, QUICK_CHUNKS) : j->chunks;
    return true;
}

bool tk_measure_error(tk_error_meter *meter, const tk_pair *pair, tk_mismatch *result,
                      tk_report *report)
{
    job j = {meter, *pair};
    if (pair->tensors[TK_TESTED]->count > 0 &&
        (!cut(&j, report) || (j.multiplies && !set_inputs(&j, report)) ||
         !tk_parallel(meter->work, j.visits, visit, &j, report)))
        return false;

    sums all = {0};
    for (unsigned i = 0; i < tk_work_threads(meter->work); i++) {
        add_sums(&all, &meter->workers[i].sums);
        meter->workers[i].sums = (sums){0};
    }
    double norms = sqrt(all.subject) * sqrt(all.reference);
    double cosine = norms > 0 ? (all.subject + all.reference - all.error) / (2 * norms) : 0;
    *result = (tk_mismatch){
        .relative_error = ratio(all.error, all.reference > 0 ? all.reference : all.subject),
        .cosine = all.error == 0     ? 1
                  : isfinite(cosine) ? fmin(fmax(cosine, -1), 1)
                                     : 0,
        .worst_error = all.worst,
        .worst_row = all.worst_row,
        .rows = tk_min(all.rows, tk_tensor_rows(pair->tensors[TK_TESTED])),
    };
    return true;
}
