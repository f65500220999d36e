#include "gguf/layouts.h"

#include "core/bytes.h"

enum { OWN = TK_LAYOUT_FIRST_OWN_ID };

/* Files store these ids, so none may change or be reused. The kernels need `rows` to divide 8. */
/* clang-format off */
static const tk_layout layouts[] = {
    {"PQ2_0_4x8",  OWN + 1,  TK_PQ2_0,  4, 8, 0x00, "Prism's fork, in memory"},
    {"Q4_0_4x4",   OWN + 2,  TK_Q4_0,   4, 4, 0x88, "ggml, in memory"},
    {"Q4_0_4x8",   OWN + 3,  TK_Q4_0,   4, 8, 0x88, "ggml, in memory"},
    {"Q4_0_8x8",   OWN + 4,  TK_Q4_0,   8, 8, 0x88, "ggml, in memory"},
    {"Q8_0_4x4",   OWN + 5,  TK_Q8_0,   4, 4, 0x00, "ggml, in memory"},
    {"Q8_0_4x8",   OWN + 6,  TK_Q8_0,   4, 8, 0x00, "ggml, in memory"},
    {"MXFP4_4x4",  OWN + 7,  TK_MXFP4,  4, 4, 0x00, "ggml, in memory"},
    {"MXFP4_8x8",  OWN + 8,  TK_MXFP4,  8, 8, 0x00, "ggml, in memory"},
    {"IQ4_NL_4x4", OWN + 9,  TK_IQ4_NL, 4, 4, 0x00, "ggml, in memory"},
    {"IQ4_NL_8x8", OWN + 10, TK_IQ4_NL, 8, 8, 0x00, "ggml, in memory"},
    {"Q1_0_4x1",   OWN + 11, TK_Q1_0,   4, 1, 0x00, "ggml, in memory, as 4x8"},
    {"PQ2_0_8x4",  OWN + 12, TK_PQ2_0,  8, 4, 0x00, "ternkit's kernels"},
    {"Q2_0_8x4",   OWN + 13, TK_Q2_0,   8, 4, 0x00, "ternkit's kernels"},
    {"PTQ1_0_8x2", OWN + 14, TK_PTQ1_0, 8, 2, 0x00, "ternkit's kernels"},
    {"Q4_0_8x4",   202,      TK_Q4_0,   8, 4, 0x00, "ik_llama.cpp, from disk"},
    {"Q8_0_8x4",   208,      TK_Q8_0,   8, 4, 0x00, "ik_llama.cpp, from disk"},
    {"PQ2_0_R8",   160,      TK_PQ2_0,  8, 4, 0x00, "ik_llama.cpp, from disk", true},
};
/* clang-format on */

const tk_layout *tk_layout_at(size_t index)
{
    return index < TK_COUNT(layouts) ? &layouts[index] : NULL;
}

const tk_layout *tk_layout_from_id(uint32_t id)
{
    for (size_t i = 0; i < TK_COUNT(layouts); i++)
        if (layouts[i].id == id)
            return &layouts[i];
    return NULL;
}
