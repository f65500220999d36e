/* The options of --calibrate and --distill, and their lines of the summary. */
#include "cli/gguf-quantize/options.h"

#include "cli/output/json.h"
#include "cli/output/print.h"
#include "cli/output/progress.h"
#include "cli/summary/scores.h"

#include <string.h>

const cli_option cli_calibration_options[] = {
    {FLAG_CALIBRATE, "calibrate", "FILE",
     "fit the weights to what the model computes on this text; with 'self', on chats, plain text "
     "and code that it writes from --seed; may be repeated, to mix them"},
    {FLAG_CHUNKS, "chunks", "N",
     "how much of the text to use (default: 128; up to 512 with self and a long --distill)"},
    {FLAG_CONTEXT, "context", "N", "the tokens in a chunk (default: 512)"},
    {FLAG_MEMORY, "memory", "SIZE",
     "for the chunks that the model writes at once; more, such as 8G, is faster for a large one "
     "(default: 1.5GiB)"},
    {0},
};

const cli_option cli_distill_options[] = {
    {FLAG_DISTILL, "distill", "TOKENS",
     "then train the scales on this many tokens, such as 512K, to predict what the source does; "
     "the text is that of --calibrate, or 'self'"},
    {FLAG_TEACHER, "teacher", "MODEL",
     "predict what this model does instead; TYPE may then be COPY"},
    {FLAG_LEARNING_RATE, "learning-rate", "X",
     "the share by which a step changes a scale at first, such as 0.002 (default: by the loss and "
     "the number of steps)"},
    {0},
};

bool cli_calibrates(const cli_app *app)
{
    return cli_has(app, FLAG_CALIBRATE) || cli_has(app, FLAG_DISTILL);
}

bool cli_calibrates_on_self(const cli_app *app)
{
    const char *text;
    for (size_t at = 0; (text = cli_next(app, FLAG_CALIBRATE, &at));)
        if (strcmp(text, "self") == 0)
            return true;
    return cli_has(app, FLAG_DISTILL) && !cli_has(app, FLAG_CALIBRATE);
}

static bool read_texts(cli_app *app, tk_corpus_options *options)
{
    uint64_t chunks = 0, length = TK_USUAL_CONTEXT;
    const char *path;
    for (size_t at = 0; (path = cli_next(app, FLAG_CALIBRATE, &at));) {
        if (strcmp(path, "self") == 0)
            continue;
        if (options->path_count == TK_MAX_TEXT_FILES)
            return cli_misuse(app, "--calibrate takes at most %d files. Join some of them.",
                              TK_MAX_TEXT_FILES);
        options->paths[options->path_count++] = path;
    }
    bool ok = cli_uint(app, FLAG_CHUNKS, 1, TK_MAX_CALIBRATION_CHUNKS, &chunks) &&
              cli_uint(app, FLAG_CONTEXT, TK_SHORTEST_CHUNK, TK_MAX_CONTEXT, &length) &&
              cli_uint(app, FLAG_SEED, 0, UINT64_MAX, &options->seed) &&
              cli_size(app, FLAG_MEMORY, &options->memory);
    options->has_own = cli_calibrates_on_self(app);
    options->chunks = chunks;
    options->context = length;
    return ok;
}

static void show_loss(double loss, double held_out)
{
    cli_set_progress_text(tk_label_format("loss %.3g, held back %.3g", loss, held_out));
}

