/* A head that is the embedding too must keep its rows fit for lookups. A sensitivity
 * (formats/sensitivity.h) tells how much each use matters. */
#include "convert/calibrate/stage.h"

#include "convert/quantize/quantize.h"
#include "formats/sensitivity.h"
#include "quant/codec/kernels.h"

#include <math.h>

bool tk_knows_lookups(const tk_calibration *c, const tk_calibration_tensor *t)
{
    const tk_tensor *in[2] = {0};
    if (c->sensitivity)
        tk_find_fisher(c->sensitivity, c->planned, t->result.name, TK_IN_FISHER, in);
    return in[0] && in[1];
}

/* The head's Hessian stands for its Fisher information, so the lookups' joins it in proportion. */
bool tk_add_lookup_damping(const tk_calibration *c, const tk_calibration_tensor *t, tk_dense gram,
                           float *damping, tk_report *report)
{
    const tk_tensor *in[2];
    size_t width = gram.rows;
    if (t != c->by_role[c->layer_count][TK_ROLE_EMBEDDING])
        return true;
    tk_find_fisher(c->sensitivity, c->planned, t->result.name, TK_IN_FISHER, in);
    double masses[2] = {0}, trace = 0;
    for (size_t i = 0; i < 2; i++) {
        if (!tk_imatrix_read(in[i], t->result.name, width, damping, report))
            return false;
        masses[i] = tk_sum_of_magnitudes(damping, width);
    }
    if (!tk_read_importance((const tk_tensor *[]){in[0], NULL}, &t->result, t->basis, damping,
                            report))
        return false;
    for (size_t j = 0; j < width; j++)
        trace += gram.at[j * (width + 1)];
    double factor = trace * masses[0] / fmax(masses[1], 1e-6 * masses[0] + 1e-30) /
                    tk_sum_of_magnitudes(damping, width);
    for (size_t j = 0; j < width; j++)
        damping[j] *= (float)factor;
    return true;
}
