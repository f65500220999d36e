/* Calibrating one stage: the matrices of a layer that multiply the same input. The symbols are
 * those of calibration.h. */
#ifndef TK_CONVERT_CALIBRATE_STAGE_H
#define TK_CONVERT_CALIBRATE_STAGE_H

#include "convert/calibrate/calibration.h"

typedef enum tk_sublayer { TK_SUBLAYER_MIXER, TK_SUBLAYER_FFN, TK_SUBLAYER_HEAD } tk_sublayer;

/* What a quantized matrix should reproduce. That decides the deltas D, with a row for each token,
 * which measure how far the quantized model has strayed. */
typedef enum tk_objective {
    /* The original's outputs. D = X₀ − X. */
    TK_MATCH_OUTPUTS,
    /* The original's hidden states after the sublayer, for a matrix whose outputs are added to
     * them. D is the outputs that would get there from the quantized model's states before it. */
    TK_MATCH_RESIDUAL,
    /* Its own outputs XWᵀ, as in plain GPTQ, with no D. This is for the experts' down projections:
     * the original may have routed a token to other experts, and then has no X₀ for it. */
    TK_MATCH_WEIGHTS,
} tk_objective;

typedef struct tk_stage {
    tk_sublayer sublayer;
    tk_ffn_kind ffn; /* that the layer must have; TK_FFN_NONE for any */
    tk_objective objective;
    tk_role roles[12]; /* ended by TK_ROLE_NONE */
    /* A matrix whose outputs pass a norm adds nothing to the hidden states directly. In such
     * layers, this stage takes the place of one that matches the residual. */
    bool is_before_norm;
} tk_stage;

/* layers.c */

/* The layer's next stage in the order of use, or NULL after the last. Start with NULL. */
const tk_stage *tk_next_stage(const tk_calibration *c, size_t layer, const tk_stage *previous);

/* hidden.c. A batch is `batch_chunks` chunks from chunk `first` on, or fewer at the text's end. */

size_t tk_batch_tokens(const tk_calibration *c, size_t first);

/* Writes the hidden states that go into layer 0, for both variants. */
bool tk_embed_text(tk_calibration *c, tk_report *report);

/* Reads a batch of the hidden states that go into `layer`, into c->hidden[variant]. */
bool tk_load_hidden(tk_calibration *c, tk_variant variant, size_t layer, size_t first,
                    tk_report *report);

/* Runs a batch through the sublayer, and leaves the result in c->hidden[variant]. If the observer
 * stops the pass, this fails with no finding. */
bool tk_run_sublayer(tk_calibration *c, tk_variant variant, size_t layer, tk_sublayer sublayer,
                     size_t first, tk_report *report);

/* Keeps a batch's inputs of the matrix that ends the sublayer, in the state file. The quantized
 * model's tk_advance_hidden then runs only that matrix. */
bool tk_keep_inputs(tk_calibration *c, const tk_input *input, size_t first, tk_report *report);

/* Runs the whole text through a mixer or an FFN, and stores the result in the state file. */
bool tk_advance_hidden(tk_calibration *c, tk_variant variant, size_t layer, tk_sublayer sublayer,
                       tk_report *report);

/* stage.c */

/* Calibrates the stage's pending matrices. For TK_MATCH_RESIDUAL, the original's hidden states must
 * have been advanced through the sublayer; for TK_MATCH_OUTPUTS, they must not have been. */
bool tk_calibrate_stage(tk_calibration *c, size_t layer, const tk_stage *stage, tk_report *report);

/* The floats that a stage needs for its sums and for one factor of H. */
uint64_t tk_stage_floats(const tk_tensor *matrix, tk_objective objective);

/* lookups.c */

/* For a head that is the embedding too, sets the damping that keeps its rows fit for lookups. */
bool tk_add_lookup_damping(const tk_calibration *c, const tk_calibration_tensor *t, tk_dense gram,
                           float *damping, tk_report *report);

/* sums.c */

/* Sums over the tokens that one plane has met, with X in the basis of its result. */
typedef struct tk_sums {
    size_t tokens;
    tk_dense gram;  /* XᵀX; only the upper triangle is complete */
    tk_dense cross; /* XᵀD */
} tk_sums;

/* Whether they are multiplied in BF16, at about twice the rate of floats. */
bool tk_sums_in_bfloats(tk_precision precision);

/* The bytes that this takes while rows of so many inputs and deltas are added. */
size_t tk_bfloat_sums_scratch_size(size_t inputs, size_t deltas, const tk_work *work);

/* Adds rows of X and of D. */
bool tk_add_to_sums(tk_sums *sums, tk_dense inputs, tk_dense deltas, tk_precision precision,
                    tk_work *work, tk_report *report);

/* solve.c */

/* Writes one plane of a tensor to the state file, and adds to its step's loss. With a NULL `h`, the
 * plane is rounded as without calibration. */
bool tk_quantize_plane(tk_calibration *c, const tk_calibration_tensor *t, size_t plane,
                       const tk_hessian *h, tk_objective objective, tk_dense cross,
                       tk_report *report);

/* The bytes that each thread needs for tk_quantize_plane. */
size_t tk_solve_scratch_size(const tk_tensor *result);

#endif
