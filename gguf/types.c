/* The table of tensor types, and look-ups in it. */
#include "gguf/types.h"

#include <strings.h>

enum { NONE = TK_NO_FILE_TYPE, OLD_PQ2_0_FILE_TYPE = 142, I2_S_TRAILER = 32 };

/* IQ2_S has the label of llama.cpp's mix IQ2_M, since the mix of its own name is mostly IQ2_XS. */
/* clang-format off */
static const tk_type_info types[TK_TYPE_COUNT] = {
    /*                   name            id  label class                 block    scales  swap */
    [TK_UNKNOWN]     = {"unknown", UINT32_MAX, NONE, TK_CLASS_OTHER,     1,   1,   0, 0, 0, 0},
    [TK_F32]         = {"F32",            0,    0, TK_CLASS_FLOAT,       1,   4,   0, 0, 4, 1},
    [TK_F16]         = {"F16",            1,    1, TK_CLASS_FLOAT,       1,   2,   0, 0, 2, 1},
    [TK_BF16]        = {"BF16",          30,   32, TK_CLASS_FLOAT,       1,   2,   0, 0, 2, 1},
    [TK_PQ2_0]       = {"PQ2_0",        142,  141, TK_CLASS_LOW_BIT,   128,  34,   0, 1, 2, 1},
    [TK_PTQ1_0]      = {"PTQ1_0",       143,  143, TK_CLASS_LOW_BIT,   128,  28,  26, 1, 2, 1},
    [TK_Q2_0]        = {"Q2_0",          42,   41, TK_CLASS_LOW_BIT,    64,  18,   0, 1, 2, 1},
    [TK_TQ1_0]       = {"TQ1_0",         34,   36, TK_CLASS_LOW_BIT,   256,  54,  52, 1, 2, 1},
    [TK_TQ2_0]       = {"TQ2_0",         35,   37, TK_CLASS_LOW_BIT,   256,  66,  64, 1, 2, 1},
    [TK_Q1_0]        = {"Q1_0",          41,   40, TK_CLASS_LOW_BIT,   128,  18,   0, 1, 2, 1},
    [TK_Q2_0_LEGACY] = {"Q2_0_LEGACY",   42,   41, TK_CLASS_LOW_BIT,   128,  34,   0, 1, 2, 1},
    [TK_Q2_0_OXI]    = {"Q2_0_OXI",      42,   41, TK_CLASS_LOW_BIT,   128,  34,  32, 1, 2, 1},
    [TK_Q8_0]        = {"Q8_0",           8,    7, TK_CLASS_QUANTIZED,  32,  34,   0, 1, 2, 1},
    [TK_Q4_0]        = {"Q4_0",           2,    2, TK_CLASS_QUANTIZED,  32,  18,   0, 1, 2, 1},
    [TK_Q4_1]        = {"Q4_1",           3,    3, TK_CLASS_QUANTIZED,  32,  20,   0, 2, 2, 2},
    [TK_Q5_0]        = {"Q5_0",           6,    8, TK_CLASS_QUANTIZED,  32,  22,   0, 1, 2, 1},
    [TK_Q5_1]        = {"Q5_1",           7,    9, TK_CLASS_QUANTIZED,  32,  24,   0, 2, 2, 2},
    [TK_Q8_1]        = {"Q8_1",           9, NONE, TK_CLASS_QUANTIZED,  32,  36,   0, 2, 2, 2},
    [TK_Q2_K]        = {"Q2_K",          10, NONE, TK_CLASS_QUANTIZED, 256,  84,  80, 2, 2, 2},
    [TK_Q3_K]        = {"Q3_K",          11, NONE, TK_CLASS_QUANTIZED, 256, 110, 108, 1, 2, 1},
    [TK_Q4_K]        = {"Q4_K",          12, NONE, TK_CLASS_QUANTIZED, 256, 144,   0, 2, 2, 2},
    [TK_Q5_K]        = {"Q5_K",          13, NONE, TK_CLASS_QUANTIZED, 256, 176,   0, 2, 2, 2},
    [TK_Q6_K]        = {"Q6_K",          14,   18, TK_CLASS_QUANTIZED, 256, 210, 208, 1, 2, 1},
    [TK_Q8_K]        = {"Q8_K",          15, NONE, TK_CLASS_QUANTIZED, 256, 292,   0, 0, 0, 0},
    [TK_IQ1_S]       = {"IQ1_S",         19, NONE, TK_CLASS_QUANTIZED, 256,  50,   0, 1, 0, 0},
    [TK_IQ1_M]       = {"IQ1_M",         29, NONE, TK_CLASS_QUANTIZED, 256,  56,   0, 0, 0, 0},
    [TK_IQ2_XXS]     = {"IQ2_XXS",       16,   19, TK_CLASS_QUANTIZED, 256,  66,   0, 1, 0, 0},
    [TK_IQ2_XS]      = {"IQ2_XS",        17,   20, TK_CLASS_QUANTIZED, 256,  74,   0, 1, 0, 0},
    [TK_IQ2_S]       = {"IQ2_S",         22,   29, TK_CLASS_QUANTIZED, 256,  82,   0, 1, 0, 0},
    [TK_IQ3_XXS]     = {"IQ3_XXS",       18,   23, TK_CLASS_QUANTIZED, 256,  98,   0, 1, 0, 0},
    [TK_IQ3_S]       = {"IQ3_S",         21,   26, TK_CLASS_QUANTIZED, 256, 110,   0, 1, 0, 0},
    [TK_IQ4_NL]      = {"IQ4_NL",        20,   25, TK_CLASS_QUANTIZED,  32,  18,   0, 1, 2, 1},
    [TK_IQ4_XS]      = {"IQ4_XS",        23,   30, TK_CLASS_QUANTIZED, 256, 136,   0, 1, 2, 2},
    [TK_MXFP4]       = {"MXFP4",         39, NONE, TK_CLASS_QUANTIZED,  32,  17,   0, 0, 1, 0},
    [TK_NVFP4]       = {"NVFP4",         40, NONE, TK_CLASS_QUANTIZED,  64,  36,   0, 0, 1, 0},
    [TK_F8_E4M3]     = {"F8_E4M3",       43, NONE, TK_CLASS_QUANTIZED,   1,   1,   0, 0, 1, 0},
    [TK_F64]         = {"F64",           28, NONE, TK_CLASS_OTHER,       1,   8,   0, 0, 8, 1},
    [TK_I8]          = {"I8",            24, NONE, TK_CLASS_OTHER,       1,   1,   0, 0, 1, 0},
    [TK_I16]         = {"I16",           25, NONE, TK_CLASS_OTHER,       1,   2,   0, 0, 2, 1},
    [TK_I32]         = {"I32",           26, NONE, TK_CLASS_OTHER,       1,   4,   0, 0, 4, 1},
    [TK_I64]         = {"I64",           27, NONE, TK_CLASS_OTHER,       1,   8,   0, 0, 8, 1},
    [TK_I2_S]        = {"I2_S",          36, NONE, TK_CLASS_QUANTIZED,   4,   1,   0, 0, 0, 0},
};
/* clang-format on */

