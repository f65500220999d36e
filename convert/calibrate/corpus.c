#include "convert/calibrate/corpus.h"

#include "core/bytes.h"
#include "core/system/system.h"
#include "core/text/textfile.h"
#include "infer/batches.h"
#include "verify/digest/hashing.h"

#include <inttypes.h>
#include <stdlib.h>

enum { USUAL_CHUNKS = 128, MOST_USUAL_CHUNKS = 512 };

/* One chunk is held out for every so many, up to a limit, and one at least for each part. */
enum { HELD_ONE_IN = 8, MOST_HELD = 8 };

/* The least share of distinct tokens, of the vocabulary or of the text, whichever is smaller. Prose
 * has about one in 8. */
enum { DISTINCT_ONE_IN = 50 };

/* Each file has as many chunks as all of the model's own genres. */
enum { FILE_SHARE = 8 };
static const unsigned genre_shares[TK_GENRE_COUNT] = {4, 3, 1};

/* Distilling cannot make up for levels that were fitted to too little text. So before a long one,
 * the calibration takes more too, if the model can write it. */
static size_t calibration_chunks(const tk_corpus_options *o)
{
    size_t more = o->has_own ? tk_min(2 * o->training_chunks, MOST_USUAL_CHUNKS) : 0;
    return o->chunks ? o->chunks : tk_max(more, USUAL_CHUNKS);
}

static size_t held_for(size_t chunks)
{
    return tk_min(tk_divide_up(chunks, HELD_ONE_IN), MOST_HELD);
}

static bool add_source(tk_corpus *c, const char *kind, const char *name, tk_report *report)
{
    c->source = tk_arena_format(&c->arena, report, "%s%s%s:%s", c->source ? c->source : "",
                                c->source ? " " : "", kind, name);
    return c->source != NULL;
}

static bool add_file(tk_corpus *c, const char *path, tk_report *report)
{
    tk_corpus_part *part = &c->parts[c->part_count++];
    *part = (tk_corpus_part){strcmp(path, "-") == 0 ? "standard input" : tk_path_name(path), path,
                             .share = FILE_SHARE};
    if (!(part->text = tk_read_text(&c->arena, path, &part->size, report)))
        return false;
    tk_hasher *hasher = tk_hasher_new(TK_DIGEST_SHA256, report);
    tk_digest digest;
    bool ok = hasher && tk_hasher_add(hasher, part->text, part->size, report) &&
              tk_hasher_finish(hasher, &digest, report);
    tk_hasher_free(hasher);
    if (ok && c->source && strstr(c->source, digest.text))
        return TK_FAIL(
            report, "usage.text", tk_nowhere(),
            "%s repeats another of the texts, so what is held back of one would be fitted to "
            "in the other. Give each text once.",
            path);
    return ok && add_source(c, "sha256", digest.text, report);
}

/* A genre that the model cannot write leaves its share to plain text. */
static bool add_genres(tk_corpus *c, const tk_network *network, tk_report *report)
{
    size_t length = c->chunks.length;
    if (!tk_check_chunk_fits(length, tk_draft_memory(network, length), c->options.memory, report) ||
        !(c->author = tk_author_new(network, length, &c->arena, report)))
        return false;
    unsigned plain_share = FILE_SHARE;
    for (tk_genre genre = 0; genre < TK_GENRE_COUNT; genre++)
        if (genre != TK_GENRE_PLAIN && tk_author_can_write(c->author, genre))
            plain_share -= genre_shares[genre];
    for (tk_genre genre = 0; genre < TK_GENRE_COUNT; genre++)
        if (tk_author_can_write(c->author, genre))
            c->parts[c->part_count++] = (tk_corpus_part){
                tk_genre_name(genre), NULL, genre,
                genre == TK_GENRE_PLAIN ? plain_share : genre_shares[genre], .cut.count = SIZE_MAX};
    return add_source(c, "self", tk_label_format("%" PRIu64, c->options.seed).text, report);
}

static bool add_parts(tk_corpus *c, const tk_network *network, tk_report *report)
{
    for (size_t i = 0; i < c->options.path_count; i++)
        if (!add_file(c, c->options.paths[i], report))
            return false;
    return (c->options.path_count > 0 && !c->options.has_own) || add_genres(c, network, report);
}

