/* The canonical form of a tile of weights, whatever type holds them: two tiles have the same values
 * exactly if they have the same form. The weights digest hashes it as it lies in memory, so it must
 * never change. docs/compare.md defines it. */
#ifndef TK_VERIFY_DIGEST_CANONICAL_H
#define TK_VERIFY_DIGEST_CANONICAL_H

#include "gguf/types.h"

enum {
    TK_FORM_WEIGHTS = 4096,
    TK_FORM_GROUP = 32,
    TK_FORM_GROUPS = TK_FORM_WEIGHTS / TK_FORM_GROUP,
};

typedef struct tk_form {
    uint64_t number;                /* the tile's index in its tensor, which the caller sets */
    uint64_t codes[TK_FORM_GROUPS]; /* level + 1 in two bits, the first weight lowest */
    uint16_t scales[TK_FORM_GROUPS];
    uint32_t floats[TK_FORM_WEIGHTS]; /* the groups that are not levels times a scale */
} tk_form;

/* Describes up to TK_FORM_WEIGHTS weights of a type that tk_can_decode, with zeros after them.
 * Returns how many bytes of the form are in use. */
size_t tk_form_fill(tk_form *form, tk_type type, const void *blocks, size_t count);

#endif
