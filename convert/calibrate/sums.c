/* The sums over tokens that stand for the whole text.
 *
 * The error of a matrix's outputs depends on the text only through XᵀX and XᵀD (stage.h), whose
 * size does not grow with the tokens. Both are added up a batch at a time, in strips of rows, which
 * are the threads' tasks. XᵀX is symmetric, so each of its strips starts at the diagonal.
 *
 * Where that is faster, X and D are first rounded to BF16, whose noise is far below the damping.
 * Both sides of XᵀX get the same X, so it stays positive semidefinite. Bytes would be faster still,
 * but there one huge token would round the others away. */
#include "convert/calibrate/stage.h"

#include "core/bytes.h"
#include "quant/codec/half.h"
#include "quant/matmul/products.h"

enum { STRIP = TK_MAX_COLUMNS }; /* rows of a sum in one task */
enum { PANEL = TK_PANEL_ROWS };
enum { DEPTH = 256 };  /* pairs of tokens in a panel */
enum { PADDING = 16 }; /* keeps a strip's columns out of each other's sets in the cache */

/* Some columns of X or D. Each float is really the BF16 numbers of two tokens. */
typedef float paired_panel[DEPTH][PANEL];
typedef float paired_strip[STRIP][DEPTH + PADDING];

typedef struct addition {
    const tk_sums *sums;
    tk_dense inputs, deltas;
    paired_panel *panels; /* of X and then of D; NULL to use floats */
    paired_strip *strips; /* one for each thread */
} addition;

bool tk_sums_in_bfloats(tk_precision precision)
{
    return precision == TK_PRECISION_FAST && tk_products_get()->multiply_bfloats;
}

static size_t panel_count(size_t columns)
{
    return tk_divide_up(columns, PANEL);
}

size_t tk_bfloat_sums_scratch_size(size_t inputs, size_t deltas, const tk_work *work)
{
    return (panel_count(inputs) + panel_count(deltas)) * sizeof(paired_panel) +
           tk_work_threads(work) * sizeof(paired_strip);
}

static void pair_rows(const float *even, const float *odd, size_t count, float *pairs)
{
    for (size_t i = 0; i < count; i++)
        pairs[i] = tk_float_from_bits((uint32_t)tk_bfloat_from_float(odd[i]) << 16 |
                                      tk_bfloat_from_float(even[i]));
    memset(pairs + count, 0, (PANEL - count) * sizeof *pairs);
}

/* An item is a pair of tokens. The last may have only one. */
static bool pair_tokens(void *context, uint64_t pair, unsigned worker, tk_report *report)
{
    (void)worker, (void)report;
    static const float zeros[PANEL];
    const addition *a = context;
    const tk_dense both[] = {a->inputs, a->deltas};
    paired_panel *panel = a->panels;
    for (const tk_dense *m = both; m < both + TK_COUNT(both); m++) {
        for (size_t first = 0; first < m->columns; first += PANEL, panel++) {
            const float *even = m->at + 2 * pair * m->stride + first;
            pair_rows(even, 2 * pair + 1 < m->rows ? even + m->stride : zeros,
                      tk_min(PANEL, m->columns - first), (*panel)[pair]);
        }
    }
    return true;
}

/* Adds the product of X's columns from `first` on with those of some panels. */
static void add_paired(const addition *a, tk_dense sum, size_t first, size_t panel, unsigned worker)
{
    size_t depth = tk_divide_up(a->inputs.rows, 2);
    tk_columns columns = {sum.rows};
    for (size_t i = 0; i < sum.rows; i++) {
        float *column = a->strips[worker][i];
        for (size_t j = 0; j < depth; j++)
            column[j] = a->panels[(first + i) / PANEL][j][i % PANEL];
        columns.inputs[i] = column;
        columns.outputs[i] = sum.at + i * sum.stride;
    }
    for (size_t at = 0; at < sum.columns; at += PANEL, panel++)
        tk_products_get()->multiply_bfloats(&(tk_panel){*a->panels[panel], PANEL, 0, depth, at,
                                                        tk_min(PANEL, sum.columns - at),
                                                        .adds = true},
                                            &columns);
}

/* Even items are strips of XᵀX, and odd ones of XᵀD. */
static bool add_strip(void *context, uint64_t item, unsigned worker, tk_report *report)
{
    (void)report;
    const addition *a = context;
    bool is_gram = item % 2 == 0;
    size_t width = a->inputs.columns, first = item / 2 * STRIP,
           count = tk_min(STRIP, width - first);
    tk_dense sum = is_gram ? tk_columns_of(a->sums->gram, first, width - first) : a->sums->cross;
    if (sum.columns == 0)
        return true;
    sum = tk_rows_of(sum, first, count);
    if (a->panels)
        add_paired(a, sum, first, is_gram ? first / PANEL : panel_count(width), worker);
    else
        tk_multiply_dense(sum, 1, 1, tk_transposed(tk_columns_of(a->inputs, first, count)),
                          is_gram ? tk_columns_of(a->inputs, first, width - first) : a->deltas);
    return true;
}

static bool add_strips(addition *a, tk_work *work, tk_report *report)
{
    return tk_parallel(work, 2 * tk_divide_up(a->inputs.columns, STRIP), add_strip, a, report);
}

static bool add_in_bfloats(const tk_sums *sums, tk_dense inputs, tk_dense deltas, tk_work *work,
                           tk_report *report)
{
    size_t count = panel_count(inputs.columns) + panel_count(deltas.columns);
    tk_buffer room = {0};
    paired_panel *panels = tk_buffer_scratch(
        &room, tk_bfloat_sums_scratch_size(inputs.columns, deltas.columns, work), report);
    bool ok = panels != NULL;
    for (size_t first = 0; ok && first < inputs.rows; first += 2 * DEPTH) {
        size_t tokens = tk_min(2 * DEPTH, inputs.rows - first);
        addition a = {sums, tk_rows_of(inputs, first, tokens), tk_rows_of(deltas, first, tokens),
                      panels, (paired_strip *)(panels + count)};
        ok = tk_parallel(work, tk_divide_up(tokens, 2), pair_tokens, &a, report) &&
             add_strips(&a, work, report);
    }
    tk_buffer_free(&room);
    return ok;
}

bool tk_add_to_sums(tk_sums *sums, tk_dense inputs, tk_dense deltas, tk_precision precision,
                    tk_work *work, tk_report *report)
{
    sums->tokens += inputs.rows;
    if (inputs.rows == 0)
        return true;
    return tk_sums_in_bfloats(precision)
               ? add_in_bfloats(sums, inputs, deltas, work, report)
               : add_strips(&(addition){sums, inputs, deltas}, work, report);
}
