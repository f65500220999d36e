/* The grid of each searched type, and the effort spent on it. */
#include "quant/search/grids.h"

/* clang-format off */
static const tk_grid grids[TK_TYPE_COUNT] = {
    /*          slice spacing            levels      s and o  ternary */
    [TK_Q2_K]   = {16, TK_SPACING_OFFSET,    0,   3,    0,  15, 1},
    [TK_Q3_K]   = {16, TK_SPACING_EVEN,     -4,   3,  -32,  31, 3},
    [TK_Q4_K]   = {32, TK_SPACING_OFFSET,    0,  15,    0,  63, 1},
    [TK_Q5_K]   = {32, TK_SPACING_OFFSET,    0,  31,    0,  63, 1},
    [TK_Q6_K]   = {16, TK_SPACING_EVEN,    -32,  31, -128, 127, 1},
    [TK_IQ4_XS] = {32, TK_SPACING_IQ4,    -127, 113,  -32,  31, 0},
    [TK_IQ4_NL] = {32, TK_SPACING_IQ4,    -127, 113,    1,   1, 0},
    [TK_Q4_0]   = {32, TK_SPACING_EVEN,     -8,   7,    1,   1, 1},
    [TK_Q5_0]   = {32, TK_SPACING_EVEN,    -16,  15,    1,   1, 1},
    [TK_Q5_1]   = {32, TK_SPACING_OFFSET,    0,  31,    1,   1, 1},

    /* The second line has the codebook, its unit, and whether signs are even. */
    [TK_IQ2_XXS] = {32, TK_SPACING_POINTS, -5.375F, 5.375F, 1, 31, 0,
                    &tk_iq2_xxs_codebook, 0.125F, true},
    [TK_IQ2_XS]  = {16, TK_SPACING_POINTS, -5.375F, 5.375F, 1, 31, 0,
                    &tk_iq2_xs_codebook,  0.125F, true},
    [TK_IQ2_S]   = {16, TK_SPACING_POINTS, -5.375F, 5.375F, 1, 31, 0,
                    &tk_iq2_s_codebook,   0.125F, false},
    [TK_IQ3_XXS] = {32, TK_SPACING_POINTS,  -15.5F,  15.5F, 1, 31, 0,
                    &tk_iq3_xxs_codebook, 0.25F,  true},
    [TK_IQ3_S]   = {32, TK_SPACING_POINTS,     -15,     15, 1, 31, 0,
                    &tk_iq3_s_codebook,   1,      false},
};

/* Tuned on trained weights, where twice as many trials gain under 1%, or 2% with a codebook. The
 * second row of each type is for a fit with importance, whose error has more local minima, and
 * narrower ones. */
static const tk_effort efforts[TK_TYPE_COUNT][2] = {
    /*              below                 above                d  s */
    [TK_Q2_K]   = {{{2,  0.05F, 0.55F}, {2,  0.10F, 0.50F}, 1, 2},
                   {{3, -0.20F, 0.45F}, {3, -0.20F, 0.45F}, 4, 2}},
    [TK_Q3_K]   = {{{2,  0.00F, 0.60F}, {1,  0.15F},        1, 1},
                   {{5, -0.50F, 0.35F}, {2,  0.00F, 0.50F}, 3, 2}},
    [TK_Q4_K]   = {{{3, -0.20F, 0.40F}, {3, -0.30F, 0.45F}, 4, 2},
                   {{4, -0.40F, 0.35F}, {4, -0.80F, 0.50F}, 4, 2}},
    [TK_Q5_K]   = {{{3, -0.60F, 0.50F}, {3, -0.80F, 0.60F}, 4, 2},
                   {{4, -0.80F, 0.45F}, {4, -0.70F, 0.35F}, 4, 4}},
    [TK_Q6_K]   = {{{4, -2.10F, 0.80F}, {0},                1, 1},
                   {{10, -2.60F, 0.40F}, {0},               2, 1}},
    [TK_IQ4_XS] = {{{3,    -16,    12}, {3,     -3,    10}, 4, 1},
                   {{4,    -19,    10}, {4,     -8,     9}, 4, 1}},
    [TK_IQ4_NL] = {{{3,    -16,    12}, {3,     -3,    10}, 1, 1},
                   {{4,    -19,    10}, {4,     -8,     9}, 1, 1}},
    [TK_Q4_0]   = {{{3, -0.40F, 0.50F}, {0},                1, 1},
                   {{7, -0.90F, 0.35F}, {3, -0.40F, 0.45F}, 1, 1}},
    [TK_Q5_0]   = {{{2, -0.60F, 0.75F}, {0},                1, 1},
                   {{14, -1.50F, 0.20F}, {3, -0.90F, 0.55F}, 1, 1}},
    [TK_Q5_1]   = {{{1,  0.00F},        {2, -0.50F, 0.60F}, 1, 1},
                   {{4, -0.80F, 0.45F}, {4, -0.70F, 0.35F}, 1, 1}},

    [TK_IQ2_XXS] = {{{0}, {1,  1.5F}, 1, 4}, {{0}, {1,  1.5F}, 1, 8}},
    [TK_IQ2_XS]  = {{{0}, {1,  1.5F}, 1, 4}, {{0}, {1,  1.5F}, 1, 8}},
    [TK_IQ2_S]   = {{{0}, {1,  1.5F}, 1, 4}, {{0}, {1,  1.5F}, 1, 8}},
    [TK_IQ3_XXS] = {{{0}, {1, -0.5F}, 1, 4}, {{0}, {1, -0.5F}, 1, 6}},
    [TK_IQ3_S]   = {{{0}, {1, -0.5F}, 1, 4}, {{0}, {1, -0.5F}, 1, 6}},
};
/* clang-format on */

const tk_grid *tk_grid_of(tk_type type)
{
    return grids[type].slice ? &grids[type] : NULL;
}

const tk_effort *tk_effort_for(tk_type type, bool is_weighted)
{
    return &efforts[type][is_weighted];
}
