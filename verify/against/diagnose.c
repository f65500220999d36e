/* Why two tensors differ.
 *
 * Each candidate cause is undone on a sample of rows, and is named only if the sample then matches.
 * The simplest are tried first: an offset or a factor, weights in another order (rearranged.c), and
 * another rotation than the one declared. Failing those, the error is put down to a few damaged
 * rows, to quantization if it is no larger than the types explain, or else to different values. */
#include "verify/against/pair.h"

#include "core/bytes.h"
#include "hadamard/rotation.h"
#include "quant/codec/kernels.h"

#include <assert.h>
#include <math.h>

/* With fewer rows, a free choice of each column's sign would make unrelated weights match. */
enum { MIN_ROWS_FOR_SIGNS = 8 };

static double dot(const float *a, const float *b, size_t count, size_t step)
{
    double sum = 0;
    for (size_t i = 0; i < count; i += step)
        sum += (double)a[i] * b[i];
    return sum;
}

/* Whether the sample matches once the offset and the factor are taken out of the tested rows. */
static bool matches_without(const tk_sample *s, double factor, double offset)
{
    for (size_t i = 0; i < s->rows * s->width; i++)
        s->trial[i] = (float)((s->plain[TK_TESTED][i] - offset) / factor);
    return tk_sample_matches(s, s->trial, s->plain[TK_REFERENCE]);
}

/* The only offsets tried are 1 and -1: some architectures store a norm's weight less 1. */
static bool find_offset_or_factor(const tk_sample *s, tk_diagnosis *d)
{
    const float *a = s->plain[TK_TESTED], *b = s->plain[TK_REFERENCE];
    double factor = dot(a, b, s->rows * s->width, 1) / dot(b, b, s->rows * s->width, 1);
    double offset = matches_without(s, 1, 1) ? 1 : matches_without(s, 1, -1) ? -1 : 0;
    if (offset == 0 && !(isnormal(factor) && matches_without(s, factor, 0)))
        return false;
    d->cause = offset != 0 ? TK_CAUSE_OFFSET : TK_CAUSE_SCALE;
    d->amount = offset != 0 ? offset : factor;
    return true;
}

/* Whether the sample matches if `side` is unfolded with `basis`. Signs need no search: in a basis
 * that is otherwise right, each column equals the other side's or is its negative. */
static bool basis_fits(const tk_sample *s, size_t side, tk_basis basis, bool any_signs)
{
    size_t count = s->rows * s->width;
    const float *expected = s->plain[!side];
    tk_unfold_rows(&basis, memcpy(s->trial, s->stored[side], count * sizeof *s->trial), s->rows,
                   s->scratch);
    for (size_t j = 0; any_signs && j < s->width; j++)
        if (dot(s->trial + j, expected + j, count - j, s->width) < 0)
            for (size_t i = j; i < count; i += s->width)
                s->trial[i] = -s->trial[i];
    return tk_sample_matches(s, s->trial, expected);
}

/* Tries one block size for `side`, with any signs and each order of the value heads. A block of 1
 * is no rotation, but still lets the heads be reordered. */
static bool try_block(const tk_sample *s, size_t side, size_t block, tk_diagnosis *d)
{
    const tk_basis *declared = &s->pair->bases[side];
    uint64_t keys = s->pair->model->delta_key_heads, values = s->pair->model->delta_value_heads;
    bool has_heads = tk_name_has_value_heads(s->pair->tensors[side]->name) && keys > 1 &&
                     values > keys && values % keys == 0 && s->width % values == 0;
    size_t repeats = has_heads ? values / keys : 0, declared_block = tk_max(declared->block, 1);
    const size_t orders[][2] = {
        {declared->key_heads, declared->repeats}, {0, 0}, {keys, repeats}, {repeats, keys}};
    for (size_t i = 0; i < (has_heads ? TK_COUNT(orders) : 1); i++) {
        tk_basis basis = {block, s->width, declared->signs, orders[i][0], orders[i][1]};
        if (!basis_fits(s, side, basis, true))
            continue;
        d->cause = block == declared_block ? (i == 0 ? TK_CAUSE_SIGNS : TK_CAUSE_HEAD_ORDER)
                   : declared_block == 1   ? TK_CAUSE_UNDECLARED_ROTATION
                   : block == 1            ? TK_CAUSE_NOT_ROTATED
                                           : TK_CAUSE_BLOCK_SIZE;
        d->side = side;
        d->block = block;
        d->other_signs = !basis_fits(s, side, basis, false);
        return true;
    }
    return false;
}

/* Tries the declared block sizes, then every power of two that divides the width, then no rotation:
 * of two explanations that both hold, the earlier is the simpler. */
