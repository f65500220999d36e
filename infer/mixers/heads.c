/* Causal attention with grouped queries, and perhaps a sliding window, a cap and sinks.
 *
 * Both products, queries by keys and scores by values, use the float matmul's kernel. That reads
 * its weights in panels: PANEL outputs side by side for each input. So keys are stored transposed,
 * PANEL positions at a time, while values are a panel as they come. A block of QUERIES_AT_ONCE
 * queries of one head goes together, so that each key and value is loaded once for all of them.
 *
 * With shares P = softmax(QKᵀ) and results PV, the gradients are
 *
 *     dP = d(results) Vᵀ      dS = P ⊙ (dP − Σ P dP)      dQ = dS K
 *     dV = Pᵀ d(results)                                  dK = dSᵀ Q
 *
 * The first line is the same two products, with the keys and the values in each other's place. */
#include "infer/mixers/heads.h"

#include "quant/matmul/products.h"

enum { PANEL = TK_PANEL_ROWS, QUERIES_AT_ONCE = 24 };

size_t tk_head_positions(size_t tokens)
{
    return tk_round_up(tokens, PANEL);
}

/* The first position that a token sees. */
static size_t window_start(const tk_attention *shape, size_t position)
{
    return shape->window > 0 && position >= shape->window ? position + 1 - shape->window : 0;
}

/* From one query's scores to the next's. The padding keeps that from being a power of two, at which
 * the rows of a block would compete for the same sets of the cache. */
static size_t score_stride(const tk_heads *a)
{
    return a->positions + PANEL / 2;
}

static float *values_of(const tk_heads *a, size_t sequence, size_t key_head)
{
    return a->kv +
           (sequence * a->pass->layer->attention.kv_heads + key_head) * 2 * a->positions * a->size;
}

/* Puts the new keys and values of one head after its earlier ones. Items count key heads, sequence
 * after sequence. */
static bool store_head(void *context, uint64_t item, unsigned worker, tk_report *report)
{
    (void)worker, (void)report;
    const tk_heads *a = context;
    const tk_pass *pass = a->pass;
    size_t heads = pass->layer->attention.kv_heads, size = a->size;
    float *values = values_of(a, item / heads, item % heads), *keys = values + a->positions * size;
    if (!pass->options.cache)
        memset(keys + (a->positions - PANEL) * size, 0, PANEL * size * sizeof *keys);
    for (size_t i = 0, position = pass->position; i < pass->length; i++, position++) {
        size_t at = ((item / heads * pass->length + i) * heads + item % heads) * size;
        float *key = keys + position / PANEL * PANEL * size + position % PANEL;
        memcpy(values + position * size, a->of.values + at, size * sizeof *values);
        for (size_t j = 0; j < size; j++)
            key[j * PANEL] = a->of.keys[at + j];
    }
    return true;
}

/* Turns a query's scores into shares. A sink takes its part of them from the place after the last.
 */
static void share_out(const tk_heads *a, size_t head, float *scores, size_t count)
{
    const tk_attention *shape = &a->pass->layer->attention;
    float scale = (float)shape->scale;
    if (shape->cap != 0) {
        a->pass->math->soft_cap(scores, count, scale, (float)shape->cap);
        scale = 1;
    }
    if (a->sinks)
        scores[count++] = a->sinks[head] / scale;
    a->pass->math->softmax(scores, count, scale);
}

size_t tk_score_floats(const tk_heads *heads)
{
    return tk_work_threads(heads->pass->work) * QUERIES_AT_ONCE * score_stride(heads);
}

/* Some consecutive queries of one head. */
typedef struct block {
    size_t sequence, key_head, head;
    size_t position, count; /* of the first query, and of queries */
    size_t start, end;      /* the positions that any of them sees */
    size_t at, stride;      /* of the first in an array of queries, and from one to the next */
} block;

/* `index` counts heads, sequence after sequence. */
static block block_at(const tk_heads *a, size_t index, size_t first)
{
    const tk_pass *pass = a->pass;
    const tk_attention *shape = &pass->layer->attention;
    size_t sequence = index / shape->heads, head = index % shape->heads;
    size_t position = pass->position + first, count = tk_min(pass->length - first, QUERIES_AT_ONCE);
    return (block){sequence,
                   head / (shape->heads / shape->kv_heads),
                   head,
                   position,
                   count,
                   window_start(shape, position) / PANEL * PANEL,
                   position + count,
                   ((sequence * pass->length + first) * shape->heads + head) * a->size,
                   shape->heads * a->size};
}

