/* Two tensors of one shape that should compute the same: how far apart they are, and why. */
#ifndef TK_VERIFY_AGAINST_PAIR_H
#define TK_VERIFY_AGAINST_PAIR_H

#include "hadamard/transform.h"
#include "model/parameters.h"
#include "quant/source.h"
#include "verify/against/against.h"
#include "verify/diff/pair_sweep.h"

#include <math.h>

typedef struct tk_pair {
    const tk_tensor *tensors[TK_SIDES];
    tk_basis bases[TK_SIDES];        /* as a runtime would apply them, faulty keys included */
    const tk_hyperparameters *model; /* the reference's */
    double tolerance;
} tk_pair;

/* The tolerance for one row, given the tensor's. It is capped, so that a row of zeros, whose error
 * is 100%, fails in any type. */
static inline double tk_row_tolerance(double tolerance)
{
    return fmin(TK_ROW_ALLOWANCE * tolerance, fmax(0.9, tolerance));
}

/* Sets the figures of `result`, from a sample of the rows if `quick`. The tensors have one shape,
 * and both can be decoded. */
bool tk_measure_error(tk_pair_sweep *sweep, const tk_pair *pair, bool quick, tk_mismatch *result,
                      tk_report *report);

/* Estimates the residue: the relative error that the tensors already had before that of `side` was
 * quantized by rounding to the nearest level. */
bool tk_measure_residue(const tk_pair *pair, size_t side, double *residue, tk_report *report);

typedef struct tk_diagnosis {
    tk_cause cause;
    const char *mistake; /* for weights in another order: the mistake and its cure, in words */
    /* For a wrong rotation: the tensors agree if `side` is read with this block size, and perhaps
     * with other signs. */
    size_t side, block;
    bool other_signs;
    double amount;     /* the factor or the offset that is the cause; else the ratio of the norms */
    bool stored_alike; /* the weights agree as they are stored, so only the keys differ */
    double residue;    /* from tk_measure_residue, if that is what fails the tensor */
} tk_diagnosis;

/* Finds the cause of a mismatch. The tensors must be decodable, and have equally many weights. If
 * their shapes differ, the cause is TK_CAUSE_SHAPE, and `mistake` is set if they are transposed. */
bool tk_diagnose_pair(const tk_pair *pair, const tk_mismatch *figures, double tolerance,
                      tk_diagnosis *diagnosis, tk_report *report);

/* Adds the finding for `count` tensors with one cause, of which this pair is the worst. */
void tk_report_cause(const tk_header *const headers[TK_SIDES], const tk_pair *pair,
                     const tk_mismatch *figures, const tk_diagnosis *diagnosis, size_t count,
                     tk_report *report);

/* Adds an error for each key that makes the same weights compute something else. */
void tk_compare_keys(const tk_header *tested, const tk_model *reference, tk_report *report);

/* sample.c: a few rows of a pair of tensors, on which a candidate cause is undone. */

enum { TK_SAMPLE_ROWS = 32 };

typedef struct tk_sample {
    const tk_pair *pair;
    double tolerance;                          /* with room for the rounding of the two types */
    size_t rows, width;                        /* the reference's */
    uint64_t numbers[TK_SAMPLE_ROWS];          /* the index of each row; the first is the worst */
    float *stored[TK_SIDES], *plain[TK_SIDES]; /* the rows before and after unfolding */
    float *trial;                              /* room for `rows` rows */
    float *row, *scratch;                      /* each has room for one row of either tensor */
    tk_reader *reader;
    tk_arena arena;
    tk_report *report;
} tk_sample;

/* The caller sets `pair`, `tolerance` and `report`, and frees the sample after a failure too. If
 * the shapes differ, only the reference's rows are read. */
bool tk_sample_load(tk_sample *sample, uint64_t worst_row);
void tk_sample_free(tk_sample *sample);

/* Whether `rows` are within the tolerance of `expected`, together and in the worst row. */
bool tk_sample_matches(const tk_sample *sample, const float *rows, const float *expected);

/* The largest relative error that a type gives ordinary weights. 0 for a low-bit type, which is
 * exact or ruinous. */
double tk_rounding_of(tk_type type);

/* Sets `cause` and `mistake` if the tested tensor has the reference's weights in another order. */
bool tk_find_rearrangement(const tk_sample *sample, tk_diagnosis *diagnosis);

/* Gives the finding just added the command that makes a key as in the reference, at `path`. */
void tk_offer_reference_key(tk_report *report, const tk_header *tested, const tk_header *reference,
                            const char *path, const char *key);

/* chats.c. Call it once the vocabularies' keys have been compared. */
void tk_compare_chats(const tk_header *tested, const tk_header *reference, const char *path,
                      tk_report *report);

#endif
