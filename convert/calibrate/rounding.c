/* Rounding a target row t to the row q of a quantized type that minimizes (t − q)ᵀH(t − q).
 *
 * Every type is seen as a grid (quant/search/grids.h): a block is cut into slices, and within a
 * slice, weight = scale × level − offset. That pair is the slice's line. Each SIMD lane has one
 * row.
 *
 * Step 1 is GPTQ. With H⁻¹ = UᵀU, the columns are rounded in order. Column j leaves the error
 *
 *     e[j] = (t[j] − q[j]) / U[j][j]
 *
 * which adds e[j]² to the loss, once every later column k has made up for it as well as it can:
 *
 *     t[k] −= e[j] × U[j][k]
 *
 * That is how it goes within a panel of columns (hessian.h). What all earlier panels leave of its
 * target needs neither the whole of U nor t itself. With H = RRᵀ and t = start + H⁻¹ pull, it is
 *
 *     start + Uᵀ(R⁻¹ pull + Rᵀ(start − q))       with U the panel's, and q the earlier columns'
 *
 * When a block is reached, the type's usual encoder fits its scales to its weights as they then
 * are, with the importance 1 / U[j][j]². That fit cannot foresee the updates within the block, so
 * each slice is also rounded with a few smaller and larger scales, and keeps the best.
 *
 * Step 2 is coordinate descent, since GPTQ never returns to a column. With g = H(t − q), the best
 * value for q[j], given all the others, is q[j] + g[j] / H[j][j], and it takes the nearest level.
 * Then, if u is what the block's factor d multiplies, the best d is d + uᵀg / uᵀHu.
 *
 * The sweeps go back and forth. A block's g has one part from the columns on each side of it, and
 * those that a sweep has yet to reach are as the last sweep saw them. So it reuses their part.
 *
 * Where the levels come from a codebook, runs.c chooses them in both steps. */
#include "convert/calibrate/rounder.h"

#include "core/bytes.h"

#include <assert.h>

/* The trial scales, counted in steps from the fitted one. A step widens the grid by this share of a
 * level. */
enum { FIRST_TRIAL = -2, LAST_TRIAL = 4 };
#define TRIAL_STEP 0.3F

/* Q8_0 and the low-bit types need no search, and so have no grid of their own. */
static tk_grid grid_of(tk_encoding encoding)
{
    tk_type type = encoding.type;
    if (tk_grid_of(type))
        return *tk_grid_of(type);
    float low = type == TK_Q8_0 ? -127 : -1;
    float high = type != TK_Q8_0 && encoding.method == TK_METHOD_FOUR_LEVEL
                     ? (float)tk_top_level(type)
                     : -low;
    return (tk_grid){tk_type_about(type)->group, TK_SPACING_EVEN, low, high, 1, 1};
}

static floats level_for(const rounder *r, floats position)
{
    return r->encoding.type == TK_Q1_0
               ? with_sign_of(position, splat(1))
               : nearest_level((slice){&r->grid, r->grid.spacing}, position);
}

/* Fits the factors of the block at column `first` with the type's usual encoder. */
static void fit_block(const rounder *r, size_t first, const floats *w, factors *f)
{
    tk_type type = r->encoding.type;
    size_t size = r->size, slices = size / r->grid.slice;
    float weights[LANES * TK_MAX_GROUP], importance[LANES * TK_MAX_GROUP];
    for (size_t j = 0; j < size; j++) {
        float share = entry(r->h->factor, first, first) / entry(r->h->factor, first + j, first + j);
        for (size_t lane = 0; lane < LANES; lane++) {
            weights[lane * size + j] = w[j][lane];
            importance[lane * size + j] = share * share;
        }
    }
    tk_codes codes;
    uint8_t blocks[LANES * TK_MAX_GROUP];
    if (tk_grid_of(type))
        tk_codecs_get()->search(type, weights, importance, LANES * size, &codes);
    else
        tk_encode(type, r->encoding.method, weights, importance, LANES * size, blocks);
    for (size_t lane = 0; lane < LANES; lane++) {
        const uint8_t *block = blocks + tk_type_size(type, lane * size);
        f->d[lane] = tk_grid_of(type) ? tk_half_to_float(codes.d[lane])
                                      : tk_half_at(block + tk_type_about(type)->scale_at);
        f->m[lane] = tk_grid_of(type) ? tk_half_to_float(codes.m[lane]) : 0;
        for (size_t i = 0; i < slices; i++) {
            f->s[i][lane] = slices > 1 ? (float)codes.s[lane * slices + i] : 1;
            f->o[i][lane] = slices > 1 ? (float)codes.o[lane * slices + i] : 1;
        }
    }
}