/* The part that is furthest behind its share, of those with chunks left; or NULL. With `spares`,
 * the last third of a file does not count. */
static tk_corpus_part *next_part(tk_corpus *c, bool spares)
{
    tk_corpus_part *next = NULL;
    for (tk_corpus_part *p = c->parts; p < c->parts + c->part_count; p++)
        if (p->used + p->held < p->cut.count - (spares ? p->cut.count / 3 : 0) &&
            (!next || (2 * p->used + 1) * next->share < (2 * next->used + 1) * p->share))
            next = p;
    return next;
}

static void take_chunk(tk_corpus *c, const tk_corpus_part *part, size_t index)
{
    size_t length = c->chunks.length, at = tk_corpus_count(c);
    c->part_of[at] = (uint8_t)(part - c->parts);
    if (part->path)
        memcpy((uint32_t *)c->chunks.ids + at * length, part->cut.ids + index * length,
               length * sizeof(uint32_t));
}

/* Of each file, the chunks that are held out follow those that are used. A calibration spares
 * the files while it can, since a distillation that saw nothing of one would train it away. */
static void deal(tk_corpus *c, size_t wanted, size_t held)
{
    const tk_corpus_options *o = &c->options;
    size_t sparing = o->training_chunks > 0 && !o->is_for_training ? calibration_chunks(o) : 0;
    c->training = c->held_out = 0;
    for (size_t i = 0; i < c->part_count; i++) {
        tk_corpus_part *p = &c->parts[i];
        size_t all = p->cut.count;
        p->used = 0;
        p->held = tk_min(held / c->part_count + (i < held % c->part_count),
                         all > wanted ? all - wanted : held_for(all));
    }
    for (tk_corpus_part *p; c->training < sparing && (p = next_part(c, true)); c->training++)
        take_chunk(c, p, p->used++);
    for (tk_corpus_part *p; c->training < wanted && (p = next_part(c, false)); c->training++)
        take_chunk(c, p, p->used++);
    for (const tk_corpus_part *p = c->parts; p < c->parts + c->part_count; p++)
        for (size_t i = 0; i < p->held; i++, c->held_out++)
            take_chunk(c, p, p->used + i);
}

static bool check_variety(const tk_corpus_part *part, size_t vocabulary, bool allows_errors,
                          tk_report *report)
{
    size_t distinct = 0, tokens = part->used * part->cut.length;
    bool *seen = tk_alloc(vocabulary, sizeof *seen, report);
    if (!seen)
        return false;
    for (size_t i = 0; i < tokens; seen[part->cut.ids[i++]] = true)
        distinct += !seen[part->cut.ids[i]];
    free(seen);
    return distinct >= tk_min(vocabulary, tokens) / DISTINCT_ONE_IN ||
           tk_error_unless_allowed(report, allows_errors, "calibrate.poor_text", tk_nowhere(),
                                   "The text of %s has only %zu different tokens, so the weights "
                                   "will suit little else. "
                                   "Give a more varied one.",
                                   part->name, distinct);
}

static bool check_parts(const tk_corpus *c, size_t vocabulary, bool allows_errors,
                        tk_report *report)
{
    if (c->options.chunks > c->training && c->training > 0)
        tk_warning(
            report, "run.few_chunks", tk_nowhere(),
            "The text has only %zu chunks, of which %zu are held back to measure the result. "
            "Give a longer text for more.",
            tk_corpus_count(c), c->held_out);
    for (const tk_corpus_part *p = c->parts; p < c->parts + c->options.path_count; p++) {
        if (p->used == 0 && c->training > 0)
            return TK_FAIL(report, "usage.text", tk_nowhere(),
                           "None of %s would be fitted to." TK_CURE "%s", p->name,
                           p->cut.count == p->held ? "Give a longer text, or a shorter --context."
                                                   : "Give more --chunks, or fewer texts.");
        if (!check_variety(p, vocabulary, allows_errors, report))
            return false;
    }
    return true;
}

