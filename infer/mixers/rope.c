/* RoPE: each pair of a head's values is rotated by an angle that grows with the position. */
#include "infer/steps.h"

#include "model/rope.h"

#include <math.h>

/* For each position and each pair, a cosine and a sine. Layers with equal settings share one. */
typedef struct table {
    tk_rope rope;
    const tk_tensor *factors;
    float *cos_sin;
} table;

/* What divides the frequencies, or NULL. LongRoPE goes by the length of the text so far. */
static const tk_tensor *factors_for(const tk_pass *pass, const tk_rope *rope)
{
    const tk_role_tensors *ends = pass->network->ends.roles;
    bool is_long =
        tk_max(pass->position + pass->length, pass->options.whole_length) > rope->context;
    return ends[TK_ROLE_ROPE_FACTORS].weight
               ? ends[TK_ROLE_ROPE_FACTORS].weight
               : ends[is_long ? TK_ROLE_LONG_ROPE_FACTORS : TK_ROLE_SHORT_ROPE_FACTORS].weight;
}

static float *make_table(tk_pass *pass, const tk_rope *rope, const tk_tensor *freqs)
{
    const float *divisors = freqs ? tk_pass_vector(pass, freqs) : NULL;
    size_t positions = tk_max(pass->options.length, pass->options.cache);
    float *cos_sin =
        tk_arena_alloc(&pass->arena, positions * rope->size, sizeof(float), pass->report);
    if (!cos_sin || (freqs && !divisors))
        return NULL;
    double gain = rope->attn_factor *
                  (rope->scaling == TK_SCALING_YARN ? 1 + tk_yarn_boost(rope->factor) : 1);
    for (size_t pair = 0; pair < rope->size / 2; pair++) {
        double frequency = tk_rope_frequency(rope, pair) / (divisors ? divisors[pair] : 1);
        for (size_t position = 0; position < positions; position++) {
            float *entry = cos_sin + position * rope->size + 2 * pair;
            entry[0] = (float)(gain * cos(frequency * (double)position));
            entry[1] = (float)(gain * sin(frequency * (double)position));
        }
    }
    return cos_sin;
}

static bool is_same(const tk_rope *a, const tk_rope *b)
{
    return a->size == b->size && a->base == b->base && a->scaling == b->scaling &&
           a->factor == b->factor && a->attn_factor == b->attn_factor && a->context == b->context;
}

static const float *table_for(tk_pass *pass, const tk_rope *rope)
{
    const table *tables = pass->rope_tables.data;
    const tk_tensor *factors = factors_for(pass, rope);
    for (size_t i = 0; i < pass->rope_tables.size / sizeof *tables; i++)
        if (is_same(&tables[i].rope, rope) && tables[i].factors == factors)
            return tables[i].cos_sin;
    table made = {*rope, factors, make_table(pass, rope, factors)};
    return made.cos_sin && tk_buffer_append(&pass->rope_tables, &made, sizeof made, pass->report)
               ? made.cos_sin
               : NULL;
}

typedef struct rotating {
    const tk_pass *pass;
    const float *cos_sin;
    float *x;
    size_t heads;
    bool is_backward;
} rotating;

static inline void rotate_pairs(float *a, float *b, size_t step, const float *cos_sin, size_t pairs)
{
    for (size_t pair = 0; pair < pairs; pair++) {
        float x = a[pair * step], y = b[pair * step];
        a[pair * step] = x * cos_sin[2 * pair] - y * cos_sin[2 * pair + 1];
        b[pair * step] = x * cos_sin[2 * pair + 1] + y * cos_sin[2 * pair];
    }
}

static bool rotate_token(void *context, uint64_t token, unsigned worker, tk_report *report)
{
    (void)worker, (void)report;
    const rotating *r = context;
    const tk_attention *attention = &r->pass->layer->attention;
    size_t pairs = attention->rope.size / 2;
    const float *cos_sin = r->cos_sin + (r->pass->position + token % r->pass->length) * 2 * pairs;
    for (size_t i = 0; i < r->heads; i++) {
        float *head = r->x + (token * r->heads + i) * attention->key_size;
        bool has_halves = attention->pairing == TK_ROPE_HALVES;
        float *pair[] = {head,
                         head + (has_halves ? pairs : 1)}; /* swapped, it turns the other way */
        if (has_halves)
            rotate_pairs(pair[r->is_backward], pair[!r->is_backward], 1, cos_sin, pairs);
        else
            rotate_pairs(pair[r->is_backward], pair[!r->is_backward], 2, cos_sin, pairs);
    }
    return true;
}

static bool rotate(tk_pass *pass, float *x, size_t heads, bool is_backward)
{
    rotating r = {pass, table_for(pass, &pass->layer->attention.rope), x, heads, is_backward};
    return r.cos_sin && tk_parallel(pass->work, pass->tokens, rotate_token, &r, pass->report);
}

bool tk_pass_rope(tk_pass *pass, float *x, size_t heads)
{
    return rotate(pass, x, heads, false);
}

bool tk_pass_rope_back(tk_pass *pass, float *dy, size_t heads)
{
    return rotate(pass, dy, heads, true);
}
