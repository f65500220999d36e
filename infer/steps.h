/* The inside of a pass: its state, and the steps that mixers and feed-forwards are made of.
 *
 * An array of activations holds one token's values after another's. A step names its weights by
 * their role in the layer that is running. */
#ifndef TK_INFER_STEPS_H
#define TK_INFER_STEPS_H

#include "core/bytes.h"
#include "core/memory.h"
#include "infer/arithmetic.h"
#include "infer/pass.h"
#include "quant/source.h"

struct tk_pass {
    const tk_network *network;
    const tk_hyperparameters *model;

    const tk_arithmetic *math;
    tk_pass_options options;
    tk_work *work;
    tk_report *report;

    size_t sequences, length, tokens; /* of this batch */
    size_t position;                  /* of its first tokens */
    const tk_layer *layer;            /* the one that is running, and its tensors */
    const tk_role_tensors *roles;
    float *values;         /* the input of a mixer or a feed-forward, then its output */
    float **caches;        /* for each layer */
    tk_buffer rope_tables; /* see mixers/rope.c */

    /* In a backward step. */
    bool is_backward;
    tk_role post_norm;          /* of this half of the layer */
    const float *gradient;      /* of the hidden states after it */
    const float *normalized;    /* what `values` had at its start */
    float *input_gradient;      /* of that; it starts as zeros */
    float *kept[TK_ROLE_COUNT]; /* see tk_pass_keep */

    tk_arena arena;  /* what lasts as long as the pass */
    tk_buffer rooms; /* of tk_buffer, for tk_pass_room */
    size_t rooms_used;
    tk_buffer scratch, folded, gathered, coarse;
    tk_reader *reader;
    tk_activations *usual, *floats; /* in the options' precision, and as floats */
    tk_activations *input;          /* whichever of those holds the last matmul's input, or NULL */
    tk_input loaded;                /* what that was set from */
    tk_buffer chunks[TK_MAX_THREADS], tables[TK_MAX_THREADS]; /* for each worker */
};

/* Starts half a layer, or with TK_NO_LAYER a step outside the layers. */
void tk_pass_enter(tk_pass *pass, uint64_t layer);

/* Shows the observer `width` values for each token. The role's weight went into them last. */
bool tk_pass_observe(const tk_pass *pass, const char *name, tk_role role, const float *values,
                     size_t width);

/* The same for the outputs of a matrix, before or after its bias is added. */
bool tk_pass_observe_product(const tk_pass *pass, tk_role role, bool has_bias, const float *values,
                             size_t width);

/* An array to find room for. */
typedef struct tk_scratch_array {
    float **array;
    size_t count;
} tk_scratch_array;

/* Gives each array unset floats, which last until the next call. The list ends with {0}. */
bool tk_pass_scratch(tk_pass *pass, const tk_scratch_array *arrays);

/* Unset bytes, which last to the end of this half of the layer. */
void *tk_pass_room(tk_pass *pass, size_t size);

/* The layer's cache of `count` floats, which start as zeros. */
float *tk_pass_cache(tk_pass *pass, size_t count);

/* A small tensor as floats, which last to the end of this half of the layer. */
const float *tk_pass_vector(tk_pass *pass, const tk_tensor *tensor);

/* Normalizes `width` values for each token in place, in runs as long as the role's norm, and shows
 * them. It does nothing if the layer has no such norm. */
bool tk_pass_normalize(tk_pass *pass, tk_role role, const char *name, float *x, size_t width);

/* Sets pass->loaded, for which it folds a copy of `x` if the role's matrix is folded. */
bool tk_pass_take_input(tk_pass *pass, tk_role role, const float *x, size_t count,
                        const tk_routing *routing);

/* Takes `count` inputs for a matrix that has no experts, and folds a copy if it is folded. */
bool tk_pass_load(tk_pass *pass, tk_role role, const float *x, size_t count);

/* Multiplies those by some rows of the matrix. Experts' rows are counted on from one expert to the
 * next. In a repacked matrix, `first_row` must start a group of interleaved rows. */
bool tk_pass_multiply(tk_pass *pass, const tk_tensor *matrix, size_t first_row, size_t rows,
                      float *y);

