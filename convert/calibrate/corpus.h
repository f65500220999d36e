/* The text to measure and calibrate on: a file's, or one that the model writes. Several plans of
 * one model may share it, so that it is read or written only once. */
#ifndef TK_CONVERT_CALIBRATE_CORPUS_H
#define TK_CONVERT_CALIBRATE_CORPUS_H

#include "core/compute/work.h"
#include "core/text/text.h"
#include "infer/text.h"
#include "ternkit/convert/calibrate.h"

enum { TK_USUAL_CALIBRATION_CHUNKS = 128, TK_MAX_CALIBRATION_CHUNKS = 1 << 20 };

/* A text is generated in batches whose caches take at most this many bytes. */
#define TK_CACHE_MEMORY (UINT64_C(512) << 20)

/* Set the options, and leave the rest zeros. Free the arena after use. */
typedef struct tk_corpus {
    tk_calibration_options options;

    tk_chunks chunks; /* to fit to */
    size_t held_out;  /* chunks that follow those in chunks.ids, to measure a result on */
    tk_label source;  /* "sha256:DIGEST" or "self:SEED" */
    bool has_ids;     /* which the model's own text has only once it is written */

    const char *text; /* the file's */
    size_t size;
    tk_arena arena;
} tk_corpus;

/* Cuts a file's text into chunks, or makes room for the model's own. Each call adds the text's
 * findings again. */
bool tk_corpus_open(tk_corpus *corpus, const tk_network *network, bool allows_errors,
                    tk_report *report);

/* Has the model write its text, unless the corpus has its ids. */
bool tk_corpus_write(tk_corpus *corpus, const tk_network *network, tk_work *work,
                     tk_report *report);

static inline tk_chunks tk_held_out(const tk_corpus *corpus)
{
    tk_chunks c = corpus->chunks;
    return (tk_chunks){c.ids + c.count * c.length, c.length, corpus->held_out};
}

/* The size of all its ids, with those that are held out. */
static inline size_t tk_corpus_bytes(const tk_corpus *corpus)
{
    return (corpus->chunks.count + corpus->held_out) * corpus->chunks.length * sizeof(uint32_t);
}

#endif
