/* xxHash and SHA behind one interface. */
#include "verify/digest/hashing.h"

#include "verify/digest/sha.h"

#include <assert.h>
#include <stdio.h>
#include <stdlib.h>
#include <xxhash.h>

struct tk_hasher {
    tk_digest_kind kind;
    XXH64_state_t *xxh64; /* for TK_DIGEST_XXH64 */
    tk_sha *sha;          /* for the other kinds */
};

/* The UUID of the URL en.wikipedia.org/wiki/Llama.cpp, under which llama.cpp names models. */
static const uint8_t uuid_namespace[16] = {0xEF, 0x00, 0x12, 0x06, 0xDA, 0xDC, 0x5F, 0x6D,
                                           0xA1, 0x5F, 0x33, 0x59, 0xE5, 0x77, 0xD4, 0xE5};

tk_digest tk_digest_from_bytes(const uint8_t *bytes, size_t size)
{
    static const char digits[] = "0123456789abcdef";
    tk_digest digest = {0};
    assert(2 * size < sizeof digest.text);
    for (size_t i = 0; i < size; i++) {
        digest.text[2 * i] = digits[bytes[i] >> 4];
        digest.text[2 * i + 1] = digits[bytes[i] & 15];
    }
    return digest;
}

/* Version 5 of RFC 9562: the start of a SHA-1, marked with its version and variant. */
static tk_digest format_uuid(uint8_t *sha1)
{
    sha1[6] = (sha1[6] & 0x0F) | 0x50;
    sha1[8] = (sha1[8] & 0x3F) | 0x80;
    tk_digest hex = tk_digest_from_bytes(sha1, 16), uuid = {0};
    snprintf(uuid.text, sizeof uuid.text, "%.8s-%.4s-%.4s-%.4s-%.12s", hex.text, hex.text + 8,
             hex.text + 12, hex.text + 16, hex.text + 20);
    return uuid;
}

static bool crypto_failed(const tk_hasher *hasher, tk_report *report)
{
    return TK_FAIL(
        report, "system.crypto", tk_nowhere(),
        "The %s digest cannot be computed: memory is short, or %s forbids the algorithm. Check "
        "that, or choose another digest.",
        tk_digest_name(hasher->kind), tk_sha_policy);
}

static tk_sha_size size_of_sha(const tk_hasher *hasher)
{
    return hasher->kind == TK_DIGEST_SHA256 ? TK_SHA256 : TK_SHA1;
}

static bool restart(tk_hasher *hasher, tk_report *report)
{
    if (hasher->xxh64)
        XXH64_reset(hasher->xxh64, 0);
    return hasher->kind != TK_DIGEST_UUID ||
           tk_hasher_add(hasher, uuid_namespace, sizeof uuid_namespace, report);
}

tk_hasher *tk_hasher_new(tk_digest_kind kind, tk_report *report)
{
    assert(kind != TK_DIGEST_WEIGHTS);
    tk_hasher *hasher = tk_alloc(1, sizeof *hasher, report);
    if (!hasher)
        return NULL;
    hasher->kind = kind;
    if (kind == TK_DIGEST_XXH64)
        hasher->xxh64 = XXH64_createState();
    else
        hasher->sha = tk_sha_new(size_of_sha(hasher));
    if (kind == TK_DIGEST_XXH64 && !hasher->xxh64)
        tk_out_of_memory(report);
    else if (kind != TK_DIGEST_XXH64 && !hasher->sha)
        crypto_failed(hasher, report);
    else if (restart(hasher, report))
        return hasher;
    tk_hasher_free(hasher);
    return NULL;
}

void tk_hasher_free(tk_hasher *hasher)
{
    if (!hasher)
        return;
    XXH64_freeState(hasher->xxh64);
    tk_sha_free(hasher->sha);
    free(hasher);
}

bool tk_hasher_add(tk_hasher *hasher, const void *bytes, size_t size, tk_report *report)
{
    if (hasher->sha)
        return tk_sha_add(hasher->sha, bytes, size) || crypto_failed(hasher, report);
    XXH64_update(hasher->xxh64, bytes, size);
    return true;
}

bool tk_hasher_finish(tk_hasher *hasher, tk_digest *digest, tk_report *report)
{
    if (hasher->xxh64) {
        XXH64_canonical_t hash;
        XXH64_canonicalFromHash(&hash, XXH64_digest(hasher->xxh64));
        *digest = tk_digest_from_bytes(hash.digest, sizeof hash.digest);
    } else {
        uint8_t hash[TK_SHA256];
        tk_sha_size size = size_of_sha(hasher);
        if (!tk_sha_finish(hasher->sha, hash, size))
            return crypto_failed(hasher, report);
        *digest =
            hasher->kind == TK_DIGEST_UUID ? format_uuid(hash) : tk_digest_from_bytes(hash, size);
    }
    return restart(hasher, report);
}
