/* Causal attention with grouped queries, and RoPE. */
#include "infer/layer.h"

/* The pair that makes this many full turns within the original context. */
static double pair_with_turns(const tk_rope *rope, double turns)
{
    return (double)rope->size / 2 * log((double)rope->context / (2 * M_PI * turns)) /
           log(rope->base);
}

/* Radians per token. Linear scaling slows every pair; YaRN spares those that make 32 turns or
 * more, slows those that make under one, and blends between. */
static double frequency_of(const tk_rope *rope, size_t pair)
{
    double slowed = 1;
    if (rope->scaling == TK_SCALING_YARN) {
        double first = fmax(floor(pair_with_turns(rope, 32)), 0);
        double last = fmin(ceil(pair_with_turns(rope, 1)), (double)rope->size - 1);
        slowed = fmin(fmax(((double)pair - first) / fmax(last - first, 0.001), 0), 1);
    }
    return pow(rope->base, -2 * (double)pair / (double)rope->size) *
           (1 - slowed + slowed / rope->stretch);
}

bool tk_pass_prepare_rope(tk_pass *pass)
{
    const tk_rope *rope = &pass->model->rope;
    const tk_tensor *table = pass->network->ends.roles[TK_ROLE_ROPE_FACTORS].weight;
    const float *factors = table ? tk_pass_vector(pass, table) : NULL;
    pass->turns = tk_arena_alloc(&pass->arena, pass->options.length * rope->size, sizeof(float),
                                 pass->report);
    if (!pass->turns || (table && !factors))
        return false;
    double gain =
        rope->gain * (rope->scaling == TK_SCALING_YARN ? 1 + 0.1 * log(fmax(rope->stretch, 1)) : 1);
    for (size_t pair = 0; pair < rope->size / 2; pair++) {
        double frequency = frequency_of(rope, pair) / (factors ? factors[pair] : 1);
        for (size_t token = 0; token < pass->options.length; token++) {
            float *turn = pass->turns + token * rope->size + 2 * pair;
            turn[0] = (float)(gain * cos(frequency * (double)token));
            turn[1] = (float)(gain * sin(frequency * (double)token));
        }
    }
    return true;
}

typedef struct attention {
    const tk_pass *pass;
    const float *query_norm, *key_norm; /* NULL without TK_HEAD_NORMS */
    size_t query_size;                  /* of a head, with its gate if it has one */
    float *queries, *keys, *values, *results;
    float *scores; /* one per position, for each worker */
} attention;

static void position_head(const tk_pass *pass, float *head, const float *norm, size_t token)
{
    const tk_hyperparameters *model = pass->model;
    if (norm)
        tk_rms_norm(head, norm, model->key_size, (float)model->epsilon, head);
    const float *turn = pass->turns + token % pass->options.length * model->rope.size;
    size_t pairs = model->rope.size / 2;
    bool halves = model->traits & TK_ROPE_HALVES;
    for (size_t pair = 0; pair < pairs; pair++, turn += 2) {
        float *a = head + (halves ? pair : 2 * pair), *b = a + (halves ? pairs : 1);
        float turned = *a * turn[0] - *b * turn[1];
        *b = *a * turn[1] + *b * turn[0];
        *a = turned;
    }
}

/* Items count heads, token after token. */
static bool attend_head(void *context, uint64_t item, unsigned worker, tk_report *report)
{
    (void)report;
    const attention *a = context;
    const tk_hyperparameters *model = a->pass->model;
    size_t token = item / model->heads, size = model->key_size, stride = model->kv_heads * size;
    size_t length = a->pass->options.length, position = token % length;
    /* Where the keys and values that this head shares begin, for its sequence. */
    size_t shared =
        (token - position) * stride + item % model->heads / (model->heads / model->kv_heads) * size;
    float *query = a->queries + item * a->query_size, *result = a->results + item * size;
    float *scores = a->scores + worker * length;

    position_head(a->pass, query, a->query_norm, token);
    for (size_t past = 0; past <= position; past++)
        scores[past] = tk_dot(query, a->keys + past * stride + shared, size) / sqrtf((float)size);
    tk_softmax(scores, position + 1);
    for (size_t i = 0; i < size; i++)
        result[i] = 0;
    for (size_t past = 0; past <= position; past++)
        tk_add_scaled(result, a->values + past * stride + shared, scores[past], size);
    for (size_t i = 0; (model->traits & TK_HYBRID) && i < size; i++)
        result[i] *= tk_sigmoid(query[size + i]);
    return true;
}

static bool prepare(tk_pass *pass, attention *a)
{
    const tk_hyperparameters *model = pass->model;
    size_t queries = pass->tokens * pass->roles[TK_ROLE_QUERY].weight->dims[1];
    size_t keys = pass->tokens * model->kv_heads * model->key_size;
    size_t results = pass->tokens * model->heads * model->key_size;
    size_t scores = pass->options.length * tk_work_threads(pass->work);
    a->query_size = pass->roles[TK_ROLE_QUERY].weight->dims[1] / model->heads;
    if (!(a->queries = tk_pass_room(pass, queries + 2 * keys + results + scores)))
        return false;
    a->keys = a->queries + queries;
    a->values = a->keys + keys;
    a->results = a->values + keys;
    a->scores = a->results + results;
    if (!(model->traits & TK_HEAD_NORMS))
        return true;
    a->query_norm = tk_pass_vector(pass, pass->roles[TK_ROLE_QUERY_NORM].weight);
    return a->query_norm &&
           (a->key_norm = tk_pass_vector(pass, pass->roles[TK_ROLE_KEY_NORM].weight));
}

bool tk_pass_attend(tk_pass *pass)
{
    const tk_hyperparameters *model = pass->model;
    size_t tokens = pass->tokens;
    attention a = {.pass = pass};
    if (!prepare(pass, &a) ||
        !tk_pass_project(pass, TK_ROLE_QUERY, 0, pass->values, tokens, a.queries) ||
        !tk_pass_project(pass, TK_ROLE_KEY, 0, pass->values, tokens, a.keys) ||
        !tk_pass_project(pass, TK_ROLE_VALUE, 0, pass->values, tokens, a.values))
        return false;
    for (size_t i = 0; i < tokens * model->kv_heads; i++)
        position_head(pass, a.keys + i * model->key_size, a.key_norm, i / model->kv_heads);
    return tk_parallel(pass->work, tokens * model->heads, attend_head, &a, pass->report) &&
           tk_pass_sub_norm(pass, TK_ROLE_ATTENTION_SUB_NORM, a.results, tokens) &&
           tk_pass_project(pass, TK_ROLE_ATTENTION_OUT, 0, a.results, tokens, pass->values);
}
