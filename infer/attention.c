/* Causal attention with grouped queries. Keys and values are kept as the panels of a matmul. */
#include "infer/layer.h"

#include "quant/matmul/products.h"

#include <math.h>

enum { PANEL = TK_PANEL_ROWS, QUERIES_AT_ONCE = 24 };

typedef struct attention {
    tk_pass *pass;
    size_t size;      /* of a head */
    size_t positions; /* that `memory` has room for: whole panels */
    float *queries, *gates, *keys, *values, *results;
    float *memory; /* for each sequence and key head: its values, then its keys, transposed */
    float *scores; /* for each worker */
} attention;

size_t tk_attention_cache_size(const tk_hyperparameters *model, size_t positions)
{
    return 2 * model->kv_heads * model->key_size * tk_round_up(positions, PANEL);
}

static float *values_of(const attention *a, size_t sequence, size_t key_head)
{
    return a->memory +
           (sequence * a->pass->model->kv_heads + key_head) * 2 * a->positions * a->size;
}

/* Items count key heads, sequence after sequence. */
static bool remember(void *context, uint64_t item, unsigned worker, tk_report *report)
{
    (void)worker, (void)report;
    const attention *a = context;
    const tk_pass *pass = a->pass;
    size_t heads = pass->model->kv_heads, size = a->size;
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

/* Items count a head's blocks of queries from the last, which take longest; then heads and
 * sequences. */
static bool attend(void *context, uint64_t item, unsigned worker, tk_report *report)
{
    (void)report;
    const attention *a = context;
    const tk_pass *pass = a->pass;
    const tk_products *products = tk_products_get();
    size_t blocks = tk_divide_up(pass->length, QUERIES_AT_ONCE), heads = pass->model->heads,
           size = a->size;
    size_t sequence = item / blocks / heads, head = item / blocks % heads;
    size_t first = (blocks - 1 - item % blocks) * QUERIES_AT_ONCE;
    const float *values = values_of(a, sequence, head / (heads / pass->model->kv_heads));
    const float *keys = values + a->positions * size;

    tk_columns asking, mixing;
    asking.count = mixing.count = tk_min(pass->length - first, QUERIES_AT_ONCE);
    for (size_t c = 0; c < asking.count; c++) {
        size_t at = ((sequence * pass->length + first + c) * heads + head) * size;
        asking.inputs[c] = a->queries + at;
        mixing.inputs[c] = asking.outputs[c] =
            a->scores + (worker * QUERIES_AT_ONCE + c) * (a->positions + PANEL / 2);
        mixing.outputs[c] = a->results + at;
    }
    size_t seen = pass->position + first + asking.count;
    for (size_t past = 0; past < seen; past += PANEL)
        products->multiply_panel(&(tk_panel){keys + past * size, PANEL, 0, size, past, PANEL},
                                 &asking);
    for (size_t c = 0; c < asking.count; c++) {
        size_t own = pass->position + first + c + 1;
        pass->math->softmax(asking.outputs[c], own, 1 / sqrtf((float)size));
        memset(asking.outputs[c] + own, 0, (seen - own) * sizeof(float));
    }
    for (size_t j = 0; j < size; j += PANEL)
        products->multiply_panel(&(tk_panel){values + j, size, 0, seen, j, tk_min(size - j, PANEL)},
                                 &mixing);
    return true;
}

static bool prepare(tk_pass *pass, attention *a)
{
    const tk_hyperparameters *model = pass->model;
    size_t queries = pass->tokens * model->heads * a->size,
           keys = pass->tokens * model->kv_heads * a->size;
    size_t gates = model->traits & TK_HYBRID ? queries : 0, cache = pass->options.cache;
    a->positions = tk_round_up(cache ? cache : pass->length, PANEL);
    size_t memory = pass->sequences * tk_attention_cache_size(model, a->positions);
    size_t scores = tk_work_threads(pass->work) * (a->positions + PANEL / 2) * QUERIES_AT_ONCE;
    return tk_pass_claim(pass, (tk_claim[]){{&a->queries, queries + gates},
                                            {&a->gates, gates},
                                            {&a->keys, keys},
                                            {&a->values, keys},
                                            {&a->results, queries},
                                            {&a->memory, cache ? 0 : memory},
                                            {&a->scores, scores},
                                            {0}}) &&
           (!cache || (a->memory = tk_pass_cache(pass, memory)));
}

static bool position(tk_pass *pass, tk_role norm, float *x, size_t heads)
{
    bool is_query = norm == TK_ROLE_QUERY_NORM;
    size_t width = heads * pass->model->key_size;
    return tk_pass_normalize(pass, norm, is_query ? "Qcur_normed" : "Kcur_normed", x, width) &&
           tk_pass_rope(pass, x, heads) &&
           tk_pass_show(pass, is_query ? "Qcur" : "Kcur", TK_ROLE_ROPE_FACTORS, x, width);
}

/* In a hybrid model, each query head is followed by its gate. */
static bool project(tk_pass *pass, const attention *a)
{
    const tk_hyperparameters *model = pass->model;
    size_t size = a->size;
    if (!tk_pass_project(pass, TK_ROLE_QUERY, pass->values, a->queries))
        return false;
    if (model->traits & TK_HYBRID) {
        tk_gather(a->gates, a->queries + size, pass->tokens * model->heads, size, 2 * size);
        tk_gather(a->queries, a->queries, pass->tokens * model->heads, size, 2 * size);
    }
    return position(pass, TK_ROLE_QUERY_NORM, a->queries, model->heads) &&
           tk_pass_project(pass, TK_ROLE_KEY, pass->values, a->keys) &&
           position(pass, TK_ROLE_KEY_NORM, a->keys, model->kv_heads) &&
           tk_pass_project(pass, TK_ROLE_VALUE, pass->values, a->values);
}

static bool apply_gates(tk_pass *pass, const attention *a, size_t width)
{
    if (!(pass->model->traits & TK_HYBRID))
        return true;
    pass->math->sigmoid(a->gates, a->results, pass->tokens * width, a->results);
    return tk_pass_show(pass, "attn_gated", TK_ROLE_NONE, a->results, width);
}

bool tk_pass_attend(tk_pass *pass)
{
    const tk_hyperparameters *model = pass->model;
    size_t width = model->heads * model->key_size;
    size_t blocks = pass->sequences * model->heads * tk_divide_up(pass->length, QUERIES_AT_ONCE);
    attention a = {pass, model->key_size};
    return prepare(pass, &a) && project(pass, &a) &&
           tk_parallel(pass->work, pass->sequences * model->kv_heads, remember, &a, pass->report) &&
           tk_parallel(pass->work, blocks, attend, &a, pass->report) &&
           tk_pass_show(pass, "kqv_out", TK_ROLE_NONE, a.results, width) &&
           apply_gates(pass, &a, width) &&
           tk_pass_normalize(pass, TK_ROLE_ATTENTION_SUB_NORM, "attn_sub_norm", a.results, width) &&
           tk_pass_project(pass, TK_ROLE_ATTENTION_OUT, a.results, pass->values);
}
