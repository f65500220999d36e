/* Row-interleaved layouts: other orders for the bytes of a block type.
 *
 * Take the blocks at one column from `rows` consecutive rows. Write their scales, then their
 * code bytes `chunk` at a time, row after row, round and round. The columns follow each other,
 * then the next band of rows. A tensor keeps its size, and each plane holds whole bands. */
#ifndef TK_GGUF_LAYOUTS_H
#define TK_GGUF_LAYOUTS_H

#include "gguf/types.h"
#include "ternkit/gguf/tensor.h"

/* Ids from here up are ternkit's own, and are trusted only in a file that has this key and
 * version. */
#define TK_LAYOUT_FIRST_OWN_ID 0x544B0000U
#define TK_LAYOUT_VERSION_KEY "ternkit.layout.version"
#define TK_LAYOUT_VERSION 1

struct tk_layout {
    const char *name;
    uint32_t id; /* the tensor type id in a file */
    tk_type type;
    uint8_t rows;  /* 4 or 8 */
    uint8_t chunk; /* 1, 2, 4 or 8 */
    uint8_t flip;  /* code bytes are stored XOR this */
    const char *readers;
    bool is_transposed; /* in each chunk, two-bit code j of byte i is stored as code i of byte j */
};

/* Each layout by index, and NULL after the last. */
const tk_layout *tk_layout_at(size_t index);
const tk_layout *tk_layout_from_id(uint32_t id);

#endif
