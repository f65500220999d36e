/* GGUF files for tests, valid or faulty. The serializer is the tests' own, so that the reader is
 * not checked against the writer. All memory lasts until the test ends. */
#ifndef TESTS_DRAFT_H
#define TESTS_DRAFT_H

#include "tests/support/support.h"

enum { DRAFT_ROOM = 256 };

typedef struct draft_tensor {
    const char *name;
    uint32_t rank;
    uint64_t dims[TK_MAX_RANK];
    uint32_t id;
    uint8_t *bytes;
    size_t size;
    int64_t skew; /* added to the offset in the table, but not to where the bytes go */
    size_t gap;   /* unused bytes before it */
} draft_tensor;

typedef struct draft {
    uint32_t version;
    bool big_endian; /* of the header; swap the tensors' bytes yourself */
    size_t alignment;
    tk_key keys[DRAFT_ROOM];
    size_t key_count;
    draft_tensor tensors[DRAFT_ROOM];
    size_t tensor_count;
} draft;

/* One with only general.architecture, and one with all that a file has. */
draft *draft_new(const char *architecture);
draft *draft_from(const char *path);
void draft_save(const draft *d, const char *path);

/* Values to set. Integers, bools and floats all come from a double. */
tk_value number_value(tk_value_type type, double number);
tk_value string_value(const char *string);
tk_value array_value(tk_value_type item_type, const tk_value *items, size_t count);

/* Replaces or appends; appends even if the key is there; removes; finds. */
void draft_set(draft *d, const char *key, tk_value value);
void draft_repeat(draft *d, const char *key, tk_value value);
void draft_unset(draft *d, const char *prefix);
tk_value *draft_get(draft *d, const char *key);

/* Adds a string to a list, or takes it off. */
void draft_list(draft *d, const char *key, const char *item);
void draft_unlist(draft *d, const char *key, const char *item);

/* Adds a matrix with a copy of `bytes`, or with zeros if that is NULL. */
draft_tensor *draft_add(draft *d, const char *name, tk_type type, uint64_t width, uint64_t rows,
                        const void *bytes);

/* Adds a low-bit matrix of random ternary levels, with one scale for each 256 weights. */
draft_tensor *draft_add_ternary(draft *d, const char *name, tk_type type, uint64_t width,
                                uint64_t rows);

/* Adds F32 weights; one row makes a vector. */
void draft_add_gaussian(draft *d, const char *name, uint64_t width, uint64_t rows);

/* A whole llama that runs, as small as its groups allow. */
draft *draft_small_model(void);

draft_tensor *draft_find(draft *d, const char *name);
void draft_drop(draft *d, const char *name);

/* The pack llama-TQ2_0 with the markers <|im_start|> and <|im_end|>, of which the second ends a
 * turn, and with this chat template. It is saved at `path` too. */
#define CHATML                                                                                     \
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"     \
    "{{ '<|im_start|>assistant\n' if add_generation_prompt }}"
enum { TURN_START = 300, TURN_END = 301 };
draft *draft_chat_model(const char *template, const char *path);

#endif