/* Adds the role's bias to each token's outputs, if it has one. */
bool tk_pass_add_bias(tk_pass *pass, tk_role role, float *y);

/* Those three steps in one: y = Wx + bias for each token. An `x` must not change between two calls
 * that take it. */
bool tk_pass_project(tk_pass *pass, tk_role role, const float *x, float *y);

/* The same for experts. `x` has `columns`, one for each token or each choice; `y` one for each
 * choice. */
bool tk_pass_project_experts(tk_pass *pass, tk_role role, const tk_routing *routing, const float *x,
                             size_t columns, float *y);

/* Multiplies `count` values by the loaded role's factor for this expert, if it has any. */
bool tk_pass_apply_factor(tk_pass *pass, size_t expert, float *y, size_t count);

/* What backward steps are made of. The gradient of `x` is called `dx`. */

/* Zeros, which last to the end of this half of the layer. */
float *tk_pass_zeros(tk_pass *pass, size_t count);

/* In a backward step, copies values that the forward step is about to overwrite, to
 * pass->kept[role]. Every norm keeps its inputs so. */
bool tk_pass_keep(tk_pass *pass, tk_role role, const float *x, size_t count);

/* Turn the gradient of a norm's outputs into that of its inputs, in place. The first is for one
 * run, and `weights` may be NULL. The second undoes tk_pass_normalize. */
void tk_norm_back(const float *x, const float *weights, size_t size, float epsilon, float *dy);
bool tk_pass_normalize_back(tk_pass *pass, tk_role role, float *dy, size_t width);

/* Shows the observer `dy`, and adds Wᵀdy to `dx`. `x` has `columns`, and `routing` is as in
 * tk_pass_project_experts, or NULL. */
bool tk_pass_multiply_back(tk_pass *pass, tk_role role, const tk_routing *routing, const float *x,
                           size_t columns, const float *dy, float *dx);

/* The same for a matrix that takes the half's own input. */
bool tk_pass_project_back(tk_pass *pass, tk_role role, const float *dy);

/* The gradient of the half's result, which must be in pass->values if a norm follows it. */
float *tk_pass_result_gradient(tk_pass *pass);

/* The gradient of `x`, where the role's matrix turns that into the half's result. */
float *tk_pass_last_back(tk_pass *pass, tk_role role, const float *x);

/* One kind of mixer or of feed-forward. Each is a file in mixers/ or ffn/. */
typedef struct tk_sublayer {
    /* Replaces pass->values with its result. */
    bool (*forward)(tk_pass *pass);
    /* Runs as much of that as it needs, and adds to pass->input_gradient. */
    bool (*backward)(tk_pass *pass);
    /* About how many floats of scratch it takes for each token. */
    size_t (*token_floats)(const tk_layer *layer, size_t width);
    /* The floats that it keeps of one sequence between batches. NULL for none. */
    size_t (*cache_floats)(const tk_layer *layer, size_t width, size_t positions);
} tk_sublayer;

extern const tk_sublayer tk_attention_mixer, tk_delta_net_mixer, tk_short_conv_mixer;
extern const tk_sublayer tk_dense_ffn, tk_experts_ffn;

const tk_sublayer *tk_mixer_of(const tk_layer *layer);
const tk_sublayer *tk_ffn_of(const tk_layer *layer);

/* Of `count` runs that lie `stride` apart in `from`, copies `size` floats each. */
static inline void tk_gather(float *to, const float *from, size_t count, size_t size, size_t stride)
{
    for (size_t i = 0; i < count; i++)
        memmove(to + i * size, from + i * stride, size * sizeof *to);
}

/* The other way: the runs lie `stride` apart in `to`, which does not overlap `from`. */
static inline void tk_scatter(float *to, const float *from, size_t count, size_t size,
                              size_t stride)
{
    for (size_t i = 0; i < count; i++)
        memcpy(to + i * stride, from + i * size, size * sizeof *to);
}

/* RoPE: rotates `heads` heads of each token in place, as the layer's attention says. */
bool tk_pass_rope(tk_pass *pass, float *x, size_t heads);
bool tk_pass_rope_back(tk_pass *pass, float *dy, size_t heads);

#endif
