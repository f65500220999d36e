/* The private part of ternkit/hadamard/rotation.h. */
#ifndef TK_HADAMARD_ROTATION_H
#define TK_HADAMARD_ROTATION_H

#include "gguf/header.h"
#include "hadamard/transform.h"
#include "ternkit/hadamard/rotation.h"

#define TK_ROTATION_PREFIX "prism.hadamard."

typedef struct tk_signs {
    uint32_t width;
    const float *values;
} tk_signs;

/* Set the plain fields freely, and add to the lists through the functions. */
struct tk_rotation {
    uint32_t version; /* 0 if nothing is folded; 2 if the embedding is also the output head */
    uint32_t block;
    bool embedding;     /* token_embd.weight is folded */
    bool grouped_heads; /* gdn_v_grouped */
    uint64_t key_heads; /* of the model, or 0 if it declares none */
    uint64_t value_heads;
    const char **weights;
    size_t weight_count;
    tk_signs *signs; /* none in identity mode */
    size_t sign_count;
};

/* tk_rotation_read for a caller that can do without: faulty keys give a NULL `rotation` and no
 * finding, and only a lack of memory fails. `is_suspect`, which may be NULL, is set if the keys
 * have any error or warning. */
bool tk_rotation_peek(const tk_header *header, tk_rotation **rotation, bool *is_suspect,
                      tk_report *report);

/* Whether the list under `key` is there and not empty, valid or not. */
bool tk_rotation_key_has_items(const tk_header *header, const char *key);

/* Whether any prism.hadamard key is present, valid or not. */
bool tk_rotation_is_declared(const tk_header *header);

/* Whether the tensor of this name is folded. */
bool tk_rotation_lists(const tk_rotation *rotation, const char *name);

/* The signs for rows of this width, or NULL. */
const float *tk_rotation_signs(const tk_rotation *rotation, uint64_t width);

/* A rotation that folds nothing yet, with the head counts of `header`. */
tk_rotation *tk_rotation_new(const tk_header *header, tk_report *report);

/* Adds a name, which it copies, to weight_names. */
bool tk_rotation_add_weight(tk_rotation *rotation, const char *name, tk_report *report);

/* Adds a width, and returns its signs for the caller to fill. */
float *tk_rotation_add_signs(tk_rotation *rotation, uint32_t width, tk_report *report);

/* Writes the rotation as keys of `header`. Keys that exist keep their places. Version 0 removes
 * them all. */
bool tk_rotation_write(const tk_rotation *rotation, tk_header *header, tk_report *report);

/* Whether runtimes can apply a rotation to a weight of this name. */
bool tk_name_is_foldable(const char *name);

/* Whether gdn_v_grouped applies to a weight of this name. */
bool tk_name_has_value_heads(const char *name);

#endif
