#include "infer/layer.h"

#include "ternkit/hadamard/plain.h"

#include <stdlib.h>

static void enter(tk_pass *pass, uint64_t layer)
{
    tk_arena_free(&pass->vectors);
    pass->layer = layer;
    pass->roles =
        (layer == TK_NO_LAYER ? &pass->network->ends : &pass->network->layers[layer])->roles;
}

tk_pass *tk_pass_new(const tk_network *network, const tk_rotation *rotation,
                     const tk_pass_options *options, tk_work *work, tk_report *report)
{
    tk_pass *pass = tk_alloc(1, sizeof *pass, report);
    if (!pass)
        return NULL;
    size_t tokens = options->sequences * options->length;
    *pass = (tk_pass){network, &network->model, rotation, *options, tokens, work, report};
    pass->values = tk_arena_alloc(&pass->arena, tokens * pass->model->width, sizeof(float), report);
    pass->reader = tk_reader_new(report);
    pass->usual = tk_activations_new(options->precision, report);
    pass->floats = options->precision == TK_PRECISION_FLOAT
                       ? pass->usual
                       : tk_activations_new(TK_PRECISION_FLOAT, report);
    if (pass->values && pass->reader && pass->usual && pass->floats && tk_pass_prepare_rope(pass))
        return pass;
    tk_pass_free(pass);
    return NULL;
}

void tk_pass_free(tk_pass *pass)
{
    if (!pass)
        return;
    tk_arena_free(&pass->arena);
    tk_arena_free(&pass->vectors);
    tk_buffer_free(&pass->room);
    tk_buffer_free(&pass->folded);
    tk_reader_free(pass->reader);
    if (pass->floats != pass->usual)
        tk_activations_free(pass->floats);
    tk_activations_free(pass->usual);
    for (size_t i = 0; i < TK_MAX_THREADS; i++)
        tk_buffer_free(&pass->chunks[i]);
    free(pass);
}

float *tk_pass_room(tk_pass *pass, size_t count)
{
    return tk_buffer_scratch(&pass->room, count * sizeof(float), pass->report);
}

bool tk_pass_show(const tk_pass *pass, const char *name, const float *values, size_t width)
{
    const tk_observer *observer = &pass->options.observer;
    const tk_batch batch = {values, width, pass->tokens, {1, 1}};
    return !observer->value ||
           observer->value(observer->context, name, pass->layer, &batch, pass->report);
}

bool tk_pass_embed(tk_pass *pass, const uint32_t *ids, float *hidden)
{
    size_t width = pass->model->width;
    enter(pass, TK_NO_LAYER);
    for (size_t token = 0; token < pass->tokens; token++)
        if (!tk_read_plain_rows(pass->reader, pass->rotation, pass->roles[TK_ROLE_EMBEDDING].weight,
                                ids[token], 1, hidden + token * width, pass->report))
            return false;
    return tk_pass_show(pass, "inp_embd", hidden, width);
}

static bool normalize(tk_pass *pass, const float *hidden, tk_role norm, const char *name)
{
    size_t width = pass->model->width;
    const float *weights = tk_pass_vector(pass, pass->roles[norm].weight);
    for (size_t at = 0; weights && at < pass->tokens * width; at += width)
        tk_rms_norm(hidden + at, weights, width, (float)pass->model->epsilon, pass->values + at);
    return weights && tk_pass_show(pass, name, pass->values, width);
}

static bool add_values(tk_pass *pass, const char *name, float *hidden, const char *name_of_sum)
{
    size_t width = pass->model->width;
    tk_add_scaled(hidden, pass->values, 1, pass->tokens * width);
    return tk_pass_show(pass, name, pass->values, width) &&
           tk_pass_show(pass, name_of_sum, hidden, width);
}

bool tk_pass_layer(tk_pass *pass, size_t layer, float *hidden)
{
    enter(pass, layer);
    return normalize(pass, hidden, TK_ROLE_MIXER_NORM, "attn_norm") &&
           (pass->roles[TK_ROLE_DELTA_OUT].weight ? tk_pass_delta_net : tk_pass_attend)(pass) &&
           add_values(pass, "attn_out", hidden, "ffn_inp") &&
           normalize(pass, hidden, TK_ROLE_FEED_NORM, "ffn_norm") && tk_pass_feed_forward(pass) &&
           add_values(pass, "ffn_out", hidden, "l_out");
}

bool tk_pass_end(tk_pass *pass, const float *hidden)
{
    enter(pass, TK_NO_LAYER);
    bool ok = normalize(pass, hidden, TK_ROLE_OUTPUT_NORM, "result_norm") &&
              tk_pass_load(pass, TK_ROLE_OUTPUT, 0, pass->values, pass->tokens);
    tk_buffer_free(&pass->room);
    tk_buffer_free(&pass->folded);
    return ok;
}

bool tk_pass_run(tk_pass *pass, const uint32_t *ids)
{
    float *hidden = tk_alloc(pass->tokens * pass->model->width, sizeof *hidden, pass->report);
    bool ok = hidden && tk_pass_embed(pass, ids, hidden);
    for (size_t layer = 0; ok && layer < pass->network->layer_count; layer++)
        ok = tk_pass_layer(pass, layer, hidden);
    ok = ok && tk_pass_end(pass, hidden);
    free(hidden);
    return ok;
}

const float *tk_pass_logits(tk_pass *pass, size_t first, size_t count)
{
    float *logits = tk_pass_room(pass, pass->tokens * count);
    const tk_tensor *head = pass->network->ends.roles[TK_ROLE_OUTPUT].weight;
    return logits && tk_pass_multiply(pass, head, first, count, logits) ? logits : NULL;
}

static uint64_t bytes_of(const tk_layer *layer)
{
    uint64_t bytes = 0;
    for (tk_role role = TK_ROLE_EMBEDDING + 1; role < TK_ROLE_COUNT; role++) {
        tk_weights w = layer->roles[role];
        bytes += (w.weight ? w.weight->size : 0) + (w.bias ? w.bias->size : 0);
    }
    return bytes;
}

uint64_t tk_pass_bytes(const tk_network *network)
{
    uint64_t bytes = bytes_of(&network->ends);
    for (size_t layer = 0; layer < network->layer_count; layer++)
        bytes += bytes_of(&network->layers[layer]);
    return bytes;
}

bool tk_pass_sub_norm(tk_pass *pass, tk_role role, float *x, size_t count)
{
    const tk_tensor *norm = pass->roles[role].weight;
    const float *weights = norm ? tk_pass_vector(pass, norm) : NULL;
    for (size_t i = 0; weights && i < count; i++, x += norm->count)
        tk_rms_norm(x, weights, norm->count, (float)pass->model->epsilon, x);
    return weights || !norm;
}
