/* What explains a verdict to a person: a repair that helps, a likely cause, and sample guesses. */
#ifndef TK_VERIFY_RUN_EXPLAIN_H
#define TK_VERIFY_RUN_EXPLAIN_H

#include "core/report/commands.h"
#include "infer/score.h"
#include "ternkit/verify/run/run.h"

typedef struct tk_key_edit {
    tk_action action;
    const char *key;
    tk_label value;
} tk_key_edit;

typedef struct tk_repair {
    const tk_key_edit *edits;
    size_t count; /* 0 if there was nothing to try */
    double perplexity;
} tk_repair;

/* Corrects what the rotation's keys plainly get wrong, scores that with every combination of at
 * most three guesses at what they leave out, and gives the best. It lasts as long as the arena.
 * `scoring` says what to score; the network gets its rotation back. */
bool tk_find_repair(tk_network *network, const tk_scoring *scoring, tk_repair *best,
                    tk_arena *arena, tk_work *work, tk_report *report);

/* Whether a model's levels come from rounding ordinary weights, by a sample of its low-bit
 * matrices. False if there are none. */
bool tk_looks_rounded(const tk_header *header, bool *is_rounded, tk_report *report);

/* Sets the result's guesses: at words spread over one chunk, and at its end. There is a prediction
 * after each of its tokens. */
bool tk_choose_guesses(const tk_vocabulary *vocabulary, tk_chunks text,
                       const tk_prediction *predictions, tk_run_result *result, tk_arena *arena,
                       tk_report *report);

/* answer.c. Fills in the result's answer, if the model has a chat template. Fails only if the
 * system does. */
bool tk_ask_question(const tk_network *network, const tk_vocabulary *vocabulary,
                     tk_precision precision, tk_run_result *result, tk_arena *arena, tk_work *work,
                     tk_report *report);

#endif