static bool find_basis(const tk_sample *s, tk_diagnosis *d)
{
    for (size_t side = 0; side < TK_SIDES; side++)
        if (try_block(s, side, tk_max(s->pair->bases[side].block, 1), d))
            return true;
    for (size_t side = 0; side < TK_SIDES; side++)
        for (size_t block = s->width & -s->width; block > 1; block /= 2)
            if (try_block(s, side, block, d))
                return true;
    return try_block(s, TK_TESTED, 1, d) || try_block(s, TK_REFERENCE, 1, d);
}

static double error_of(const tk_sample *s, size_t first_row, size_t rows)
{
    size_t at = first_row * s->width;
    return tk_relative_error(tk_codecs_get()->distance(s->plain[TK_REFERENCE] + at,
                                                       s->plain[TK_TESTED] + at, rows * s->width));
}

/* Whether a quarter of the rows match, and are far better than the worst. */
static bool only_some_rows_differ(const tk_sample *s)
{
    size_t close = 0;
    for (size_t r = 1; r < s->rows; r++)
        close += error_of(s, r, 1) <= fmin(error_of(s, 0, 1) / 8, TK_ROW_ALLOWANCE * s->tolerance);
    return 4 * close >= s->rows;
}

/* What one side's type would lose of the other side's weights. */
static double fitting_error(const tk_sample *s, size_t side, tk_method method)
{
    tk_type type = s->pair->tensors[side]->type;
    if (!tk_type_is_low_bit(type))
        return tk_rounding_of(type);
    tk_loss all = {0};
    for (size_t r = 0; r < s->rows; r++) {
        memcpy(s->row, s->plain[!side] + r * s->width, s->width * sizeof *s->row);
        tk_fold_rows(&s->pair->bases[side], s->row, 1, s->scratch);
        tk_loss loss = tk_encode(tk_can_encode(type) ? type : TK_PQ2_0, method, s->row, NULL,
                                 s->width, s->trial);
        all = (tk_loss){all.error + loss.error, all.signal + loss.signal};
    }
    return tk_relative_error(all);
}

/* Whether the error is no more than a good fit to one side's type leaves, or is just what absmax
 * rounding to that type leaves. */
static bool is_quantization(const tk_sample *s)
{
    double error = error_of(s, 0, s->rows);
    for (size_t side = 0; side < TK_SIDES; side++) {
        double rest = tk_rounding_of(s->pair->tensors[!side]->type);
        if (error <= 1.25 * hypot(fitting_error(s, side, TK_METHOD_BEST), rest) ||
            fabs(error / fitting_error(s, side, TK_METHOD_ABSMAX) - 1) < 0.05)
            return true;
    }
    return false;
}

static bool diagnose(const tk_sample *s, tk_diagnosis *d)
{
    const float *a = s->stored[TK_TESTED], *b = s->stored[TK_REFERENCE];
    size_t count = s->rows * s->width;
    d->amount = sqrt(dot(a, a, count, 1) / dot(b, b, count, 1));
    d->stored_alike = tk_sample_matches(s, a, b);
    /* A sample that matches as it is would also match with a factor near 1, or the like, undone. */
    if (matches_without(s, 1, 0))
        d->cause = is_quantization(s) ? TK_CAUSE_QUANTIZATION : TK_CAUSE_VALUES;
    else if (!find_offset_or_factor(s, d) && !tk_find_rearrangement(s, d))
        return false;
    else if (d->cause == TK_CAUSE_VALUES && !(s->rows >= MIN_ROWS_FOR_SIGNS && find_basis(s, d)))
        d->cause = only_some_rows_differ(s) ? TK_CAUSE_ROWS
                   : is_quantization(s)     ? TK_CAUSE_QUANTIZATION
                                            : TK_CAUSE_VALUES;
    return true;
}

bool tk_diagnose_pair(const tk_pair *pair, const tk_mismatch *figures, double tolerance,
                      tk_diagnosis *diagnosis, tk_report *report)
{
    const tk_tensor *a = pair->tensors[TK_TESTED], *b = pair->tensors[TK_REFERENCE];
    assert(a->count == b->count && tk_can_decode(a->type) && tk_can_decode(b->type));
    bool same_shape = tk_tensor_same_shape(a, b);
    bool is_finite = isfinite(figures->relative_error) && isfinite(figures->worst_error);
    *diagnosis = (tk_diagnosis){!same_shape ? TK_CAUSE_SHAPE
                                : is_finite ? TK_CAUSE_VALUES
                                            : TK_CAUSE_NON_FINITE,
                                .amount = NAN};
    if (diagnosis->cause == TK_CAUSE_NON_FINITE || a->count == 0 ||
        tk_max(a->dims[0], b->dims[0]) > TK_MAX_ROW)
        return true;
    tk_sample s = {pair, tolerance, .report = report};
    bool ok = tk_sample_load(&s, figures->worst_row) &&
              (same_shape ? diagnose(&s, diagnosis) : tk_find_rearrangement(&s, diagnosis));
    diagnosis->cause = same_shape ? diagnosis->cause : TK_CAUSE_SHAPE;
    tk_sample_free(&s);
    return ok;
}
