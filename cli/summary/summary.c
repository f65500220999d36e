#include "cli/summary/summary.h"

#include "cli/output/json.h"
#include "cli/output/print.h"
#include "cli/summary/runtime_support.h"
#include "core/bytes.h"

#include <inttypes.h>
#include <string.h>

void cli_add_line(cli_summary *summary, const char *label, const char *command, const char *format,
                  ...)
{
    va_list arguments;
    va_start(arguments, format);
    const char *text =
        tk_arena_vformat(&summary->app->arena, summary->app->report, format, arguments);
    va_end(arguments);
    if (text && summary->count < CLI_MAX_LINES)
        summary->lines[summary->count++] = (cli_line){label, text, command};
}

static tk_label completeness(const tk_model *model, json_t *json)
{
    uint64_t expected = tk_model_expected_size(model);
    bool known = true, complete = !model->shards_missing;
    for (size_t i = 0; i < model->shard_count; i++)
        known &= tk_file_size_is_final(model->shards[i].file);
    for (size_t i = 0; i < model->header->tensor_count; i++) {
        const tk_tensor *tensor = &model->header->tensors[i];
        complete &=
            tensor->provider || tensor->position + tensor->size <= tk_file_size(tensor->file);
    }
    cli_put_uint(json, "expected_bytes", expected);
    if (!known)
        return tk_label_format("only the header was read; expect %" PRIu64 " bytes", expected);
    cli_put_uint(json, "bytes", tk_model_size(model));
    cli_put_bool(json, "complete", complete);
    if (complete || model->shards_missing)
        return tk_label_format("%s", complete ? "complete" : "incomplete set of shards");
    return tk_label_format("incomplete: expect %" PRIu64 " bytes (%s)", expected,
                           tk_size_label(expected).text);
}

static void summarize_file(cli_summary *s, const tk_model *model)
{
    const tk_shard *first = &model->shards[0];
    cli_put_text(s->json, "file", tk_file_path(first->file));
    cli_put_text(s->json, "format", model->format ? model->format : "GGUF");
    cli_put_uint(s->json, "gguf_version", model->header->version);
    cli_put_uint(s->json, "shards", model->shard_count);
    cli_put_bool(s->json, "big_endian", first->big_endian);
    cli_put_bool(s->json, "gzip", tk_file_is_gzip(first->file));
    uint64_t size =
        tk_file_size_is_final(first->file) ? tk_model_size(model) : tk_model_expected_size(model);
    tk_label shards = tk_label_format(" in %zu shards", model->shard_count);
    tk_label version = tk_label_format("GGUF v%" PRIu32, model->header->version);
    cli_add_line(s, "file", NULL, "%s%s, %s%s%s, %s", tk_size_label(size).text,
                 model->shard_count > 1 ? shards.text : "",
                 model->format ? model->format : version.text,
                 first->big_endian ? ", big-endian" : "",
                 tk_file_is_gzip(first->file) ? ", gzip" : "", completeness(model, s->json).text);
}

static void describe_sound_rotation(cli_summary *s, const tk_rotation *r, bool suspect,
                                    json_t *json)
{
    cli_add_line(s, "rotation", NULL,
                 "prism.hadamard v%" PRIu32 ", block %" PRIu32 ", %s signs, %zu weight%s%s: %s",
                 r->version, r->block, r->sign_count ? "explicit" : "identity", r->weight_count,
                 tk_plural(r->weight_count), r->embedding ? " and the embedding" : "",
                 suspect ? "legal, but suspect" : "valid");
    cli_put_uint(json, "version", r->version);
    cli_put_uint(json, "block_size", r->block);
    cli_put_text(json, "sign_mode", r->sign_count ? "explicit" : "identity");
    cli_put_uint(json, "weights", r->weight_count);
    cli_put_bool(json, "embedding", r->embedding);
    cli_put_bool(json, "gdn_v_grouped", r->grouped_heads);
}

static void summarize_rotation(cli_summary *s, const tk_model *model)
{
    json_t *json = cli_put_object(s->json, "rotation");
    bool declared = tk_rotation_is_declared(model->header);
    cli_put_bool(json, "declared", declared);
    if (!declared || model->shards_missing) {
        cli_add_line(s, "rotation", NULL, "%s", model->shards_missing ? "not checked" : "none");
        return;
    }
    tk_rotation *rotation;
    bool is_suspect;
    if (!tk_rotation_peek(model->header, &rotation, &is_suspect, s->app->report))
        return;
    cli_put_bool(json, "valid", rotation != NULL);
    if (rotation)
        describe_sound_rotation(s, rotation, is_suspect, json);
    else
        cli_add_line(s, "rotation", NULL, "prism.hadamard: invalid");
    tk_rotation_free(rotation);
}

void cli_summarize(cli_summary *summary, const tk_model *model)
{
    summarize_file(summary, model);
    cli_summarize_contents(summary, model);
    summarize_rotation(summary, model);
    cli_summarize_support(summary, model);
}

static void describe(cli_app *app, const tk_model *model,
                     void (*summarize)(cli_summary *, const tk_model *))
{
    cli_summary summary = {app, app->json};
    summarize(&summary, model);
    for (size_t i = 0; i < summary.count && !app->quiet; i++) {
        const cli_line *line = &summary.lines[i];
        if (strcmp(line->label, "file") == 0)
            cli_print(app, "%s   %s", tk_file_path(model->shards[0].file), line->text);
        else
            cli_field(app, line->label, "%s", line->text);
        if (line->command)
            cli_field(app, "", "  %s", line->command);
    }
}

void cli_describe_briefly(cli_app *app, const tk_model *model)
{
    describe(app, model, summarize_file);
    describe(app, model, summarize_rotation);
}

void cli_describe_all(cli_app *app, const tk_model *model)
{
    describe(app, model, cli_summarize);
}

static bool skipped_a_check(const tk_report *report)
{
    static const char *const codes[] = {"model.unchecked", "type.unknown", "against.calibrated"};
    for (size_t i = 0; i < TK_COUNT(codes); i++)
        if (tk_report_find(report, codes[i]))
            return true;
    return false;
}

tk_label cli_verdict(const cli_app *app)
{
    uint64_t errors = tk_report_count(app->report, TK_ERROR);
    uint64_t warnings = tk_report_count(app->report, TK_WARNING);
    bool failed = errors > 0 || (warnings > 0 && cli_has(app, FLAG_STRICT));
    bool is_partial = skipped_a_check(app->report);
    const char *word = is_partial                ? "not fully checked"
                       : app->has_unjudged_score ? "score not judged"
                                                 : "passed";
    if (errors + warnings == 0)
        return tk_label_format("%s",
                               app->has_unjudged_score ? "no fault found; score not judged" : word);
    return tk_label_format("%s: %" PRIu64 " error%s, %" PRIu64 " warning%s",
                           failed ? "FAILED" : word, errors, tk_plural(errors), warnings,
                           tk_plural(warnings));
}

void cli_give_verdict(cli_app *app)
{
    app->findings_are_results = true;
    if (!tk_report_blames_environment(app->report))
        app->verdict = tk_arena_format(&app->arena, app->report, "%s", cli_verdict(app).text);
}