/* GPTQ on the slice at column `first`. It updates the first `updated` of `w`, which start with the
 * slice's own, leaves e in place of the slice's weights, and returns the sum of e². */
static floats round_in_order(const rounder *r, size_t first, line l, size_t updated, floats *w,
                             floats *levels)
{
    floats inverse = ratio(splat(1), l.scale), loss = {0};
    for (size_t j = 0; j < r->grid.slice; j++) {
        const float *u = r->h->factor.at + (first + j) * r->width + first;
        levels[j] = level_for(r, (w[j] + l.offset) * inverse);
        floats error = w[j] = (w[j] - (l.scale * levels[j] - l.offset)) * (1 / u[j]);
        loss += error * error;
#pragma GCC unroll 4
        for (size_t k = j + 1; k < updated; k++)
            w[k] -= error * u[k];
    }
    return loss;
}

/* Tries scales around the fitted one for slice `index`. They vary s and o, or d and m if the slice
 * is the whole block. */
static void choose_line(const rounder *r, size_t first, const floats *w, factors *f, size_t index)
{
    const tk_grid *g = &r->grid;
    bool is_whole = g->slice == r->size;
    floats *scale = is_whole ? &f->d : &f->s[index], *offset = is_whole ? &f->m : &f->o[index];
    line fitted = {*scale, *offset}, best = fitted;
    floats best_loss = splat(INFINITY), trial[TK_MAX_GROUP], levels[TK_MAX_GROUP];
    float step = TRIAL_STEP / (g->spacing == TK_SPACING_IQ4 ? 16 : g->high - g->low + 1);
    for (int k = FIRST_TRIAL; k <= LAST_TRIAL; k++) {
        floats s = fitted.scale * (1 + step * (float)k), o = fitted.offset * (1 + step * (float)k);
        *scale = is_whole ? round_to_half(s) : round_into(s, splat(g->s_low), splat(g->s_high));
        *offset = is_whole ? round_to_half(o) : round_into(o, splat(g->s_low), splat(g->s_high));
        memcpy(trial, w, g->slice * sizeof *w);
        floats loss = round_in_order(r, first, line_of(f, index), g->slice, trial, levels);
        best = (line){pick(loss < best_loss, *scale, best.scale),
                      pick(loss < best_loss, *offset, best.offset)};
        best_loss = lesser(loss, best_loss);
    }
    *scale = best.scale;
    *offset = best.offset;
}

static void set_errors(const rounder *r, size_t first, size_t v)
{
    assert(r->grid.slice > 0);
    for (size_t j = 0; j < r->size; j++) {
        line l = line_of(factors_at(r, first, v), j / r->grid.slice);
        r->errors[first + j][v] =
            r->start[first + j][v] - (l.scale * r->levels[first + j][v] - l.offset);
    }
}

/* `w` is the block's updated t, and becomes e. */
static void round_slices(const rounder *r, size_t first, size_t v, floats *w)
{
    factors *f = factors_at(r, first, v);
    floats levels[TK_MAX_GROUP];
    for (size_t at = 0, index = 0; at < r->size; at += r->grid.slice, index++) {
        choose_line(r, first + at, w + at, f, index);
        round_in_order(r, first + at, line_of(f, index), r->size - at, w + at, levels + at);
    }
    for (size_t j = 0; j < r->size; j++) {
        r->panel[first % TK_FACTOR_PANEL + j][v] = w[j];
        r->levels[first + j][v] = levels[j];
    }
}

