/* What a sensitivity (formats/sensitivity.h) adds to a calibration.
 *
 * An error in a matrix's outputs costs more after some tokens than after others, by the square of
 * their gradient. So each token's rows of X and D are scaled. The measure is noisy, and a few
 * tokens would have nearly all the weight, so it is tempered by a root. */
#include "convert/calibrate/stage.h"

#include "convert/quantize/quantize.h"
#include "formats/sensitivity.h"
#include "gguf/names.h"
#include "quant/codec/kernels.h"

#include <math.h>

float *tk_token_scales(const tk_calibration *c, size_t layer, const tk_stage *stage,
                       tk_arena *arena, tk_report *report)
{
    size_t tokens = c->text.count * c->text.length;
    float *scales = tk_arena_alloc(arena, 2 * tokens, sizeof *scales, report),
          *own = scales + tokens;
    for (const tk_role *role = stage->roles; scales && *role != TK_ROLE_NONE; role++) {
        const tk_calibration_tensor *t = c->by_role[layer][*role];
        const char *name = *role == TK_ROLE_OUTPUT ? TK_OUTPUT_HEAD : t ? t->result.name : "";
        const tk_tensor *array =
            c->sensitivity ? tk_sensitivity_array(c->sensitivity, name, TK_TOKEN_FISHER) : NULL;
        if (array && !tk_imatrix_read(array, name, tokens, own, report))
            return NULL;
        for (size_t i = 0; array && i < tokens; i++)
            scales[i] += own[i];
    }
    if (!scales)
        return NULL;
    float mean = (float)(tk_sum_of_magnitudes(scales, tokens) / (double)tokens);
    for (size_t i = 0; i < tokens; i++)
        scales[i] = mean > 0 ? sqrtf(sqrtf(scales[i] / mean)) : 1;
    return scales;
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
