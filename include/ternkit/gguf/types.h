/* Tensor types: their ids, names and sizes. */
#ifndef TK_GGUF_TYPES_H
#define TK_GGUF_TYPES_H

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

typedef enum tk_family {
    TK_FAMILY_OTHER,    /* integers, doubles and unknown types */
    TK_FAMILY_FLOAT,    /* F32, F16 and BF16 */
    TK_FAMILY_LOW_BIT,  /* level × scale, with at most four levels */
    TK_FAMILY_QUANTIZED /* every other block format */
} tk_family;

enum { TK_NO_FILE_TYPE = -1, TK_MAX_GROUP = 256 };

typedef struct tk_type_info {
    const char *name;
    uint32_t id;
    int file_type; /* its general.file_type, or TK_NO_FILE_TYPE if it has none or several */
    tk_family family;
    uint16_t group; /* weights in a block */
    uint16_t bytes; /* bytes in a block */
    /* A block has `scales` fp16 numbers, from the byte `scale_at`. */
    uint8_t scale_at;
    uint8_t scales;
    /* Byte order affects `swap_words` words of `swap_width` bytes, from the byte `scale_at`.
     * A width of 0 means that the type has no agreed big-endian form. */
    uint8_t swap_width;
    uint8_t swap_words;
} tk_type_info;

const tk_type_info *tk_type_about(tk_type type);
const char *tk_type_name(tk_type type);
bool tk_type_is_float(tk_type type);
bool tk_type_is_low_bit(tk_type type);

/* Each gives TK_UNKNOWN for what it does not know. Id 42 gives TK_Q2_0; names ignore case. */
tk_type tk_type_from_id(uint32_t id);
tk_type tk_type_from_name(const char *name);
tk_type tk_type_from_file_type(uint64_t file_type);

/* The bytes that `count` weights take; `count` is a multiple of the group. */
uint64_t tk_type_size(tk_type type, uint64_t count);

TK_END_API

#endif
