/* The attention mixer: its projections, norms, RoPE and gates. heads.c does what lies between. */
#include "infer/mixers/heads.h"

typedef struct attention {
    tk_heads heads;
    float *gates;
    float *fused; /* what one matrix gives for q, k and v */
} attention;

static size_t cache_floats(const tk_layer *layer, size_t width, size_t positions)
{
    (void)width;
    return 2 * layer->attention.kv_heads * layer->attention.key_size * tk_head_positions(positions);
}

static size_t token_floats(const tk_layer *layer, size_t width)
{
    (void)width;
    return (layer->attention.is_fused ? 6 : 4) *
           (layer->attention.heads + layer->attention.kv_heads) * layer->attention.key_size;
}

/* The floats of one token's queries, and of its keys or its values. */
static size_t query_width(const tk_pass *pass)
{
    return pass->layer->attention.heads * pass->layer->attention.key_size;
}

static size_t key_width(const tk_pass *pass)
{
    return pass->layer->attention.kv_heads * pass->layer->attention.key_size;
}

static bool prepare(tk_pass *pass, attention *a)
{
    const tk_attention *shape = &pass->layer->attention;
    size_t queries = pass->tokens * query_width(pass), keys = pass->tokens * key_width(pass);
    size_t gates = shape->has_gate ? queries : 0, cache = pass->options.cache;
    tk_heads *h = &a->heads;
    *h = (tk_heads){pass, shape->key_size, tk_head_positions(cache ? cache : pass->length)};
    size_t kv = pass->sequences * cache_floats(pass->layer, 0, h->positions);
    const tk_tensor *sinks = pass->roles[TK_ROLE_SINKS].weight;
    return (!sinks || (h->sinks = tk_pass_vector(pass, sinks))) &&
           tk_pass_scratch(
               pass,
               (tk_scratch_array[]){{&h->of.queries, queries + gates},
                                    {&a->fused, shape->is_fused ? queries + gates + 2 * keys : 0},
                                    {&a->gates, gates},
                                    {&h->of.keys, keys},
                                    {&h->of.values, keys},
                                    {&h->of.results, queries},
                                    {&h->kv, cache ? 0 : kv},
                                    {&h->scores, tk_score_floats(h)},
                                    {0}}) &&
           (!cache || (h->kv = tk_pass_cache(pass, kv)));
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
    const tk_head_arrays *of = &a->heads.of;
    size_t size = shape->key_size, keys = key_width(pass);
    size_t queries = query_width(pass) * (shape->has_gate ? 2 : 1);
    if ((shape->is_fused && !tk_pass_project(pass, TK_ROLE_QKV, pass->values, a->fused)) ||
        !take(pass, a, TK_ROLE_QUERY, 0, queries, of->queries))
        return false;
    if (shape->has_gate) {
        tk_gather(a->gates, of->queries + size, pass->tokens * shape->heads, size, 2 * size);
        tk_gather(of->queries, of->queries, pass->tokens * shape->heads, size, 2 * size);
    }
    return norm_and_rope(pass, TK_ROLE_QUERY_NORM, of->queries, shape->heads) &&
           take(pass, a, TK_ROLE_KEY, queries, keys, of->keys) &&
           norm_and_rope(pass, TK_ROLE_KEY_NORM, of->keys, shape->kv_heads) &&
           take(pass, a, TK_ROLE_VALUE, queries + keys, keys, of->values);
}

static bool apply_gates(tk_pass *pass, const float *gates, float *results)
{
    if (!pass->layer->attention.has_gate)
        return true;
    pass->math->sigmoid(gates, results, pass->tokens * query_width(pass), results);
    return tk_pass_observe(pass, "attn_gated", TK_ROLE_NONE, results, query_width(pass));
}

/* All but the last projection. */
static bool mix(tk_pass *pass, attention *a)
{
    if (!prepare(pass, a) || !project(pass, a) || !tk_attend(&a->heads))
        return false;
    float *results = a->heads.of.results;
    return tk_pass_observe(pass, "kqv_out", TK_ROLE_NONE, results, query_width(pass)) &&
           apply_gates(pass, a->gates, results) &&
           tk_pass_normalize(pass, TK_ROLE_ATTENTION_SUB_NORM, "attn_sub_norm", results,
                             query_width(pass));
}

