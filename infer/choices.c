/* Each choice is a sequence of its own. A batch must have one length, so the sequences are sorted
 * by length, and those that are nearly equal are padded at the end, which no earlier token sees. */
#include "infer/choices.h"

#include "core/bytes.h"
#include "infer/predict.h"

#include <assert.h>
#include <ctype.h>
#include <stdlib.h>

enum { PADDING = 8 }; /* lengths are rounded up to a multiple of this */

typedef struct sequence {
    tk_chunks tokens;
    size_t known; /* of those, the prompt's */
    size_t index; /* through all choices of all questions */
} sequence;

typedef struct examiner {
    const tk_batch_job *job;
    tk_work *progress, work;
    sequence *sequences;
    size_t count;
    double *logprobs; /* by sequence's index, and model */

    const sequence *batch; /* the first that is being run */
    size_t length;
    uint32_t *next;
    tk_prediction *predictions;
    tk_arena arena;
} examiner;

/* White space between the two belongs to the choice, and there is a space if neither has any. */
static bool add_question(examiner *e, const tk_vocabulary *vocabulary, const tk_question *q,
                         tk_report *report)
{
    const tk_network *network = e->job->networks[0];
    size_t size = strlen(q->prompt), trimmed = size;
    while (trimmed > 0 && isspace((unsigned char)q->prompt[trimmed - 1]))
        trimmed--;
    tk_chunks prompt;
    if (!tk_tokenize_for(network, vocabulary, q->prompt, trimmed, TK_TEXT_CHAT, &prompt, &e->arena,
                         report))
        return false;
    for (size_t i = 0; i < q->choice_count; i++) {
        bool has_space = trimmed < size || size == 0 || isspace((unsigned char)*q->choices[i]);
        const char *text = tk_arena_format(&e->arena, report, "%s%s%s", q->prompt,
                                           has_space ? "" : " ", q->choices[i]);
        sequence *s = &e->sequences[e->count];
        *s = (sequence){.index = e->count++};
        if (!text || !tk_tokenize_for(network, vocabulary, text, strlen(text), TK_TEXT_CHAT,
                                      &s->tokens, &e->arena, report))
            return false;
        while (s->known < prompt.length && s->known + 1 < s->tokens.length &&
               s->tokens.ids[s->known] == prompt.ids[s->known])
            s->known++;
        uint64_t most = network->model.context ? network->model.context : TK_MAX_CONTEXT;
        if (s->known == 0 || s->tokens.length > most)
            return TK_FAIL(report, "text.question", (tk_place){.unit = "line", .index = q->line},
                           "The question in line %zu %s", q->line,
                           s->known == 0
                               ? "has no token for its choices to follow. Give a longer one."
                               : "is longer than the model's context. Shorten it, or take it out.");
    }
    return true;
}

/* The last token is only predicted, and never run. */
static size_t padded_length(const sequence *s)
{
    return tk_round_up(s->tokens.length - 1, PADDING);
}

static int by_length(const void *a, const void *b)
{
    const sequence *x = a, *y = b;
    return x->tokens.length != y->tokens.length ? (x->tokens.length > y->tokens.length ? 1 : -1)
                                                : (x->index > y->index) - (x->index < y->index);
}

static bool score_step(void *context, tk_pass *const *passes, float *const *hidden, size_t first,
                       size_t count, tk_report *report)
{
    examiner *e = context;
    const sequence *step = e->batch + first;
    size_t skipped = e->length;
    for (size_t i = 0; i < count; i++)
        skipped = tk_min(skipped, step[i].known - 1);
    size_t kept = e->length - skipped, models = e->job->count;
    assert(kept > 0);
    for (size_t i = 0; i < count * kept; i++) {
        size_t at = skipped + i % kept + 1;
        const sequence *s = &step[i / kept];
        e->next[i] = at >= s->known && at < s->tokens.length ? s->tokens.ids[at] : TK_NO_TOKEN;
    }
    for (size_t m = 0; m < models; m++) {
        const tk_network *network = e->job->networks[m];
        const tk_predicting job = {
            1, network->model.vocabulary, count * kept, e->next, passes + m, &e->predictions};
        if (!tk_pass_end(passes[m], hidden[m], skipped) || !tk_predict(&job, &e->work, report))
            return false;
        for (size_t i = 0; i < job.tokens; i++) {
            if (!tk_prediction_is_finite(&e->predictions[i]))
                return tk_refuse_not_finite(network, report);
            e->logprobs[step[i / kept].index * models + m] += e->predictions[i].next_logprob;
        }
    }
    return tk_work_advance(e->progress, count * e->length, report);
}

