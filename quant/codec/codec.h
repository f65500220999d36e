/* Blocks in memory, to and from floats and levels.
 *
 * A "group" is the weights of one block, which share its scale. A "level" is a weight divided by
 * that scale. The low-bit types are those whose levels are at most -1, 0, +1 and +2.
 *
 * Every `count` is in weights, and is a multiple of the group of each type involved. No pointer
 * needs any alignment beyond its own type's. Results are the same on every CPU. */
#ifndef TK_QUANT_CODEC_CODEC_H
#define TK_QUANT_CODEC_CODEC_H

#include "gguf/layouts.h"
#include "gguf/types.h"
#include "ternkit/quant/codec.h"

bool tk_can_decode(tk_type type);

/* The highest level that a low-bit type holds: 1 or 2. */
int tk_top_level(tk_type type);

/* Gives ggml's floats, bit for bit, for any type that tk_can_decode. */
void tk_decode(tk_type type, const void *blocks, size_t count, float *weights);

/* For a low-bit type: one level (-1 to +2) per weight, and the fp16 bits of one scale per group.
 * A weight is level × scale. */
void tk_unpack(tk_type type, const void *blocks, size_t count, int8_t *levels, uint16_t *scales);

/* The reverse of tk_unpack, for a low-bit type that tk_can_encode, or for Q8_0 or Q4_0. The type
 * must be able to hold every level given. */
void tk_pack(tk_type type, const int8_t *levels, const uint16_t *scales, size_t count,
             void *blocks);

/* Why a block cannot be converted exactly. */
typedef enum tk_misfit {
    TK_MISFIT_NON_FINITE, /* a scale is NaN or infinite */
    TK_MISFIT_LEVEL_TWO,  /* the target has no +2 */
    TK_MISFIT_LEVEL_ZERO, /* the target has no 0 */
    TK_MISFIT_SCALES,     /* groups that the target joins need different scales */
    TK_MISFIT_COUNT
} tk_misfit;

/* For each reason, how many blocks do not fit, and the first weight of the first such block. The
 * blocks are those of the target for TK_MISFIT_SCALES, and of the source otherwise. */
typedef struct tk_misfits {
    uint64_t count[TK_MISFIT_COUNT];
    uint64_t first[TK_MISFIT_COUNT];
} tk_misfits;

/* Converts a low-bit type exactly to any type that tk_pack takes. If some blocks do not fit, it
 * returns false, leaves `out` unusable, and adds them to `misfits`, which the caller has zeroed.
 * `first` is the index of the first weight in its tensor, for the positions in `misfits`. */
bool tk_transcode(tk_type from, const void *blocks, size_t count, tk_type to, void *out,
                  uint64_t first, tk_misfits *misfits);

/* The squared error of an encoding, and the sum of the squared weights. */
typedef struct tk_loss {
    double error;
    double signal;
} tk_loss;

static inline void tk_loss_add(tk_loss *sum, tk_loss more)
{
    sum->error += more.error;
    sum->signal += more.signal;
}

/* sqrt(error / signal), and 0 if nothing was lost. */
double tk_relative_error(tk_loss loss);

/* Encodes floats as any type that tk_can_encode, and returns the loss, unweighted. `importance` is
 * NULL, or one positive factor per weight for its squared error, as from an imatrix. If a weight is
 * not finite or is too large for the type, the error is not finite and `blocks` is unusable.
 *
 * All methods but absmax and absmean keep a group exact if it lies on the type's levels; beyond
 * that, only low-bit types heed the method. K-quants keep the levels of ternary weights, and round
 * only their scales. TK_METHOD_EXACT judges what is noise against all the weights given, so give it
 * one row at a time. TK_METHOD_ABSMEAN takes its mean over all of them too. */
tk_loss tk_encode(tk_type type, tk_method method, const float *weights, const float *importance,
                  size_t count, void *blocks);

/* An idle group is one whose levels are all 0. Its scale should not matter, but some encoders leave
 * 0/0 there, and 0 × NaN is NaN. This counts the idle groups of a low-bit type whose scale is not
 * finite. Unless `copy` is NULL, it is a copy of the blocks, in which those scales are set to 0. */
size_t tk_clear_idle_scales(tk_type type, const void *blocks, size_t count, void *copy);

/* errors.c: the relative errors that types usually cause: to plan by, and to tell what is unusual.
 */

/* For Gaussian weights. */
double tk_usual_error(tk_type type);

/* Whether several weights together take an entry of a codebook, so that one may not get the level
 * nearest to it. */
bool tk_type_has_codebook(tk_type type);

/* For ternary weights whose groups of 128 have scales from 0.6 to 1.4 times their mean. It is 0 for
 * the low-bit types, which are assumed to hold such weights exactly. */
double tk_usual_ternary_error(tk_type type);

/* interleave.c: moving blocks between plain rows and a layout. gguf/layouts.h defines the order. */

/* `rows` rows of `width` weights: whole bands, and whole blocks. The buffers do not overlap. */
void tk_interleave(const tk_layout *layout, const void *plain, size_t width, size_t rows,
                   void *interleaved);
void tk_deinterleave(const tk_layout *layout, const void *interleaved, size_t width, size_t rows,
                     void *plain);

#endif
