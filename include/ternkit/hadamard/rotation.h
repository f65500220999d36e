/* The prism.hadamard.* keys: which tensors are folded, and how. docs/formats.md has the rules. */
#ifndef TERNKIT_HADAMARD_ROTATION_H
#define TERNKIT_HADAMARD_ROTATION_H

#include <ternkit/gguf/header.h>
#include <ternkit/hadamard/transform.h>

TK_BEGIN_API

typedef struct tk_rotation tk_rotation;

/* Reads the declaration, checks it against every rule, and reports all that it finds. Returns
 * NULL if there is an error. A file with no such key gives a rotation that folds nothing. */
tk_rotation *tk_rotation_read(const tk_header *header, tk_report *report);

/* The basis in which the tensor is stored. Its signs last as long as the rotation. */
tk_basis tk_rotation_basis(const tk_rotation *rotation, const tk_tensor *tensor);

void tk_rotation_free(tk_rotation *rotation);

TK_END_API

#endif