static bool cut_file(tk_corpus *c, tk_corpus_part *p, const tk_network *network, size_t most,
                     tk_report *report)
{
    bool ok =
        tk_cut_text(network, p->text, p->size, c->chunks.length, most, &p->cut, &c->arena, report);
    if (!ok && c->part_count > 1 && tk_report_find(report, "usage.text"))
        tk_advise(report, "Give a longer text than %s, or leave that out.", p->name);
    return ok;
}

bool tk_corpus_open(tk_corpus *corpus, const tk_network *network, bool allows_errors,
                    tk_report *report)
{
    tk_corpus *c = corpus;
    const tk_corpus_options *o = &c->options;
    size_t count = calibration_chunks(o);
    size_t wanted =
        o->is_for_training ? tk_max(o->chunks, o->training_chunks) : count + o->training_chunks;
    c->chunks.length = o->context ? o->context : TK_USUAL_CONTEXT;
    if (c->part_count == 0 && !add_parts(c, network, report))
        return false;
    size_t held = o->holds_none ? 0 : tk_max(held_for(wanted), c->part_count);
    size_t most = c->author ? wanted : 0;
    for (tk_corpus_part *p = c->parts; p < c->parts + o->path_count; most += p++->cut.count)
        if (!cut_file(c, p, network, wanted + held, report))
            return false;
    most = tk_min(most, wanted) + held;
    if (!c->chunks.ids && !((c->part_of = tk_arena_alloc(&c->arena, most, 1, report)) &&
                            (c->chunks.ids = tk_arena_alloc(
                                 &c->arena, most, c->chunks.length * sizeof(uint32_t), report))))
        return false;
    deal(c, wanted, held);
    c->chunks.count = tk_min(count, c->training);
    return check_parts(c, network->model.vocabulary, allows_errors, report);
}

size_t tk_corpus_unwritten(const tk_corpus *corpus, size_t end)
{
    size_t count = 0;
    for (size_t i = corpus->written; i < end; i++)
        count += !corpus->parts[corpus->part_of[i]].path;
    return count;
}

/* A batch depends only on where it starts, so a text that was resumed is the same. */
static bool write_batch(tk_corpus *c, const tk_network *network, size_t size, tk_work *work,
                        tk_report *report)
{
    tk_draft drafts[TK_MOST_DRAFTS];
    size_t end = c->written;
    for (size_t count = 0; count < size; end++) {
        const tk_corpus_part *part = &c->parts[c->part_of[end]];
        if (!part->path)
            drafts[count++] =
                (tk_draft){part->genre, (uint32_t *)tk_chunks_from(c->chunks, end, 1).ids};
    }
    uint64_t seed = tk_random(&(uint64_t){c->options.seed}) ^ (uint64_t)c->written << 32;
    if (!tk_author_write(c->author, network, drafts, size, seed, work, report))
        return false;
    c->written = end;
    return true;
}

bool tk_corpus_write(tk_corpus *corpus, tk_chunks wanted, const tk_network *network,
                     tk_corpus_keeper *keep, void *context, tk_work *work, tk_report *report)
{
    const size_t stops[] = {corpus->chunks.count, corpus->training, tk_corpus_count(corpus)};
    size_t most = tk_author_batch(network, corpus->chunks.length, corpus->options.memory);
    size_t first = (size_t)(wanted.ids - corpus->chunks.ids) / wanted.length,
           end = first + wanted.count;
    corpus->written = tk_max(corpus->written, first);
    if (tk_corpus_unwritten(corpus, end) > 0)
        tk_work_begin(work, "writing a text",
                      tk_corpus_unwritten(corpus, end) * corpus->chunks.length);
    for (size_t i = 0; i < TK_COUNT(stops) && stops[i] <= end; i++) {
        for (size_t left = tk_corpus_unwritten(corpus, stops[i]), size; left > 0; left -= size) {
            size = tk_divide_up(left, tk_divide_up(left, most));
            if (!write_batch(corpus, network, size, work, report) ||
                (keep && !keep(context, report)))
                return false;
        }
        corpus->written = tk_max(corpus->written, stops[i]);
    }
    return true;
}
