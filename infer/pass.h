/* The forward pass, in steps: embed, run each layer, take the logits.
 *
 * A batch is some sequences of one length, end to end. Its hidden states are the caller's:
 * model.width floats for each token. Weights are read from disk as they are needed, once for each
 * step. */
#ifndef TK_INFER_PASS_H
#define TK_INFER_PASS_H

#include "infer/network.h"
#include "quant/matmul/matmul.h"

/* A value within the pass. A column is a token. */
typedef struct tk_shown {
    const char *name;        /* llama.cpp's, such as "attn_norm" or "l_out" */
    uint64_t layer;          /* or TK_NO_LAYER */
    const tk_tensor *source; /* the tensor that has just gone into it, or NULL */
    tk_batch values;
} tk_shown;

#define TK_NO_ROUTE UINT32_MAX

/* Each token takes `used` routes, best first; route r is token r / used's. */
typedef struct tk_routes {
    size_t used, count;
    const uint32_t *experts;      /* by route */
    const uint32_t *first, *next; /* a list of the routes to each expert, ended by TK_NO_ROUTE */
} tk_routes;

/* What a matrix is about to multiply. */
typedef struct tk_input {
    uint64_t layer;
    tk_role role;
    const tk_tensor *matrix;
    tk_basis basis;
    tk_batch plain, rotated; /* the second is in the matrix's basis */
    const tk_routes *routes; /* NULL unless the matrix has experts */
} tk_input;

/* Experts share one column for each token, or have one for each route. */
static inline size_t tk_column_of_route(const tk_input *input, size_t route)
{
    return input->plain.columns == input->routes->count ? route : route / input->routes->used;
}

/* Of columns that are ordered like the input's, copies those that go to one expert. */
tk_batch tk_gather_expert(const tk_input *input, const float *columns, size_t expert, float *room);

/* Either function may be NULL, and ends the step by returning false. */
typedef struct tk_observer {
    bool (*value)(void *context, const tk_shown *shown, tk_report *report);
    bool (*input)(void *context, const tk_input *input, tk_report *report);
    void *context;
} tk_observer;

typedef struct tk_pass_options {
    size_t sequences, length; /* of the largest batch */
    tk_precision precision;
    tk_observer observer;
    /* With 0, each batch starts at position 0. Otherwise the layers keep a cache of this many
     * positions, and each batch goes on where the last one ended. */
    size_t cache;
} tk_pass_options;

/* Tokens in a batch that repay reading the weights, and whose values still fit in the CPU's caches.
 */
enum { TK_STEP_TOKENS = 512 };

/* Logits to ask for at once, where there are many tokens. */
enum { TK_LOGIT_SLICE = 2048 };

typedef struct tk_pass tk_pass;

/* It borrows the subject's parts and the work, and every later call reports to `report`. */
tk_pass *tk_pass_new(tk_subject subject, const tk_pass_options *options, tk_work *work,
                     tk_report *report);
void tk_pass_free(tk_pass *pass);

/* Makes later batches smaller than the largest. With a cache, only the length may change. */
void tk_pass_resize(tk_pass *pass, size_t sequences, size_t length);

/* The ids are below model.vocabulary. */
bool tk_pass_embed(tk_pass *pass, const uint32_t *ids, float *hidden);

/* The halves of a layer, attention or a delta net and then the feed-forward; and both. */
bool tk_pass_mix(tk_pass *pass, size_t layer, float *hidden);
bool tk_pass_feed(tk_pass *pass, size_t layer, float *hidden);
bool tk_pass_layer(tk_pass *pass, size_t layer, float *hidden);

/* Ends a batch, and readies the output head for all but the first `skipped` of each sequence. */
bool tk_pass_end(tk_pass *pass, const float *hidden, size_t skipped);

/* All of those steps. */
bool tk_pass_run(tk_pass *pass, const uint32_t *ids, size_t skipped);

/* After the end: for each token that was not skipped, the logits of `count` ids from `first`, which
 * is a multiple of 8. They last until the next call. */
float *tk_pass_logits(tk_pass *pass, size_t first, size_t count);

/* How far a whole pass advances the work, logits included. */
uint64_t tk_pass_bytes(const tk_network *network);

/* About how much memory a pass takes for each token of a batch, and for each sequence's cache. */
uint64_t tk_pass_token_memory(const tk_network *network);
uint64_t tk_pass_cache_memory(const tk_network *network, size_t positions);

#endif
