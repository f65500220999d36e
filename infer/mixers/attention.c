/* Causal attention with grouped queries, and perhaps a sliding window, a cap and sinks.
 *
 * Both products, queries by keys and scores by values, use the float matmul's kernel. That reads
 * its weights in panels: PANEL outputs side by side for each input. So keys are stored transposed,
 * PANEL positions at a time, while values are a panel as they come. A task takes QUERIES_AT_ONCE
 * queries of one head, so that each key and value is loaded once for all of them. */
#include "infer/steps.h"

#include "quant/matmul/products.h"

enum { PANEL = TK_PANEL_ROWS, QUERIES_AT_ONCE = 24 };

typedef struct attention {
    tk_pass *pass;
    size_t size;      /* of a head */
    size_t positions; /* that `kv` has room for: whole panels */
    float *queries, *gates, *keys, *values, *results;
    float *fused;       /* what one matrix gives for q, k and v */
    const float *sinks; /* or NULL */
    float *kv;          /* for each sequence and key head: its values, then its keys, transposed */
    float *scores;      /* for each worker */
} attention;

static size_t cache_floats(const tk_layer *layer, size_t width, size_t positions)
{
    (void)width;
    return 2 * layer->attention.kv_heads * layer->attention.key_size *
           tk_round_up(positions, PANEL);
}

static size_t token_floats(const tk_layer *layer, size_t width)
{
    (void)width;
    return (layer->attention.is_fused ? 6 : 4) *
           (layer->attention.heads + layer->attention.kv_heads) * layer->attention.key_size;
}

/* The first position that a token sees. */
static size_t window_start(const tk_attention *shape, size_t position)
{
    return shape->window > 0 && position >= shape->window ? position + 1 - shape->window : 0;
}

/* From one query's scores to the next's. The padding keeps that from being a power of two, at which
 * the rows of a block would compete for the same sets of the cache. */
static size_t score_stride(const attention *a)
{
    return a->positions + PANEL / 2;
}

static float *values_of(const attention *a, size_t sequence, size_t key_head)
{
    return a->kv +
           (sequence * a->pass->layer->attention.kv_heads + key_head) * 2 * a->positions * a->size;
}

/* Puts the new keys and values of one head after its earlier ones. Items count key heads, sequence
 * after sequence. */
static bool store_head(void *context, uint64_t item, unsigned worker, tk_report *report)
{
    (void)worker, (void)report;
    const attention *a = context;
    const tk_pass *pass = a->pass;
    size_t heads = pass->layer->attention.kv_heads, size = a->size;
    float *values = values_of(a, item / heads, item % heads), *keys = values + a->positions * size;
    if (!pass->options.cache)
        memset(keys + (a->positions - PANEL) * size, 0, PANEL * size * sizeof *keys);
    for (size_t i = 0, position = pass->position; i < pass->length; i++, position++) {
        size_t at = ((item / heads * pass->length + i) * heads + item % heads) * size;
        float *key = keys + position / PANEL * PANEL * size + position % PANEL;
        memcpy(values + position * size, a->values + at, size * sizeof *values);
        for (size_t j = 0; j < size; j++)
            key[j * PANEL] = a->keys[at + j];
    }
    return true;
}

/* Turns a query's scores into shares. A sink takes its part of them from the place after the last.
 */
static void share_out(const attention *a, size_t head, float *scores, size_t count)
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

/* Items count a head's blocks of queries from the last, which take longest; then heads and
 * sequences. */
static bool attend(void *context, uint64_t item, unsigned worker, tk_report *report)
{
    (void)report;
    const attention *a = context;
    const tk_pass *pass = a->pass;
    const tk_products *products = tk_products_get();
    size_t blocks = tk_divide_up(pass->length, QUERIES_AT_ONCE),
           heads = pass->layer->attention.heads, size = a->size;
    size_t sequence = item / blocks / heads, head = item / blocks % heads;
    size_t first = (blocks - 1 - item % blocks) * QUERIES_AT_ONCE;
    const float *values = values_of(a, sequence, head / (heads / pass->layer->attention.kv_heads));
    const float *keys = values + a->positions * size;

    tk_columns by_keys, by_values;
    by_keys.count = by_values.count = tk_min(pass->length - first, QUERIES_AT_ONCE);
    for (size_t c = 0; c < by_keys.count; c++) {
        size_t at = ((sequence * pass->length + first + c) * heads + head) * size;
        by_keys.inputs[c] = a->queries + at;
        by_keys.outputs[c] = a->scores + (worker * QUERIES_AT_ONCE + c) * score_stride(a);
        by_values.outputs[c] = a->results + at;
    }
    /* The block as a whole sees the positions from `start` up to `end`. */
    size_t position = pass->position + first, end = position + by_keys.count;
    size_t start = window_start(&pass->layer->attention, position) / PANEL * PANEL;
    for (size_t past = start; past < end; past += PANEL)
        products->multiply_panel(&(tk_panel){keys + past * size, PANEL, 0, size, past, PANEL},
                                 &by_keys);
    for (size_t c = 0; c < by_keys.count; c++, position++) {
        float *scores = by_keys.outputs[c];
        size_t from = window_start(&pass->layer->attention, position);
        memset(scores + start, 0, (from - start) * sizeof *scores);
        share_out(a, head, scores + from, position + 1 - from);
        memset(scores + position + 1, 0, (end - position - 1) * sizeof *scores);
        by_values.inputs[c] = scores + start;
    }
    for (size_t j = 0; j < size; j += PANEL)
        products->multiply_panel(&(tk_panel){values + start * size + j, size, 0, end - start, j,
                                             tk_min(size - j, PANEL)},
                                 &by_values);
    return true;
}

