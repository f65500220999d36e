/* What is known of each tensor type. The public part is ternkit/gguf/types.h. */
#ifndef TK_GGUF_TYPES_H
#define TK_GGUF_TYPES_H

#include "core/report/report.h"
#include "ternkit/gguf/types.h"

typedef enum tk_type_class {
    TK_CLASS_OTHER,    /* integers, doubles and unknown types */
    TK_CLASS_FLOAT,    /* F32, F16 and BF16 */
    TK_CLASS_LOW_BIT,  /* level × scale, with at most four levels */
    TK_CLASS_QUANTIZED /* every other block format */
} tk_type_class;

enum { TK_NO_FILE_TYPE = -1, TK_MAX_GROUP = 256 };

typedef struct tk_type_info {
    const char *name;
    uint32_t id;
    int file_type; /* its general.file_type, or TK_NO_FILE_TYPE if it has none or several */
    tk_type_class class;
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
bool tk_type_is_float(tk_type type);
bool tk_type_is_low_bit(tk_type type);

/* Each gives TK_UNKNOWN for what it does not know. Id 42 gives TK_Q2_0. */
tk_type tk_type_from_id(uint32_t id);
tk_type tk_type_from_file_type(uint64_t file_type);

/* The bytes that `count` weights take; `count` is a multiple of the group. */
uint64_t tk_type_size(tk_type type, uint64_t count);

#endif
