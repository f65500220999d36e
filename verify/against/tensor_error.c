/* How far apart two tensors are, for --against.
 *
 * Both matrices are multiplied by a few columns of seeded activations, which lose nothing when a
 * kernel rounds them. That is faster than decoding, and it rotates the inputs as a runtime would.
 * The outputs give the tensor's error, but only a noisy estimate of each row's: among a million
 * rows some output is nearly zero by chance. So a row that looks bad is decoded and measured again,
 * as |tested - reference| / |reference| in the plain basis, which is what the estimate comes to on
 * average. Only that second figure can fail a row.
 *
 * A tensor that is too small to average over, or whose rows are very long, is not multiplied: all
 * its rows are decoded and measured. */
#include "verify/against/pair.h"

#include "core/bytes.h"
#include "quant/codec/kernels.h"
#include "quant/matmul/products.h"
#include "verify/kernels/kernels.h"

#include <assert.h>
#include <math.h>
#include <stdlib.h>

enum {
    /* A group for the tiled kernel, and one column left over. */
    FLOAT_COLUMNS = TK_DOT_COLUMNS + 1,
    COLUMNS = TK_GEMM_COLUMNS + 1,
    MAX_CHUNK_ROWS = 256,
    CHUNK_BYTES = 1 << 19,
    QUICK_CHUNKS = 4,
    QUICK_CHUNK_ROWS = 16,
    MIN_SIDE = 64,       /* a matrix with fewer rows or inputs is not multiplied */
    MAX_WIDTH = 1 << 16, /* nor is a wider one; rows past TK_MAX_ROW are cut into slices of this */
};

/* The square of the smallest normal fp16. A row of smaller weights is judged as if it had these:
 * most types flush it to zero, and no model depends on it. */
#define MIN_MEAN_SQUARE 0x1p-28

_Static_assert(FLOAT_COLUMNS <= COLUMNS, "outputs have room for COLUMNS");

typedef struct products {
    tk_activations *inputs[TK_SIDES];
    size_t columns;
    double row_tolerance;
} products;

/* As tk_relative_error, but infinite in place of NaN, so that it compares as the worst. */
static double relative_error(double error, double signal)
{
    double result = tk_relative_error((tk_loss){error, signal});
    return isnan(result) ? INFINITY : result;
}

/* Decodes a row of the chunk, and keeps it if it is the worst. */
static tk_loss measure_row(tk_pair_chunk *chunk, size_t row)
{
    size_t at = row * chunk->pass->width, count = tk_pair_decode(chunk, at);
    tk_loss loss =
        tk_codecs_get()->distance(chunk->floats[TK_REFERENCE], chunk->floats[TK_TESTED], count);
    tk_difference_add_row(
        &chunk->sums, (chunk->first + at) / chunk->pass->tensors[TK_TESTED]->dims[0],
        relative_error(loss.error, fmax(loss.signal, MIN_MEAN_SQUARE * (double)count)));
    return loss;
}

static bool measure_chunk(void *context, tk_pair_chunk *chunk, tk_report *report)
{
    (void)context, (void)report;
    const float *tested = chunk->floats[TK_TESTED];
    size_t width = chunk->pass->width;
    for (size_t at = 0; at < chunk->count; at += width) {
        tk_loss loss = measure_row(chunk, at / width);
        tk_loss_add(&chunk->sums.loss, loss);
        chunk->sums.tested_signal +=
            tk_codecs_get()->distance(tested, tested, tk_min(width, chunk->count - at)).signal;
    }
    return true;
}

static bool multiply_chunk(void *context, tk_pair_chunk *chunk, tk_report *report)
{
    const products *p = context;
    const tk_pair_pass *pass = chunk->pass;
    size_t rows = chunk->count / pass->width;
    float y[TK_SIDES][COLUMNS][MAX_CHUNK_ROWS];
    for (size_t side = 0; side < TK_SIDES; side++) {
        tk_matrix w = {
            pass->tensors[side]->type, NULL, chunk->blocks[side], pass->width, rows, {1, 1}};
        if (!tk_matmul_slice(&w, p->inputs[side], (float *)y[side], MAX_CHUNK_ROWS, report))
            return false;
    }

    tk_difference *sums = &chunk->sums;
    double estimates[MAX_CHUNK_ROWS] = {0};
    size_t likeliest = 0;
    for (size_t r = 0; r < rows; r++) {
        double error = 0, signal = 0;
        for (size_t i = 0; i < p->columns; i++) {
            double tested = y[TK_TESTED][i][r], reference = y[TK_REFERENCE][i][r];
            error += (tested - reference) * (tested - reference);
            signal += reference * reference;
            sums->tested_signal += tested * tested;
        }
        sums->loss.error += error;
        sums->loss.signal += signal;
        estimates[r] = relative_error(error, signal);
        likeliest = estimates[r] > estimates[likeliest] ? r : likeliest;
    }

    /* Once one row has failed, only a row that looks far worse is worth decoding. */
    measure_row(chunk, likeliest);
    for (size_t r = 0; r < rows; r++) {
        bool has_failed = sums->worst_error > p->row_tolerance;
        if (estimates[r] > (has_failed ? 2 * sums->worst_error : p->row_tolerance / 2))
            measure_row(chunk, r);
    }
    if (sums->worst_error == 0) /* two kernels added the same terms in different orders */
        sums->loss.error = 0;
    return true;
}