static bool read_distilling(cli_app *app, cli_source *source)
{
    tk_distill_options *o = &source->distilling;
    const char *count = cli_value(app, FLAG_DISTILL);
    if (count && !((cli_parse_uint(count, &o->tokens) ||
                    (!strpbrk(count, "bB") && cli_parse_size(count, &o->tokens))) &&
                   o->tokens > 0 && o->tokens <= TK_MAX_DISTILL_TOKENS))
        return cli_misuse(
            app, "--distill takes a number of tokens up to 1000M, such as 512K, not '%s'.", count);
    o->on_step = show_loss;
    source->corpus.options.training_chunks =
        tk_chunks_to_distill(o->tokens, source->corpus.options.context);
    return cli_requires(app, FLAG_TEACHER, FLAG_DISTILL) &&
           cli_exclusive(app, FLAG_TEACHER, FLAG_MAX_SIZE) &&
           cli_exclusive(app, FLAG_TEACHER, FLAG_BITS) &&
           cli_requires(app, FLAG_LEARNING_RATE, FLAG_DISTILL) &&
           cli_real(app, FLAG_LEARNING_RATE, 1e-9, 1, &o->rate);
}

bool cli_read_calibration(cli_app *app, tk_method method, cli_source *source)
{
    cli_flag flag = cli_has(app, FLAG_CALIBRATE) ? FLAG_CALIBRATE : FLAG_DISTILL;
    const char *name = cli_flag_name(app, flag);
    if (cli_calibrates(app) && (method == TK_METHOD_ABSMAX || method == TK_METHOD_ABSMEAN))
        return cli_misuse(app, "--%s chooses the scales itself. Give --method best or four-level.",
                          name);
    if (cli_calibrates(app) && cli_has(app, FLAG_SHARD))
        return cli_misuse(app, "--%s takes the whole model in one run. Leave out --shard.", name);
    bool writes = cli_calibrates(app) ? cli_calibrates_on_self(app) : cli_has(app, FLAG_LADDER);
    if (!writes && !cli_forbid(app, CLI_FLAGS(FLAG_MEMORY), "a run without --calibrate self"))
        return false;
    return (cli_has(app, FLAG_LADDER) || cli_calibrates(app) ||
            (cli_requires(app, FLAG_CHUNKS, FLAG_CALIBRATE) &&
             cli_requires(app, FLAG_CONTEXT, FLAG_CALIBRATE))) &&
           cli_exclusive(app, flag, FLAG_BASE) && read_texts(app, &source->corpus.options) &&
           read_distilling(app, source);
}

tk_label cli_duration_label(double seconds)
{
    return seconds < 100    ? tk_label_format("%.0f seconds", fmax(seconds, 2))
           : seconds < 6000 ? tk_label_format("%.0f minutes", seconds / 60)
                            : tk_label_format("%.1f hours", seconds / 3600);
}

static void describe_estimate(cli_app *app, const tk_calibration_outcome *o, json_t *json)
{
    cli_field(app, "estimate", "about %s, %s of memory, and %s of disk beside the output",
              cli_duration_label(o->seconds).text, tk_size_label(o->memory).text,
              tk_size_label(o->disk).text);
    cli_put_real(json, "seconds", o->seconds);
    cli_put_uint(json, "memory_bytes", o->memory);
    cli_put_uint(json, "disk_bytes", o->disk);
}

static void describe_training(cli_app *app, const tk_distiller *d, json_t *json)
{
    const tk_training *t = &d->training;
    size_t steps = tk_distill_steps(d), each = tk_distill_step_tokens(d), chunks = d->text.count;
    cli_field(app, "distilled", "%s scales, in %zu step%s of %zu tokens, from %zu chunk%s%s",
              cli_count_label(d->factor_count).text, steps, tk_plural(steps), each, chunks,
              tk_plural(chunks),
              d->resumed_steps ? tk_label_format("; resumed after step %zu", d->resumed_steps).text
                               : "");
    cli_put_uint(json, "scales", d->factor_count);
    cli_put_uint(json, "steps", steps);
    cli_put_uint(json, "tokens", steps * each);
    cli_put_uint(json, "chunks", chunks);
    if (cli_has(app, FLAG_DRY_RUN))
        return;
    cli_put_uint(json, "resumed_steps", d->resumed_steps);
    cli_put_uint(json, "kept_step", t->best.steps);
    cli_put_uint(json, "undone", t->undone);
    cli_put_real(json, "learning_rate", t->rate);
    cli_put_real(json, "loss", t->loss);
    cli_put_scores(cli_put_object(json, "start"), &d->start, true);
    json_t *checks = cli_put_array(json, "checks");
    for (const tk_check *c = t->checks; c < t->checks + t->check_count; c++) {
        json_t *entry = cli_append_object(checks);
        cli_put_uint(entry, "step", c->steps);
        cli_put_real(entry, "kl_divergence", c->divergence);
    }
}

