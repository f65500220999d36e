/* The forward pass, in steps: embed, run each layer, take the logits.
 *
 * A batch is some sequences of one length, end to end, each from position 0. Its hidden states are
 * the caller's: model.width floats for each token. Weights are read from disk as they are needed,
 * once for each step. */
#ifndef TK_INFER_PASS_H
#define TK_INFER_PASS_H

#include "infer/network.h"
#include "ternkit/hadamard/rotation.h"
#include "ternkit/quant/matmul.h"

/* Either function may be NULL, and fails the step by returning false. A column is a token. */
typedef struct tk_observer {
    /* Under llama.cpp's name, such as "attn_norm" or "l_out". `layer` may be TK_NO_LAYER. */
    bool (*value)(void *context, const char *name, uint64_t layer, const tk_batch *values,
                  tk_report *report);
    /* What one plane of a matrix is about to multiply: in the plain basis, and in the matrix's. */
    bool (*input)(void *context, const tk_tensor *matrix, size_t plane, const tk_batch *plain,
                  const tk_batch *rotated, tk_report *report);
    void *context;
} tk_observer;

typedef struct tk_pass_options {
    size_t sequences, length;
    tk_precision precision;
    tk_observer observer;
} tk_pass_options;

typedef struct tk_pass tk_pass;

/* It borrows the network, the rotation and the work, and every later call reports to `report`. */
tk_pass *tk_pass_new(const tk_network *network, const tk_rotation *rotation,
                     const tk_pass_options *options, tk_work *work, tk_report *report);
void tk_pass_free(tk_pass *pass);

/* The ids are below model.vocabulary. */
bool tk_pass_embed(tk_pass *pass, const uint32_t *ids, float *hidden);
bool tk_pass_layer(tk_pass *pass, size_t layer, float *hidden);

/* Readies the output head, and gives back the memory that only layers need. */
bool tk_pass_end(tk_pass *pass, const float *hidden);

/* All of those three. */
bool tk_pass_run(tk_pass *pass, const uint32_t *ids);

/* After the end: for each token, the logits of `count` ids from `first`, which is a multiple of 8.
 * They last until the next call. */
const float *tk_pass_logits(tk_pass *pass, size_t first, size_t count);

/* How far a whole pass advances the work, logits included. */
uint64_t tk_pass_bytes(const tk_network *network);

#endif
