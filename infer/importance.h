/* Gathering an importance matrix: how strongly each input of each matrix is used. */
#ifndef TK_INFER_IMPORTANCE_H
#define TK_INFER_IMPORTANCE_H

#include "formats/imatrix.h"
#include "infer/batches.h"

/* For every matrix in the layers, over all tokens. The job has one network, and no observer or end.
 * The entries last as long as the arena, and borrow the rotation's signs. */
bool tk_gather_importance(const tk_batch_job *job, tk_imatrix *imatrix, tk_arena *arena,
                          tk_work *work, tk_report *report);

#endif
