/* The text to calibrate on: a file's, or the model's own. */
#include "convert/calibrate/calibration.h"

#include "convert/plan/planner.h"
#include "core/bytes.h"
#include "core/report/report.h"
#include "core/text/text.h"
#include "core/text/textfile.h"
#include "infer/generate.h"
#include "verify/digest/hashing.h"

#include <inttypes.h>
#include <stdlib.h>

enum {
    HELD_ONE_IN = 8,
    MOST_HELD = 8,
    AMPLE_TOKENS = 4, /* for each weight of the widest row */
    DISTINCT_ONE_IN =
        50, /* of the vocabulary or of the text, whichever is smaller; prose has 1 in 8 */
};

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

static bool judge_variety(const tk_calibration *c, tk_report *report)
{
    size_t vocabulary = c->networks[0]->model.vocabulary, distinct = 0;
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
              tk_cut_text(c->networks[TK_ORIGINAL], text, size, c->text.length, wanted + c->held,
                          &c->text, &c->arena, report);
    tk_arena_free(&arena);
    if (!ok)
        return false;
    size_t all = c->text.count;
    c->held = all > wanted ? all - wanted : held_for(all);
    c->text.count = all - c->held;
    if (c->options.chunks > c->text.count && c->text.count > 0)
        tk_warning(
            report, "run.few_chunks", tk_nowhere(),
            "The text has only %zu chunks, of which %zu are held back to measure the result. "
            "Give a longer text for more.",
            all, c->held);
    return judge_variety(c, report);
}

bool tk_prepare_text(tk_calibration *c, size_t widest, tk_label *source, tk_report *report)
{
    size_t count = c->options.chunks ? c->options.chunks : TK_USUAL_CALIBRATION_CHUNKS;
    c->text = (tk_chunks){NULL, c->options.context, count};
    c->held = held_for(count);
    *source = tk_label_format("self:%" PRIu64, c->options.seed);
    if (c->options.path
            ? !read_text(c, source, report)
            : !(c->text.ids = tk_arena_alloc(&c->arena, count + c->held,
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

typedef struct writer {
    tk_calibration *c;
    uint32_t *ids; /* of the batch's first chunk */
    size_t count, at;
} writer;

static bool take(void *context, const uint32_t *ids, bool *is_done, tk_report *report)
{
    writer *w = context;
    for (size_t i = 0; i < w->count; i++)
        w->ids[i * w->c->text.length + w->at] = ids[i];
    *is_done = ++w->at == w->c->text.length;
    return tk_work_advance(w->c->progress, w->count, report);
}

/* After its start token alone, a model would say much the same each time. So the next is drawn from
 * the whole vocabulary. A text that ends is followed by the next that the model thinks of. */
static bool write_batch(writer *w, tk_chunks start, uint32_t *prompts, uint64_t *seed,
                        tk_report *report)
{
    tk_calibration *c = w->c;
    w->at = start.length + 1;
    for (size_t i = 0; i < w->count; i++) {
        uint32_t *prompt = prompts + i * w->at;
        memcpy(prompt, start.ids, start.length * sizeof *prompt);
        prompt[start.length] = (uint32_t)(tk_random(seed) % c->networks[0]->model.vocabulary);
        memcpy(w->ids + i * c->text.length, prompt, w->at * sizeof *prompt);
    }
    const tk_generation job = {{prompts, w->at, w->count},
                               c->text.length - w->at,
                               1,
                               tk_random(seed),
                               TK_PRECISION_FAST,
                               take,
                               w};
    return tk_generate(c->networks[TK_ORIGINAL], &job, &c->work, report);
}

bool tk_write_own_text(tk_calibration *c, tk_report *report)
{
    const tk_network *network = c->networks[TK_ORIGINAL];
    size_t total = c->text.count + c->held, length = c->text.length;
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
        ok = write_batch(
            &(writer){c, (uint32_t *)c->text.ids + first * length, tk_min(batch, total - first)},
            start, prompts, &seed, report);
    return ok;
}