static bool prepare(tk_pass *pass, attention *a)
{
    const tk_attention *shape = &pass->layer->attention;
    size_t queries = pass->tokens * shape->heads * a->size,
           keys = pass->tokens * shape->kv_heads * a->size;
    size_t gates = shape->has_gate ? queries : 0, cache = pass->options.cache;
    a->positions = tk_round_up(cache ? cache : pass->length, PANEL);
    size_t kv = pass->sequences * cache_floats(pass->layer, 0, a->positions);
    size_t scores = tk_work_threads(pass->work) * score_stride(a) * QUERIES_AT_ONCE;
    const tk_tensor *sinks = pass->roles[TK_ROLE_SINKS].weight;
    return (!sinks || (a->sinks = tk_pass_vector(pass, sinks))) &&
           tk_pass_scratch(
               pass,
               (tk_scratch_array[]){{&a->queries, queries + gates},
                                    {&a->fused, shape->is_fused ? queries + gates + 2 * keys : 0},
                                    {&a->gates, gates},
                                    {&a->keys, keys},
                                    {&a->values, keys},
                                    {&a->results, queries},
                                    {&a->kv, cache ? 0 : kv},
                                    {&a->scores, scores},
                                    {0}}) &&
           (!cache || (a->kv = tk_pass_cache(pass, kv)));
}

static bool norm_and_rope(tk_pass *pass, tk_role norm, float *x, size_t heads)
{
    bool is_query = norm == TK_ROLE_QUERY_NORM;
    size_t width = heads * pass->layer->attention.key_size;
    return tk_pass_normalize(pass, norm, is_query ? "Qcur_normed" : "Kcur_normed", x, width) &&
           (pass->layer->attention.skips_rope || tk_pass_rope(pass, x, heads)) &&
           tk_pass_observe(pass, is_query ? "Qcur" : "Kcur", TK_ROLE_ROPE_FACTORS, x, width);
}

/* Gives `width` values for each token. A fused matrix has them from `start` on. */
static bool take(tk_pass *pass, const attention *a, tk_role role, size_t start, size_t width,
                 float *y)
{
    if (!pass->layer->attention.is_fused)
        return tk_pass_project(pass, role, pass->values, y);
    tk_gather(y, a->fused + start, pass->tokens, width, pass->roles[TK_ROLE_QKV].weight->dims[1]);
    return tk_pass_add_bias(pass, role, y);
}

/* With a gate, each query head is followed by its own. */
static bool project(tk_pass *pass, const attention *a)
{
    const tk_attention *shape = &pass->layer->attention;
    size_t size = a->size, queries = shape->heads * size * (shape->has_gate ? 2 : 1),
           keys = shape->kv_heads * size;
    if ((shape->is_fused && !tk_pass_project(pass, TK_ROLE_QKV, pass->values, a->fused)) ||
        !take(pass, a, TK_ROLE_QUERY, 0, queries, a->queries))
        return false;
    if (shape->has_gate) {
        tk_gather(a->gates, a->queries + size, pass->tokens * shape->heads, size, 2 * size);
        tk_gather(a->queries, a->queries, pass->tokens * shape->heads, size, 2 * size);
    }
    return norm_and_rope(pass, TK_ROLE_QUERY_NORM, a->queries, shape->heads) &&
           take(pass, a, TK_ROLE_KEY, queries, keys, a->keys) &&
           norm_and_rope(pass, TK_ROLE_KEY_NORM, a->keys, shape->kv_heads) &&
           take(pass, a, TK_ROLE_VALUE, queries + keys, keys, a->values);
}

static bool apply_gates(tk_pass *pass, const attention *a, size_t width)
{
    if (!pass->layer->attention.has_gate)
        return true;
    pass->math->sigmoid(a->gates, a->results, pass->tokens * width, a->results);
    return tk_pass_observe(pass, "attn_gated", TK_ROLE_NONE, a->results, width);
}

static bool forward(tk_pass *pass)
{
    const tk_attention *shape = &pass->layer->attention;
    size_t width = shape->heads * shape->key_size;
    size_t blocks = pass->sequences * shape->heads * tk_divide_up(pass->length, QUERIES_AT_ONCE);
    attention a = {pass, shape->key_size};
    return prepare(pass, &a) && project(pass, &a) &&
           tk_parallel(pass->work, pass->sequences * shape->kv_heads, store_head, &a,
                       pass->report) &&
           tk_parallel(pass->work, blocks, attend, &a, pass->report) &&
           tk_pass_observe(pass, "kqv_out", TK_ROLE_NONE, a.results, width) &&
           apply_gates(pass, &a, width) &&
           tk_pass_normalize(pass, TK_ROLE_ATTENTION_SUB_NORM, "attn_sub_norm", a.results, width) &&
           tk_pass_project(pass, TK_ROLE_ATTENTION_OUT, a.results, pass->values);
}

const tk_sublayer tk_attention_mixer = {forward, token_floats, cache_floats};
