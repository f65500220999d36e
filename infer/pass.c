#include "infer/steps.h"

#include <assert.h>
#include <stdlib.h>

enum { LINE_FLOATS = 16 };

const tk_sublayer *tk_mixer_of(const tk_layer *layer)
{
    static const tk_sublayer *const mixers[TK_MIXER_KINDS] = {
        [TK_MIXER_ATTENTION] = &tk_attention_mixer,
        [TK_MIXER_DELTA_NET] = &tk_delta_net_mixer,
        [TK_MIXER_SHORT_CONV] = &tk_short_conv_mixer,
    };
    return mixers[layer->mixer];
}

const tk_sublayer *tk_ffn_of(const tk_layer *layer)
{
    static const tk_sublayer *const ffns[TK_FFN_KINDS] = {
        [TK_FFN_DENSE] = &tk_dense_ffn,
        [TK_FFN_EXPERTS] = &tk_experts_ffn,
    };
    return ffns[layer->ffn.kind];
}

void tk_pass_enter(tk_pass *pass, uint64_t layer)
{
    const tk_network *network = pass->network;
    assert(layer == TK_NO_LAYER || layer < network->layer_count);
    const tk_network_layer *at = layer == TK_NO_LAYER ? &network->ends : &network->layers[layer];
    pass->rooms_used = 0;
    pass->loaded = (tk_input){0};
    pass->is_backward = false;
    pass->layer = &at->description;
    pass->roles = at->roles;
}

tk_pass *tk_pass_new(const tk_network *network, const tk_pass_options *options, tk_work *work,
                     tk_report *report)
{
    tk_pass *pass = tk_alloc(1, sizeof *pass, report);
    if (!pass)
        return NULL;
    *pass = (tk_pass){network, &network->model, tk_arithmetic_get(), *options, work, report};
    tk_pass_resize(pass, options->sequences, options->length);
    pass->values =
        tk_arena_alloc(&pass->arena, pass->tokens * pass->model->width, sizeof(float), report);
    pass->caches = tk_arena_alloc(&pass->arena, network->layer_count, sizeof(float *), report);
    pass->reader = tk_reader_new(report);
    pass->usual = tk_activations_new(options->precision, report);
    pass->floats = options->precision == TK_PRECISION_FLOAT
                       ? pass->usual
                       : tk_activations_new(TK_PRECISION_FLOAT, report);
    if (pass->values && pass->caches && pass->reader && pass->usual && pass->floats)
        return pass;
    tk_pass_free(pass);
    return NULL;
}

void tk_pass_free(tk_pass *pass)
{
    if (!pass)
        return;
    tk_arena_free(&pass->arena);
    for (size_t i = 0; i < pass->rooms.size / sizeof(tk_buffer); i++)
        tk_buffer_free((tk_buffer *)pass->rooms.data + i);
    tk_buffer_free(&pass->rooms);
    tk_buffer_free(&pass->scratch);
    tk_buffer_free(&pass->rope_tables);
    tk_buffer_free(&pass->folded);
    tk_buffer_free(&pass->gathered);
    tk_buffer_free(&pass->coarse);
    tk_reader_free(pass->reader);
    if (pass->floats != pass->usual)
        tk_activations_free(pass->floats);
    tk_activations_free(pass->usual);
    for (size_t i = 0; i < TK_MAX_THREADS; i++) {
        tk_buffer_free(&pass->chunks[i]);
        tk_buffer_free(&pass->tables[i]);
    }
    free(pass);
}

void tk_pass_resize(tk_pass *pass, size_t sequences, size_t length)
{
    assert(sequences * length <= pass->options.sequences * pass->options.length);
    pass->sequences = sequences;
    pass->length = length;
    pass->tokens = sequences * length;
}

bool tk_pass_scratch(tk_pass *pass, const tk_scratch_array *arrays)
{
    size_t total = 0;
    for (const tk_scratch_array *c = arrays; c->array; c++)
        total += tk_round_up(c->count, LINE_FLOATS);
    float *room = tk_buffer_scratch(&pass->scratch, total * sizeof(float), pass->report);
    for (const tk_scratch_array *c = arrays; room && c->array;
         room += tk_round_up(c++->count, LINE_FLOATS))
        *c->array = room;
    return room != NULL;
}

/* Each half takes over the blocks of those before it, since fresh pages cost more than their use.
 */
void *tk_pass_room(tk_pass *pass, size_t size)
{
    bool is_new = pass->rooms_used == pass->rooms.size / sizeof(tk_buffer);
    if (is_new && !tk_buffer_append(&pass->rooms, &(tk_buffer){0}, sizeof(tk_buffer), pass->report))
        return NULL;
    return tk_buffer_scratch((tk_buffer *)pass->rooms.data + pass->rooms_used++, size,
                             pass->report);
}

float *tk_pass_cache(tk_pass *pass, size_t count)
{
    float **cache = &pass->caches[pass->layer->index];
    if (!*cache)
        *cache = tk_arena_alloc(&pass->arena, count, sizeof(float), pass->report);
    return *cache;
}

bool tk_pass_embed(tk_pass *pass, const uint32_t *ids, float *hidden)
{
    size_t width = pass->model->width;
    tk_pass_enter(pass, TK_NO_LAYER);
    tk_role_tensors table = pass->roles[TK_ROLE_EMBEDDING];
    tk_basis basis = tk_basis_of(pass->network, table);
    for (size_t token = 0; token < pass->tokens; token++)
        if (!tk_read_floats(pass->reader, table.weight, ids[token] * width, width,
                            hidden + token * width, pass->report))
            return false;
    tk_unfold_rows(&basis, hidden, pass->tokens, pass->values);
    float scale = (float)tk_embedding_scale(pass->model);
    pass->math->scale(hidden, scale, pass->tokens * width);
    return tk_pass_observe(pass, scale == 1 ? "inp_embd" : "inp_scaled", TK_ROLE_EMBEDDING, hidden,
                           width);
}

