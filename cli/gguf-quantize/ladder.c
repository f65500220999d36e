/* --ladder: a whole release in one command.
 *
 * Every file is rehearsed first, so a mistake in the last is found before the first is begun. The
 * rehearsal also gives a digest of the file's job, which the file carries as a key. A file with the
 * right digest is finished, and that is all that resuming needs. */
#include "cli/gguf-quantize/release.h"

#include "cli/jobs/writing.h"
#include "cli/output/json.h"
#include "cli/output/print.h"
#include "cli/output/progress.h"
#include "core/bytes.h"
#include "core/system/system.h"
#include "core/text/textfile.h"
#include "gguf/names.h"
#include "gguf/paths.h"
#include "verify/check.h"
#include "verify/kernels/kernels.h"
#include "verify/run/runnable.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>
#include <strings.h>
#include <xxhash.h>

#define UNKNOWN_JOB "0000000000000000"

enum { OWN_CHUNKS = 8 }; /* to score on without --calibrate */

/* A number here is bits, and never a file type. */
static bool read_rung(cli_app *app, const char *word, cli_rung *rung)
{
    cli_conversion *c = &rung->conversion;
    char *end;
    double number = strtod(word, &end);
    if (!isdigit((unsigned char)*word)) {
        bool ok = c->has_type = cli_read_type(app, word, &c->options);
        rung->tag = tk_label_format("%s", tk_quantize_name(&c->options));
        return ok;
    }
    if (!*end && number >= CLI_FEWEST_BITS && number <= CLI_MOST_BITS) {
        rung->tag = tk_label_format("%gbpw", c->goal.bits = number);
        return true;
    }
    if (!cli_parse_size(word, &c->goal.most_bytes))
        return cli_misuse(app,
                          "'%s' in --ladder is no type such as Q4_K_M, no number of bits such as "
                          "3.5, and no size such as 900M.",
                          word);
    end += strspn(end, " ");
    rung->tag = tk_label_format("%g%c%sB", number, toupper((unsigned char)*end),
                                strpbrk(end, "iI") ? "i" : "");
    if (toupper((unsigned char)*end) == 'B')
        rung->tag = tk_label_format("%" PRIu64 "B", c->goal.most_bytes);
    return true;
}

static bool read_rungs(cli_app *app, const cli_conversion *common, cli_release *r)
{
    char *rest = tk_arena_format(&app->arena, app->report, "%s", cli_value(app, FLAG_LADDER));
    for (char *field; (field = tk_next_field(&rest, ','));) {
        const char *word = tk_next_line(&field);
        if (!word || !*word)
            return cli_misuse(
                app, "--ladder has an empty item. Give a list such as Q8_0,Q4_K_M,3.5,900M.");
        if (r->count == CLI_MOST_RUNGS)
            return cli_misuse(app, "--ladder takes at most %d files. Make two releases.",
                              CLI_MOST_RUNGS);
        cli_rung *rung = &r->rungs[r->count++];
        rung->conversion = *common;
        if (!read_rung(app, word, rung))
            return false;
        for (const cli_rung *other = r->rungs; other < rung; other++)
            if (strcmp(other->tag.text, rung->tag.text) == 0)
                return cli_misuse(app, "--ladder names %s twice. Leave one out.", rung->tag.text);
    }
    return r->count > 0;
}

/* IN's own name, without an ending, a shard's number or a type. */
static tk_label stem_of(const char *path)
{
    tk_shard_name shard;
    tk_label name = tk_label_format("%s", tk_path_name(path));
    char *cut = tk_parse_shard_name(name.text, &shard) ? name.text + shard.stem_length
                                                       : strstr(name.text, ".gguf");
    if (cut)
        *cut = '\0';
    for (cut = name.text; (cut = strpbrk(cut, "-._")); cut++) {
        if (tk_type_from_name(cut + 1) != TK_UNKNOWN || tk_mix_named(cut + 1)) {
            *cut = '\0';
            break;
        }
    }
    return name;
}

static tk_label name_release(const char *path, const tk_header *header)
{
    tk_label name = stem_of(path);
    const tk_value *own = tk_header_get(header, "general.name");
    if (!isalnum((unsigned char)*name.text) && own && own->type == TK_VALUE_STRING)
        name = tk_text_label(own);
    name.text[sizeof name.text / 2] = '\0';
    for (char *c = name.text; *c; c++)
        *c = isalnum((unsigned char)*c) || strchr("._", *c) ? *c : '-';
    return isalnum((unsigned char)*name.text) ? name : (tk_label){"model"};
}

static bool mark_rung(cli_app *app, cli_source *source, cli_rung *rung)
{
    uint64_t digest;
    if (!cli_name_weights(app, source) || !tk_plan_digest(app->plan, false, &digest, app->report))
        return false;
    digest = XXH3_64bits_withSeed(source->weights.text, strlen(source->weights.text), digest);
    rung->conversion.mark = tk_label_format("%016" PRIx64, digest);
    return true;
}

