/* A header: keys and tensor entries in their stored order. Read the fields freely, but change none.
 * Where a faulty file repeats a name, both entries are kept and lookups find the first. */
#ifndef TERNKIT_GGUF_HEADER_H
#define TERNKIT_GGUF_HEADER_H

#include <ternkit/gguf/tensor.h>
#include <ternkit/gguf/value.h>

TK_BEGIN_API

typedef struct tk_key {
    const char *name;
    tk_value value;
} tk_key;

typedef struct tk_header {
    uint32_t version;
    const char *shell_path; /* how a suggested command names the file */
    tk_key *keys;
    size_t key_count;
    tk_tensor *tensors;
    size_t tensor_count;
} tk_header;

/* Lookups, in constant time, that give NULL for what is absent. */
const tk_value *tk_header_get(const tk_header *header, const char *key);
const tk_tensor *tk_header_tensor(const tk_header *header, const char *name);

TK_END_API

#endif
