/* The text to calibrate on: a file's, or one that the model generates. A few chunks beyond those
 * that are asked for are held out, to measure the result on. */
#include "convert/calibrate/calibration.h"

#include "core/bytes.h"
#include "core/text/textfile.h"
#include "infer/generate.h"
#include "verify/digest/hashing.h"

#include <inttypes.h>
#include <stdlib.h>

/* One chunk is held out for every so many, up to a limit. */
enum { HELD_ONE_IN = 8, MOST_HELD = 8 };

/* Tokens for each weight of the widest row, below which the fit is poor. */
enum { AMPLE_TOKENS = 4 };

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

static bool check_variety(const tk_calibration *c, tk_report *report)
{
    size_t vocabulary = c->model->vocabulary, distinct = 0;
    size_t tokens = c->text.count * c->text.length;
    bool *seen = tk_alloc(vocabulary, sizeof *seen, report);
    if (!seen)
        return false;
    for (size_t i = 0; i < tokens; seen[c->text.ids[i++]] = true)
        distinct += !seen[c->text.ids[i]];
    free(seen);
    return distinct >= tk_min(vocabulary, tokens) / DISTINCT_ONE_IN ||
           tk_error_unless_allowed(
               report, c->plan->allows_errors, "calibrate.poor_text", tk_nowhere(),
               "The text has only %zu different tokens, so the weights will suit little else. "
               "Give a more varied one.",
               distinct);
}

static bool read_text(tk_calibration *c, tk_label *source, tk_report *report)
{
    tk_arena arena = {0};
    size_t size, wanted = c->text.count;
    const char *text = tk_read_text(&arena, c->options.path, &size, report);
    bool ok = text && tk_plan_protect(c->plan, c->options.path, report) &&
              name_text(text, size, source, report) &&
              tk_cut_text(c->networks[TK_ORIGINAL], text, size, c->text.length,
                          wanted + c->held_out, &c->text, &c->arena, report);
    tk_arena_free(&arena);
    if (!ok)
        return false;
    size_t all = c->text.count;
    c->held_out = all > wanted ? all - wanted : held_for(all);
    c->text.count = all - c->held_out;
    if (c->options.chunks > c->text.count && c->text.count > 0)
        tk_warning(
            report, "run.few_chunks", tk_nowhere(),
            "The text has only %zu chunks, of which %zu are held back to measure the result. "
            "Give a longer text for more.",
            all, c->held_out);
    return check_variety(c, report);
}

bool tk_prepare_text(tk_calibration *c, size_t widest, tk_label *source, tk_report *report)
{
    size_t count = c->options.chunks ? c->options.chunks : TK_USUAL_CALIBRATION_CHUNKS;
    c->text = (tk_chunks){NULL, c->options.context, count};
    c->held_out = held_for(count);
    *source = tk_label_format("self:%" PRIu64, c->options.seed);
    if (c->options.path
            ? !read_text(c, source, report)
            : !(c->text.ids = tk_arena_alloc(&c->arena, count + c->held_out,
                                             c->text.length * sizeof(uint32_t), report)))
        return false;
    size_t tokens = c->text.count * c->text.length;
    if (tokens >= AMPLE_TOKENS * widest)
        return true;
    (tokens < widest ? tk_error : tk_warning)(
        report, "calibrate.little_text", tk_nowhere(),
        "%zu tokens, after those held back, %s rows of %zu weights." TK_CURE "Calibrate on %" PRIu64
        " chunks or more, with --chunks and a text that long, or with --calibrate self.",
        tokens, tokens < widest ? "cannot determine" : "are few for", widest,
        tk_divide_up(AMPLE_TOKENS * widest, c->text.length));
    return tokens >= widest;
}

typedef struct generator {
    tk_calibration *c;
    uint32_t *ids; /* of the batch's first chunk */
    size_t count;  /* chunks in the batch */
    size_t at;     /* tokens that each has so far */
} generator;

static bool store_tokens(void *context, const uint32_t *ids, bool *is_done, tk_report *report)
{
    generator *g = context;
    for (size_t i = 0; i < g->count; i++)
        g->ids[i * g->c->text.length + g->at] = ids[i];
    *is_done = ++g->at == g->c->text.length;
    return tk_work_advance(g->c->progress, g->count, report);
}

/* Prompted with its start token alone, a model would say much the same each time. So each prompt
 * also has a random token. Generation goes on past an end token, until the chunk is full. */
static bool generate_batch(generator *g, tk_chunks start, uint32_t *prompts, uint64_t *seed,
                           tk_report *report)
{
    tk_calibration *c = g->c;
    g->at = start.length + 1;
    for (size_t i = 0; i < g->count; i++) {
        uint32_t *prompt = prompts + i * g->at;
        memcpy(prompt, start.ids, start.length * sizeof *prompt);
        prompt[start.length] = (uint32_t)(tk_random(seed) % c->model->vocabulary);
        memcpy(g->ids + i * c->text.length, prompt, g->at * sizeof *prompt);
    }
    const tk_generation job = {
        {prompts, g->at, g->count}, c->text.length - g->at, 1, tk_random(seed),
        TK_PRECISION_FAST,          store_tokens,           g};
    return tk_generate(c->networks[TK_ORIGINAL], &job, &c->work, report);
}

bool tk_generate_text(tk_calibration *c, tk_report *report)
{
    const tk_network *network = c->networks[TK_ORIGINAL];
    size_t total = c->text.count + c->held_out, length = c->text.length;
    uint64_t each =
        tk_pass_cache_memory(network, length) + network->model.vocabulary * sizeof(float);
    size_t batch = tk_divide_up(total, tk_divide_up(total, tk_max(TK_CACHE_MEMORY / each, 1)));
    tk_vocabulary *vocabulary = tk_vocabulary_read(c->planned, report);
    tk_chunks start;
    uint32_t *prompts = NULL;
    uint64_t seed = c->options.seed;
    bool ok =
        vocabulary &&
        tk_tokenize_for(network, vocabulary, "", 0, TK_TEXT_PLAIN, &start, &c->arena, report) &&
        (prompts = tk_arena_alloc(&c->arena, batch, (start.length + 1) * sizeof *prompts, report));
    tk_vocabulary_free(vocabulary);
    tk_work_begin(c->progress, "writing a text", total * length);
    for (size_t first = 0; ok && first < total; first += batch)
        ok = generate_batch(
            &(generator){c, (uint32_t *)c->text.ids + first * length, tk_min(batch, total - first)},
            start, prompts, &seed, report);
    return ok;
}