typedef struct norming {
    const tk_pass *pass;
    const float *x, *weights;
    size_t width, run;
    float *y;
} norming;

static bool normalize_token(void *context, uint64_t token, unsigned worker, tk_report *report)
{
    (void)worker, (void)report;
    const norming *n = context;
    for (size_t at = token * n->width; at < (token + 1) * n->width; at += n->run)
        n->pass->math->rms_norm(n->x + at, n->weights, n->run, (float)n->pass->model->epsilon,
                                n->y + at);
    return true;
}

static bool normalize(tk_pass *pass, tk_role role, const char *name, const float *x, size_t width,
                      float *y)
{
    const tk_tensor *norm = pass->roles[role].weight;
    norming n = {pass, x, tk_pass_vector(pass, norm), width, norm->count, y};
    return n.weights && tk_parallel(pass->work, pass->tokens, normalize_token, &n, pass->report) &&
           tk_pass_observe(pass, name, role, y, width);
}

bool tk_pass_normalize(tk_pass *pass, tk_role role, const char *name, float *x, size_t width)
{
    return !pass->roles[role].weight || (tk_pass_keep(pass, role, x, pass->tokens * width) &&
                                         normalize(pass, role, name, x, width, x));
}

static bool add_values(tk_pass *pass, float *hidden, const char *name)
{
    pass->math->add_scaled(hidden, pass->values, (float)pass->model->residual_scale,
                           pass->tokens * pass->model->width);
    return tk_pass_observe(pass, name, TK_ROLE_NONE, hidden, pass->model->width);
}

bool tk_pass_mixer(tk_pass *pass, size_t layer, float *hidden)
{
    tk_pass_enter(pass, layer);
    return normalize(pass, TK_ROLE_MIXER_NORM, "attn_norm", hidden, pass->model->width,
                     pass->values) &&
           tk_mixer_of(pass->layer)->forward(pass) &&
           tk_pass_normalize(pass, TK_ROLE_MIXER_POST_NORM, "attn_post_norm", pass->values,
                             pass->model->width) &&
           add_values(pass, hidden, "ffn_inp");
}

bool tk_pass_ffn(tk_pass *pass, size_t layer, float *hidden)
{
    tk_pass_enter(pass, layer);
    return normalize(pass, TK_ROLE_FFN_NORM, "ffn_norm", hidden, pass->model->width,
                     pass->values) &&
           tk_ffn_of(pass->layer)->forward(pass) &&
           tk_pass_normalize(pass, TK_ROLE_FFN_POST_NORM, "ffn_post_norm", pass->values,
                             pass->model->width) &&
           add_values(pass, hidden, "l_out");
}

bool tk_pass_end_sublayer(tk_pass *pass, size_t layer, tk_role role, const float *x, float *hidden)
{
    tk_pass_enter(pass, layer);
    assert(!pass->layer->has_post_norms);
    return tk_pass_project(pass, role, x, pass->values) &&
           add_values(pass, hidden, role == TK_ROLE_DOWN ? "l_out" : "ffn_inp");
}

bool tk_pass_layer(tk_pass *pass, size_t layer, float *hidden)
{
    return tk_pass_mixer(pass, layer, hidden) && tk_pass_ffn(pass, layer, hidden);
}

bool tk_pass_end(tk_pass *pass, const float *hidden, size_t skipped)
{
    size_t width = pass->model->width, kept = pass->length - skipped;
    tk_pass_enter(pass, TK_NO_LAYER);
    pass->position += pass->options.cache ? pass->length : 0;
    if (!normalize(pass, TK_ROLE_OUTPUT_NORM, "result_norm", hidden, width, pass->values))
        return false;
    tk_gather(pass->values, pass->values + skipped * width, pass->sequences, kept * width,
              pass->length * width);
    return tk_pass_load(pass, TK_ROLE_OUTPUT, pass->values, pass->sequences * kept);
}

bool tk_pass_run(tk_pass *pass, const uint32_t *ids, size_t skipped)
{
    float *hidden = tk_alloc(pass->tokens * pass->model->width, sizeof *hidden, pass->report);
    bool ok = hidden && tk_pass_embed(pass, ids, hidden);
    for (size_t layer = 0; ok && layer < pass->network->layer_count; layer++)
        ok = tk_pass_layer(pass, layer, hidden);
    ok = ok && tk_pass_end(pass, hidden, skipped);
    free(hidden);
    return ok;
}

float *tk_pass_logits(tk_pass *pass, size_t first, size_t count)
{
    assert(pass->loaded.role == TK_ROLE_OUTPUT && first % 8 == 0);
    size_t size = pass->loaded.plain.columns * count;
    float scale = (float)(1 / pass->model->logit_divisor), cap = (float)pass->model->logit_cap;
    float *logits = tk_buffer_scratch(&pass->scratch, size * sizeof *logits, pass->report);
    if (!logits || !tk_pass_multiply(pass, pass->loaded.matrix, first, count, logits))
        return NULL;
    if (cap != 0)
        pass->math->soft_cap(logits, size, scale, cap);
    else if (scale != 1)
        pass->math->scale(logits, scale, size);
    return logits;
}
