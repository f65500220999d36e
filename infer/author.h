/* A model as the author of a text to fit it to: chats with itself, plain text and code. */
#ifndef TK_INFER_AUTHOR_H
#define TK_INFER_AUTHOR_H

#include "core/compute/work.h"
#include "infer/text.h"

typedef enum tk_genre { TK_GENRE_CHAT, TK_GENRE_PLAIN, TK_GENRE_CODE, TK_GENRE_COUNT } tk_genre;

/* "chats", "plain text" or "code". */
const char *tk_genre_name(tk_genre genre);

typedef struct tk_author tk_author;

/* For chunks of `length` tokens. It lasts as long as the arena. */
tk_author *tk_author_new(const tk_network *network, size_t length, tk_arena *arena,
                         tk_report *report);

/* Chats take a template that leaves room in a chunk, and code a vocabulary that can spell some. */
bool tk_author_can_write(const tk_author *author, tk_genre genre);

enum { TK_MOST_DRAFTS = 48 };

/* The bytes that a chunk takes while it is being written, which are mostly its caches. */
uint64_t tk_draft_memory(const tk_network *network, size_t length);

/* How many chunks to write at once. Each token of a batch reads all weights, so a larger one is
 * faster, and what limits it is `memory`, or 1.5 GiB for 0. */
size_t tk_author_batch(const tk_network *network, size_t length, uint64_t memory);

/* A chunk to fill. */
typedef struct tk_draft {
    tk_genre genre;
    uint32_t *ids;
} tk_draft;

/* Writes up to TK_MOST_DRAFTS chunks side by side, and advances the work by their tokens. */
bool tk_author_write(const tk_author *author, const tk_network *network, const tk_draft *drafts,
                     size_t count, uint64_t seed, tk_work *work, tk_report *report);

#endif
