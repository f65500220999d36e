/* The step that both kinds of tokenizer share: start from single characters, and keep joining
 * the pair of neighbours that ranks first. */
#ifndef TK_INFER_TOKENIZER_MERGE_H
#define TK_INFER_TOKENIZER_MERGE_H

#include "core/memory.h"

/* Whether the first `left` of these `size` bytes may join the rest, and if so the pair's rank.
 * The lowest rank goes first, and among equals the leftmost. */
typedef bool tk_ranker(const void *context, const char *pair, size_t left, size_t size,
                       float *rank);

/* Scratch space. All zeros is ready for use. */
typedef struct tk_merger {
    tk_buffer links;
    tk_buffer heap;
} tk_merger;

/* Cuts UTF-8 text into pieces: the one that starts at byte i ends at result[i]. The result lasts
 * until the merger's next use. */
const uint32_t *tk_merge(tk_merger *merger, const char *text, uint32_t size, tk_ranker *ranker,
                         const void *context, tk_report *report);
void tk_merger_free(tk_merger *merger);

#endif