static bool is_named_as(const char *path, const char *output)
{
    tk_shard_name shard;
    const char *name = tk_path_name(path), *wanted = tk_path_name(output);
    size_t stem = strlen(wanted) - strlen(".gguf");
    return tk_parse_shard_name(name, &shard)
               ? shard.stem_length == stem && strncmp(name, wanted, stem) == 0
               : strcmp(name, wanted) == 0;
}

/* Sets the rung's path if an earlier run has finished it. */
static bool find_finished(cli_app *app, const tk_buffer *models, cli_rung *rung)
{
    const char *other = NULL;
    for (size_t i = 0; !rung->path && i < models->size / sizeof(char *); i++) {
        const char *path = ((const char **)models->data)[i];
        if (!is_named_as(path, rung->conversion.output))
            continue;
        tk_report *quiet = tk_report_quiet(app->report);
        tk_model *model = tk_model_open(path, NULL, quiet);
        bool is_finished = model && tk_model_check_data(model, quiet) &&
                           tk_value_is_text(tk_header_get(model->header, CLI_KEY_LADDER_JOB),
                                            rung->conversion.mark.text);
        tk_model_close(model);
        *(is_finished ? &rung->path : &other) = path;
    }
    return !tk_report_blames_environment(app->report) &&
           (rung->path || !other || cli_has(app, FLAG_FORCE) ||
            TK_FAIL(app->report, "usage.output_exists", tk_nowhere(),
                    "%s exists already, and is not what this command makes." TK_CURE
                    "Choose another folder, or give --force to replace it.",
                    other));
}

/* Until the folder is made, a file beside it stands in for those within. */
static bool rehearse_all(cli_app *app, cli_source *source, cli_release *r)
{
    tk_buffer models = {0};
    bool exists = tk_path_is_folder(r->folder);
    const char *beside = tk_arena_format(&app->arena, app->report, "%s.ternkit", r->folder);
    if (exists) /* it may have none yet */
        tk_list_models(&app->arena, r->folder, &models, tk_report_quiet(app->report));
    bool ok = beside && !tk_report_blames_environment(app->report);
    for (cli_rung *rung = r->rungs; ok && rung < r->rungs + r->count; rung++) {
        cli_conversion *c = &rung->conversion;
        c->mark = (tk_label){UNKNOWN_JOB};
        ok = (c->output = tk_arena_format(&app->arena, app->report, "%s/%s-%s.gguf", r->folder,
                                          r->name.text, rung->tag.text)) &&
             cli_rehearse(app, source, c, exists ? c->output : beside, true) &&
             mark_rung(app, source, rung) && find_finished(app, &models, rung);
        if (ok) {
            rung->size = app->plan->size;
            cli_put_text(rung->json, "name", rung->tag.text);
            cli_put_bool(rung->json, "resumed", rung->path);
        }
    }
    tk_buffer_free(&models);
    return ok;
}

static bool needs_measuring(const cli_release *r)
{
    for (const cli_rung *rung = r->rungs; rung < r->rungs + r->count; rung++)
        if (!rung->path && cli_needs_measuring(&rung->conversion))
            return true;
    return false;
}

static void print_estimate(cli_app *app, cli_source *source, const cli_release *r)
{
    double seconds = 0;
    for (const cli_rung *rung = r->rungs; rung < r->rungs + r->count; rung++)
        seconds += rung->path ? 0 : rung->conversion.seconds;
    cli_put_real(app->json, "estimated_seconds",
                 cli_announce(app, source, seconds, needs_measuring(r)));
}

static void print_plan(cli_app *app, const cli_release *r)
{
    cli_table table = {{"file", ">about", ""}};
    for (const cli_rung *rung = r->rungs; rung < r->rungs + r->count; rung++) {
        cli_cell(app, &table, "%s", rung->conversion.output);
        cli_cell(app, &table, "%s", tk_size_label(rung->size).text);
        cli_cell(app, &table, "%s", rung->path ? "finished" : "");
        cli_put_text(rung->json, "file", rung->conversion.output);
        cli_put_uint(rung->json, "bytes", rung->size);
    }
    cli_print_table(app, &table);
}

static bool write_rung(cli_app *app, cli_source *source, cli_rung *rung)
{
    cli_file_scope scope;
    if (!cli_begin_file(app, cli_put_object(rung->json, "conversion"), &scope))
        return false;
    bool ok = cli_convert(app, source, &rung->conversion) &&
              (rung->path = tk_arena_format(&app->arena, app->report, "%s", app->plan->paths[0]));
    return cli_end_file(app, &scope, rung->conversion.output) && ok;
}

static bool write_all(cli_app *app, cli_source *source, cli_release *r)
{
    const char *stem = tk_arena_format(&app->arena, app->report, "%s/%s", r->folder, r->name.text);
    if (!stem || !tk_folder_make(r->folder, app->report) ||
        (needs_measuring(r) && !cli_measure(app, source, stem)))
        return false;
    for (cli_rung *rung = r->rungs; rung < r->rungs + r->count; rung++) {
        const char *verb = rung->path ? "kept" : "wrote";
        if (!rung->path && !write_rung(app, source, rung))
            return false;
        cli_field(app, verb, "%s", rung->path);
    }
    cli_forget_measurement(source);
    return true;
}

