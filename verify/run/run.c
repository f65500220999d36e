/* A run from start to end: getting the models ready, the figures, the verdict. */
#include "ternkit/verify/run/run.h"

#include "core/bytes.h"
#include "core/report/commands.h"
#include "gguf/model.h"
#include "infer/score.h"
#include "verify/run/explain.h"
#include "verify/run/passage.h"
#include "verify/run/runnable.h"

#include <math.h>
#include <stdlib.h>

/* A repair must take the perplexity down to this share, which a wrong rotation does not by luck. */
#define REPAIRED_SHARE 0.8

enum { FEWEST_DOUBTED_TOKENS = 16 };

enum { MODEL, REFERENCE };

typedef struct owned_result {
    tk_run_result result; /* first, so that a pointer to it is a pointer to the whole */
    tk_arena arena;
} owned_result;

typedef struct run {
    const tk_run_options *options;
    tk_run_result *result;
    tk_arena *arena;
    tk_work *work;

    tk_network *networks[TK_PAIR];

    tk_vocabulary *vocabulary;
    bool is_suspect; /* the rotation's keys have a warning or an error */
    bool is_rounded; /* see tk_looks_rounded */
    tk_scoring scoring;
} run;

const char *tk_verdict_name(tk_verdict verdict)
{
    static const char *const names[] = {[TK_VERDICT_NOT_CHECKED] = "not checked",
                                        [TK_VERDICT_NONE] = "none",
                                        [TK_VERDICT_SENSE] = "sense",
                                        [TK_VERDICT_DOUBTFUL] = "doubtful",
                                        [TK_VERDICT_NONSENSE] = "nonsense"};
    return names[verdict];
}

/* A text too short for the usual chunk is one chunk. */
static bool take_text(run *r, tk_chunks *chunks, tk_report *report)
{
    const tk_run_options *o = r->options;
    size_t length = o->context ? o->context : TK_USUAL_CONTEXT,
           most = o->chunks ? o->chunks : UINT32_MAX;
    tk_chunks all;
    if (length < TK_SHORTEST_CHUNK || length > TK_MAX_CONTEXT)
        return TK_FAIL(report, "usage.text", tk_nowhere(),
                       "The context is %zu tokens. Give from %d to %d.", length, TK_SHORTEST_CHUNK,
                       TK_MAX_CONTEXT);
    if (!tk_tokenize_start(r->networks[MODEL], r->vocabulary, o->text, o->text_size,
                           tk_min(most, UINT32_MAX) * length, &all, r->arena, report))
        return false;
    if (o->text_size == 0 || all.length == 0)
        return TK_FAIL(report, "usage.text", tk_nowhere(), "The text is empty. Give one to score.");
    return tk_cut_tokens(r->networks[MODEL], r->vocabulary, all,
                         o->context ? length : tk_min(all.length, length), most, chunks, report);
}

static bool take_ids(run *r, tk_chunks *chunks, tk_report *report)
{
    const uint32_t *ids = r->options->tokens;
    size_t count = r->options->token_count;
    if (count == 0 || count > TK_RUN_MAX_TOKENS)
        return TK_FAIL(report, "usage.tokens", tk_nowhere(),
                       "There are %zu tokens to score. Give from 1 to %d.", count,
                       TK_RUN_MAX_TOKENS);
    *chunks = (tk_chunks){NULL, count, 1};
    return tk_check_ids(r->networks[MODEL], ids, count, report) &&
           (chunks->ids = (void *)tk_arena_copy(r->arena, ids, count * sizeof *ids, report));
}

/* This and the next report to `found`, so that the caller can reword what stops a run. */
static bool prepare_model(run *r, const tk_model *model, tk_report *found)
{
    if (!(r->networks[MODEL] = tk_network_of(model, found)))
        return false;
    /* With token ids the vocabulary only serves to show guesses, and may be missing. */
    r->vocabulary = tk_vocabulary_read(model->header, found);
    if (!r->vocabulary && (!r->options->tokens || tk_report_blames_environment(found)))
        return false;
    tk_report_clear(found);
    tk_chunks *chunks = &r->scoring.job.chunks;
    return r->options->tokens ? take_ids(r, chunks, found)
           : r->options->text
               ? take_text(r, chunks, found)
               : tk_tokenize_passage(r->networks[MODEL], r->vocabulary, chunks, r->arena, found);
}

static bool prepare_reference(run *r, const tk_model *reference, tk_report *found)
{
    return (r->networks[REFERENCE] = tk_network_of(reference, found)) &&
           tk_require_same_vocabulary(r->networks[MODEL], r->networks[REFERENCE], found);
}

/* Says why a model was not run. A file that contradicts itself keeps the findings that say how. */
static void report_obstacle(const tk_report *found, size_t which, tk_report *report)
{
    const tk_finding *obstacle = tk_report_first_error(found);
    if (which == REFERENCE)
        tk_quote(report, TK_ERROR, "run.not_compared", "The reference was not run. ", obstacle);
    else if (tk_report_find(found, "run.key") || tk_report_find(found, "run.tensor"))
        tk_report_merge(report, found);
    else
        tk_quote(report, TK_ERROR, "run.not_checked",
                 "Whether the model talks sense was not checked. ", obstacle);
}