const tk_type_info *tk_type_about(tk_type type)
{
    return &types[(unsigned)type < TK_TYPE_COUNT ? type : TK_UNKNOWN];
}

const char *tk_type_name(tk_type type)
{
    return tk_type_about(type)->name;
}

bool tk_type_is_float(tk_type type)
{
    return tk_type_about(type)->class == TK_CLASS_FLOAT;
}

bool tk_type_is_low_bit(tk_type type)
{
    return tk_type_about(type)->class == TK_CLASS_LOW_BIT;
}

/* The other meanings of Q2_0's id and file type, which only gguf/id42.c can tell from it. */
static bool is_q2_0_variant(tk_type type)
{
    return type == TK_Q2_0_LEGACY || type == TK_Q2_0_OXI;
}

tk_type tk_type_from_id(uint32_t id)
{
    for (tk_type type = 0; type < TK_TYPE_COUNT; type++)
        if (types[type].id == id && !is_q2_0_variant(type))
            return type;
    return TK_UNKNOWN;
}

tk_type tk_type_from_name(const char *name)
{
    for (tk_type type = 0; type < TK_TYPE_COUNT; type++)
        if (strcasecmp(types[type].name, name) == 0)
            return type;
    return TK_UNKNOWN;
}

tk_type tk_type_from_file_type(uint64_t file_type)
{
    for (tk_type type = 0; type < TK_TYPE_COUNT; type++)
        if (types[type].file_type != NONE && (uint64_t)types[type].file_type == file_type &&
            !is_q2_0_variant(type))
            return type;
    return file_type == OLD_PQ2_0_FILE_TYPE ? TK_PQ2_0 : TK_UNKNOWN;
}

uint64_t tk_type_size(tk_type type, uint64_t count)
{
    const tk_type_info *info = tk_type_about(type);
    /* Every group is a power of two, and a division would show in the loops over tiles. */
    uint64_t blocks = count >> __builtin_ctz(info->group);
    return blocks * info->bytes + (type == TK_I2_S ? I2_S_TRAILER : 0);
}
