/* A run from start to end: getting the models ready, the figures, the verdict. */
#include "ternkit/verify/run/run.h"

#include "core/bytes.h"
#include "core/report/commands.h"
#include "gguf/model.h"
#include "gguf/names.h"
#include "infer/perplexity.h"
#include "verify/run/applied.h"
#include "verify/run/prompt.h"
#include "verify/run/repair.h"
#include "verify/run/rounded.h"
#include "verify/run/subject.h"

#include <math.h>
#include <stdlib.h>

/* A repair must take the perplexity down to this share, which a wrong rotation does not by luck. */
#define REPAIRED_SHARE 0.8

enum { FEWEST_DOUBTED_TOKENS = 16 };

enum { MODEL, REFERENCE, SUBJECTS };

typedef struct store {
    tk_run_result result; /* first, so that a pointer to it is a pointer to the store */
    tk_arena arena;
} store;

typedef struct run {
    const tk_run_options *options;
    tk_run_result *result;
    tk_arena *arena;
    tk_work *work;

    tk_network *networks[SUBJECTS];
    tk_rotation *rotations[SUBJECTS];
    tk_vocabulary *vocabulary;
    bool is_suspect, is_rounded;
    tk_chunks chunks;
    tk_prompt prompt; /* the last of them */
} run;

const char *tk_verdict_name(tk_verdict verdict)
{
    static const char *const names[] = {"not checked", "none", "sense", "doubtful", "nonsense"};
    return names[verdict];
}

/* These two get ready, and have a report of their own, `found`. */
static bool prepare_model(run *r, const tk_model *model, tk_report *found)
{
    if (!(r->networks[MODEL] = tk_network_of(model, found)))
        return false;
    /* With token ids the vocabulary only serves to show guesses, and may be missing. */
    r->vocabulary = tk_vocabulary_read(model->header, found);
    if (!r->vocabulary && (!r->options->tokens || tk_report_blames_environment(found)))
        return false;
    tk_report_clear(found);
    return tk_choose_tokens(r->networks[MODEL], r->vocabulary, r->options, &r->chunks, r->arena,
                            found);
}

static bool prepare_reference(run *r, const tk_model *reference, tk_report *found)
{
    return (r->networks[REFERENCE] = tk_network_of(reference, found)) &&
           tk_require_same_vocabulary(r->networks[MODEL], r->networks[REFERENCE], found);
}

/* The run's own findings of a faulty file stand as they are. */
static void report_obstacle(const tk_report *found, size_t which, tk_report *report)
{
    const tk_finding *obstacle = tk_report_at(found, 0);
    for (size_t i = 1; obstacle->severity != TK_ERROR; i++)
        obstacle = tk_report_at(found, i);
    if (which == REFERENCE)
        tk_quote(report, TK_ERROR, "run.not_compared", "The reference was not run. ", obstacle);
    else if (tk_report_find(found, "run.key") || tk_report_find(found, "run.tensor"))
        tk_report_merge(report, found);
    else
        tk_quote(report, TK_ERROR, "run.not_checked",
                 "Whether the model talks sense was not checked. ", obstacle);
}

/* Leaves the subject with a rotation if it can be run. Fails only if the file is not to blame. */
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
    return (r->rotations[which] = tk_rotation_as_applied(model->header, is_suspect, report)) !=
           NULL;
}

static double perplexity_of(const run *r, double surprisal)
{
    return r->prompt.count > 1 ? exp(surprisal / (double)(r->prompt.count - 1)) : NAN;
}

