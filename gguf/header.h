/* The private part of ternkit/gguf/header.h. Change a header's lists only through these functions.
 * A change may move the lists, but names and value bytes last as long as the header. */
#ifndef TK_GGUF_HEADER_H
#define TK_GGUF_HEADER_H

#include "core/memory.h"
#include "gguf/tensor.h"
#include "gguf/value.h"
#include "ternkit/gguf/header.h"

enum { TK_DEFAULT_ALIGNMENT = 32 };

/* An empty header of version 3. */
tk_header *tk_header_new(tk_report *report);

/* A header with the keys of `source` and no tensors. Their names and values are not copied, so
 * `source` must outlive it. */
tk_header *tk_header_derive(const tk_header *source, tk_report *report);

/* The same with the tensors too, for trying out other keys. */
tk_header *tk_header_copy(const tk_header *source, tk_report *report);
void tk_header_free(tk_header *header);

/* The tensor that a string value names, or NULL. */
const tk_tensor *tk_header_tensor_named(const tk_header *header, const tk_value *string);

/* The value of "ARCH.suffix", for the file's general.architecture. */
const tk_value *tk_header_get_arch(const tk_header *header, const char *suffix);

/* general.alignment, or the default if that is absent or unusable. */
uint64_t tk_header_alignment(const tk_header *header);

/* The setters copy the value. A key that exists keeps its place; a new one goes last. */
bool tk_header_set(tk_header *header, const char *key, const tk_value *value, tk_report *report);
bool tk_header_set_text(tk_header *header, const char *key, const char *text, tk_report *report);
bool tk_header_set_texts(tk_header *header, const char *key, const char *const *texts, size_t count,
                         tk_report *report);

/* The same for an integer or a bool: `number` is cut to the width of `type`. */
bool tk_header_set_number(tk_header *header, const char *key, tk_value_type type, uint64_t number,
                          tk_report *report);

/* Remove one key, or all with a prefix, and return how many were removed. */
size_t tk_header_remove(tk_header *header, const char *key);
size_t tk_header_remove_prefix(tk_header *header, const char *prefix);

/* Append a key or a tensor, even if its name is there already. What it points to is not copied,
 * and must outlive the header or be given to tk_header_adopt. */
bool tk_header_add_key(tk_header *header, const tk_key *key, tk_report *report);
bool tk_header_add_tensor(tk_header *header, const tk_tensor *tensor, tk_report *report);

/* Takes over a block from malloc, and returns it. On failure it frees the block. */
void *tk_header_adopt(tk_header *header, void *block, tk_report *report);

/* An arena that lasts as long as the header. */
tk_arena *tk_header_arena(tk_header *header);

/* As tk_header_set_number, for an f32. */
bool tk_header_set_real(tk_header *header, const char *key, double number, tk_report *report);

#endif