static float *scores_of(const tk_heads *a, unsigned worker)
{
    return a->scores + worker * QUERIES_AT_ONCE * score_stride(a);
}

static void multiply_keys(const tk_heads *a, const block *b, float *scores)
{
    const float *keys = values_of(a, b->sequence, b->key_head) + a->positions * a->size;
    tk_columns columns;
    columns.count = b->count;
    for (size_t c = 0; c < b->count; c++) {
        columns.inputs[c] = a->of.queries + b->at + c * b->stride;
        columns.outputs[c] = scores + c * score_stride(a);
    }
    for (size_t past = b->start; past < b->end; past += PANEL)
        tk_products_get()->multiply_panel(
            &(tk_panel){keys + past * a->size, PANEL, 0, a->size, past, PANEL}, &columns);
}

static void multiply_values(const tk_heads *a, const block *b, const float *scores)
{
    const float *values = values_of(a, b->sequence, b->key_head) + b->start * a->size;
    tk_columns columns;
    columns.count = b->count;
    for (size_t c = 0; c < b->count; c++) {
        columns.inputs[c] = scores + c * score_stride(a) + b->start;
        columns.outputs[c] = a->of.results + b->at + c * b->stride;
    }
    for (size_t j = 0; j < a->size; j += PANEL)
        tk_products_get()->multiply_panel(
            &(tk_panel){values + j, a->size, 0, b->end - b->start, j, tk_min(a->size - j, PANEL)},
            &columns);
}

/* What a query does not see gets the share 0. */
static void share_out_block(const tk_heads *a, const block *b, float *scores)
{
    for (size_t position = b->position; position < b->end; position++, scores += score_stride(a)) {
        size_t from = window_start(&a->pass->layer->attention, position);
        memset(scores + b->start, 0, (from - b->start) * sizeof *scores);
        share_out(a, b->head, scores + from, position + 1 - from);
        memset(scores + position + 1, 0, (b->end - position - 1) * sizeof *scores);
    }
}

/* Items count a head's blocks from the last, which take longest; then heads and sequences. */
static bool attend(void *context, uint64_t item, unsigned worker, tk_report *report)
{
    (void)report;
    const tk_heads *a = context;
    size_t blocks = tk_divide_up(a->pass->length, QUERIES_AT_ONCE);
    block b = block_at(a, item / blocks, (blocks - 1 - item % blocks) * QUERIES_AT_ONCE);
    float *scores = scores_of(a, worker);
    multiply_keys(a, &b, scores);
    share_out_block(a, &b, scores);
    multiply_values(a, &b, scores);
    return true;
}

static bool store_heads(const tk_heads *a)
{
    const tk_pass *pass = a->pass;
    return tk_parallel(pass->work, pass->sequences * pass->layer->attention.kv_heads, store_head,
                       (void *)a, pass->report);
}

bool tk_attend(const tk_heads *heads)
{
    const tk_pass *pass = heads->pass;
    size_t blocks = tk_divide_up(pass->length, QUERIES_AT_ONCE);
    return store_heads(heads) &&
           tk_parallel(pass->work, pass->sequences * pass->layer->attention.heads * blocks, attend,
                       (void *)heads, pass->report);
}

typedef struct reversal {
    const tk_heads *heads;
    tk_heads swapped; /* takes d(results) as its queries, and gives dQ as its results */
    tk_head_arrays gradients;
    float *raw;  /* like `scores`, for those from before a cap */
    float *sums; /* for each query head: its dV and its dK, each by position within a row */
} reversal;

static float *sums_of(const reversal *r, size_t index, size_t which)
{
    return r->sums + (2 * index + which) * r->heads->size * score_stride(r->heads);
}

/* Adds (scoresᵀ × vectors)ᵀ. */
static void add_transposed(const tk_heads *a, const block *b, const float *scores,
                           const float *vectors, float *sums)
{
    float inputs[QUERIES_AT_ONCE][QUERIES_AT_ONCE];
    tk_columns columns;
    for (size_t j = 0; j < a->size; j += columns.count) {
        columns.count = tk_min(a->size - j, TK_COUNT(inputs));
        for (size_t c = 0; c < columns.count; c++) {
            for (size_t query = 0; query < b->count; query++)
                inputs[c][query] = vectors[b->at + query * b->stride + j + c];
            columns.inputs[c] = inputs[c];
            columns.outputs[c] = sums + (j + c) * score_stride(a);
        }
        for (size_t past = b->start; past < b->end; past += PANEL)
            tk_products_get()->multiply_panel(
                &(tk_panel){scores + past, score_stride(a), 0, b->count, past,
                            tk_min(b->end - past, PANEL), .adds = true},
                &columns);
    }
}

