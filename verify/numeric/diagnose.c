/* Why two tensors differ.
 *
 * Take a few rows of each, trust one side, and unfold the other in every basis that it might have.
 * Signs need no search: in a basis that is otherwise right, each column of the sample agrees with
 * its twin or is its negative. */
#include "verify/numeric/pair.h"

#include "core/bytes.h"
#include "core/memory.h"
#include "ternkit/quant/source.h"

#include <math.h>
#include <stdlib.h>

enum { ROWS = 16, FEWEST_ROWS = 8, MOST_WEIGHTS = 1 << 21 };

/* Likeness is a cosine. Unrelated samples reach 0.3 with signs of their choice, a block of half or
 * twice the size 0.71, and a ternary fit of ordinary weights 0.9. */
#define RELATED 0.5
#define CONVINCING 0.85

typedef struct sample {
    const tk_pair *pair;
    size_t rows, width;
    float *stored[TK_SIDES], *plain[TK_SIDES];
    float *trial, *scratch;
    double *columns;
} sample;

typedef struct fit {
    size_t side;
    tk_basis basis;
    double cosine;
    double likeness; /* the cosine with the best sign for each column */
    double gain;
} fit;

static fit match(const sample *s, const float *a, const float *b)
{
    double squares[2] = {0}, sum = 0, magnitude = 0;
    memset(s->columns, 0, s->width * sizeof *s->columns);
    for (size_t r = 0; r < s->rows; r++, a += s->width, b += s->width) {
        for (size_t j = 0; j < s->width; j++) {
            s->columns[j] += (double)a[j] * b[j];
            squares[0] += (double)a[j] * a[j];
            squares[1] += (double)b[j] * b[j];
        }
    }
    for (size_t j = 0; j < s->width; j++) {
        sum += s->columns[j];
        magnitude += fabs(s->columns[j]);
    }
    double norms = sqrt(squares[0] * squares[1]);
    if (!(norms > 0))
        return (fit){0};
    return (fit){.cosine = sum / norms,
                 .likeness = magnitude / norms,
                 .gain = sqrt(squares[0] / squares[1])};
}

static void unfold(const sample *s, size_t side, const tk_basis *basis, float *rows)
{
    memcpy(rows, s->stored[side], s->rows * s->width * sizeof *rows);
    tk_unfold_rows(basis, rows, s->rows, s->scratch);
}

static void try_basis(const sample *s, size_t side, tk_basis basis, fit *best)
{
    if (best->likeness > CONVINCING)
        return;
    unfold(s, side, &basis, s->trial);
    fit trial = match(s, s->trial, s->plain[!side]);
    trial.side = side;
    trial.basis = basis;
    /* Of two explanations that are as good as each other, the earlier is the simpler. */
    if (trial.likeness > RELATED && trial.likeness > best->likeness + 0.05)
        *best = trial;
}

/* A block of 1 is no rotation, but still lets the heads be reordered. */
static void try_block(const sample *s, size_t side, size_t block, fit *best)
{
    size_t keys = s->pair->key_heads, repeats = s->pair->repeats;
    try_basis(s, side, (tk_basis){block, s->width}, best);
    if (keys < 2 || repeats < 2)
        return;
    try_basis(s, side, (tk_basis){block, s->width, NULL, keys, repeats}, best);
    try_basis(s, side, (tk_basis){block, s->width, NULL, repeats, keys}, best);
}

static fit search(const sample *s, fit best)
{
    const tk_basis *bases = s->pair->bases;
    for (size_t side = 0; side < TK_SIDES; side++)
        try_block(s, side, tk_max(bases[side].block, 1), &best);
    for (size_t side = 0; side < TK_SIDES; side++)
        for (size_t block = s->width & -s->width; block > 1; block /= 2)
            try_block(s, side, block, &best);
    for (size_t side = 0; side < TK_SIDES; side++)
        try_block(s, side, 1, &best);
    return best;
}

static tk_cause cause_in_basis(const fit *found, const tk_basis *declared)
{
    size_t block = tk_max(declared->block, 1);
    if (found->basis.block == block)
        return TK_CAUSE_HEAD_ORDER;
    if (block == 1)
        return TK_CAUSE_UNDECLARED_ROTATION;
    return found->basis.block == 1 ? TK_CAUSE_NOT_ROTATED : TK_CAUSE_BLOCK_SIZE;
}

