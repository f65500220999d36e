/* The parts that tk_digest_model is made of. */
#ifndef TK_VERIFY_COMPARE_HASHING_H
#define TK_VERIFY_COMPARE_HASHING_H

#include "verify/compare/digest.h"

tk_digest tk_digest_spell(const uint8_t *bytes, size_t size);

/* A running hash of one of the kinds of stored bytes. */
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

/* Where to put the digests of each kind of stored bytes, or NULL: that of all spans end to end,
 * and one for each span. */
typedef struct tk_span_digests {
    tk_digest *whole[TK_DIGEST_WEIGHTS];
    tk_digest *each[TK_DIGEST_WEIGHTS];
} tk_span_digests;

/* Reads the spans once, and advances the work by their size. */
bool tk_hash_spans(const tk_span *spans, size_t count, const tk_span_digests *digests,
                   tk_work *work, tk_report *report);

/* Either result may be NULL. It advances the work by the tensors' size. */
bool tk_hash_weights(const tk_header *header, tk_digest *whole, tk_digest *tensors, tk_work *work,
                     tk_report *report);

/* Fails for a checkpoint, which has no one file. */
bool tk_require_gguf_bytes(const tk_model *model, tk_report *report);

#endif