/* Turns one query's dP into dS. `raw` has its scores from before a cap, and is overwritten. */
static void share_out_back(const tk_heads *a, const float *shares, float *raw, size_t count,
                           float *d)
{
    const tk_attention *shape = &a->pass->layer->attention;
    float mean = a->pass->math->dot(shares, d, count), scale = (float)shape->scale,
          cap = (float)shape->cap;
    for (size_t i = 0; i < count; i++)
        d[i] = scale * shares[i] * (d[i] - mean);
    if (cap == 0)
        return;
    a->pass->math->soft_cap(raw, count, scale, cap);
    for (size_t i = 0; i < count; i++)
        d[i] *= 1 - raw[i] * raw[i] / (cap * cap);
}

/* Items count heads, sequence after sequence. */
static bool attend_back(void *context, uint64_t item, unsigned worker, tk_report *report)
{
    (void)report;
    const reversal *r = context;
    const tk_heads *a = r->heads;
    float *shares = scores_of(a, worker), *d = scores_of(&r->swapped, worker);
    float *raw = r->raw + (shares - a->scores);
    for (size_t first = 0; first < a->pass->length; first += QUERIES_AT_ONCE) {
        block b = block_at(a, item, first);
        multiply_keys(a, &b, shares);
        if (a->pass->layer->attention.cap != 0)
            memcpy(raw, shares, b.count * score_stride(a) * sizeof *raw);
        share_out_block(a, &b, shares);
        multiply_keys(&r->swapped, &b, d);
        for (size_t at = b.start; at < b.count * score_stride(a); at += score_stride(a))
            share_out_back(a, shares + at, raw + at, b.end - b.start, d + at);
        multiply_values(&r->swapped, &b, d);
        add_transposed(a, &b, shares, r->swapped.of.queries, sums_of(r, item, 0));
        add_transposed(a, &b, d, a->of.queries, sums_of(r, item, 1));
    }
    return true;
}

/* Adds up the query heads of one key head. Items count those, sequence after sequence. */
static bool collect_head(void *context, uint64_t item, unsigned worker, tk_report *report)
{
    (void)worker, (void)report;
    const reversal *r = context;
    const tk_attention *shape = &r->heads->pass->layer->attention;
    size_t size = r->heads->size, length = r->heads->pass->length, stride = score_stride(r->heads);
    size_t group = shape->heads / shape->kv_heads, width = shape->kv_heads * size;
    for (size_t i = 0; i < 2 * group; i++) {
        const float *sums = sums_of(r, item * group + i / 2, i % 2);
        float *to = (i % 2 ? r->gradients.keys : r->gradients.values) +
                    item / shape->kv_heads * length * width + item % shape->kv_heads * size;
        for (size_t position = 0; position < length; position++)
            for (size_t j = 0; j < size; j++)
                to[position * width + j] += sums[j * stride + position];
    }
    return true;
}

bool tk_attend_back(const tk_heads *heads, tk_head_arrays gradients)
{
    tk_pass *pass = heads->pass;
    size_t all = pass->sequences * pass->layer->attention.heads, scores = tk_score_floats(heads);
    size_t key_heads = pass->sequences * pass->layer->attention.kv_heads;
    reversal r = {heads, *heads, gradients};
    r.swapped.of =
        (tk_head_arrays){gradients.results, heads->of.values, heads->of.keys, gradients.queries};
    return (r.swapped.kv =
                tk_pass_zeros(pass, key_heads * 2 * heads->positions * heads->size + PANEL)) &&
           (r.swapped.scores = tk_pass_zeros(pass, scores)) &&
           (r.raw = tk_pass_zeros(pass, scores)) &&
           (r.sums = tk_pass_zeros(pass, all * 2 * heads->size * score_stride(heads))) &&
           store_heads(&r.swapped) && tk_parallel(pass->work, all, attend_back, &r, pass->report) &&
           tk_parallel(pass->work, key_heads, collect_head, &r, pass->report);
}
