/* The tensors that each architecture has, and their shapes, as llama.cpp's loader demands them.
 * The model checks and the forward pass both go by this. Names here leave out "blk.N.". */
#ifndef TK_VERIFY_SLOTS_H
#define TK_VERIFY_SLOTS_H

#include "core/text.h"
#include "ternkit/gguf/header.h"

/* Traits. These first are an architecture's. */
enum {
    TK_ANY = 0,
    TK_LLAMA = 1 << 0,
    TK_QWEN = 1 << 1,
    TK_UNIFORM = 1 << 2, /* attention in every block */
    TK_QWEN35 = 1 << 3,
    TK_QWEN_NEXT = 1 << 4,
    TK_HYBRID = 1 << 5, /* either of those two */
    TK_DENSE = 1 << 6,
    TK_SPARSE = 1 << 7,

    TK_ENDS = 1 << 8, /* outside the blocks */
    TK_BLOCK = 1 << 9,
    TK_MTP = 1 << 10,
    TK_ATTENTION = 1 << 11,
    TK_DELTA = 1 << 12,
    TK_JOINT_MIXER = 1 << 13, /* one matrix feeds the whole attention, or delta net */
    TK_SPLIT_MIXER = 1 << 14,
    TK_JOINT_EXPERTS = 1 << 15,
    TK_SPLIT_EXPERTS = 1 << 16,
};

/* A size of 0 is unknown, and matches anything. */
typedef struct tk_sizes {
    uint64_t vocabulary, width, feed;
    uint64_t experts, expert_feed, shared_feed;
    uint64_t heads, kv_heads, key_size, value_size, rope_pairs;
    uint64_t delta_key_heads, delta_value_heads, delta_size, delta_taps;
} tk_sizes;

/* Whether a tensor called `name` has a place under these traits. If so, `wanted` gets the rank and
 * the dims that it must have, with its own where a size is unknown. */
bool tk_slot_shape(const char *name, unsigned traits, const tk_sizes *sizes,
                   const tk_tensor *tensor, tk_tensor *wanted);

/* The names that these traits require, one per call, then NULL. `*cursor` starts at 0. */
const char *tk_next_required(unsigned traits, size_t *cursor);

/* "blk.N.NAME" */
tk_label tk_name_for_block(uint64_t block, const char *name);

/* Whether llama.cpp takes this ordinary block of a hybrid model for a delta net. */
bool tk_block_is_delta(const tk_header *header, uint64_t block);

#endif
