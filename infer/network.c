/* Whether the forward pass can compute a model with these hyperparameters. */
#include "infer/network.h"

#include "core/report/report.h"
#include "core/text/text.h"
#include "gguf/names.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#define ELSEWHERE "Test the file in a runtime, such as llama-perplexity."

/* Far above real sizes. They bound memory, and no product of three overflows. */
enum { MAX_WIDTH = 1 << 17, MAX_COUNT = 1 << 10, MAX_TAPS = 16 };

typedef struct checking {
    const tk_header *header;
    tk_report *report;
} checking;

static bool require(const checking *c, bool holds, tk_parameter parameter, const char *what)
{
    tk_label key = tk_parameter_key(c->header, parameter);
    return holds ||
           TK_FAIL(c->report, "run.key", tk_at_key(key.text),
                   "%s must be %s for the model to run." TK_CURE "Correct it with gguf-edit.",
                   key.text, what);
}

static bool support(const checking *c, bool holds, tk_parameter parameter, const char *otherwise)
{
    tk_label key = tk_parameter_key(c->header, parameter);
    return holds ||
           TK_FAIL(c->report, "run.unsupported", tk_at_key(key.text),
                   "%s %s, which ternkit's forward pass lacks. " ELSEWHERE, key.text, otherwise);
}

static bool check_limit(const checking *c, tk_parameter parameter, uint64_t size, uint64_t limit)
{
    tk_label key = tk_parameter_key(c->header, parameter);
    return size <= limit ||
           TK_FAIL(c->report, "run.unsupported", tk_at_key(key.text),
                   "%s is %" PRIu64 ", and ternkit's forward pass takes at most %" PRIu64
                   ". " ELSEWHERE,
                   key.text, size, limit);
}

static bool check_size(const checking *c, tk_parameter parameter, uint64_t size, uint64_t limit)
{
    const tk_value *value = tk_parameter_value(c->header, parameter);
    return support(c, !value || value->type != TK_VALUE_ARRAY, parameter,
                   "is given layer by layer") &&
           require(c, size > 0, parameter, "a positive integer") &&
           check_limit(c, parameter, size, limit);
}

static bool check_real(const checking *c, tk_parameter parameter, double number)
{
    return require(c, isfinite(number) && number >= 0, parameter, "a number from 0 up");
}

static bool check_rope(const checking *c, const tk_rope *rope, uint64_t head_size)
{
    tk_label scaling = tk_text_label(tk_parameter_value(c->header, TK_PARAMETER_ROPE_SCALING));
    bool has_new_key = tk_parameter_value(c->header, TK_PARAMETER_ROPE_STRETCH);
    return check_size(c, TK_PARAMETER_ROPE_SIZE, rope->size, MAX_WIDTH) &&
           require(c, rope->size % 2 == 0 && rope->size <= head_size, TK_PARAMETER_ROPE_SIZE,
                   "even, and no more than a head") &&
           check_real(c, TK_PARAMETER_ROPE_BASE, rope->base) &&
           check_real(c, TK_PARAMETER_ROPE_GAIN, rope->gain) &&
           check_real(c, has_new_key ? TK_PARAMETER_ROPE_STRETCH : TK_PARAMETER_ROPE_OLD_STRETCH,
                      rope->stretch) &&
           support(c, rope->scaling != TK_SCALING_OTHER, TK_PARAMETER_ROPE_SCALING,
                   tk_label_format("is '%.40s'", scaling.text).text) &&
           (rope->scaling != TK_SCALING_YARN ||
            check_size(c, TK_PARAMETER_ROPE_CONTEXT, rope->context, UINT32_MAX));
}

static bool check_attention(const checking *c, const tk_hyperparameters *m)
{
    return check_size(c, TK_PARAMETER_HEADS, m->heads, MAX_COUNT) &&
           check_size(c, TK_PARAMETER_KV_HEADS, m->kv_heads, MAX_COUNT) &&
           require(c, m->heads % m->kv_heads == 0, TK_PARAMETER_KV_HEADS,
                   "a divisor of the heads") &&
           check_size(c, TK_PARAMETER_KEY_SIZE, m->key_size, MAX_WIDTH / m->heads) &&
           check_size(c, TK_PARAMETER_VALUE_SIZE, m->value_size, MAX_WIDTH) &&
           support(c, m->value_size == m->key_size, TK_PARAMETER_VALUE_SIZE,
                   "gives values another size than keys") &&
           support(c, m->is_causal, TK_PARAMETER_CAUSAL, "asks to look ahead") &&
           check_rope(c, &m->rope, m->key_size);
}

