/* A few rows of a pair of tensors, on which a candidate cause is undone. */
#ifndef TK_VERIFY_AGAINST_SAMPLE_H
#define TK_VERIFY_AGAINST_SAMPLE_H

#include "core/memory.h"
#include "quant/source.h"
#include "verify/against/pair.h"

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

#endif