static double bits_per_byte_of(const run *r, double surprisal)
{
    return surprisal / M_LN2 /
           (double)tk_max(tk_scored_bytes(r->vocabulary, r->prompt.ids + 1, r->prompt.count - 1),
                          1);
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

static bool judge(run *r, double surprisal, tk_report *report)
{
    tk_run_result *result = r->result;
    result->bits_per_byte = bits_per_byte_of(r, surprisal);
    result->verdict = tk_verdict_of(result->bits_per_byte);
    bool talks_sense = result->verdict == TK_VERDICT_SENSE;
    tk_repair repair = {0};
    if ((!talks_sense || r->is_suspect) &&
        !tk_find_repair(r->networks[MODEL], &r->prompt, &repair, r->arena, r->work, report))
        return false;
    if (!talks_sense && !tk_looks_rounded(r->networks[MODEL]->model.header, &r->is_rounded, report))
        return false;
    double repaired = perplexity_of(r, repair.surprisal);
    if (repair.count && repaired < REPAIRED_SHARE * result->perplexity &&
        tk_verdict_of(bits_per_byte_of(r, repair.surprisal)) != TK_VERDICT_NONSENSE)
        result->repaired_perplexity = repaired;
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
    double bytes = (double)tk_max(tk_scored_bytes(r->vocabulary, r->chunks.ids, count), 1);
    if (count >= FEWEST_DOUBTED_TOKENS &&
        tk_verdict_of(log2(r->result->perplexity) * (double)count / bytes) == TK_VERDICT_NONSENSE)
        tk_warning(report, "run.doubtful", tk_nowhere(),
                   "The model may be damaged: its perplexity on this text is %s, which on "
                   "plain English would be nonsense." TK_CURE
                   "For a verdict, run it without --text.",
                   tk_perplexity_label(r->result->perplexity).text);
}

/* A text's figures are llama-perplexity's, and replace those of its last chunk. */
static bool measure_text(run *r, const tk_subject *subjects, size_t count, tk_report *report)
{
    tk_run_result *result = r->result;
    tk_measurement m = {.perplexities = {{NAN}, {NAN}}, .divergence = {NAN}, .agreement = NAN};
    if (r->chunks.length < TK_SHORTEST_CHUNK)
        tk_note(report, "run.one_token", tk_nowhere(),
                "A text of under %d tokens has no perplexity. Give a longer one.",
                TK_SHORTEST_CHUNK);
    else if (!tk_measure(&(tk_measuring){{subjects, count, r->chunks, r->prompt.precision}}, &m,
                         r->arena, r->work, report))
        return !tk_report_blames_environment(report);
    result->perplexity = m.perplexities[MODEL].value;
    if (count > 1) {
        result->reference_perplexity = m.perplexities[REFERENCE].value;
        result->divergence = m.divergence.value;
        result->agreement = m.agreement;
    }
    doubt_score(r, report);
    return true;
}

static void compare(run *r, const tk_scores *scores, tk_report *report)
{
    if (!scores[REFERENCE].is_finite)
        tk_error(report, "run.not_compared", tk_nowhere(),
                 "The reference computes NaN or infinity." TK_CURE "Check it with gguf-verify.");
    if (!scores[REFERENCE].is_finite || !scores[MODEL].is_finite)
        return;
    r->result->reference_perplexity = perplexity_of(r, scores[REFERENCE].surprisal);
    r->result->divergence = scores[MODEL].divergence / (double)r->prompt.count;
    r->result->agreement = (double)scores[MODEL].agreements / (double)r->prompt.count;
}

static bool measure(run *r, tk_report *report)
{
    tk_run_result *result = r->result;
    const tk_subject subjects[] = {{r->networks[MODEL], r->rotations[MODEL]},
                                   {r->networks[REFERENCE], r->rotations[REFERENCE]}};
    bool compares = r->rotations[REFERENCE], judges = !r->options->text && !r->options->tokens;
    tk_scores scores[SUBJECTS];
    result->tokens = r->chunks.ids;
    result->token_count = r->chunks.count * r->chunks.length;
    r->prompt =
        (tk_prompt){result->tokens + result->token_count - r->chunks.length, r->chunks.length,
                    r->options->precise ? TK_PRECISION_FLOAT : TK_PRECISION_FAST};
    if (!tk_score(subjects, 1U + compares, &r->prompt, scores, r->arena, "running", r->work,
                  report))
        return false;
    result->last_logprobs = scores[MODEL].last_logprobs;
    result->vocabulary = r->networks[MODEL]->model.vocabulary;
    result->verdict = judges ? TK_VERDICT_NONSENSE : TK_VERDICT_NONE;
    if (compares)
        compare(r, scores, report);
    if (!scores[MODEL].is_finite) {
        tk_error(report, "run.not_finite", tk_nowhere(),
                 "The model computes NaN or infinity, so some weight or key is ruined. Get another "
                 "copy of the file.");
        return true;
    }
    result->perplexity = perplexity_of(r, scores[MODEL].surprisal);
    bool has_text = r->options->text && !r->options->tokens;
    if (r->prompt.count == 1 && !has_text)
        tk_note(report, "run.one_token", tk_nowhere(),
                "One token has no perplexity, since nothing follows it. Give at least two.");
    return (!has_text ||
            measure_text(r, subjects, 1U + (compares && scores[REFERENCE].is_finite), report)) &&
           (!r->vocabulary || tk_choose_guesses(r->vocabulary, &r->prompt, scores[MODEL].forecasts,
                                                result, r->arena, report)) &&
           (!judges || judge(r, scores[MODEL].surprisal, report));
}

tk_run_result *tk_run(const tk_model *model, const tk_run_options *options, tk_work *work,
                      tk_report *report)
{
    static const tk_run_options defaults = {0};
    store *self = tk_alloc(1, sizeof *self, report);
    if (!self)
        return NULL;
    self->result = (tk_run_result){.perplexity = NAN,
                                   .bits_per_byte = NAN,
                                   .repaired_perplexity = NAN,
                                   .reference_perplexity = NAN,
                                   .divergence = NAN,
                                   .agreement = NAN};
    run r = {options ? options : &defaults, &self->result, &self->arena, work};
    const tk_model *reference = r.options->reference;
    bool ok = prepare(&r, MODEL, model, report);
    if (ok && r.rotations[MODEL])
        ok = (!reference || prepare(&r, REFERENCE, reference, report)) && measure(&r, report) &&
             tk_model_check_unchanged(model, report) &&
             (!reference || tk_model_check_unchanged(reference, report));
    for (size_t i = 0; i < SUBJECTS; i++) {
        free(r.networks[i]);
        tk_rotation_free(r.rotations[i]);
    }
    tk_vocabulary_free(r.vocabulary);
    if (ok)
        return &self->result;
    tk_run_result_free(&self->result);
    return NULL;
}

void tk_run_result_free(tk_run_result *result)
{
    store *self = (store *)result;
    if (self)
        tk_arena_free(&self->arena);
    free(self);
}
