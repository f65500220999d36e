/* A short convolution between two gates. One matrix gives b, c and x for each token, and another
 * takes c ⊙ conv(b ⊙ x). */
#include "infer/mixers/convolution.h"

static size_t cache_floats(const tk_layer *layer, size_t width, size_t positions)
{
    (void)positions;
    return (layer->conv_kernel - 1) * width;
}

static size_t token_floats(const tk_layer *layer, size_t width)
{
    (void)layer;
    return 5 * width;
}

typedef struct short_conv {
    tk_convolution conv;
    float *bcx, *gated;
} short_conv;

/* All but the last projection, whose inputs it leaves in `gated`. */
static bool mix(tk_pass *pass, short_conv *s)
{
    size_t width = pass->model->width, count = pass->tokens * width;
    tk_convolution *conv = &s->conv;
    *conv = (tk_convolution){TK_ROLE_CONV, .stride = cache_floats(pass->layer, width, 0)};
    if (!tk_pass_scratch(pass, (tk_scratch_array[]){{&s->bcx, 3 * count},
                                                    {&s->gated, count},
                                                    {&conv->outputs, count},
                                                    {0}}) ||
        (pass->options.cache &&
         !(conv->earlier = tk_pass_cache(pass, pass->sequences * conv->stride))) ||
        !tk_pass_project(pass, TK_ROLE_CONV_IN, pass->values, s->bcx))
        return false;
    for (size_t at = 0; at < count; at += width)
        pass->math->multiply(s->gated + at, s->bcx + 3 * at, s->bcx + 3 * at + 2 * width, width);
    conv->inputs = s->gated;
    if (!tk_pass_convolve(pass, conv) ||
        !tk_pass_observe(pass, "conv", TK_ROLE_CONV, conv->outputs, width))
        return false;
    for (size_t at = 0; at < count; at += width)
        pass->math->multiply(s->gated + at, s->bcx + 3 * at + width, conv->outputs + at, width);
    return true;
}

static bool forward(tk_pass *pass)
{
    short_conv s;
    return mix(pass, &s) && tk_pass_project(pass, TK_ROLE_CONV_OUT, s.gated, pass->values);
}

static bool backward(tk_pass *pass)
{
    size_t width = pass->model->width, count = pass->tokens * width;
    short_conv s;
    float *dy, *dbcx;
    if (!mix(pass, &s) || !(dy = tk_pass_last_back(pass, TK_ROLE_CONV_OUT, s.gated)) ||
        !(dbcx = tk_pass_zeros(pass, 3 * count)))
        return false;
    for (size_t at = 0; at < count; at += width) {
        pass->math->multiply(dbcx + 3 * at + width, dy + at, s.conv.outputs + at, width);
        pass->math->multiply(dy + at, dy + at, s.bcx + 3 * at + width, width);
    }
    const float *dbx = tk_pass_convolve_back(pass, &s.conv, dy);
    for (size_t at = 0; dbx && at < count; at += width) {
        pass->math->multiply(dbcx + 3 * at, dbx + at, s.bcx + 3 * at + 2 * width, width);
        pass->math->multiply(dbcx + 3 * at + 2 * width, dbx + at, s.bcx + 3 * at, width);
    }
    return dbx && tk_pass_project_back(pass, TK_ROLE_CONV_IN, dbcx);
}

const tk_sublayer tk_short_conv_mixer = {forward, backward, token_floats, cache_floats};