static void round_block(const rounder *r, size_t first)
{
    for (size_t v = 0; v < VECTORS; v++) {
        floats w[TK_MAX_GROUP];
        for (size_t j = 0; j < r->size; j++)
            w[j] = r->panel[first % TK_FACTOR_PANEL + j][v];
        fit_block(r, first, w, factors_at(r, first, v));
        if (!r->grid.codebook)
            round_slices(r, first, v, w);
    }
    if (r->grid.codebook)
        tk_round_runs(r, first);
    for (size_t v = 0; v < VECTORS; v++)
        set_errors(r, first, v);
}

static void round_panel(const rounder *r, size_t first)
{
    tk_dense u = tk_inverse_at(r->h, first);
    tk_dense above = tk_columns_of(tk_rows_of(r->h->factor, 0, first), first, u.rows);
    tk_dense parts = dense_of(r->parts + first, u.rows);
    tk_multiply_dense(parts, 1, 1, tk_transposed(above), dense_of(r->errors, first));
    memcpy(r->panel, r->start + first, u.rows * sizeof(column));
    tk_multiply_dense(dense_of(r->panel, u.rows), 1, 1, tk_transposed(u), parts);
    for (size_t at = 0; at < u.rows; at += r->size) {
        tk_multiply_dense(dense_of(r->panel + at, r->size), 1, -1,
                          tk_transposed(tk_columns_of(tk_rows_of(u, 0, at), at, r->size)),
                          dense_of(r->panel, at));
        round_block(r, first + at);
    }
}

/* uᵀHu, from H's lower triangle. Four rows at a time keep four additions in flight. */
static floats quadratic_form(tk_dense h, const floats *u)
{
    enum { ROWS = 4 };
    floats total = {0};
    for (size_t j = 0; j < h.rows; j += ROWS) {
        floats sums[ROWS] = {0};
        for (size_t k = 0; k < j + ROWS; k++) {
            floats x = k < j ? u[k] + u[k] : u[k];
#pragma GCC unroll 4
            for (size_t i = 0; i < ROWS; i++)
                sums[i] += x * entry(h, j + i, k);
        }
        for (size_t i = 0; i < ROWS; i++)
            total += u[j + i] * sums[i];
    }
    return total;
}

static void refine_levels(const rounder *r, size_t first, size_t v, tk_dense h, floats *g)
{
    const factors *f = factors_at(r, first, v);
    for (size_t j = 0; j < r->size; j++) {
        floats *level = &r->levels[first + j][v], scale = line_of(f, j / r->grid.slice).scale;
        floats better = level_for(r, *level + ratio(g[j], scale * entry(h, j, j)));
        floats moved = (better - *level) * scale;
        for (size_t k = any(moved != 0) ? 0 : r->size; k < r->size; k++)
            g[k] -= moved * entry(h, j, k);
        *level = better;
    }
}

/* `units` is the u of step 2. */
static void refine_factor(const rounder *r, size_t first, size_t v, tk_dense h, const floats *g)
{
    factors *f = factors_at(r, first, v);
    floats units[TK_MAX_GROUP], ug = {0};
    for (size_t j = 0; j < r->size; j++) {
        units[j] = r->levels[first + j][v] * f->s[j / r->grid.slice];
        ug += units[j] * g[j];
    }
    f->d = round_to_half(f->d + ratio(ug, quadratic_form(h, units)));
}

/* One sweep over a block's levels, and then over its d. */
static void refine_block(const rounder *r, size_t first)
{
    const tk_dense h = tk_columns_of(tk_rows_of(r->h->matrix, first, r->size), first, r->size);
    for (size_t j = 0; j < r->size; j++)
        for (size_t v = 0; v < VECTORS; v++)
            r->panel[j][v] = r->panel[j][v] + r->parts[first + j][v] + r->pull[first + j][v];
    if (r->grid.codebook)
        tk_refine_runs(r, first);
    for (size_t v = 0; v < VECTORS; v++) {
        floats g[TK_MAX_GROUP];
        for (size_t j = 0; j < r->size; j++)
            g[j] = r->panel[j][v];
        if (!r->grid.codebook)
            refine_levels(r, first, v, h, g);
        refine_factor(r, first, v, h, g);
        set_errors(r, first, v);
    }
}

