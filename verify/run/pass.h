/* One forward pass: all tokens go through one block at a time, and weights are read as they are
 * needed. An array of activations holds one token's values after another's. */
#ifndef TK_VERIFY_RUN_PASS_H
#define TK_VERIFY_RUN_PASS_H

#include "core/memory.h"
#include "ternkit/hadamard/plain.h"
#include "ternkit/quant/matmul.h"
#include "verify/run/network.h"

#include <math.h>

typedef struct tk_pass {
    const tk_network *network;
    const tk_rotation *rotation;
    size_t tokens;
    tk_work *work;
    tk_report *report;

    float *stream; /* the residual stream */
    float *values; /* as wide: the input of a mixer or a feed-forward, then its output */
    float *turns;  /* for each token, RoPE's cosine and sine for each pair */

    tk_arena arena;   /* what lasts as long as the pass */
    tk_arena vectors; /* what lasts for one block */
    tk_buffer room, folded;
    tk_reader *reader;
    tk_activations *usual, *floats;
    tk_activations *input; /* whichever of those is loaded */
    tk_buffer chunks[TK_MAX_THREADS];
} tk_pass;

/* It borrows all that it is given, and every later call reports to `report`. */
tk_pass *tk_pass_new(const tk_network *network, const tk_rotation *rotation, size_t tokens,
                     tk_precision precision, tk_work *work, tk_report *report);
void tk_pass_free(tk_pass *pass);

/* Unset floats, which last until the next call. */
float *tk_pass_room(tk_pass *pass, size_t count);

/* A small tensor as floats, which last to the end of the block. */
const float *tk_pass_vector(tk_pass *pass, const tk_tensor *tensor);

/* Takes `count` inputs for a matrix, and folds a copy if the matrix is folded. */
bool tk_pass_load(tk_pass *pass, const tk_tensor *matrix, const float *x, size_t count);

/* Multiplies those by some rows, counted through all planes, from the start of a band. */
bool tk_pass_multiply(tk_pass *pass, const tk_tensor *matrix, size_t first_row, size_t rows,
                      float *y);

/* Both steps for a plane of a layer, and its bias. `y` may be `x`. */
bool tk_pass_project(tk_pass *pass, tk_layer layer, size_t plane, const float *x, size_t count,
                     float *y);

float tk_dot(const float *a, const float *b, size_t size);

/* y += factor × x */
void tk_add_scaled(float *restrict y, const float *restrict x, float factor, size_t size);

/* y = x / √(mean x² + epsilon) ⊙ weights. `y` may be `x`. */
void tk_rms_norm(const float *x, const float *weights, size_t size, float epsilon, float *y);
void tk_softmax(float *values, size_t size);

static inline float tk_sigmoid(float x)
{
    return 1 / (1 + expf(-x));
}

static inline float tk_silu(float x)
{
    return x / (1 + expf(-x));
}

/* Fills `turns`. */
bool tk_pass_prepare_rope(tk_pass *pass);

/* The parts of a block. Each replaces `values` with its result. */
bool tk_pass_attend(tk_pass *pass, const tk_layer *layers);
bool tk_pass_delta_net(tk_pass *pass, const tk_layer *layers);
bool tk_pass_feed_forward(tk_pass *pass, const tk_layer *layers);

/* Runs every block on ids below network->vocabulary. It leaves the output head's input loaded, so
 * that tk_pass_multiply gives logits, and gives back the memory that only blocks need. */
bool tk_pass_run(tk_pass *pass, const uint32_t *ids);

/* How far a pass advances the work, logits included. */
uint64_t tk_pass_bytes(const tk_network *network);

#endif
