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
typedef struct tk_observed {
    const char *name;        /* llama.cpp's, such as "attn_norm" or "l_out" */
    uint64_t layer;          /* or TK_NO_LAYER */
    const tk_tensor *source; /* the tensor that has just gone into it, or NULL */
    tk_batch values;
} tk_observed;

#define TK_NO_CHOICE UINT32_MAX

/* Where the router sends the tokens. Each makes `used` choices of an expert, best first, so choice
 * i is that of token i / used. */
typedef struct tk_routing {
    size_t used, count;
    const uint32_t *experts;      /* by choice */
    const uint32_t *first, *next; /* by expert: a list of its choices, ended by TK_NO_CHOICE */
} tk_routing;

/* What a matrix is about to multiply. */
typedef struct tk_input {
    uint64_t layer;
    tk_role role;
    const tk_tensor *matrix;
    tk_basis basis;
    tk_batch plain, rotated;   /* the second is in the matrix's basis */
    const tk_routing *routing; /* NULL unless the matrix has experts */
} tk_input;

/* Experts share one column for each token, or have one for each choice. */
static inline size_t tk_column_of_choice(const tk_input *input, size_t choice)
{
    return input->plain.columns == input->routing->count ? choice : choice / input->routing->used;
}

/* Of columns that are ordered like the input's, copies those that go to one expert. */
tk_batch tk_gather_expert(const tk_input *input, const float *columns, size_t expert, float *room);

/* What a gradient's observer gets, for the tokens of one expert alone, or for all if the matrix has
 * no experts. */
typedef struct tk_plane_gradient {
    tk_batch x, dy;
} tk_plane_gradient;

/* `x` is the input in either basis. The result may lie in `room`. */
bool tk_gradient_of_plane(const tk_input *input, tk_batch x, const float *outputs, size_t plane,
                          tk_buffer *room, tk_plane_gradient *result, tk_report *report);

/* A backward step makes all logits of this many tokens at once. Each such part decodes the whole
 * head twice, so with fewer that would cost more than its products. */
enum { TK_HEAD_TOKENS = 256 };

/* Whether a backward step rounds both sides of its products to bytes. */
bool tk_multiplies_coarsely(tk_precision precision);

/* The gradient of the head's outputs is a few large numbers, which very many small ones cancel. */
static inline bool tk_has_sparse_gradient(tk_role role)
{
    return role == TK_ROLE_OUTPUT;
}

/* Each function may be NULL, and ends the step by returning false. */
typedef struct tk_observer {
    bool (*value)(void *context, const tk_observed *observed, tk_report *report);
    bool (*input)(void *context, const tk_input *input, tk_report *report);
    void *context;
    /* In a backward step, for each matrix: the gradient of its outputs. That has a column for each
     * of the input's, or with experts for each choice. */
    bool (*gradient)(void *context, const tk_input *input, const float *outputs, tk_report *report);
    /* In a backward step, for most norms: where to add the gradient of the logarithm of each gain,
     * or NULL. */
    float *(*gain_gradients)(void *context, const tk_tensor *norm);
} tk_observer;

typedef struct tk_pass_options {
    size_t sequences, length; /* of the largest batch */
    tk_precision precision;
    tk_observer observer;
    /* With 0, each batch starts at position 0. Otherwise the layers keep a cache of this many
     * positions, and each batch goes on where the last one ended. */
    size_t cache;
    size_t
        whole_length; /* of a prompt that comes in several batches; see tk_network_turning_point */
} tk_pass_options;

/* Tokens in a batch that repay reading the weights, and whose values still fit in the CPU's caches.
 */
enum { TK_STEP_TOKENS = 512 };

/* Logits to ask for at once, where there are many tokens. */
enum { TK_LOGIT_SLICE = 2048 };

typedef struct tk_pass tk_pass;

/* The network and `work` must outlive the pass. Every later call adds its errors to `report`. */
tk_pass *tk_pass_new(const tk_network *network, const tk_pass_options *options, tk_work *work,
                     tk_report *report);
void tk_pass_free(tk_pass *pass);

/* Makes later batches smaller than the largest. With a cache, only the length may change. */
void tk_pass_resize(tk_pass *pass, size_t sequences, size_t length);

/* The ids are below model.vocabulary. */
bool tk_pass_embed(tk_pass *pass, const uint32_t *ids, float *hidden);

/* The two halves of a layer, each of which adds to `hidden`; and both in turn. */
bool tk_pass_mixer(tk_pass *pass, size_t layer, float *hidden);
bool tk_pass_ffn(tk_pass *pass, size_t layer, float *hidden);
bool tk_pass_layer(tk_pass *pass, size_t layer, float *hidden);

/* Only the last step of a half that has no norm after it: adds the role's outputs for the inputs
 * `x` to `hidden`. */
bool tk_pass_end_sublayer(tk_pass *pass, size_t layer, tk_role role, const float *x, float *hidden);

/* Ends a batch, and readies the output head for all but the first `skipped` of each sequence. */
bool tk_pass_end(tk_pass *pass, const float *hidden, size_t skipped);

/* All of those steps. */
bool tk_pass_run(tk_pass *pass, const uint32_t *ids, size_t skipped);

/* After the end: for each token that was not skipped, the logits of `count` ids from `first`, which
 * is a multiple of 8. They last until the next call. */
float *tk_pass_logits(tk_pass *pass, size_t first, size_t count);

/* The backward steps, for a pass with no cache. Each is given the hidden states that went into its
 * forward step, and runs that again. It turns `gradient`, which is that of a loss with respect to
 * the states that came out, into that with respect to those that went in. */
bool tk_pass_mixer_back(tk_pass *pass, size_t layer, const float *hidden, float *gradient);
bool tk_pass_ffn_back(tk_pass *pass, size_t layer, const float *hidden, float *gradient);

/* Replaces the logits after a token of the batch with the loss's gradient. Any thread may call it.
 */
typedef void tk_loss_gradient(void *context, size_t token, float *logits, size_t count);

/* The backward step of the last norm and the head, which starts the gradient. */
bool tk_pass_end_back(tk_pass *pass, const float *hidden, tk_loss_gradient *loss, void *context,
                      float *gradient);

/* How far a whole pass advances the work, logits included. */
uint64_t tk_pass_bytes(const tk_network *network);

/* About how much memory a pass takes for each token of a batch, and for each sequence's cache. */
uint64_t tk_pass_token_memory(const tk_network *network);
uint64_t tk_pass_cache_memory(const tk_network *network, size_t positions);

#endif