/* Each side gets the inputs in its own basis, as a runtime would give them. They are seeded in the
 * basis of a side that has integer kernels, since there 8 bits hold them exactly. In any other
 * basis they stay floats. The caller frees p->inputs, after a failure too. */
static bool set_inputs(products *p, const tk_pair_pass *pass, tk_report *report)
{
    const tk_basis *bases = pass->bases;
    size_t seeded =
        tk_matmul_quantizes(pass->tensors[TK_REFERENCE]->type) ? TK_REFERENCE : TK_TESTED;
    size_t other = !seeded;
    tk_type seeded_type = pass->tensors[seeded]->type, other_type = pass->tensors[other]->type;
    bool one_basis = tk_basis_equal(&bases[seeded], &bases[other]);
    p->columns = one_basis && tk_matmul_quantizes(seeded_type) && tk_matmul_quantizes(other_type)
                     ? COLUMNS
                     : FLOAT_COLUMNS;
    p->inputs[seeded] = tk_activations_new(TK_PRECISION_FAST, report);
    p->inputs[other] =
        tk_activations_new(one_basis ? TK_PRECISION_FAST : TK_PRECISION_FLOAT, report);

    size_t count = p->columns * pass->width;
    float *x = p->inputs[seeded] && p->inputs[other]
                   ? tk_alloc(count + pass->width, sizeof *x, report)
                   : NULL;
    if (!x)
        return false;
    const tk_batch batch = {x, pass->width, p->columns, {1, 1}};
    const tk_work alone = {.threads = 1};
    tk_seed_inputs(x, count);
    bool ok = tk_activations_set(p->inputs[seeded], seeded_type, &batch, &alone, report);
    tk_unfold_rows(&bases[seeded], x, p->columns, x + count);
    tk_fold_rows(&bases[other], x, p->columns, x + count);
    ok = ok && tk_activations_set(p->inputs[other], other_type, &batch, &alone, report);
    free(x);
    return ok;
}

/* Chooses the chunks, and whether they are multiplied. */
static tk_pair_pass plan_pass(const tk_pair *pair, bool quick)
{
    const tk_tensor *a = pair->tensors[TK_TESTED], *b = pair->tensors[TK_REFERENCE];
    tk_pair_pass pass = {.tensors = {[TK_TESTED] = a, [TK_REFERENCE] = b},
                         .width = a->dims[0] <= TK_MAX_ROW ? a->dims[0] : MAX_WIDTH,
                         .samples = quick ? QUICK_CHUNKS : 0,
                         .counts_as_work = true};
    /* A rotation that both have changes no distance, and would only add its rounding. */
    if (!tk_basis_equal(&pair->bases[TK_TESTED], &pair->bases[TK_REFERENCE]))
        memcpy(pass.bases, pair->bases, sizeof pass.bases);

    bool multiplies =
        a->dims[0] >= MIN_SIDE && a->dims[0] <= MAX_WIDTH && tk_tensor_rows(a) >= MIN_SIDE;
    size_t row_size = tk_max(tk_type_size(a->type, pass.width), tk_type_size(b->type, pass.width));
    size_t rows = tk_min(CHUNK_BYTES / row_size, quick ? QUICK_CHUNK_ROWS : MAX_CHUNK_ROWS);
    size_t unit = multiplies ? TK_GEMM_BANDS * TK_BAND : a->layout || b->layout ? TK_BAND : 1;
    pass.chunk_rows = tk_max(rows / unit, 1) * unit;
    pass.visit = multiplies ? multiply_chunk : measure_chunk;
    return pass;
}

bool tk_measure_error(tk_pair_sweep *sweep, const tk_pair *pair, bool quick, tk_mismatch *result,
                      tk_report *report)
{
    const tk_tensor *tested = pair->tensors[TK_TESTED];
    assert(tk_tensor_same_shape(tested, pair->tensors[TK_REFERENCE]));
    if (tested->count == 0) {
        *result = (tk_mismatch){.cosine = 1};
        return true;
    }
    if (!tk_basis_equal(&pair->bases[TK_TESTED], &pair->bases[TK_REFERENCE]) &&
        !tk_require_short_rows(tested, report))
        return false;

    products p = {.row_tolerance = tk_row_tolerance(pair->tolerance)};
    tk_pair_pass pass = plan_pass(pair, quick);
    pass.context = &p;
    tk_difference sums;
    bool ok = (pass.visit != multiply_chunk || set_inputs(&p, &pass, report)) &&
              tk_sweep_pair(sweep, &pass, &sums, report);
    tk_activations_free(p.inputs[TK_TESTED]);
    tk_activations_free(p.inputs[TK_REFERENCE]);
    if (!ok)
        return false;
    double signal = sums.loss.signal > 0 ? sums.loss.signal : sums.tested_signal;
    *result = (tk_mismatch){
        .relative_error = relative_error(sums.loss.error, signal),
        .cosine = tk_difference_cosine(&sums),
        .worst_error = sums.worst_error,
        .worst_row = sums.worst_row,
        .rows = tk_min(tk_divide_up(sums.compared, pass.width), tk_tensor_rows(tested)),
    };
    return true;
}
