/* SHA from Windows' CNG. */
#include "verify/digest/sha.h"

#include "core/bytes.h"

#define WIN32_LEAN_AND_MEAN
#include <windows.h>

#include <bcrypt.h>
#include <stdlib.h>

struct tk_sha {
    BCRYPT_ALG_HANDLE algorithm;
    BCRYPT_HASH_HANDLE hash;
};

const char tk_sha_policy[] = "the system's policy on cryptography";

tk_sha *tk_sha_new(tk_sha_size size)
{
    tk_sha *sha = calloc(1, sizeof *sha);
    if (sha &&
        BCryptOpenAlgorithmProvider(
            &sha->algorithm, size == TK_SHA256 ? BCRYPT_SHA256_ALGORITHM : BCRYPT_SHA1_ALGORITHM,
            NULL, 0) == 0 &&
        BCryptCreateHash(sha->algorithm, &sha->hash, NULL, 0, NULL, 0, BCRYPT_HASH_REUSABLE_FLAG) ==
            0)
        return sha;
    tk_sha_free(sha);
    return NULL;
}

bool tk_sha_add(tk_sha *sha, const void *bytes, size_t size)
{
    for (size_t done = 0, step; done < size; done += step)
        if (BCryptHashData(sha->hash, (UCHAR *)bytes + done,
                           (ULONG)(step = tk_min(size - done, 1 << 30)), 0) != 0)
            return false;
    return true;
}

bool tk_sha_finish(tk_sha *sha, uint8_t *digest, tk_sha_size size)
{
    return BCryptFinishHash(sha->hash, digest, size, 0) == 0;
}

void tk_sha_free(tk_sha *sha)
{
    if (sha && sha->hash)
        BCryptDestroyHash(sha->hash);
    if (sha && sha->algorithm)
        BCryptCloseAlgorithmProvider(sha->algorithm, 0);
    free(sha);
}
