/* What the parts of a calibration share.
 *
 * Two streams of hidden states go through the layers: the original model's, and that of the model
 * as far as it is quantized. Both lie in the state's file, twice over: a layer reads one copy and
 * writes the other, so that an interrupted one can be done again. */
#ifndef TK_CONVERT_CALIBRATE_CALIBRATION_H
#define TK_CONVERT_CALIBRATE_CALIBRATION_H

#include "convert/calibrate/calibrate.h"
#include "convert/calibrate/rounding.h"
#include "convert/calibrate/state.h"

typedef enum tk_stream { TK_ORIGINAL, TK_QUANTIZED, TK_STREAMS } tk_stream;

/* One step of the plan. */
typedef struct tk_piece {
    tk_step *step;
    tk_tensor result; /* in the state's file, as plain rows */
    tk_basis basis, source_basis;
    float gain; /* on the target */
    bool is_calibrated;
    bool is_pending; /* it is, and has not been yet */
    bool is_sealed;
    size_t plain_experts;
} tk_piece;

/* Where things lie in the state's file. */
typedef struct tk_places {
    uint64_t seals, tokens, streams, stream_size, end;
} tk_places;

struct tk_calibration {
    tk_calibration_options options;
    tk_calibration_outcome outcome;
    tk_plan *plan;
    tk_header *planned;
    tk_piece *pieces; /* in the order of the steps */
    tk_network *networks[TK_STREAMS];
    tk_chunks text; /* those to calibrate on, and after them `held` more */
    size_t held;
    tk_state state;
    tk_places places;
    size_t sealed_layers, damaged_parts;

    tk_work *progress; /* the caller's */
    tk_work work;      /* for passes: it heeds a cancellation, but counts nothing */
    tk_pass *passes[TK_STREAMS];
    float *hidden[TK_STREAMS];
    size_t step;          /* the chunks that those hold */
    tk_observer observer; /* of the inputs in both passes, if it has a function */
    tk_buffer rooms[TK_MAX_THREADS];
    tk_arena arena;
};

/* networks.c */

/* Makes the pieces and both networks, for the plan as it now is. No piece is made yet. */
bool tk_read_networks(tk_calibration *c, tk_report *report);

/* A network's layers, and after them its ends. */
tk_network_layer *tk_layer_at(tk_network *network, size_t index);

/* NULL for a role that is not filled. */
tk_piece *tk_piece_of(const tk_calibration *c, size_t layer, tk_role role);

/* Has the quantized network use the role's result. */
void tk_use_result(tk_calibration *c, size_t layer, tk_role role);

/* Makes the results that need no calibration, unless they are sealed. */
bool tk_convert_rest(tk_calibration *c, tk_report *report);

/* The model's own text is written in batches whose caches take this much. */
#define TK_CACHE_MEMORY (UINT64_C(512) << 20)

/* progress.c: what of the state's file is finished and sound. */

/* One for the text, one for each copy of the streams, and one for each piece. */
static inline size_t tk_seal_count(const tk_calibration *c)
{
    return 3 + c->plan->step_count;
}

bool tk_seal_text(tk_calibration *c, tk_report *report);

/* Seals the pieces that are no longer pending, and the streams that go into this layer. */
bool tk_seal_progress(tk_calibration *c, size_t layer, tk_report *report);

/* Reads the text, if its seal holds. */
bool tk_recover_text(tk_calibration *c, bool *is_recovered, tk_report *report);

/* Sets `is_sealed` of every piece, and `sealed_layers`. */
bool tk_recover_pieces(tk_calibration *c, tk_report *report);

/* The last layer, up to `sealed_layers`, whose streams are sound; or SIZE_MAX. */
bool tk_recover_streams(tk_calibration *c, size_t *layer, tk_report *report);

/* text.c */

/* Reads and judges the text, or for the model's own only sets its size. `source` names it. */
bool tk_prepare_text(tk_calibration *c, size_t widest, tk_label *source, tk_report *report);
bool tk_write_own_text(tk_calibration *c, tk_report *report);

/* layers.c */

/* Whether a matrix with this role can be calibrated. */
bool tk_role_is_staged(tk_role role);

/* Runs the steps that the state has not done. */
bool tk_calibrate_layers(tk_calibration *c, tk_report *report);

/* Its multiplications and its bytes of memory, roughly. */
uint64_t tk_layer_cost(const tk_calibration *c, size_t layer, uint64_t *memory);

/* estimate.c */

bool tk_estimate_calibration(tk_calibration *c, tk_report *report);

/* sums.c */

/* What the outputs of a matrix are corrected by. */
typedef enum tk_aim {
    TK_AIM_INPUTS, /* how far its inputs are from the original's */
    TK_AIM_STREAM, /* how far the stream that it adds to would be */
    TK_AIM_NONE,   /* nothing: the original's inputs belong to other experts */
} tk_aim;

/* Over the inputs X that one plane met in the quantized stream, in the basis of its result. */
typedef struct tk_sums {
    size_t tokens;
    tk_dense squares; /* XᵀX, from the diagonal on */
    tk_dense misses;  /* Xᵀ times the original less the quantized, of what the aim names */
} tk_sums;

/* `inputs` and `misses` have a row for each token. */
bool tk_add_to_sums(tk_sums *sums, tk_dense inputs, tk_dense misses, tk_work *work,
                    tk_report *report);

/* Damps the squares, and factors them into `room`, which is as large. */
bool tk_make_hessian(const tk_sums *sums, float *room, const char *tensor, tk_hessian *h,
                     tk_report *report);

/* solve.c */

/* Makes one plane of a piece, and adds to its step's loss. With no `h` it takes the plain fit. */
bool tk_solve_plane(tk_calibration *c, const tk_piece *piece, size_t plane, const tk_hessian *h,
                    tk_aim aim, tk_dense misses, tk_report *report);

/* A thread's bytes for that. */
size_t tk_solving_room(const tk_piece *piece);

#endif