/* Adds the model to the job if it can be run. Fails only if the file is not to blame. */
static bool prepare(run *r, size_t which, const tk_model *model, tk_report *report)
{
    tk_report *found = tk_report_begin(report);
    if (!found)
        return false;
    bool is_ready = (which == MODEL ? prepare_model : prepare_reference)(r, model, found);
    bool ok = !tk_report_blames_environment(found);
    if (is_ready || !ok)
        tk_report_merge(report, found);
    else
        report_obstacle(found, which, report);
    tk_report_free(found);
    if (!ok || !is_ready)
        return ok;
    bool *is_suspect = which == MODEL ? &r->is_suspect : NULL;
    tk_network *network = r->networks[which];
    r->scoring.job.networks[r->scoring.job.count++] = network;
    return (network->rotation = tk_rotation_as_applied(model->header, is_suspect, report)) != NULL;
}

/* Of the passage, whose first token is not scored. */
static double bits_per_byte_of(const run *r, double perplexity)
{
    const tk_chunks *passage = &r->scoring.job.chunks;
    return tk_bits_per_byte(r->vocabulary, passage->ids + 1, passage->length - 1, perplexity);
}

static const char *cure_of(const run *r)
{
    if (r->result->verdict == TK_VERDICT_DOUBTFUL)
        return "That is high, unless the model is tiny or knows no English. Compare it with its "
               "source, using --against.";
    if (r->is_rounded)
        return "Its levels look like those of ordinary weights that were rounded, as by --lossy, "
               "which ruins a model that was not trained for them. Use the original in a wider "
               "type, such as Q8_0.";
    return tk_rotation_is_declared(r->networks[MODEL]->model.header)
               ? "Its signs or its block size may be wrong, or its weights ruined. Restore the "
                 "keys from a good copy with gguf-edit --hadamard-from, or get another file."
               : "Its weights may be ruined or untrained, or folded with the rotation keys lost. "
                 "Restore those from a good copy with gguf-edit --hadamard-from, or get another "
                 "file.";
}

static void report_verdict(const run *r, const tk_repair *repair, tk_report *report)
{
    const tk_run_result *result = r->result;
    tk_label figure = tk_label_format("its perplexity on plain English is %s",
                                      tk_perplexity_label(result->perplexity).text);
    if (result->verdict == TK_VERDICT_NONSENSE)
        tk_error(report, "run.nonsense", tk_nowhere(), "The model talks nonsense: %s.",
                 figure.text);
    else if (result->verdict == TK_VERDICT_DOUBTFUL)
        tk_error(report, "run.doubtful", tk_nowhere(), "The model may be damaged: %s.",
                 figure.text);
    else
        tk_error(report, "run.impaired", tk_nowhere(), "The model does worse than it could: %s.",
                 figure.text);
    if (repair->count)
        tk_advise(report,
                  "Repairing its rotation keys brings that down to %.2f, so make that change.",
                  result->repaired_perplexity);
    else
        tk_advise(report, "%s", cure_of(r));
    const char *path = r->networks[MODEL]->model.header->shell_path;
    bool lists_more = false;
    for (size_t i = 0; i < repair->count; i++) {
        const tk_key_edit *edit = &repair->edits[i];
        tk_offer(report, path, edit->action, edit->key, edit->value.text);
        lists_more |= edit->action == TK_DO_APPEND;
    }
    if (lists_more) /* only the run speaks for that, and not the header */
        tk_offer(report, path, TK_DO_OVERRULE, NULL, NULL);
}

static bool judge(run *r, tk_report *report)
{
    tk_run_result *result = r->result;
    result->bits_per_byte = bits_per_byte_of(r, result->perplexity);
    result->verdict = tk_verdict_of(result->bits_per_byte);
    bool talks_sense = result->verdict == TK_VERDICT_SENSE;
    tk_repair repair = {0};
    if ((!talks_sense || r->is_suspect) &&
        !tk_find_repair(r->networks[MODEL], &r->scoring, &repair, r->arena, r->work, report))
        return false;
    if (!talks_sense && !tk_looks_rounded(r->networks[MODEL]->model.header, &r->is_rounded, report))
        return false;

    if (repair.count && repair.perplexity < REPAIRED_SHARE * result->perplexity &&
        tk_verdict_of(bits_per_byte_of(r, repair.perplexity)) != TK_VERDICT_NONSENSE)
        result->repaired_perplexity = repair.perplexity;
    else
        repair.count = 0;
    if (!talks_sense || repair.count)
        report_verdict(r, &repair, report);
    return true;
}

/* A text of the caller's may be hard for any model, so it gets no verdict. But no one should miss a
 * score at which the passage would be nonsense. */
