/* Tensor types: their ids, names and sizes. */
#ifndef TERNKIT_GGUF_TYPES_H
#define TERNKIT_GGUF_TYPES_H

#include <ternkit/core/report.h>

TK_BEGIN_API

/* A dense numbering of our own. The id that a file stores is in tk_type_info. */
typedef enum tk_type {
    TK_UNKNOWN,
    TK_F32,
    TK_F16,
    TK_BF16,
    TK_PQ2_0,
    TK_PTQ1_0,
    TK_Q2_0,
    TK_TQ1_0,
    TK_TQ2_0,
    TK_Q1_0,
    TK_Q2_0_LEGACY, /* id 42 with the bytes of PQ2_0 */
    TK_Q2_0_OXI,    /* id 42 as OxiBonsai writes it: group 128, scale last */
    TK_Q8_0,
    TK_Q4_0,
    TK_Q4_1,
    TK_Q5_0,
    TK_Q5_1,
    TK_Q8_1,
    TK_Q2_K,
    TK_Q3_K,
    TK_Q4_K,
    TK_Q5_K,
    TK_Q6_K,
    TK_Q8_K,
    TK_IQ1_S,
    TK_IQ1_M,
    TK_IQ2_XXS,
    TK_IQ2_XS,
    TK_IQ2_S,
    TK_IQ3_XXS,
    TK_IQ3_S,
    TK_IQ4_NL,
    TK_IQ4_XS,
    TK_MXFP4,
    TK_NVFP4,
    TK_F8_E4M3,
    TK_F64,
    TK_I8,
    TK_I16,
    TK_I32,
    TK_I64,
    TK_I2_S,
    TK_TYPE_COUNT
} tk_type;

const char *tk_type_name(tk_type type);

/* Ignores case, and gives TK_UNKNOWN for a name that it does not know. */
tk_type tk_type_from_name(const char *name);

TK_END_API

#endif
