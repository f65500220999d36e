/* Every type is seen as a grid (quant/search/grids.h), with one row in each lane.
 *
 * 1. The columns are rounded in order, and each error is spread over the later ones (GPTQ). A
 *    block's factors are fitted to its weights as they then are. That fit cannot know what the
 *    spreading will add, so each slice tries a few steeper and flatter lines for their true loss.
 * 2. Sweeps move each level, and then each d, to its best value given all the others. */
#include "convert/calibrate/rounding.h"

#include "quant/simd/lanes.h"

#include "core/bytes.h"
#include "quant/search/slice.h"

enum { VECTORS = TK_ROWS_AT_ONCE / LANES };

/* The lines that are tried, in steps that widen the grid by this share of a level. */
enum { FLATTEST = -2, STEEPEST = 4 };
#define STEP 0.3F

typedef floats column[VECTORS];

/* A block of LANES rows: weight = d·s × level − m·o. */
typedef struct factors {
    floats d, m, s[TK_MOST_SLICES], o[TK_MOST_SLICES];
} factors;

typedef struct rounder {
    tk_encoding encoding;
    tk_grid grid;
    size_t size, width; /* of a block and of a row */
    const tk_hessian *h;
    const column *target;
    column *levels;
    column *errors; /* in step 1, over U's diagonal; then, the target less the result */
    column *block;  /* in step 1, its weights; then, its part of H × errors */
    factors (*factors)[VECTORS];
} rounder;

static tk_grid grid_of(tk_encoding encoding)
{
    tk_type type = encoding.type;
    int top = type == TK_Q8_0                           ? 127
              : encoding.method == TK_METHOD_FOUR_LEVEL ? tk_top_level(type)
                                                        : 1;
    return tk_grid_of(type) ? *tk_grid_of(type) : (tk_grid){tk_type_about(type)->group,
                                                            TK_SPACING_EVEN,
                                                            type == TK_Q8_0 ? -127 : -1,
                                                            (float)top,
                                                            1,
                                                            1};
}

static line line_of(const factors *f, size_t index)
{
    return (line){f->d * f->s[index], f->m * f->o[index]};
}

static floats level_for(const rounder *r, floats position)
{
    return r->encoding.type == TK_Q1_0
               ? with_sign_of(position, splat(1))
               : nearest_level((slice){&r->grid, r->grid.spacing}, position);
}

static float entry(tk_dense m, size_t row, size_t place)
{
    return m.at[row * m.stride + place];
}

static tk_dense dense_of(column *columns, size_t count)
{
    return tk_dense_of((const float *)columns, count, TK_ROWS_AT_ONCE);
}

/* The usual encoders do it, with each weight counting as much as its error will. */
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

/* Rounds a slice from column `first`, and spreads its errors over `reach` weights in all. It
 * replaces the slice's weights with their errors, and returns the loss. */
static floats round_in_order(const rounder *r, size_t first, line l, size_t reach, floats *w,
                             floats *levels)
{
    floats inverse = ratio(splat(1), l.scale), loss = {0};
    for (size_t j = 0; j < r->grid.slice; j++) {
        const float *spread = r->h->factor.at + (first + j) * r->width + first;
        levels[j] = level_for(r, (w[j] + l.offset) * inverse);
        floats error = w[j] = (w[j] - (l.scale * levels[j] - l.offset)) * (1 / spread[j]);
        loss += error * error;
#pragma GCC unroll 4
        for (size_t k = j + 1; k < reach; k++)
            w[k] -= error * spread[k];
    }
    return loss;
}

/* A slice's line is its own through s and o, or where it is the whole block, through d and m. */
static void choose_line(const rounder *r, size_t first, const floats *w, factors *f, size_t index)
{
    const tk_grid *g = &r->grid;
    bool is_whole = g->slice == r->size;
    floats *scale = is_whole ? &f->d : &f->s[index], *offset = is_whole ? &f->m : &f->o[index];
    line fitted = {*scale, *offset}, best = fitted;
    floats least = splat(INFINITY), trial[TK_MAX_GROUP], levels[TK_MAX_GROUP];
    float step = STEP / (g->spacing == TK_SPACING_IQ4 ? 16 : g->high - g->low + 1);
    for (int k = FLATTEST; k <= STEEPEST; k++) {
        floats s = fitted.scale * (1 + step * (float)k), o = fitted.offset * (1 + step * (float)k);
        *scale = is_whole ? round_to_half(s) : round_into(s, splat(g->s_low), splat(g->s_high));
        *offset = is_whole ? round_to_half(o) : round_into(o, splat(g->s_low), splat(g->s_high));
        memcpy(trial, w, g->slice * sizeof *w);
        floats loss = round_in_order(r, first, line_of(f, index), g->slice, trial, levels);
        best = (line){pick(loss < least, *scale, best.scale),
                      pick(loss < least, *offset, best.offset)};
        least = lesser(loss, least);
    }
    *scale = best.scale;
    *offset = best.offset;
}