static void doubt_score(const run *r, tk_report *report)
{
    size_t count = r->result->token_count;
    double bits = tk_bits_per_byte(r->vocabulary, r->result->tokens, count, r->result->perplexity);
    if (count >= FEWEST_DOUBTED_TOKENS && tk_verdict_of(bits) == TK_VERDICT_NONSENSE)
        tk_warning(report, "run.doubtful", tk_nowhere(),
                   "The model may be damaged: its perplexity on this text is %s, which on "
                   "plain English would be nonsense." TK_CURE
                   "For a verdict, run it without --text.",
                   tk_perplexity_label(r->result->perplexity).text);
}

static void take_comparison(const tk_scores *scores, tk_run_result *result, tk_report *report)
{
    if (!scores->is_finite[REFERENCE])
        tk_error(report, "run.not_compared", tk_nowhere(),
                 "The reference computes NaN or infinity." TK_CURE "Check it with gguf-verify.");
    if (!scores->is_finite[REFERENCE] || !scores->is_finite[MODEL])
        return;
    result->reference_perplexity = scores->perplexities[REFERENCE].value;
    result->divergence = scores->divergence.value;
    result->divergence_error = scores->divergence.error;
    result->agreement = scores->agreement.value;
}

static bool measure(run *r, tk_report *report)
{
    tk_run_result *result = r->result;
    tk_chunks chunks = r->scoring.job.chunks;
    bool has_text = r->options->text && !r->options->tokens,
         judges = !r->options->text && !r->options->tokens;
    bool is_too_short = chunks.length < (has_text ? TK_SHORTEST_CHUNK : 2);
    tk_scores scores;
    r->scoring.scores_all = !has_text || is_too_short;
    if (!tk_score(&r->scoring, &scores, r->arena, r->work, report))
        return false;
    result->tokens = chunks.ids;
    result->token_count = chunks.count * chunks.length;
    result->last_logprobs = scores.last_logprobs;
    result->vocabulary = r->networks[MODEL]->model.vocabulary;
    result->verdict = judges ? TK_VERDICT_NONSENSE : TK_VERDICT_NONE;
    if (r->scoring.job.count > 1 && !(has_text && is_too_short))
        take_comparison(&scores, result, report);
    if (!scores.is_finite[MODEL]) {
        tk_refuse_not_finite(r->networks[MODEL], report);
        return true;
    }
    if (is_too_short) {
        tk_note(report, "run.one_token", tk_nowhere(), "%s",
                has_text
                    ? "A text of under 4 tokens has no perplexity. Give a longer one."
                    : "One token has no perplexity, since nothing follows it. Give at least two.");
    } else {
        result->perplexity = scores.perplexities[MODEL].value;
        result->perplexity_error = scores.perplexities[MODEL].error;
    }
    if (has_text)
        doubt_score(r, report);
    tk_chunks last = {chunks.ids + result->token_count - scores.last_count, scores.last_count, 1};
    return (!r->vocabulary || tk_choose_guesses(r->vocabulary, last, scores.last_predictions,
                                                result, r->arena, report)) &&
           (!judges || (tk_ask_question(r->networks[MODEL], r->vocabulary, r->scoring.job.precision,
                                        result, r->arena, r->work, report) &&
                        judge(r, report)));
}

tk_run_result *tk_run(const tk_model *model, const tk_run_options *options, tk_work *work,
                      tk_report *report)
{
    static const tk_run_options defaults = {0};
    owned_result *self = tk_alloc(1, sizeof *self, report);
    if (!self)
        return NULL;
    self->result = (tk_run_result){.perplexity = NAN,
                                   .bits_per_byte = NAN,
                                   .repaired_perplexity = NAN,
                                   .reference_perplexity = NAN,
                                   .divergence = NAN,
                                   .agreement = NAN,
                                   .perplexity_error = NAN,
                                   .divergence_error = NAN};
    run r = {options ? options : &defaults, &self->result, &self->arena, work};
    r.scoring =
        (tk_scoring){.job.precision = r.options->precise ? TK_PRECISION_FLOAT : TK_PRECISION_FAST,
                     .allows_nan = true,
                     .stage = "running"};
    const tk_model *reference = r.options->reference;
    bool ok = prepare(&r, MODEL, model, report);
    if (ok && r.scoring.job.count > 0)
        ok = (!reference || prepare(&r, REFERENCE, reference, report)) && measure(&r, report) &&
             tk_model_check_unchanged(model, report) &&
             (!reference || tk_model_check_unchanged(reference, report));
    for (size_t i = 0; i < TK_PAIR; i++)
        tk_network_free(r.networks[i]);
    tk_vocabulary_free(r.vocabulary);
    if (ok)
        return &self->result;
    tk_run_result_free(&self->result);
    return NULL;
}

void tk_run_result_free(tk_run_result *result)
{
    owned_result *self = (owned_result *)result;
    if (self)
        tk_arena_free(&self->arena);
    free(self);
}
