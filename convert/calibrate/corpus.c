#include "convert/calibrate/corpus.h"

#include "core/bytes.h"
#include "core/text/textfile.h"
#include "infer/generate.h"
#include "verify/digest/hashing.h"

#include <inttypes.h>
#include <stdlib.h>

/* One chunk is held out for every so many, up to a limit. */
enum { HELD_ONE_IN = 8, MOST_HELD = 8 };

/* The least share of distinct tokens, of the vocabulary or of the text, whichever is smaller. Prose
 * has about one in 8. */
enum { DISTINCT_ONE_IN = 50 };

static size_t held_for(size_t chunks)
{
    return tk_min(tk_divide_up(chunks, HELD_ONE_IN), MOST_HELD);
}

static bool name_text(const char *text, size_t size, tk_label *source, tk_report *report)
{
    tk_hasher *hasher = tk_hasher_new(TK_DIGEST_SHA256, report);
    tk_digest digest;
    bool ok = hasher && tk_hasher_add(hasher, text, size, report) &&
              tk_hasher_finish(hasher, &digest, report);
    if (ok)
        *source = tk_label_format("sha256:%s", digest.text);
    tk_hasher_free(hasher);
    return ok;
}

static bool check_variety(const tk_corpus *c, size_t vocabulary, bool allows_errors,
                          tk_report *report)
{
    size_t distinct = 0;
    size_t tokens = c->chunks.count * c->chunks.length;
    bool *seen = tk_alloc(vocabulary, sizeof *seen, report);
    if (!seen)
        return false;
    for (size_t i = 0; i < tokens; seen[c->chunks.ids[i++]] = true)
        distinct += !seen[c->chunks.ids[i]];
    free(seen);
    return distinct >= tk_min(vocabulary, tokens) / DISTINCT_ONE_IN ||
           tk_error_unless_allowed(
               report, allows_errors, "calibrate.poor_text", tk_nowhere(),
               "The text has only %zu different tokens, so the weights will suit little else. "
               "Give a more varied one.",
               distinct);
}

static bool read_text(tk_corpus *c, const tk_network *network, tk_report *report)
{
    size_t wanted = c->chunks.count;
    if ((!c->text && !(c->text = tk_read_text(&c->arena, c->options.path, &c->size, report))) ||
        !name_text(c->text, c->size, &c->source, report) ||
        !tk_cut_text(network, c->text, c->size, c->chunks.length, wanted + c->held_out, &c->chunks,
                     &c->arena, report))
        return false;
    c->has_ids = true;
    size_t all = c->chunks.count;
    c->held_out = all > wanted ? all - wanted : held_for(all);
    c->chunks.count = all - c->held_out;
    if (c->options.chunks > c->chunks.count && c->chunks.count > 0)
        tk_warning(
            report, "run.few_chunks", tk_nowhere(),
            "The text has only %zu chunks, of which %zu are held back to measure the result. "
            "Give a longer text for more.",
            all, c->held_out);
    return true;
}

bool tk_corpus_open(tk_corpus *corpus, const tk_network *network, bool allows_errors,
                    tk_report *report)
{
    tk_corpus *c = corpus;
    size_t count = c->options.chunks ? c->options.chunks : TK_USUAL_CALIBRATION_CHUNKS;
    c->chunks = (tk_chunks){c->chunks.ids,
                            c->options.context ? c->options.context : TK_USUAL_CONTEXT, count};
    c->held_out = held_for(count);
    if (c->options.path)
        return read_text(c, network, report) &&
               check_variety(c, network->model.vocabulary, allows_errors, report);
    c->source = tk_label_format("self:%" PRIu64, c->options.seed);
    return c->chunks.ids ||
           (c->chunks.ids = tk_arena_alloc(&c->arena, 1, tk_corpus_bytes(c), report));
}

typedef struct generator {
    tk_corpus *c;
    const tk_network *network;
    tk_work *work;
    uint32_t *ids; /* of the batch's first chunk */
    size_t count;  /* chunks in the batch */
    size_t at;     /* tokens that each has so far */
} generator;

static bool store_tokens(void *context, const uint32_t *ids, bool *is_done, tk_report *report)
{
    generator *g = context;
    for (size_t i = 0; i < g->count; i++)
        g->ids[i * g->c->chunks.length + g->at] = ids[i];
    *is_done = ++g->at == g->c->chunks.length;
    return tk_work_advance(g->work, g->count, report);
}

/* Prompted with its start token alone, a model would say much the same each time. So each prompt
 * also has a random token. Generation goes on past an end token, until the chunk is full. */
static bool generate_batch(generator *g, tk_chunks start, uint32_t *prompts, uint64_t *seed,
                           tk_report *report)
{
    tk_corpus *c = g->c;
    g->at = start.length + 1;
    for (size_t i = 0; i < g->count; i++) {
        uint32_t *prompt = prompts + i * g->at;
        memcpy(prompt, start.ids, start.length * sizeof *prompt);
        prompt[start.length] = (uint32_t)(tk_random(seed) % g->network->model.vocabulary);
        memcpy(g->ids + i * c->chunks.length, prompt, g->at * sizeof *prompt);
    }
    const tk_generation job = {{prompts, g->at, g->count},
                               c->chunks.length - g->at,
                               1,
                               tk_random(seed),
                               TK_PRECISION_FAST,
                               store_tokens,
                               g};
    return tk_generate(g->network, &job, &(tk_work){tk_work_threads(g->work)}, report);
}

bool tk_corpus_write(tk_corpus *corpus, const tk_network *network, tk_work *work, tk_report *report)
{
    tk_corpus *c = corpus;
    if (c->has_ids)
        return true;
    size_t total = c->chunks.count + c->held_out, length = c->chunks.length;
    uint64_t each =
        tk_pass_cache_memory(network, length) + network->model.vocabulary * sizeof(float);
    size_t batch = tk_divide_up(total, tk_divide_up(total, tk_max(TK_CACHE_MEMORY / each, 1)));
    tk_vocabulary *vocabulary = tk_vocabulary_read(network->model.header, report);
    tk_chunks start;
    uint32_t *prompts = NULL;
    uint64_t seed = c->options.seed;
    bool ok =
        vocabulary &&
        tk_tokenize_for(network, vocabulary, "", 0, TK_TEXT_PLAIN, &start, &c->arena, report) &&
        (prompts = tk_arena_alloc(&c->arena, batch, (start.length + 1) * sizeof *prompts, report));
    tk_vocabulary_free(vocabulary);
    tk_work_begin(work, "writing a text", total * length);
    for (size_t first = 0; ok && first < total; first += batch)
        ok = generate_batch(&(generator){c, network, work,
                                         (uint32_t *)c->chunks.ids + first * length,
                                         tk_min(batch, total - first)},
                            start, prompts, &seed, report);
    return c->has_ids = ok;
}
