/* What llama.cpp asserts of the hyperparameters together, as it loads a model or builds its graph.
 * The checks report each violation, and the forward pass refuses a model that has one. */
#ifndef TK_MODEL_CONSTRAINTS_H
#define TK_MODEL_CONSTRAINTS_H

#include "model/layer.h"

typedef struct tk_violation {
    tk_parameter parameter;
    uint64_t value;
    tk_label demand;      /* what the value must be: "a divisor of head_count (32)" */
    bool may_be_left_out; /* removing the key mends it */
} tk_violation;

typedef struct tk_violations {
    size_t count;
    tk_violation items[TK_PARAMETER_COUNT]; /* at most one for each parameter */
} tk_violations;

/* The model must be known. A size of 0 passes where it can only stand for a faulty key. */
void tk_find_violations(const tk_hyperparameters *model, tk_violations *found);

#endif