static void round_block(const rounder *r, size_t first, size_t v)
{
    factors *f = &r->factors[first / r->size][v];
    floats w[TK_MAX_GROUP], levels[TK_MAX_GROUP];
    for (size_t j = 0; j < r->size; j++)
        w[j] = r->block[j][v];
    fit_block(r, first, w, f);
    for (size_t at = 0, index = 0; at < r->size; at += r->grid.slice, index++) {
        choose_line(r, first + at, w + at, f, index);
        round_in_order(r, first + at, line_of(f, index), r->size - at, w + at, levels + at);
    }
    for (size_t j = 0; j < r->size; j++) {
        r->errors[first + j][v] = w[j];
        r->levels[first + j][v] = levels[j];
    }
}

static void round_blocks(const rounder *r)
{
    for (size_t first = 0; first < r->width; first += r->size) {
        tk_dense spread = tk_columns_of(tk_rows_of(r->h->factor, 0, first), first, r->size);
        memcpy(r->block, r->target + first, r->size * sizeof(column));
        tk_multiply_dense(dense_of(r->block, r->size), 1, -1, tk_transposed(spread),
                          dense_of(r->errors, first));
        for (size_t v = 0; v < VECTORS; v++)
            round_block(r, first, v);
    }
}

static void set_errors(const rounder *r, size_t first, size_t v)
{
    for (size_t j = 0; j < r->size; j++) {
        line l = line_of(&r->factors[first / r->size][v], j / r->grid.slice);
        r->errors[first + j][v] =
            r->target[first + j][v] - (l.scale * r->levels[first + j][v] - l.offset);
    }
}

/* `pull` is H × errors, or half of the slope down which the loss falls. */
static void refine_block(const rounder *r, size_t first, size_t v)
{
    factors *f = &r->factors[first / r->size][v];
    const tk_dense h = tk_columns_of(tk_rows_of(r->h->sums, first, r->size), first, r->size);
    floats pull[TK_MAX_GROUP], units[TK_MAX_GROUP], slope = {0}, curve = {0};
    for (size_t j = 0; j < r->size; j++)
        pull[j] = r->block[j][v];
    for (size_t j = 0; j < r->size; j++) {
        floats *level = &r->levels[first + j][v], scale = line_of(f, j / r->grid.slice).scale;
        floats better = level_for(r, *level + ratio(pull[j], scale * entry(h, j, j)));
        floats moved = (better - *level) * scale;
        for (size_t k = any(moved != 0) ? 0 : r->size; k < r->size; k++)
            pull[k] -= moved * entry(h, j, k);
        *level = better;
        units[j] = better * f->s[j / r->grid.slice];
    }
    for (size_t j = 0; j < r->size; j++) {
        floats sum = units[j] * (entry(h, j, j) / 2);
        for (size_t k = 0; k < j; k++)
            sum += units[k] * entry(h, j, k);
        slope += units[j] * pull[j];
        curve += 2 * units[j] * sum;
    }
    f->d = round_to_half(f->d + ratio(slope, curve));
    set_errors(r, first, v);
}

static void refine_blocks(const rounder *r)
{
    for (size_t i = 0; i < r->width / r->size * VECTORS; i++)
        set_errors(r, i / VECTORS * r->size, i % VECTORS);
    for (size_t sweep = 0; sweep < TK_SWEEPS; sweep++) {
        for (size_t first = 0; first < r->width; first += r->size) {
            tk_multiply_dense(dense_of(r->block, r->size), 0, 1,
                              tk_rows_of(r->h->sums, first, r->size),
                              dense_of(r->errors, r->width));
            for (size_t v = 0; v < VECTORS; v++)
                refine_block(r, first, v);
        }
    }
}

/* Stores one block of each of the first `lanes` rows. */
static void store_block(const rounder *r, size_t first, size_t v, size_t lanes, uint8_t *out)
{
    tk_type type = r->encoding.type;
    const factors *f = &r->factors[first / r->size][v];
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
            floats code = r->grid.spacing == TK_SPACING_IQ4 ? climb_iq4(level, true)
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

size_t tk_rounding_room(tk_type type, size_t width)
{
    size_t size = tk_type_about(type)->group;
    return (2 * width + size) * sizeof(column) + width / size * VECTORS * sizeof(factors);
}

void tk_round_rows(tk_encoding encoding, const tk_hessian *h, const float *target, size_t rows,
                   void *room, uint8_t *out)
{
    size_t width = h->sums.rows, size = tk_type_about(encoding.type)->group;
    column *columns = room;
    const rounder r = {encoding,
                       grid_of(encoding),
                       size,
                       width,
                       h,
                       (const column *)target,
                       columns,
                       columns + width,
                       columns + 2 * width,
                       (void *)(columns + 2 * width + size)};
    round_blocks(&r);
    refine_blocks(&r);
    for (size_t row = 0; row < rows; row += LANES)
        for (size_t first = 0; first < width; first += size)
            store_block(&r, first, row / LANES, tk_min(LANES, rows - row),
                        out + tk_type_size(encoding.type, row * width + first));
}
