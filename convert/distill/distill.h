/* Distillation: training a quantized model's scales, end to end, to predict what a teacher does.
 * The levels stay as they are, so the result has the same types and size.
 *
 *     scales.c      the numbers that are trained, with their gradients.c and their descent.c
 *     lesson.c      the teacher's guesses, and the loss
 *     store.c       what is kept on disk: those guesses, and checkpoints
 *     distill.c     the schedule, and the checks on held-out text that decide what is kept
 *
 * It is the last phase of a calibration (convert/calibrate/), whose text and state file it uses. */
#ifndef TK_CONVERT_DISTILL_DISTILL_H
#define TK_CONVERT_DISTILL_DISTILL_H

#include "convert/calibrate/corpus.h"
#include "convert/calibrate/state.h"
#include "convert/distill/scales.h"
#include "gguf/model.h"
#include "infer/score.h"

enum { TK_MOST_CHECKS = 8, TK_CHECKPOINT_SLOTS = 3, TK_START_SLOT = TK_CHECKPOINT_SLOTS };

#define TK_MAX_DISTILL_TOKENS UINT64_C(1000000000)

typedef struct tk_distill_options {
    uint64_t tokens;         /* to train on; 0 for no distillation */
    double rate;             /* the highest; 0 to choose it by the loss and the number of steps */
    const tk_model *teacher; /* NULL for the plan's own source */
    bool is_optional;        /* a result with nothing to learn is no error, and is not trained */
    void (*on_step)(double loss, double held_out); /* may be NULL */
} tk_distill_options;

/* A score on the held-out text. */
typedef struct tk_check {
    size_t steps;
    double divergence;
} tk_check;

/* How far a run has come. A checkpoint has this, and the scales. */
typedef struct tk_training {
    size_t steps;
    double rate;
    double loss;   /* a running mean */
    size_t undone; /* how often the loss diverged, which halves the rate */
    tk_check best; /* so far, and the slot that has its scales */
    size_t best_slot;
    size_t best_age, age; /* steps that the optimizer's history covers, there and now */
    tk_check checks[TK_MOST_CHECKS];
    size_t check_count;
} tk_training;

/* Set the members down to `work`, and leave the rest zeros. Free the scales after use. */
typedef struct tk_distiller {
    tk_distill_options options;
    tk_network *student;
    const tk_network *teacher;
    const tk_corpus *corpus;
    tk_chunks text; /* the part of that to train on */
    const tk_state *state;
    uint64_t offset;          /* of its part of that file */
    size_t factor_count;      /* as the scales will have */
    tk_work *progress, *work; /* as in a calibration */

    tk_scales scales;
    tk_training training;
    size_t slot;          /* of the latest checkpoint */
    size_t resumed_steps; /* that an earlier run had done */
    tk_scores start, end; /* on the held-out text */
} tk_distiller;

/* How many chunks of text a run of this many tokens wants. It goes through them several times,
 * since a new chunk must be written and shown to the teacher, and teaches little more. */
size_t tk_chunks_to_distill(uint64_t tokens, size_t length);

size_t tk_distill_steps(const tk_distiller *d);
size_t tk_distill_step_tokens(const tk_distiller *d);
size_t tk_distill_checks(const tk_distiller *d);

/* Against the teacher, on the held-out text. The scores last as long as the scales. */
bool tk_score_student(tk_distiller *d, bool allows_nan, tk_scores *scores, tk_work *work,
                      tk_report *report);

/* Leaves the student with the best scales that it has found, which may be those it had. */
bool tk_distill(tk_distiller *d, tk_report *report);

/* store.c */

/* The bytes that it takes of the state file. */
uint64_t tk_distill_disk(const tk_distiller *d);

/* Has the teacher guess after each token of the training text, where the file lacks that. */
bool tk_store_guesses(const tk_distiller *d, tk_report *report);
bool tk_load_guesses(const tk_distiller *d, size_t chunk, size_t count, tk_best_guesses *guesses,
                     tk_report *report);

/* Saves a checkpoint in a slot that has neither the latest nor the best. */
bool tk_save_checkpoint(tk_distiller *d, bool is_best, tk_report *report);

/* Loads the scales of a slot; those of TK_START_SLOT are the ones before training. */
bool tk_load_scales(tk_distiller *d, size_t slot, tk_report *report);

/* Loads the latest checkpoint that is whole, and whose best scales are, if there is one. */
bool tk_resume_training(tk_distiller *d, tk_report *report);

#endif
