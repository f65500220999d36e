/* The parts of tk_check_header and tk_check_model. Each only adds findings. */
#ifndef TK_VERIFY_RULES_H
#define TK_VERIFY_RULES_H

#include "verify/check.h"

void tk_check_keys(const tk_header *header, tk_report *report);
void tk_check_table(const tk_header *header, tk_report *report);
void tk_check_types(const tk_header *header, tk_report *report);
void tk_check_placement(const tk_shard *shard, tk_report *report);
void tk_check_wrapping(const tk_model *model, tk_report *report);

/* llama.cpp converts no value. An absent key passes. */
void tk_check_key_type(const tk_header *header, const char *key, tk_value_type type,
                       tk_report *report);

/* The hyperparameters and the vocabulary and, through the second, the tensors against them. */
void tk_check_architecture(const tk_header *header, tk_report *report);

/* What an architecture has, or one block of it. */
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
    TK_LAST_TRAIT = TK_SPARSE,
};

void tk_check_anatomy(const tk_header *header, unsigned traits, tk_report *report);

/* Whether llama.cpp takes this ordinary block of a hybrid model for a delta net. */
bool tk_block_is_delta(const tk_header *header, uint64_t block);

#endif
