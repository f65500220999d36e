/* The options of --calibrate, and its lines of the summary. */
#include "cli/gguf-quantize/options.h"

#include "cli/output/json.h"
#include "cli/output/print.h"
#include "cli/summary/scores.h"

#include <string.h>

const cli_option cli_calibration_options[] = {
    {FLAG_CALIBRATE, "calibrate", "FILE",
     "fit the weights to what the model computes on this text; with 'self', on one that it writes "
     "from --seed"},
    {FLAG_CHUNKS, "chunks", "N", "how much of the text to use (default: 128)"},
    {FLAG_CONTEXT, "context", "N", "the tokens in a chunk (default: 512)"},
    {0},
};

bool cli_calibrates_on_self(const cli_app *app)
{
    return cli_has(app, FLAG_CALIBRATE) && strcmp(cli_value(app, FLAG_CALIBRATE), "self") == 0;
}

bool cli_read_calibration(cli_app *app, tk_method method, tk_calibration_options *options)
{
    uint64_t chunks = 0, length = TK_USUAL_CONTEXT;
    if (cli_has(app, FLAG_CALIBRATE) && (method == TK_METHOD_ABSMAX || method == TK_METHOD_ABSMEAN))
        return cli_misuse(
            app, "--calibrate chooses the scales itself. Give --method best or four-level.");
    if (cli_has(app, FLAG_CALIBRATE) && cli_has(app, FLAG_SHARD))
        return cli_misuse(app, "--calibrate takes the whole model in one run. Leave out --shard.");
    bool ok = (cli_has(app, FLAG_LADDER) || (cli_requires(app, FLAG_CHUNKS, FLAG_CALIBRATE) &&
                                             cli_requires(app, FLAG_CONTEXT, FLAG_CALIBRATE))) &&
              cli_exclusive(app, FLAG_CALIBRATE, FLAG_IMATRIX) &&
              cli_exclusive(app, FLAG_CALIBRATE, FLAG_BASE) &&
              cli_uint(app, FLAG_CHUNKS, 1, TK_MAX_CALIBRATION_CHUNKS, &chunks) &&
              cli_uint(app, FLAG_CONTEXT, TK_SHORTEST_CHUNK, TK_MAX_CONTEXT, &length) &&
              cli_uint(app, FLAG_SEED, 0, UINT64_MAX, &options->seed);
    options->path = cli_calibrates_on_self(app) ? NULL : cli_value(app, FLAG_CALIBRATE);
    options->chunks = chunks;
    options->context = length;
    return ok;
}

static tk_label duration_label(double seconds)
{
    return seconds < 100    ? tk_label_format("%.0f seconds", fmax(seconds, 2))
           : seconds < 6000 ? tk_label_format("%.0f minutes", seconds / 60)
                            : tk_label_format("%.1f hours", seconds / 3600);
}

static void describe_estimate(cli_app *app, const tk_calibration_outcome *o, json_t *json)
{
    cli_field(app, "estimate", "about %s, %s of memory, and %s of disk beside the output",
              duration_label(o->seconds).text, tk_size_label(o->memory).text,
              tk_size_label(o->disk).text);
    cli_put_real(json, "seconds", o->seconds);
    cli_put_uint(json, "memory_bytes", o->memory);
    cli_put_uint(json, "disk_bytes", o->disk);
}

void cli_describe_calibration(cli_app *app, const tk_calibration_outcome *o)
{
    json_t *json = cli_put_object(app->json, "calibration");
    cli_put_uint(json, "matrices", o->matrices);
    if (o->matrices == 0)
        return;
    cli_put_uint(json, "chunks", o->chunks);
    cli_put_uint(json, "context", o->length);
    cli_field(app, "calibrated", "%zu %s, on %zu chunk%s of %zu tokens%s", o->matrices,
              o->matrices == 1 ? "matrix" : "matrices", o->chunks, tk_plural(o->chunks), o->length,
              o->resumed ? tk_label_format("; resumed after layer %zu", o->resumed).text : "");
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
}
