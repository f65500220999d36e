/* The text to measure, calibrate and distill on: files, and what the model writes itself. Several
 * plans of one model may share it, so that it is read or written only once. */
#ifndef TK_CONVERT_CALIBRATE_CORPUS_H
#define TK_CONVERT_CALIBRATE_CORPUS_H

#include "infer/author.h"

enum { TK_MAX_CALIBRATION_CHUNKS = 1 << 20 };
enum { TK_MAX_TEXT_FILES = 16, TK_MAX_PARTS = TK_MAX_TEXT_FILES + TK_GENRE_COUNT };

typedef struct tk_corpus_options {
    const char *paths[TK_MAX_TEXT_FILES];
    size_t path_count;
    bool has_own; /* the model writes a text too, from the seed; with no path, it must */
    uint64_t seed;
    size_t chunks, context; /* as in tk_calibration_options */
    size_t training_chunks; /* that are wanted besides */
    bool is_for_training;   /* alone, so that `chunks` is only the least number of those */
    bool holds_none;
    uint64_t memory; /* for the chunks that the model writes at once; 0 for the usual */
} tk_corpus_options;

/* One kind of text: a file, or a genre of the model's own. */
typedef struct tk_corpus_part {
    const char *name;
    const char *path; /* NULL for a genre */
    tk_genre genre;
    unsigned share;
    const char *text; /* the file's */
    size_t size;
    tk_chunks cut;     /* from that; for a genre, only a `count` that never runs out */
    size_t used, held; /* of those chunks */
} tk_corpus_part;

/* Set the options, and leave the rest zeros. Free the arena after use.
 *
 * The parts take turns, so the chunks from the first up to any point have them in proportion, as
 * far as the files last. */
typedef struct tk_corpus {
    tk_corpus_options options;

    tk_chunks chunks;   /* to measure and calibrate on */
    size_t training;    /* those, and the chunks to distill on that follow them in chunks.ids */
    size_t held_out;    /* chunks after all of those, to measure a result on */
    size_t written;     /* chunks from the first that have their ids; the model's own come late */
    const char *source; /* "sha256:DIGEST" for each file and "self:SEED", with spaces between */

    tk_corpus_part parts[TK_MAX_PARTS];
    size_t part_count;
    uint8_t *part_of; /* each chunk's */
    tk_author *author;
    tk_arena arena;
} tk_corpus;

/* Cuts the files into chunks, and makes room for the model's own. Each call adds the texts'
 * findings again. */
bool tk_corpus_open(tk_corpus *corpus, const tk_network *network, bool allows_errors,
                    tk_report *report);

/* Called after each batch that the model has written, so that it can be kept. */
typedef bool tk_corpus_keeper(void *context, tk_report *report);

/* Has the model write its part of the `wanted` chunks: the calibration's, the held-out ones, or
 * all. No batch goes across their ends, so the text is the same whichever are written. Any that are
 * skipped can no longer be. `keep` may be NULL. */
bool tk_corpus_write(tk_corpus *corpus, tk_chunks wanted, const tk_network *network,
                     tk_corpus_keeper *keep, void *context, tk_work *work, tk_report *report);

/* How many chunks it has yet to write, up to `end`. */
size_t tk_corpus_unwritten(const tk_corpus *corpus, size_t end);

/* All its chunks, with those that are held out. */
static inline size_t tk_corpus_count(const tk_corpus *corpus)
{
    return corpus->training + corpus->held_out;
}

/* The size of their ids. */
static inline size_t tk_corpus_bytes(const tk_corpus *corpus)
{
    return tk_corpus_count(corpus) * corpus->chunks.length * sizeof(uint32_t);
}

static inline tk_chunks tk_whole_corpus(const tk_corpus *corpus)
{
    return tk_chunks_from(corpus->chunks, 0, tk_corpus_count(corpus));
}

static inline tk_chunks tk_held_out(const tk_corpus *corpus)
{
    return tk_chunks_from(corpus->chunks, corpus->training, corpus->held_out);
}

#endif