/* Adds to `sum`, or with a `beta` of 0 writes to it, what the errors of the columns from `from` to
 * `to` give to the g of the block at `first`. */
static void add_part(const rounder *r, size_t first, size_t from, size_t to, float beta,
                     column *sum)
{
    tk_multiply_dense(dense_of(sum, r->size), beta, 1,
                      tk_columns_of(tk_rows_of(r->h->matrix, first, r->size), from, to - from),
                      dense_of(r->errors + from, to - from));
}

static void refine_blocks(const rounder *r)
{
    for (size_t first = 0; first < r->width; first += r->size)
        add_part(r, first, first + r->size, r->width, 0, r->parts + first);
    for (size_t sweep = 0; sweep < TK_SWEEPS; sweep++) {
        bool goes_back = sweep % 2 == 1;
        for (size_t at = 0; at < r->width; at += r->size) {
            size_t first = goes_back ? r->width - r->size - at : at, end = first + r->size;
            memcpy(r->panel, r->parts + first, r->size * sizeof(column));
            add_part(r, first, first, end, 1, r->panel);
            add_part(r, first, goes_back ? end : 0, goes_back ? r->width : first, 0,
                     r->parts + first);
            refine_block(r, first);
        }
    }
}

/* Stores one block of each of the first `lanes` rows. */
static void store_block(const rounder *r, size_t first, size_t v, size_t lanes, uint8_t *out)
{
    tk_type type = r->encoding.type;
    const factors *f = factors_at(r, first, v);
    for (size_t lane = 0; lane < lanes; lane++, out += tk_type_size(type, r->width)) {
        tk_codes c;
        c.d[0] = tk_half_from_float(f->d[lane]);
        c.m[0] = tk_half_from_float(f->m[lane]);
        for (size_t i = 0; i < r->size / r->grid.slice; i++) {
            c.s[i] = (int8_t)f->s[i][lane];
            c.o[i] = (int8_t)f->o[i][lane];
        }
        for (size_t j = 0; j < r->size; j++) {
            floats level = r->levels[first + j][v];
            floats code = r->grid.spacing == TK_SPACING_IQ4 ? nearest_iq4(level, true)
                          : r->grid.codebook                ? level / r->grid.unit
                          : tk_grid_of(type)                ? level - r->grid.low
                                                            : level;
            c.q[j] = (uint8_t)to_ints(code)[lane];
        }
        if (tk_grid_of(type))
            tk_codecs_get()->store[type](&c, 1, out);
        else
            tk_pack(type, (int8_t *)c.q, c.d, r->size, out);
    }
}

size_t tk_rounding_scratch_size(tk_type type, size_t width)
{
    size_t size = tk_type_about(type)->group;
    return (3 * width + TK_FACTOR_PANEL) * sizeof(column) +
           width / size * VECTORS * sizeof(factors);
}

void tk_round_rows(tk_encoding encoding, const tk_hessian *h, tk_target_rows target, void *scratch,
                   uint8_t *out)
{
    size_t rows = target.rows;
    assert(rows <= TK_ROWS_AT_ONCE);
    size_t width = h->matrix.rows, size = tk_type_about(encoding.type)->group;
    column *columns = scratch;
    const rounder r = {encoding,
                       grid_of(encoding),
                       size,
                       width,
                       h,
                       (const column *)target.start,
                       (const column *)target.pull,
                       columns,
                       columns + width,
                       columns + 2 * width,
                       columns + 3 * width,
                       (void *)(columns + 3 * width + TK_FACTOR_PANEL)};
    tk_solve_factor(h, dense_of(r.pull, width), dense_of(r.parts, width),
                    dense_of(r.panel, TK_FACTOR_PANEL));
    for (size_t first = 0; first < width; first += TK_FACTOR_PANEL)
        round_panel(&r, first);
    refine_blocks(&r);
    for (size_t row = 0; row < rows; row += LANES)
        for (size_t first = 0; first < width; first += size)
            store_block(&r, first, row / LANES, tk_min(LANES, rows - row),
                        out + tk_type_size(encoding.type, row * width + first));
}
