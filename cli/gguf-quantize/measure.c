/* Measuring the source's sensitivity on the calibration's text, once for all outputs. */
#include "cli/gguf-quantize/options.h"

#include "cli/output/print.h"
#include "cli/output/progress.h"
#include "core/bytes.h"
#include "core/system/system.h"
#include "infer/fisher.h"

#include <string.h>

/* These are only in a run's own file, which is therefore the only kind that it replaces. */
#define KEY_JOB "ternkit.sensitivity.job"
#define KEY_IDS "ternkit.sensitivity.ids" /* of the text, which the model may have written */

/* A cost is one sum over a whole matrix, so it needs far less text than a Hessian does. */
enum { MEASURED_ONE_IN = 8, FEWEST_TOKENS = 2048 };

bool cli_with_corpus(cli_app *app, cli_source *source, cli_text_job *job, void *context)
{
    tk_header *planned = tk_plan_header(app->plan, app->report);
    tk_network *network =
        planned
            ? tk_with_rotation(tk_plan_network(app->plan, planned, NULL, app->report), app->report)
            : NULL;
    bool ok = network &&
              (source->corpus.chunks.ids ||
               tk_corpus_open(&source->corpus, network, app->plan->allows_errors, app->report)) &&
              (!job || job(app, source, network, context));
    tk_network_free(network);
    tk_header_free(planned);
    return ok;
}

bool cli_name_weights(cli_app *app, cli_source *source)
{
    return *source->weights.text ||
           tk_plan_name_weights(app->plan, &source->weights, &app->work, app->report);
}

static tk_value ids_of(const tk_corpus *corpus)
{
    size_t size = corpus->chunks.count * corpus->chunks.length * sizeof(uint32_t);
    return (tk_value){TK_VALUE_ARRAY, .item_type = TK_VALUE_U32, .count = size / sizeof(uint32_t),
                      .data = (const char *)corpus->chunks.ids, .size = size};
}

/* Keys such as RoPE's change what the weights compute, so those that are overridden count too. */
static const char *name_job(cli_app *app, const cli_source *source)
{
    const tk_corpus *corpus = &source->corpus;
    const char *name = tk_arena_format(&app->arena, app->report, TK_VERSION " %s %s %zu %zu",
                                       source->weights.text, corpus->source, corpus->chunks.count,
                                       corpus->chunks.length),
               *assignment;
    for (size_t at = 0; name && (assignment = cli_next(app, FLAG_OVERRIDE_KV, &at));)
        name = cli_join(app, name, " ", assignment);
    return name;
}

/* Takes the sensitivity and the text from an earlier run's file, if that did the same job. */
static bool resume(cli_app *app, cli_source *source, const tk_network *network, const char *path,
                   const char *job)
{
    const tk_model *saved =
        cli_keep_model(app, tk_imatrix_open(path, tk_report_quiet(app->report)));
    if (!saved || !tk_header_get(saved->header, KEY_JOB))
        return !tk_report_blames_environment(app->report) &&
               TK_FAIL(app->report, "usage.output_exists", tk_nowhere(),
                       "The measurement is to be kept in %s, but that is some other file. Move it, "
                       "or choose another output.",
                       path);
    const tk_value *ids = tk_header_get(saved->header, KEY_IDS), own = ids_of(&source->corpus);
    if (!tk_value_is_text(tk_header_get(saved->header, KEY_JOB), job) ||
        !tk_value_is_array_of(ids, TK_VALUE_U32) || ids->size != own.size ||
        (tk_corpus_unwritten(&source->corpus, source->corpus.chunks.count) == 0 &&
         !tk_value_equal(ids, &own)))
        return true;
    memcpy((uint32_t *)source->corpus.chunks.ids, ids->data, ids->size);
    source->corpus.written = tk_max(source->corpus.written, source->corpus.chunks.count);
    source->sensitivity = saved->header;
    cli_field(app, "measured", "by an earlier run, in %s", path);
    return tk_check_ids(network, source->corpus.chunks.ids, own.count, app->report);
}

static tk_chunks measured_text(const tk_corpus *corpus)
{
    size_t all = corpus->chunks.count, fewest = tk_divide_up(FEWEST_TOKENS, corpus->chunks.length);
    return tk_chunks_from(corpus->chunks, 0, tk_min(all, tk_max(all / MEASURED_ONE_IN, fewest)));
}

double cli_measuring_seconds(const cli_source *source)
{
    enum { PASSES = 3 }; /* the backward one counts twice */
    tk_chunks text = measured_text(&source->corpus);
    return PASSES * (double)(text.count * text.length) * source->token_seconds;
}

static bool gather(cli_app *app, cli_source *source, const tk_network *network, const char *job)
{
    tk_corpus *corpus = &source->corpus;
    const tk_batch_job text = {{network}, 1, measured_text(corpus), TK_PRECISION_FAST};
    if (cli_has(app, FLAG_DRY_RUN))
        cli_field(app, "measuring", "for about %s, since the choice of types rests on that",
                  cli_duration_label(source->text_seconds + cli_measuring_seconds(source)).text);
    fflush(stdout);
    tk_value ids = ids_of(corpus);
    tk_header *h = source->measured =
        tk_imatrix_new(corpus->source, text.chunks.count, text.chunks.length, app->report);
    source->sensitivity = h;
    return h &&
           tk_corpus_write(corpus, corpus->chunks, network, NULL, NULL, &app->work, app->report) &&
           tk_gather_fisher(&text, h, &app->work, app->report) &&
           tk_header_set_text(h, TK_KEY_SENSITIVITY_MODEL, source->weights.text, app->report) &&
           tk_header_set_text(h, KEY_JOB, job, app->report) &&
           tk_header_set(h, KEY_IDS, &ids, app->report) &&
           tk_model_check_unchanged(source->model, app->report);
}

static bool measure(cli_app *app, cli_source *source, const tk_network *network, void *context)
{
    const char *path = context, *job = name_job(app, source);
    bool is_dry = cli_has(app, FLAG_DRY_RUN), exists = tk_path_exists(path);
    const tk_output_options options = {exists, cli_has(app, FLAG_NO_SYNC)};
    if (!job || !tk_plan_may_replace(app->plan, path, app->report) ||
        (exists && !resume(app, source, network, path, job)))
        return false;
    if (!source->sensitivity &&
        !(gather(app, source, network, job) &&
          (is_dry || tk_imatrix_write(source->measured, path, &options, app->report))))
        return false;
    source->saved = is_dry ? NULL : path;
    return true;
}

bool cli_measure(cli_app *app, cli_source *source, const char *stem)
{
    char *path = tk_arena_format(&app->arena, app->report, "%s.sensitivity", stem);
    cli_catch_signals();
    return path && cli_name_weights(app, source) && cli_with_corpus(app, source, measure, path);
}

void cli_forget_measurement(cli_source *source)
{
    if (source->saved)
        tk_path_remove(source->saved);
    source->saved = NULL;
}