/* Whether a quarter of the sample's rows are far better than the worst row. */
static bool is_local(const sample *s, double worst_error)
{
    size_t close = 0;
    for (size_t r = 0; r < s->rows; r++) {
        const float *a = s->plain[TK_SUBJECT] + r * s->width;
        const float *b = s->plain[TK_REFERENCE] + r * s->width;
        double error = 0, signal = 0;
        for (size_t j = 0; j < s->width; j++) {
            error += ((double)a[j] - b[j]) * ((double)a[j] - b[j]);
            signal += (double)b[j] * b[j];
        }
        close += sqrt(error) < sqrt(signal) * worst_error / 8;
    }
    return 4 * close >= s->rows;
}

static tk_cause cause_in_values(const sample *s, const fit *declared, const tk_mismatch *figures)
{
    tk_type a = s->pair->tensors[TK_SUBJECT]->type, b = s->pair->tensors[TK_REFERENCE]->type;
    bool has_blocks = !tk_type_is_float(a) || !tk_type_is_float(b);
    bool is_rounding = a != b && figures->relative_error < 0x1p-8;
    double sine = sqrt(fmax(1 - declared->cosine * declared->cosine, 0));
    if (is_local(s, figures->worst_error))
        return TK_CAUSE_ROWS;
    if (declared->cosine > RELATED && fabs(declared->gain - 1) > 10 * sine)
        return TK_CAUSE_SCALE;
    return declared->cosine > RELATED && (has_blocks || is_rounding) ? TK_CAUSE_QUANTIZATION
                                                                     : TK_CAUSE_VALUES;
}

static tk_diagnosis diagnose(const sample *s, const tk_mismatch *figures)
{
    fit declared = match(s, s->plain[TK_SUBJECT], s->plain[TK_REFERENCE]);
    fit best = s->rows >= FEWEST_ROWS ? search(s, declared) : declared;
    tk_diagnosis result = {.side = best.side, .block = best.basis.block, .gain = declared.gain};
    result.stored_alike = match(s, s->stored[TK_SUBJECT], s->stored[TK_REFERENCE]).cosine > 0.99;

    /* Other signs are the cause if they would take away most of the squared error. */
    bool signs_help = s->rows >= FEWEST_ROWS && declared.likeness > RELATED &&
                      declared.likeness > declared.cosine &&
                      1 - declared.likeness < (1 - declared.cosine) / 2;
    result.cause = best.basis.block ? cause_in_basis(&best, &s->pair->bases[best.side])
                   : signs_help     ? TK_CAUSE_SIGNS
                                    : cause_in_values(s, &declared, figures);
    return result;
}

static bool load(sample *s, tk_reader *reader, tk_arena *arena, tk_report *report)
{
    size_t count = s->rows * s->width;
    float *floats = tk_arena_alloc(arena, 5 * count + s->width, sizeof *floats, report);
    if (!floats || !(s->columns = tk_arena_alloc(arena, s->width, sizeof *s->columns, report)))
        return false;
    s->trial = floats + 4 * count;
    s->scratch = floats + 5 * count;
    for (size_t side = 0; side < TK_SIDES; side++) {
        const tk_tensor *tensor = s->pair->tensors[side];
        s->stored[side] = floats + 2 * side * count;
        s->plain[side] = s->stored[side] + count;
        for (size_t r = 0; r < s->rows; r++)
            if (!tk_read_floats(reader, tensor, r * tk_tensor_rows(tensor) / s->rows * s->width,
                                s->width, s->stored[side] + r * s->width, report))
                return false;
        unfold(s, side, &s->pair->bases[side], s->plain[side]);
    }
    return true;
}

bool tk_diagnose_pair(const tk_pair *pair, const tk_mismatch *figures, tk_diagnosis *diagnosis,
                      tk_report *report)
{
    const tk_tensor *tensor = pair->tensors[TK_SUBJECT];
    sample s = {.pair = pair, .width = tensor->dims[0]};
    s.rows = tk_min(tk_min(tk_tensor_rows(tensor), ROWS), MOST_WEIGHTS / s.width);
    bool is_finite = isfinite(figures->relative_error) && isfinite(figures->worst_error);
    *diagnosis = (tk_diagnosis){is_finite ? TK_CAUSE_VALUES : TK_CAUSE_NON_FINITE};
    if (!is_finite || s.rows == 0)
        return true;

    tk_arena arena = {0};
    tk_reader *reader = tk_reader_new(report);
    bool ok = reader && load(&s, reader, &arena, report);
    if (ok)
        *diagnosis = diagnose(&s, figures);
    tk_reader_free(reader);
    tk_arena_free(&arena);
    return ok;
}
