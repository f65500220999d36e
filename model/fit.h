/* The sizes that a model's tensors call for, where its keys say otherwise. */
#ifndef TK_MODEL_FIT_H
#define TK_MODEL_FIT_H

#include "model/parameters.h"

/* Sets `sizes[p]` for each parameter that the tensors settle, and the rest to 0. Returns whether
 * every tensor would have its shape with those. */
bool tk_fit_sizes(const tk_hyperparameters *model, uint64_t sizes[TK_PARAMETER_COUNT]);

#endif
