/* From token ids, through the blocks, to the input of the output head. */
#include "verify/run/pass.h"

static bool embed(tk_pass *pass, const uint32_t *ids)
{
    const tk_tensor *table = pass->network->ends.layers[TK_ROLE_EMBEDDING].weight;
    for (size_t token = 0; token < pass->tokens; token++)
        if (!tk_read_plain_rows(pass->reader, pass->rotation, table, ids[token], 1,
                                pass->stream + token * pass->network->width, pass->report))
            return false;
    return true;
}

static bool normalize_stream(tk_pass *pass, tk_layer norm)
{
    const tk_network *n = pass->network;
    const float *weights = tk_pass_vector(pass, norm.weight);
    for (size_t at = 0; weights && at < pass->tokens * n->width; at += n->width)
        tk_rms_norm(pass->stream + at, weights, n->width, n->epsilon, pass->values + at);
    return weights != NULL;
}

static bool add_part(tk_pass *pass, const tk_layer *layers, tk_role norm,
                     bool (*part)(tk_pass *, const tk_layer *))
{
    if (!normalize_stream(pass, layers[norm]) || !part(pass, layers))
        return false;
    tk_add_scaled(pass->stream, pass->values, 1, pass->tokens * pass->network->width);
    return true;
}

bool tk_pass_run(tk_pass *pass, const uint32_t *ids)
{
    const tk_network *n = pass->network;
    bool ok = tk_pass_prepare_rope(pass) && embed(pass, ids);
    for (size_t block = 0; ok && block < n->block_count; block++) {
        const tk_layer *layers = n->blocks[block].layers;
        ok = add_part(pass, layers, TK_ROLE_MIXER_NORM,
                      layers[TK_ROLE_DELTA_OUT].weight ? tk_pass_delta_net : tk_pass_attend) &&
             add_part(pass, layers, TK_ROLE_FEED_NORM, tk_pass_feed_forward);
        tk_arena_free(&pass->vectors);
    }
    ok = ok && normalize_stream(pass, n->ends.layers[TK_ROLE_OUTPUT_NORM]) &&
         tk_pass_load(pass, n->ends.layers[TK_ROLE_OUTPUT].weight, pass->values, pass->tokens);
    tk_buffer_free(&pass->room);
    tk_buffer_free(&pass->folded);
    return ok;
}

static uint64_t bytes_of(const tk_block *block)
{
    uint64_t bytes = 0;
    for (tk_role role = TK_ROLE_EMBEDDING + 1; role < TK_ROLE_COUNT; role++) {
        tk_layer layer = block->layers[role];
        bytes += (layer.weight ? layer.weight->size : 0) + (layer.bias ? layer.bias->size : 0);
    }
    return bytes;
}

uint64_t tk_pass_bytes(const tk_network *network)
{
    uint64_t bytes = bytes_of(&network->ends);
    for (size_t block = 0; block < network->block_count; block++)
        bytes += bytes_of(&network->blocks[block]);
    return bytes;
}
