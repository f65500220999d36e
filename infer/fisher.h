/* Measuring how much an error in each weight would change what a model predicts. */
#ifndef TK_INFER_FISHER_H
#define TK_INFER_FISHER_H

#include "formats/sensitivity.h"
#include "infer/batches.h"

/* As tk_gather_importance, and adds the arrays TK_IN_FISHER and TK_OUT_FISHER for every matrix, the
 * embedding and the head. */
bool tk_gather_fisher(const tk_batch_job *job, tk_header *imatrix, tk_work *work,
                      tk_report *report);

#endif
