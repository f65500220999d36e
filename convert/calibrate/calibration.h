/* Calibration: GPTQ (Frantar et al., 2022) with an asymmetric target. This header has what its
 * files share.
 *
 * Plain quantization rounds a matrix W to the nearest weights Q that the type can hold. Calibration
 * looks instead for the Q whose outputs are nearest, on a sample text. The text goes through two
 * variants of the model side by side, a layer at a time: the original, and the model as far as it
 * has been quantized. If W meets the inputs X₀ in the first and X in the second, with a row for
 * each token, then Q should minimize
 *
 *     ‖XQᵀ − X₀Wᵀ‖²
 *
 * GPTQ itself has X on both sides. With X₀ on the right, which is the asymmetry, each matrix also
 * makes up for the errors of those before it.
 *
 *     layers.c    takes the layers in order, and within each the stages: the groups of matrices
 *                 that have one input
 *     stage.c     runs the text up to a stage, and collects its inputs
 *     sums.c      sums those into XᵀX
 *     lookups.c   adds to its diagonal for a head that is the embedding too
 *     hessian.c   makes the Hessian H = XᵀX + Λ of that, and factors it
 *     solve.c     finds the target: the best matrix, if it did not have to be rounded
 *     rounding.c  rounds the target under H
 *
 * The hidden states of the whole text (hidden.c) and the finished tensors are kept in a state file
 * (state.c, progress.c). So memory grows with neither the text nor the depth, and an interrupted
 * run can resume. The engine then copies the tensors from that file into the output.
 *
 * Throughout, layer number `layer_count` stands for the tensors outside the layers, such as the
 * head. A plane is one expert's matrix, or the whole of a tensor that has no experts. */
#ifndef TK_CONVERT_CALIBRATE_CALIBRATION_H
#define TK_CONVERT_CALIBRATE_CALIBRATION_H

#include "convert/calibrate/calibrate.h"
#include "convert/calibrate/rounding.h"
#include "convert/calibrate/state.h"

typedef enum tk_variant { TK_ORIGINAL, TK_QUANTIZED, TK_VARIANT_COUNT } tk_variant;

/* One tensor of the output. */
typedef struct tk_calibration_tensor {
    tk_step *step;
    tk_tensor result;             /* in the state file, with its rows not interleaved */
    tk_basis basis, source_basis; /* of the result, and of the step's source */
    float gain;                   /* multiplies the target */
    bool is_calibrated;           /* otherwise it is copied, or rounded as without calibration */
    bool is_pending;              /* it is to be calibrated, and has not been yet */
    bool is_committed;            /* the state file has its result, with a valid checksum */
    size_t plain_experts;         /* planes that met too few tokens to be calibrated */
} tk_calibration_tensor;

struct tk_calibration {
    tk_corpus *corpus, own_corpus;
    const tk_header *sensitivity; /* or NULL */
    tk_calibration_outcome outcome;
    tk_plan *plan;
    tk_header *planned;
    tk_network *networks[TK_VARIANT_COUNT];
    const tk_hyperparameters *model; /* of both networks, as is the count */
    size_t layer_count;
    tk_calibration_tensor *tensors;                   /* one for each step of the plan */
    tk_calibration_tensor *(*by_role)[TK_ROLE_COUNT]; /* [layer][role]; NULL if there is none */

    tk_chunks text;      /* the corpus's chunks */
    size_t batch_chunks; /* chunks that go through a pass at once */

    tk_state state;
    struct {
        uint64_t tokens, hidden, inputs, end;
    } offsets;               /* in the state file */
    uint64_t hidden_size;    /* bytes of one variant's hidden states, for the whole text */
    size_t committed_layers; /* from the first on, those whose matrices are all committed */
    size_t damaged_parts;
    bool has_own_text; /* the file has some that the model wrote in this run */

    tk_distiller distiller; /* its teacher is set even if there is no distillation */
    tk_network *teacher;    /* if that is another model */

    tk_work *progress; /* the caller's */
    tk_work work;      /* for passes: it heeds a cancellation, but counts no progress */
    tk_pass *passes[TK_VARIANT_COUNT];
    float *hidden[TK_VARIANT_COUNT]; /* of one batch */
    tk_role kept_role;               /* whose inputs tk_keep_inputs has, or TK_ROLE_NONE */
    tk_observer observer;            /* sees the inputs in both passes, while a stage sets it */
    tk_buffer scratch[TK_MAX_THREADS];
    tk_arena arena;
};

/* networks.c */

/* Sets up the tensors and both networks from the plan as it now is. Both read the sources. */
bool tk_read_networks(tk_calibration *c, tk_report *report);

/* Has the quantized network read the role's result from now on, if its step converts it. */
void tk_use_result(tk_calibration *c, size_t layer, tk_role role);

/* Writes the results that need no calibration to the state file, unless they are committed. */
bool tk_convert_uncalibrated(tk_calibration *c, tk_report *report);

/* progress.c */

/* Sets the offsets in the state file, and the position of each result. */
void tk_lay_out_state(tk_calibration *c);

/* Where the state file has the hidden states that go into a layer. */
uint64_t tk_hidden_offset(const tk_calibration *c, tk_variant variant, size_t layer);

/* Writes the token ids to the state file, and commits them. */
bool tk_commit_text(tk_calibration *c, tk_report *report);

/* Commits the tensors that are no longer pending, and the hidden states that go into `layer`. */
bool tk_commit_progress(tk_calibration *c, size_t layer, tk_report *report);

/* Reads the token ids, as far as an earlier run committed them. */
bool tk_recover_text(tk_calibration *c, tk_report *report);

/* Verifies every tensor in the file, and sets its `is_committed`, and `committed_layers`. */
bool tk_recover_tensors(tk_calibration *c, tk_report *report);

/* Finds the last layer, up to `committed_layers`, whose inputs are in the file; or SIZE_MAX. */
bool tk_recover_hidden(tk_calibration *c, size_t *layer, tk_report *report);

/* layers.c */

bool tk_can_calibrate(tk_role role);

/* The widest input of a matrix that is fitted to the residual. */
size_t tk_widest_kept_input(const tk_calibration *c);

/* Makes every result that the state file lacks. */
bool tk_calibrate_layers(tk_calibration *c, tk_report *report);

/* lookups.c */

/* Whether the sensitivity has both uses of a head that is the embedding too. */
bool tk_knows_lookups(const tk_calibration *c, const tk_calibration_tensor *t);

/* training.c: a distillation as the last phase. */

/* Checks that there is something to train, and reads the teacher. */
bool tk_plan_training(tk_calibration *c, tk_report *report);
bool tk_set_training_keys(const tk_calibration *c, tk_report *report);

/* Once the types are certain and the networks read: marks the steps that will be trained. */
void tk_choose_trained(tk_calibration *c);

/* Distills, and sets the outcome's scores. */
bool tk_train(tk_calibration *c, tk_report *report);

/* estimate.c */

/* Roughly the multiplications that a layer takes. Raises `memory` to the bytes that it needs. */
uint64_t tk_layer_cost(const tk_calibration *c, size_t layer, uint64_t *memory);

/* Sets the outcome's time, memory and disk. */
bool tk_estimate_calibration(tk_calibration *c, tk_report *report);

#endif
