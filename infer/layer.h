/* What the parts of a pass share. An array of activations holds one token's values after
 * another's. */
#ifndef TK_INFER_LAYER_H
#define TK_INFER_LAYER_H

#include "core/memory.h"
#include "infer/arithmetic.h"
#include "infer/pass.h"
#include "ternkit/quant/source.h"

struct tk_pass {
    const tk_network *network;
    const tk_hyperparameters *model;
    const tk_rotation *rotation;
    tk_pass_options options;
    size_t tokens; /* in all sequences */
    tk_work *work;
    tk_report *report;

    uint64_t layer; /* the one that is running, and its tensors */
    const tk_weights *roles;
    float *values; /* the input of a mixer or a feed-forward, then its output */
    float *turns;  /* for each position, RoPE's cosine and sine for each pair */

    tk_arena arena;   /* what lasts as long as the pass */
    tk_arena vectors; /* what lasts for one layer */
    tk_buffer room, folded;
    tk_reader *reader;
    tk_activations *usual, *floats;
    tk_activations *input; /* whichever of those is loaded */
    tk_buffer chunks[TK_MAX_THREADS];
};

/* Shows the observer `width` values for each token. */
bool tk_pass_show(const tk_pass *pass, const char *name, const float *values, size_t width);

/* Unset floats, which last until the next call. */
float *tk_pass_room(tk_pass *pass, size_t count);

/* A small tensor as floats, which last to the end of the layer. */
const float *tk_pass_vector(tk_pass *pass, const tk_tensor *tensor);

/* Normalizes `count` runs of values in place, if the layer has a norm in this role. */
bool tk_pass_sub_norm(tk_pass *pass, tk_role role, float *x, size_t count);

/* Takes `count` inputs for a plane of a matrix, and folds a copy if the matrix is folded. */
bool tk_pass_load(tk_pass *pass, tk_role role, size_t plane, const float *x, size_t count);

/* Multiplies those by some rows, counted through all planes, from the start of a band. */
bool tk_pass_multiply(tk_pass *pass, const tk_tensor *matrix, size_t first_row, size_t rows,
                      float *y);

/* Both steps for a whole plane, and its bias. `y` may be `x`. */
bool tk_pass_project(tk_pass *pass, tk_role role, size_t plane, const float *x, size_t count,
                     float *y);

/* Fills `turns`. */
bool tk_pass_prepare_rope(tk_pass *pass);

/* The parts of a layer. Each replaces `values` with its result. */
bool tk_pass_attend(tk_pass *pass);
bool tk_pass_delta_net(tk_pass *pass);
bool tk_pass_feed_forward(tk_pass *pass);

#endif