static bool check_delta(const checking *c, const tk_hyperparameters *m)
{
    return check_size(c, TK_PARAMETER_DELTA_TAPS, m->delta_taps, MAX_TAPS) &&
           check_size(c, TK_PARAMETER_DELTA_SIZE, m->delta_size, MAX_COUNT) &&
           check_size(c, TK_PARAMETER_DELTA_KEY_HEADS, m->delta_key_heads, MAX_COUNT) &&
           check_size(c, TK_PARAMETER_DELTA_VALUE_HEADS, m->delta_value_heads,
                      MAX_WIDTH / m->delta_size) &&
           require(c, m->delta_value_heads % m->delta_key_heads == 0, TK_PARAMETER_DELTA_KEY_HEADS,
                   "a divisor of ssm.time_step_rank");
}

static bool check_feed_forward(const checking *c, const tk_hyperparameters *m)
{
    if (m->traits & TK_DENSE)
        return check_size(c, TK_PARAMETER_FEED, m->feed, MAX_WIDTH);
    tk_parameter width =
        m->traits & TK_EXPERT_LENGTH ? TK_PARAMETER_EXPERT_FEED : TK_PARAMETER_FEED;
    return check_size(c, TK_PARAMETER_EXPERTS, m->experts, MAX_COUNT) &&
           check_size(c, TK_PARAMETER_EXPERTS_USED, m->experts_used, MAX_COUNT) &&
           require(c, m->experts_used <= m->experts, TK_PARAMETER_EXPERTS_USED,
                   "at most expert_count") &&
           check_size(c, width, m->expert_feed, MAX_WIDTH) &&
           (!(m->traits & TK_SHARED_EXPERT) ||
            check_size(c, TK_PARAMETER_SHARED_FEED, m->shared_feed, MAX_WIDTH));
}

static bool check_model(const checking *c, const tk_hyperparameters *m)
{
    if (!tk_architecture_can(m->architecture, TK_RUNS))
        return TK_FAIL(c->report, "run.unsupported", tk_at_key(TK_KEY_ARCHITECTURE),
                       "The architecture is '%s', and ternkit runs only %s. " ELSEWHERE,
                       tk_text_label(tk_header_get(c->header, TK_KEY_ARCHITECTURE)).text,
                       tk_architecture_list(TK_RUNS).text);
    return check_size(c, TK_PARAMETER_LAYERS, m->layers, MAX_COUNT) &&
           require(c, m->mtp_layers < m->layers, TK_PARAMETER_MTP_LAYERS, "below block_count") &&
           check_size(c, TK_PARAMETER_WIDTH, m->width, MAX_WIDTH) &&
           check_real(c, TK_PARAMETER_EPSILON, m->epsilon) && check_attention(c, m) &&
           (!(m->traits & TK_HYBRID) || check_delta(c, m)) && check_feed_forward(c, m);
}

tk_network *tk_network_read(const tk_header *header, tk_report *report)
{
    tk_hyperparameters model = tk_hyperparameters_read(header);
    if (!check_model(&(checking){header, report}, &model))
        return NULL;
    size_t layers = tk_trunk_layers(&model);
    tk_network *network = tk_alloc(1, sizeof *network + layers * sizeof(tk_layer), report);
    if (!network)
        return NULL;
    *network = (tk_network){model, .layer_count = layers};
    if (tk_network_bind(network, report))
        return network;
    free(network);
    return NULL;
}

void tk_network_substitute(tk_network *network, tk_substitute *substitute, void *context)
{
    for (size_t i = 0; i <= network->layer_count; i++) {
        tk_layer *layer = i < network->layer_count ? &network->layers[i] : &network->ends;
        for (tk_weights *w = layer->roles; w < layer->roles + TK_ROLE_COUNT; w++) {
            const tk_tensor *bias = w->bias ? substitute(context, w->bias).weight : NULL;
            if (w->weight)
                *w = substitute(context, w->weight);
            w->bias = bias;
        }
    }
}
