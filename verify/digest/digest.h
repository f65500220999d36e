/* Digests of a model: of its stored bytes, equal to llama-gguf-hash's, and of its weights, equal
 * for every exact packing. docs/compare.md defines them. */
#ifndef TK_VERIFY_DIGEST_DIGEST_H
#define TK_VERIFY_DIGEST_DIGEST_H

#include "core/compute/work.h"
#include "gguf/model.h"

typedef enum tk_digest_kind {
    TK_DIGEST_XXH64,
    TK_DIGEST_SHA1,
    TK_DIGEST_SHA256,
    TK_DIGEST_UUID,
    TK_DIGEST_WEIGHTS, /* of the values; all other kinds are of the stored bytes */
    TK_DIGEST_KINDS
} tk_digest_kind;

/* The name that starts a line of a manifest, such as "xxh64" or "weights1". */
const char *tk_digest_name(tk_digest_kind kind);

/* In lower-case hex, with a UUID's dashes. */
typedef struct tk_digest {
    char text[65];
} tk_digest;

/* Which kinds to compute for the model as a whole, and which for each tensor. */
typedef struct tk_digest_choice {
    bool whole[TK_DIGEST_KINDS];
    bool tensors[TK_DIGEST_KINDS];
} tk_digest_choice;

/* What was not chosen is NULL. */
typedef struct tk_digests {
    /* One for each shard, over its tensors' bytes end to end. TK_DIGEST_WEIGHTS has just one,
     * over the whole model. */
    tk_digest *whole[TK_DIGEST_KINDS];
    tk_digest *tensors[TK_DIGEST_KINDS]; /* in the order of the model's header */
} tk_digests;

/* Reads the model once for all digests of bytes, and once for the weights. It fails if
 * tk_model_check_data does, and for the weights if the rotation has errors. */
tk_digests *tk_digest_model(const tk_model *model, const tk_digest_choice *choice, tk_work *work,
                            tk_report *report);
void tk_digests_free(tk_digests *digests);

/* The SHA-256 of all of a file, as sha256sum gives it; of a gzip file, that of its content. */
bool tk_digest_file(const tk_file *file, tk_digest *digest, tk_work *work, tk_report *report);

#endif
