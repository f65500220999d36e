/* SHA-1 and SHA-256, from the library that each system has: sha_posix.c or sha_windows.c. */
#ifndef TK_VERIFY_DIGEST_SHA_H
#define TK_VERIFY_DIGEST_SHA_H

#include "ternkit/core/api.h"

typedef struct tk_sha tk_sha;

/* The size of the digest. */
typedef enum tk_sha_size { TK_SHA1 = 20, TK_SHA256 = 32 } tk_sha_size;

/* tk_sha_new, _add and _finish fail for lack of memory, or because the system's policy forbids the
 * algorithm. */
tk_sha *tk_sha_new(tk_sha_size size);
bool tk_sha_add(tk_sha *sha, const void *bytes, size_t size);
/* Gives the digest of what was added, and starts again. */
bool tk_sha_finish(tk_sha *sha, uint8_t *digest, tk_sha_size size);

void tk_sha_free(tk_sha *sha);

/* Where that policy is set, for a message. */
extern const char tk_sha_policy[];

#endif