/* The means over the held-out chunks of one part. */
static tk_chunk_score score_of_part(const tk_corpus *corpus, size_t part, const tk_scores *scores)
{
    tk_chunk_score mean = {0};
    for (size_t i = 0; i < corpus->held_out; i++) {
        double share = corpus->part_of[corpus->training + i] == part
                           ? 1 / (double)corpus->parts[part].held
                           : 0;
        mean.divergence += share * scores->chunks[i].divergence;
        for (size_t model = 0; model < TK_PAIR; model++)
            mean.nll[model] += share * scores->chunks[i].nll[model];
    }
    return mean;
}

static void describe_kinds(cli_app *app, const tk_calibration_outcome *o, json_t *list)
{
    for (size_t i = 0; i < o->corpus->part_count; i++) {
        const tk_corpus_part *part = &o->corpus->parts[i];
        tk_chunk_score now = score_of_part(o->corpus, i, &o->held);
        double ratio = exp(now.nll[0] - now.nll[1]);
        double start =
            o->distiller ? score_of_part(o->corpus, i, &o->distiller->start).divergence : 0;
        json_t *entry = cli_append_object(list);
        cli_put_text(entry, "name", part->name);
        cli_put_bool(entry, "own", !part->path);
        cli_put_uint(entry, "chunks", part->used);
        cli_put_uint(entry, "held_out_chunks", part->held);
        cli_put_real(entry, "kl_divergence", now.divergence);
        cli_put_real(entry, "perplexity_ratio", ratio);
        if (o->distiller)
            cli_put_real(entry, "start_kl_divergence", start);
        cli_field(app, i == 0 ? "by text" : "", "%s%s: KL %.3g%s, and %.3g times the perplexity",
                  part->path ? "" : "its own ", part->name, now.divergence,
                  o->distiller ? tk_label_format(" (%.3g before distilling)", start).text : "",
                  ratio);
    }
}

void cli_describe_calibration(cli_app *app, const tk_calibration_outcome *o)
{
    json_t *json = cli_put_object(app->json, "calibration");
    cli_put_uint(json, "matrices", o->matrices);
    if (!o->corpus)
        return;
    tk_chunks text = o->corpus->chunks;
    cli_put_uint(json, "chunks", text.count);
    cli_put_uint(json, "context", text.length);
    if (o->matrices > 0)
        cli_field(app, "calibrated", "%zu %s, on %zu chunk%s of %zu tokens%s", o->matrices,
                  o->matrices == 1 ? "matrix" : "matrices", text.count, tk_plural(text.count),
                  text.length,
                  o->resumed ? tk_label_format("; resumed after layer %zu", o->resumed).text : "");
    if (o->distiller)
        describe_training(app, o->distiller, cli_put_object(json, "distillation"));
    if (cli_has(app, FLAG_DRY_RUN)) {
        describe_estimate(app, o, cli_put_object(json, "estimate"));
        return;
    }
    cli_put_uint(json, "resumed_layers", o->resumed);
    cli_put_uint(json, "plain_experts", o->plain_experts);
    cli_put_scores(cli_put_object(json, "held_out"), &o->held, true);
    cli_field(app, "held back", "%zu chunk%s, which give:", o->held.chunk_count,
              tk_plural(o->held.chunk_count));
    if (!app->quiet)
        cli_print_scores(app, &o->held, true);
    describe_kinds(app, o, cli_put_array(json, "texts"));
}
