/* Gathering an importance matrix: how strongly each input of each matrix is used. */
#ifndef TK_INFER_IMPORTANCE_H
#define TK_INFER_IMPORTANCE_H

#include "formats/imatrix.h"
#include "infer/batches.h"

/* Adds an entry for every matrix in the layers, over all tokens. The job has one network, and no
 * observer or end. */
bool tk_gather_importance(const tk_batch_job *job, tk_header *imatrix, tk_work *work,
                          tk_report *report);

/* Its parts, for a job that gathers more. */
typedef struct tk_gatherer {
    const tk_network *network;
    tk_header *imatrix;
    tk_importance *entries; /* by layer and role */
} tk_gatherer;

bool tk_start_gathering(tk_gatherer *gatherer, const tk_network *network, tk_header *imatrix,
                        tk_report *report);

/* An observer of inputs, whose context starts with a tk_gatherer. */
bool tk_gather_input(void *context, const tk_input *input, tk_report *report);

/* Fails if a sum is not finite, and warns of experts that no token went to. */
bool tk_check_gathered(const tk_gatherer *gatherer, tk_report *report);

#endif