static bool run_batch(examiner *e, const sequence *batch, size_t count, tk_report *report)
{
    tk_batch_job job = *e->job;
    tk_arena arena = {0};
    size_t length = e->length = padded_length(e->batch = batch),
           most = tk_max(length, TK_STEP_TOKENS);
    uint32_t *ids = tk_arena_alloc(&arena, count * length, sizeof *ids, report);
    for (size_t i = 0; ids && i < count; i++)
        memcpy(ids + i * length, batch[i].tokens.ids, (batch[i].tokens.length - 1) * sizeof *ids);
    job.chunks = (tk_chunks){ids, length, count};
    job.end = score_step;
    job.context = e;
    bool ok = ids && (e->next = tk_arena_alloc(&arena, most, sizeof *e->next, report)) &&
              (e->predictions = tk_arena_alloc(&arena, most, sizeof *e->predictions, report)) &&
              tk_run_batches(&job, "answering", &e->work, report);
    tk_arena_free(&arena);
    return ok;
}

static bool run_all(examiner *e, tk_report *report)
{
    uint64_t tokens = 0;
    qsort(e->sequences, e->count, sizeof *e->sequences, by_length);
    for (size_t i = 0; i < e->count; i++)
        tokens += padded_length(&e->sequences[i]);
    tk_work_begin(e->progress, "answering", tokens);
    for (size_t first = 0, end = 0; first < e->count; first = end) {
        while (end < e->count &&
               padded_length(&e->sequences[end]) == padded_length(&e->sequences[first]))
            end++;
        if (!run_batch(e, e->sequences + first, end - first, report))
            return false;
    }
    return true;
}

static tk_pick pick(const tk_question *q, const double *logprobs, size_t stride)
{
    tk_pick best = {0};
    double per_byte[TK_MAX_CHOICES];
    for (size_t i = 0; i < q->choice_count; i++) {
        best.logprobs[i] = logprobs[i * stride];
        per_byte[i] = best.logprobs[i] / (double)strlen(q->choices[i]);
        best.likeliest = best.logprobs[i] > best.logprobs[best.likeliest] ? i : best.likeliest;
        best.per_byte = per_byte[i] > per_byte[best.per_byte] ? i : best.per_byte;
    }
    return best;
}

bool tk_answer_questions(const tk_batch_job *job, tk_questions questions, tk_pick *picks,
                         tk_work *work, tk_report *report)
{
    examiner e = {job, work, tk_work_within(work)};
    size_t all = 0;
    for (size_t i = 0; i < questions.count; i++)
        all += questions.items[i].choice_count;
    tk_vocabulary *vocabulary = tk_vocabulary_read(job->networks[0]->model.header, report);
    bool ok = vocabulary &&
              (e.sequences = tk_arena_alloc(&e.arena, all, sizeof *e.sequences, report)) &&
              (e.logprobs = tk_arena_alloc(&e.arena, all, job->count * sizeof *e.logprobs, report));
    for (size_t i = 0; ok && i < questions.count; i++)
        ok = add_question(&e, vocabulary, &questions.items[i], report);
    ok = ok && run_all(&e, report);
    for (size_t i = 0, first = 0; ok && i < questions.count;
         first += questions.items[i++].choice_count)
        for (size_t m = 0; m < job->count; m++)
            picks[m * questions.count + i] =
                pick(&questions.items[i], e.logprobs + first * job->count + m, job->count);
    tk_vocabulary_free(vocabulary);
    tk_arena_free(&e.arena);
    return ok;
}
