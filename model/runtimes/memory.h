/* What a runtime keeps besides the weights. */
#ifndef TK_MODEL_RUNTIMES_MEMORY_H
#define TK_MODEL_RUNTIMES_MEMORY_H

#include "model/layer.h"

/* The bytes that llama.cpp takes for one sequence of `context` tokens: F16 keys and values, and the
 * F32 state of the delta nets. 0 if the architecture's tensors are not known. */
uint64_t tk_cache_size(const tk_hyperparameters *model, uint64_t context);

#endif
