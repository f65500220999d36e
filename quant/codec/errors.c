/* The types' usual errors. tests/quant/test_search.c checks them against the encoders. For a type
 * that is only read, the figure is that of ggml's encoder. */
#include "quant/codec/codec.h"

static const struct {
    double gaussian, ternary;
    bool has_codebook;
} errors[TK_TYPE_COUNT] = {
    [TK_F32] = {3e-8, 0},
    [TK_F16] = {2.1e-4, 0},
    [TK_BF16] = {1.7e-3, 1.7e-3},
    [TK_Q8_0] = {6e-3, 0},
    [TK_Q6_K] = {0.017, 2.4e-4},
    [TK_Q5_K] = {0.035, 6.6e-4},
    [TK_Q5_1] = {0.035, 0},
    [TK_Q5_0] = {0.041, 0},
    [TK_Q4_K] = {0.07, 6.6e-4},
    [TK_IQ4_NL] = {0.074, 0.041},
    [TK_IQ4_XS] = {0.074, 0.041},
    [TK_Q4_0] = {0.086, 0},
    [TK_Q3_K] = {0.144, 7e-4},
    [TK_Q2_K] = {0.26, 5.1e-3},
    [TK_F8_E4M3] = {0.033},
    [TK_Q4_1] = {0.07},
    [TK_NVFP4] = {0.1},
    [TK_MXFP4] = {0.115},
    [TK_IQ3_S] = {0.13, 0.14, true},
    [TK_IQ3_XXS] = {0.18, 0.19, true},
    [TK_IQ2_S] = {0.24, 0.27, true},
    [TK_IQ2_XS] = {0.29, 0.29, true},
    [TK_IQ2_XXS] = {0.33, 0.36, true},
    [TK_IQ1_M] = {0.454, 0, true},
    [TK_IQ1_S] = {0.487, 0, true},
};

double tk_usual_error(tk_type type)
{
    return errors[type].gaussian > 0 ? errors[type].gaussian : 0.1;
}

double tk_usual_ternary_error(tk_type type)
{
    return errors[type].ternary;
}

bool tk_type_has_codebook(tk_type type)
{
    return errors[type].has_codebook;
}
