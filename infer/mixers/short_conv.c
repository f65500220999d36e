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

static bool forward(tk_pass *pass)
{
    size_t width = pass->model->width, count = pass->tokens * width;
    tk_convolution conv = {TK_ROLE_CONV, .stride = cache_floats(pass->layer, width, 0)};
    float *bcx, *gated;
    if (!tk_pass_scratch(pass,
                         (tk_scratch_array[]){
                             {&bcx, 3 * count}, {&gated, count}, {&conv.outputs, count}, {0}}) ||
        (pass->options.cache &&
         !(conv.earlier = tk_pass_cache(pass, pass->sequences * conv.stride))) ||
        !tk_pass_project(pass, TK_ROLE_CONV_IN, pass->values, bcx))
        return false;
    for (size_t at = 0; at < count; at += width)
        pass->math->multiply(gated + at, bcx + 3 * at, bcx + 3 * at + 2 * width, width);
    conv.inputs = gated;
    if (!tk_pass_convolve(pass, &conv) ||
        !tk_pass_observe(pass, "conv", TK_ROLE_CONV, conv.outputs, width))
        return false;
    for (size_t at = 0; at < count; at += width)
        pass->math->multiply(gated + at, bcx + 3 * at + width, conv.outputs + at, width);
    return tk_pass_project(pass, TK_ROLE_CONV_OUT, gated, pass->values);
}

const tk_sublayer tk_short_conv_mixer = {forward, token_floats, cache_floats};
