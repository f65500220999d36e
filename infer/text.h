/* Texts for a network: checked, tokenized, and cut into chunks. */
#ifndef TK_INFER_TEXT_H
#define TK_INFER_TEXT_H

#include "infer/network.h"
#include "infer/tokenizer/vocabulary.h"

enum { TK_USUAL_CONTEXT = 512, TK_MAX_CONTEXT = 1 << 20 };

/* `count` runs of `length` ids, end to end. Each is run from position 0. */
typedef struct tk_chunks {
    const uint32_t *ids;
    size_t length, count;
} tk_chunks;

static inline tk_chunks tk_chunks_from(tk_chunks all, size_t first, size_t count)
{
    return (tk_chunks){all.ids + first * all.length, all.length, count};
}

/* One chunk of all the text's tokens, which may be none. It lasts as long as the arena. */
bool tk_tokenize_for(const tk_network *network, const tk_vocabulary *vocabulary, const char *text,
                     size_t size, tk_text_kind kind, tk_chunks *tokens, tk_arena *arena,
                     tk_report *report);

/* Fails unless the network has all of these ids. */
bool tk_check_ids(const tk_network *network, const uint32_t *ids, size_t count, tk_report *report);

/* Cuts as llama-perplexity does: into as many whole chunks as there are, up to `most`, each with
 * the start token in place of its first if the model has one. Fails if there is not one. Markers
 * become their tokens, and JSON Lines are rendered as chat/records.h says. */
bool tk_cut_text(const tk_network *network, const char *text, size_t size, size_t length,
                 size_t most, tk_chunks *chunks, tk_arena *arena, tk_report *report);

/* Its two halves. The first gives at least `needed` tokens, or all that the text has. */
bool tk_tokenize_start(const tk_network *network, const tk_vocabulary *vocabulary, const char *text,
                       size_t size, uint64_t needed, tk_chunks *tokens, tk_arena *arena,
                       tk_report *report);
bool tk_cut_tokens(const tk_network *network, const tk_vocabulary *vocabulary, tk_chunks all,
                   size_t length, size_t most, tk_chunks *chunks, tk_report *report);

#endif
