/* RoPE: each pair of a head turns by an angle that grows with the position. */
#include "infer/layer.h"

#include <math.h>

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
    size_t positions = tk_max(pass->options.length, pass->options.cache);
    pass->turns = tk_arena_alloc(&pass->arena, positions * rope->size, sizeof(float), pass->report);
    if (!pass->turns || (table && !factors))
        return false;
    double gain =
        rope->gain * (rope->scaling == TK_SCALING_YARN ? 1 + 0.1 * log(fmax(rope->stretch, 1)) : 1);
    for (size_t pair = 0; pair < rope->size / 2; pair++) {
        double frequency = frequency_of(rope, pair) / (factors ? factors[pair] : 1);
        for (size_t token = 0; token < positions; token++) {
            float *turn = pass->turns + token * rope->size + 2 * pair;
            turn[0] = (float)(gain * cos(frequency * (double)token));
            turn[1] = (float)(gain * sin(frequency * (double)token));
        }
    }
    return true;
}

typedef struct turning {
    const tk_pass *pass;
    float *x;
    size_t heads;
} turning;

static inline void turn_pairs(float *a, float *b, size_t step, const float *turns, size_t pairs)
{
    for (size_t pair = 0; pair < pairs; pair++) {
        float x = a[pair * step], y = b[pair * step];
        a[pair * step] = x * turns[2 * pair] - y * turns[2 * pair + 1];
        b[pair * step] = x * turns[2 * pair + 1] + y * turns[2 * pair];
    }
}

static bool turn_token(void *context, uint64_t token, unsigned worker, tk_report *report)
{
    (void)worker, (void)report;
    const turning *t = context;
    const tk_hyperparameters *model = t->pass->model;
    size_t pairs = model->rope.size / 2;
    const float *turns = t->pass->turns + (t->pass->position + token % t->pass->length) * 2 * pairs;
    for (size_t i = 0; i < t->heads; i++) {
        float *head = t->x + (token * t->heads + i) * model->key_size;
        if (model->traits & TK_ROPE_HALVES)
            turn_pairs(head, head + pairs, 1, turns, pairs);
        else
            turn_pairs(head, head + 1, 2, turns, pairs);
    }
    return true;
}

bool tk_pass_rope(tk_pass *pass, float *x, size_t heads)
{
    return tk_parallel(pass->work, pass->tokens, turn_token, &(turning){pass, x, heads},
                       pass->report);
}
