/* What the parts of a pass share. An array of activations holds one token's values after
 * another's. */
#ifndef TK_INFER_LAYER_H
#define TK_INFER_LAYER_H

#include "core/bytes.h"
#include "core/memory.h"
#include "infer/arithmetic.h"
#include "infer/pass.h"
#include "quant/source.h"

struct tk_pass {
    const tk_network *network;
    const tk_hyperparameters *model;
    const tk_rotation *rotation;
    const tk_arithmetic *math;
    tk_pass_options options;
    tk_work *work;
    tk_report *report;

    size_t sequences, length, tokens; /* of this batch */
    size_t position;                  /* of its first tokens */
    uint64_t layer;                   /* the one that is running, and its tensors */
    const tk_weights *roles;
    float *values; /* the input of a mixer or a feed-forward, then its output */
    float *turns;  /* for each position, RoPE's cosine and sine for each pair */
    float **caches;

    tk_arena arena;   /* what lasts as long as the pass */
    tk_arena vectors; /* what lasts for half a layer */
    tk_buffer room, folded, gathered;
    tk_reader *reader;
    tk_activations *usual, *floats;
    tk_activations *input; /* whichever of those is set */
    tk_input loaded;       /* what it was set from */
    tk_buffer chunks[TK_MAX_THREADS], tables[TK_MAX_THREADS];
};

/* Shows the observer `width` values for each token. The role's weight went into them last. */
bool tk_pass_show(const tk_pass *pass, const char *name, tk_role role, const float *values,
                  size_t width);

/* The same for the outputs of a matrix, before or after its bias is added. */
bool tk_pass_show_product(const tk_pass *pass, tk_role role, bool has_bias, const float *values,
                          size_t width);

/* An array to find room for. */
typedef struct tk_claim {
    float **array;
    size_t count;
} tk_claim;

/* Gives each claim unset floats, which last until the next call. The list ends with {0}. */
bool tk_pass_claim(tk_pass *pass, const tk_claim *claims);

/* The layer's cache, which starts as zeros. */
float *tk_pass_cache(tk_pass *pass, size_t count);

/* A small tensor as floats, which last to the end of this half of the layer. */
const float *tk_pass_vector(tk_pass *pass, const tk_tensor *tensor);

/* Normalizes `width` values for each token in place, in runs as long as the role's norm, and shows
 * them. It does nothing if the layer has no such norm. */
bool tk_pass_normalize(tk_pass *pass, tk_role role, const char *name, float *x, size_t width);

/* Takes `count` inputs for a matrix that has no experts, and folds a copy if it is folded. */
bool tk_pass_load(tk_pass *pass, tk_role role, const float *x, size_t count);

/* Multiplies those by some rows, counted through all planes, from the start of a band. */
bool tk_pass_multiply(tk_pass *pass, const tk_tensor *matrix, size_t first_row, size_t rows,
                      float *y);

/* Adds the role's bias to each token's outputs, if it has one. */
bool tk_pass_add_bias(tk_pass *pass, tk_role role, float *y);

/* All three steps for each token. An `x` must not change between two calls that take it. */
bool tk_pass_project(tk_pass *pass, tk_role role, const float *x, float *y);

/* The same for experts. `x` has `columns`, one for each token or each route; `y` one for each
 * route. */
bool tk_pass_project_experts(tk_pass *pass, tk_role role, const tk_routes *routes, const float *x,
                             size_t columns, float *y);

/* Fills `turns`, and turns the heads of `x` by them. */
bool tk_pass_prepare_rope(tk_pass *pass);
bool tk_pass_rope(tk_pass *pass, float *x, size_t heads);

/* The parts of a layer. Each replaces `values` with its result. */
bool tk_pass_attend(tk_pass *pass);
bool tk_pass_delta_net(tk_pass *pass);
bool tk_pass_feed_forward(tk_pass *pass);

/* The floats that a layer keeps for one sequence. */
size_t tk_attention_cache_size(const tk_hyperparameters *model, size_t positions);
size_t tk_delta_net_cache_size(const tk_hyperparameters *model);

/* Of `count` runs that lie `stride` apart in `from`, copies `size` floats each. */
static inline void tk_gather(float *to, const float *from, size_t count, size_t size, size_t stride)
{
    for (size_t i = 0; i < count; i++)
        memmove(to + i * size, from + i * stride, size * sizeof *to);
}

#endif
