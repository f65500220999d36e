/* The parts that tk_digest_model is made of. */
#ifndef TK_VERIFY_DIGEST_HASHING_H
#define TK_VERIFY_DIGEST_HASHING_H

#include "verify/digest/digest.h"

/* The bytes in hex. */
tk_digest tk_digest_from_bytes(const uint8_t *bytes, size_t size);

/* A running hash of any kind but TK_DIGEST_WEIGHTS. */
typedef struct tk_hasher tk_hasher;

tk_hasher *tk_hasher_new(tk_digest_kind kind, tk_report *report);
void tk_hasher_free(tk_hasher *hasher);
bool tk_hasher_add(tk_hasher *hasher, const void *bytes, size_t size, tk_report *report);

/* Gives the digest of what was added, and starts again. */
bool tk_hasher_finish(tk_hasher *hasher, tk_digest *digest, tk_report *report);

typedef struct tk_span {
    const tk_file *file;
    uint64_t position;
    uint64_t size;
} tk_span;

/* Where to put the digests of each kind, or NULL to skip them. TK_DIGEST_WEIGHTS is ignored. */
typedef struct tk_span_digests {
    tk_digest *whole[TK_DIGEST_KINDS]; /* one, over all spans end to end */
    tk_digest *each[TK_DIGEST_KINDS];  /* one for each span */
} tk_span_digests;

/* Reads the spans once, and advances the work by their size. */
bool tk_hash_spans(const tk_span *spans, size_t count, const tk_span_digests *digests,
                   tk_work *work, tk_report *report);

/* The weights digest of the model and of each tensor; either result may be NULL. Advances the work
 * by the tensors' size. */
bool tk_hash_weights(const tk_header *header, tk_digest *whole, tk_digest *tensors, tk_work *work,
                     tk_report *report);

/* Fails, saying why, if the model was not opened from GGUF files, as for a checkpoint. */
bool tk_require_gguf_bytes(const tk_model *model, tk_report *report);

#endif