static bool forward(tk_pass *pass)
{
    attention a = {0};
    return mix(pass, &a) &&
           tk_pass_project(pass, TK_ROLE_ATTENTION_OUT, a.heads.of.results, pass->values);
}

/* Replaces the gates with their gradients. The slope of a sigmoid s is s(1 − s). */
static void apply_gates_back(tk_pass *pass, const attention *a, float *dy)
{
    const float *gated = pass->roles[TK_ROLE_ATTENTION_SUB_NORM].weight
                             ? pass->kept[TK_ROLE_ATTENTION_SUB_NORM]
                             : a->heads.of.results;
    size_t count = pass->layer->attention.has_gate ? pass->tokens * query_width(pass) : 0;
    pass->math->sigmoid(a->gates, NULL, count, a->gates);
    for (size_t i = 0; i < count; i++) {
        float share = a->gates[i];
        a->gates[i] = dy[i] * gated[i] * (1 - share);
        dy[i] *= share;
    }
}

static bool norm_and_rope_back(tk_pass *pass, tk_role norm, float *dy, size_t heads)
{
    return (pass->layer->attention.skips_rope || tk_pass_rope_back(pass, dy, heads)) &&
           tk_pass_normalize_back(pass, norm, dy, heads * pass->layer->attention.key_size);
}

/* The forward step's arrays are free by now, and take the gradients in the matrices' order. */
static bool project_back(tk_pass *pass, const attention *a, tk_head_arrays d)
{
    const tk_attention *shape = &pass->layer->attention;
    size_t size = shape->key_size, keys = key_width(pass), tokens = pass->tokens;
    size_t queries = query_width(pass) * (shape->has_gate ? 2 : 1), all = queries + 2 * keys;
    if (shape->has_gate) {
        tk_scatter(a->heads.of.queries, d.queries, tokens * shape->heads, size, 2 * size);
        tk_scatter(a->heads.of.queries + size, a->gates, tokens * shape->heads, size, 2 * size);
        d.queries = a->heads.of.queries;
    }
    if (!shape->is_fused)
        return tk_pass_project_back(pass, TK_ROLE_QUERY, d.queries) &&
               tk_pass_project_back(pass, TK_ROLE_KEY, d.keys) &&
               tk_pass_project_back(pass, TK_ROLE_VALUE, d.values);
    tk_scatter(a->fused, d.queries, tokens, queries, all);
    tk_scatter(a->fused + queries, d.keys, tokens, keys, all);
    tk_scatter(a->fused + queries + keys, d.values, tokens, keys, all);
    return tk_pass_project_back(pass, TK_ROLE_QKV, a->fused);
}

static bool backward(tk_pass *pass)
{
    const tk_attention *shape = &pass->layer->attention;
    attention a = {0};
    tk_head_arrays d;
    if (!mix(pass, &a) ||
        !(d.results = tk_pass_last_back(pass, TK_ROLE_ATTENTION_OUT, a.heads.of.results)) ||
        !tk_pass_normalize_back(pass, TK_ROLE_ATTENTION_SUB_NORM, d.results, query_width(pass)))
        return false;
    apply_gates_back(pass, &a, d.results);
    return (d.queries = tk_pass_zeros(pass, pass->tokens * query_width(pass))) &&
           (d.keys = tk_pass_zeros(pass, pass->tokens * key_width(pass))) &&
           (d.values = tk_pass_zeros(pass, pass->tokens * key_width(pass))) &&
           tk_attend_back(&a.heads, d) &&
           norm_and_rope_back(pass, TK_ROLE_QUERY_NORM, d.queries, shape->heads) &&
           norm_and_rope_back(pass, TK_ROLE_KEY_NORM, d.keys, shape->kv_heads) &&
           project_back(pass, &a, d);
}

const tk_sublayer tk_attention_mixer = {forward, backward, token_floats, cache_floats};
