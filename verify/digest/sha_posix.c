/* SHA from OpenSSL's libcrypto. */
#include "verify/digest/sha.h"

#include <openssl/evp.h>

const char tk_sha_policy[] = "OpenSSL's configuration (OPENSSL_CONF)";

static bool start(tk_sha *sha, tk_sha_size size)
{
    return EVP_DigestInit_ex((EVP_MD_CTX *)sha, size == TK_SHA256 ? EVP_sha256() : EVP_sha1(),
                             NULL);
}

tk_sha *tk_sha_new(tk_sha_size size)
{
    tk_sha *sha = (tk_sha *)EVP_MD_CTX_new();
    if (sha && start(sha, size))
        return sha;
    tk_sha_free(sha);
    return NULL;
}

bool tk_sha_add(tk_sha *sha, const void *bytes, size_t size)
{
    return EVP_DigestUpdate((EVP_MD_CTX *)sha, bytes, size);
}

bool tk_sha_finish(tk_sha *sha, uint8_t *digest, tk_sha_size size)
{
    return EVP_DigestFinal_ex((EVP_MD_CTX *)sha, digest, NULL) && start(sha, size);
}

void tk_sha_free(tk_sha *sha)
{
    EVP_MD_CTX_free((EVP_MD_CTX *)sha);
}
