/* The two steps of rounding.c for a type with a codebook, whose levels can only be chosen a run at
 * a time. Each choice takes the run's columns as independent. GPTQ then spreads their errors as if
 * it had chosen them one by one, and a sweep keeps a choice only if the true loss falls. */
#include "convert/calibrate/rounder.h"

static floats scale_at(const rounder *r, size_t at, size_t v)
{
    return line_of(factors_at(r, at, v), at % r->size / r->grid.slice).scale;
}

static void choose_levels(const rounder *r, const void *positions, const float *importance,
                          column *levels)
{
    tk_codecs_get()->round_runs(r->encoding.type, positions, importance, TK_ROWS_AT_ONCE,
                                (float *)levels);
}

/* `w` is the updated t, from column `at` to the block's end. The run's part of it becomes e. */
static void round_run(const rounder *r, size_t at, column *w)
{
    size_t rest = r->size - at % r->size - TK_RUN;
    const tk_dense u = tk_columns_of(tk_rows_of(r->h->factor, at, TK_RUN), at, TK_RUN + rest);
    column positions[TK_RUN];
    float importance[TK_RUN];
    for (size_t j = 0; j < TK_RUN; j++) {
        float share = entry(u, 0, 0) / entry(u, j, j);
        importance[j] = share * share;
        for (size_t v = 0; v < VECTORS; v++)
            positions[j][v] = ratio(w[j][v], scale_at(r, at, v));
    }
    choose_levels(r, positions, importance, r->levels + at);
    for (size_t v = 0; v < VECTORS; v++) {
        floats scale = scale_at(r, at, v);
        for (size_t j = 0; j < TK_RUN; j++) {
            w[j][v] = (w[j][v] - scale * r->levels[at + j][v]) * (1 / entry(u, j, j));
            for (size_t k = j + 1; k < TK_RUN; k++)
                w[k][v] -= w[j][v] * entry(u, j, k);
        }
    }
    if (rest > 0)
        tk_multiply_dense(dense_of(w + TK_RUN, rest), 1, -1,
                          tk_transposed(tk_columns_of(u, TK_RUN, rest)), dense_of(w, TK_RUN));
}

void tk_round_runs(const rounder *r, size_t first)
{
    for (size_t at = first; at < first + r->size; at += TK_RUN)
        round_run(r, at, r->panel + at % TK_FACTOR_PANEL);
}

/* Takes the `better` levels in the lanes where their move δ lowers the loss, which it does by
 * 2 δᵀg − δᵀHδ. It leaves the moves that it made in their place. */
static void try_moves(const rounder *r, size_t at, size_t v, column *better)
{
    floats scale = scale_at(r, at, v), moves[TK_RUN], gain = {0};
    for (size_t j = 0; j < TK_RUN; j++)
        moves[j] = (better[j][v] - r->levels[at + j][v]) * scale;
    for (size_t j = 0; j < TK_RUN; j++) {
        floats slope = 2 * r->panel[at % r->size + j][v];
        for (size_t k = 0; k < TK_RUN; k++)
            slope -= moves[k] * entry(r->h->matrix, at + j, at + k);
        gain += moves[j] * slope;
    }
    for (size_t j = 0; j < TK_RUN; j++) {
        r->levels[at + j][v] = pick(gain > 0, better[j][v], r->levels[at + j][v]);
        better[j][v] = only_if(gain > 0, moves[j]);
    }
}

static void refine_run(const rounder *r, size_t first, size_t at)
{
    const tk_dense h = tk_columns_of(tk_rows_of(r->h->matrix, at, TK_RUN), first, r->size);
    column positions[TK_RUN], moves[TK_RUN];
    float importance[TK_RUN];
    for (size_t j = 0; j < TK_RUN; j++) {
        float curvature = entry(h, j, at - first + j);
        importance[j] = curvature / entry(h, 0, at - first);
        for (size_t v = 0; v < VECTORS; v++)
            positions[j][v] = r->levels[at + j][v] +
                              ratio(r->panel[at - first + j][v], scale_at(r, at, v) * curvature);
    }
    choose_levels(r, positions, importance, moves);
    for (size_t v = 0; v < VECTORS; v++)
        try_moves(r, at, v, moves);
    tk_multiply_dense(dense_of(r->panel, r->size), 1, -1, tk_transposed(h),
                      dense_of(moves, TK_RUN));
}

void tk_refine_runs(const rounder *r, size_t first)
{
    for (size_t at = first; at < first + r->size; at += TK_RUN)
        refine_run(r, first, at);
}
