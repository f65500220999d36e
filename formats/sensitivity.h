/* A sensitivity file is an importance matrix with more arrays for each tensor, which other readers
 * pass over. docs/sizes.md has the format. */
#ifndef TK_FORMATS_SENSITIVITY_H
#define TK_FORMATS_SENSITIVITY_H

#include "formats/imatrix.h"

#define TK_KEY_SENSITIVITY_MODEL "ternkit.sensitivity.model" /* its weights1 digest */
#define TK_KEY_SENSITIVITY_TYPES "ternkit.sensitivity.types" /* that the costs are for */

/* With x a token's inputs and g the gradient of its outputs, and Σ over a chunk, per token: */
#define TK_IN_FISHER ".in_fisher"   /* for each plane and input j: |Σ x[j] g|² */
#define TK_OUT_FISHER ".out_fisher" /* for each plane and output i: |Σ g[i] x|² */

#define TK_COSTS ".costs" /* for each type: the KL divergence that it adds */

static inline bool tk_is_sensitivity(const tk_header *imatrix)
{
    return imatrix && tk_header_get(imatrix, TK_KEY_SENSITIVITY_MODEL);
}

/* One of those arrays, or NULL. A tied head has the name of a head of its own. */
static inline const tk_tensor *tk_sensitivity_array(const tk_header *sensitivity, const char *name,
                                                    const char *ending)
{
    return tk_header_tensor(sensitivity, tk_label_format("%s%s", name, ending).text);
}

#endif