static bool verify_rung(cli_app *app, cli_rung *rung)
{
    cli_file_scope scope;
    tk_kernel_table kernels;
    if (!(rung->model = cli_open(app, rung->path)) ||
        !cli_begin_file(app, cli_put_object(rung->json, "verification"), &scope))
        return false;
    bool ok = tk_check_model(rung->model, app->report) &&
              tk_check_weights(rung->model, &app->work, app->report) &&
              tk_check_kernels(rung->model, &kernels, &app->work, app->report) &&
              tk_report_count(app->report, TK_ERROR) == 0;
    return cli_end_file(app, &scope, rung->path) && ok;
}

static bool score_all(cli_app *app, cli_source *source, const tk_network *reference, void *context)
{
    cli_release *r = context;
    tk_corpus *corpus = &source->corpus;
    tk_scoring scoring = {{.count = r->count + 1, tk_held_out(corpus), TK_PRECISION_FAST}};
    tk_chunks *chunks = &scoring.job.chunks;
    if (!cli_calibrates(app))
        *chunks = tk_whole_corpus(corpus);
    r->text = tk_label_format("%zu chunk%s of %zu tokens of %s%s", chunks->count,
                              tk_plural(chunks->count), chunks->length,
                              corpus->options.path_count ? "the calibration's text"
                                                         : "text that the source wrote",
                              cli_calibrates(app) ? ", which no file was fitted to" : "");
    tk_network *networks[CLI_MOST_RUNGS] = {0};
    bool ok = tk_corpus_write(corpus, *chunks, reference, NULL, NULL, &app->work, app->report);
    for (size_t i = 0; ok && i < r->count; i++)
        ok = (scoring.job.networks[i] = networks[i] = tk_with_rotation(
                  tk_network_of(r->rungs[i].model, app->report), app->report)) != NULL;
    scoring.job.networks[r->count] = reference;
    ok = ok && tk_score(&scoring, r->scores, &app->arena, &app->work, app->report) &&
         tk_model_check_unchanged(source->model, app->report);
    for (size_t i = 0; i < r->count; i++)
        tk_network_free(networks[i]);
    return ok;
}

static bool prepare(cli_app *app, cli_source *source, const cli_conversion *common, cli_release *r)
{
    const cli_flag *unused = CLI_FLAGS(FLAG_MAX_SIZE, FLAG_BITS, FLAG_SAVE_TYPES, FLAG_SHARD,
                                       FLAG_BASE, FLAG_PROJECTOR, FLAG_TEACHER);
    const char *input = tk_path_trim(&app->arena, app->operands[0], app->report);
    if (!cli_forbid(app, unused, "a ladder") || !read_rungs(app, common, r) || !input ||
        !(r->folder = tk_path_trim(&app->arena, common->output, app->report)))
        return false;
    if (!tk_path_is_folder(r->folder) &&
        (tk_path_exists(r->folder) || tk_ends_with(r->folder, ".gguf")))
        return cli_misuse(app, "--ladder writes several files, so OUT is a folder, and not '%s'.",
                          r->folder);
    if (!cli_open_source(app, source))
        return false;
    r->name = name_release(input, source->model->header);
    json_t *files = cli_put_array(app->json, "ladder");
    for (size_t i = 0; i < r->count; i++)
        r->rungs[i].json = cli_append_object(files);
    source->distilling.is_optional = true;
    source->corpus.options.holds_none = !cli_calibrates(app);
    if (!cli_calibrates(app) && !cli_has(app, FLAG_CHUNKS))
        source->corpus.options.chunks = OWN_CHUNKS;
    return cli_check_card(app, r) && rehearse_all(app, source, r) &&
           cli_with_corpus(app, source, NULL, NULL);
}

bool cli_make_release(cli_app *app, cli_source *source, const cli_conversion *common)
{
    cli_release *r = tk_arena_alloc(&app->arena, 1, sizeof *r, app->report);
    if (!r || !prepare(app, source, common, r))
        return false;
    cli_put_bool(app->json, "dry_run", cli_has(app, FLAG_DRY_RUN));
    print_estimate(app, source, r);
    if (cli_has(app, FLAG_DRY_RUN)) {
        print_plan(app, r);
        return true;
    }
    cli_catch_signals();
    bool is_new = !tk_path_exists(r->folder), ok = write_all(app, source, r);
    if (!ok && is_new && tk_path_is_folder(r->folder)) /* it goes only if it is empty */
        tk_path_remove(r->folder);
    for (size_t i = 0; ok && i < r->count; i++)
        ok = verify_rung(app, &r->rungs[i]);
    return ok && cli_with_corpus(app, source, score_all, r) && cli_write_card(app, r);
}
