/* A release's README.md, the plot that it shows, and its SHA256SUMS.
 *
 * The card's last line has a checksum of the rest. So a later run can tell a card that it may
 * replace from one that a person has edited, and from one that was never ternkit's. */
#include "cli/gguf-quantize/release.h"

#include "cli/output/json.h"
#include "cli/output/print.h"
#include "cli/summary/scores.h"
#include "core/bytes.h"
#include "core/system/system.h"
#include "core/text/textfile.h"
#include "formats/card.h"
#include "verify/digest/digest.h"

#include <zlib.h>

#define SIGNATURE "<!-- Written by ternkit: "
#define PLOT_FILE "kl-divergence.svg"
#define SUMS_FILE "SHA256SUMS"

enum { SUMS, PLOT, CARD, FILES };
static const char *const names[FILES] = {SUMS_FILE, PLOT_FILE, TK_CARD_FILE};

typedef enum authorship { NOT_OURS, EDITED, OURS } authorship;

typedef struct figures {
    uint64_t bytes;
    double bits;
    const char *runtimes;
} figures;

static tk_label signature(const char *text, size_t size)
{
    return tk_label_format(SIGNATURE "%08x -->\n", (unsigned)crc32_z(0, (const Bytef *)text, size));
}

static const char *path_of(cli_app *app, const cli_release *r, size_t file)
{
    return tk_arena_format(&app->arena, app->report, "%s/%s", r->folder, names[file]);
}

static authorship find_author(cli_app *app, const cli_release *r)
{
    const char *path = path_of(app, r, CARD);
    const char *text = path && tk_path_exists(path)
                           ? tk_read_text(&app->arena, path, NULL, tk_report_quiet(app->report))
                           : NULL;
    const char *last = text ? strstr(text, SIGNATURE) : NULL;
    return !last                                                       ? NOT_OURS
           : strcmp(last, signature(text, (size_t)(last - text)).text) ? EDITED
                                                                       : OURS;
}

static bool find_options(cli_app *app, authorship author, tk_output_options *options)
{
    bool ok = cli_protect_inputs(app, FLAG_NONE, options);
    options->replace |= author != NOT_OURS;
    options->no_sync = cli_has(app, FLAG_NO_SYNC);
    return ok && !tk_report_blames_environment(app->report);
}

bool cli_check_card(cli_app *app, const cli_release *release)
{
    tk_output_options options;
    bool ok = find_options(app, find_author(app, release), &options);
    for (size_t file = 0; ok && file < FILES && tk_path_is_folder(release->folder); file++) {
        const char *path = path_of(app, release, file);
        ok = path && tk_output_check(path, 0, &options, app->report);
    }
    return ok;
}

static figures figures_of(cli_app *app, const tk_model *model)
{
    const tk_header *header = model->header;
    figures f = {tk_model_size(model), 0, ""};
    double weights = 0;
    for (const tk_tensor *t = header->tensors; t < header->tensors + header->tensor_count; t++) {
        f.bits += 8 * (double)t->size;
        weights += (double)t->count;
    }
    f.bits /= weights;
    for (const tk_runtime *runtime = tk_runtimes; runtime < tk_runtimes + TK_RUNTIME_COUNT;
         runtime++)
        if (tk_runtime_support(runtime, header, app->report).outcome == TK_OUTCOME_RUNS)
            f.runtimes = cli_join(app, f.runtimes, ", ", runtime->name);
    return f;
}

static bool put_sums(cli_app *app, const cli_rung *rung, tk_buffer *text)
{
    json_t *list = cli_put_array(rung->json, "files");
    for (size_t i = 0; i < rung->model->shard_count; i++) {
        const tk_file *file = rung->model->shards[i].file;
        tk_digest digest;
        if (!tk_digest_file(file, &digest, &app->work, app->report) ||
            !tk_buffer_format(text, app->report, "%s  %s\n", digest.text,
                              tk_path_name(tk_file_path(file))))
            return false;
        json_t *entry = cli_append_object(list);
        cli_put_text(entry, "file", tk_file_path(file));
        cli_put_text(entry, "sha256", digest.text);
    }
    return true;
}

enum { WIDTH = 640, HEIGHT = 360, LEFT = 70, RIGHT = 80, TOP = 20, BOTTOM = 50 };

/* Exact files have no divergence, and are drawn at the foot of the scale. */
static double decade_of(const tk_scores *scores)
{
    return log10(fmax(scores->divergence.value, 1e-6));
}

static bool draw_plot(const cli_release *r, const figures *f, tk_buffer *svg, tk_report *report)
{
    double low = INFINITY, high = -INFINITY, most = 0;
    for (size_t i = 0; i < r->count; i++) {
        low = fmin(low, floor(decade_of(&r->scores[i])));
        high = fmax(high, floor(decade_of(&r->scores[i])) + 1);
        most = fmax(most, (double)f[i].bytes);
    }
    double across = (WIDTH - LEFT - RIGHT) / most, up = (HEIGHT - TOP - BOTTOM) / (high - low);
    bool ok = tk_buffer_format(svg, report,
                               "<svg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 %d %d' "
                               "width='%d' font-family='sans-serif' font-size='12'>\n"
                               "<rect width='100%%' height='100%%' fill='white'/>\n"
                               "<text x='%d' y='%d' text-anchor='middle'>size</text>\n"
                               "<text transform='translate(14 %d) rotate(-90)' "
                               "text-anchor='middle'>KL divergence, in nats</text>\n",
                               WIDTH, HEIGHT, WIDTH, WIDTH / 2, HEIGHT - 8, (HEIGHT - BOTTOM) / 2);
    for (int decade = (int)low; ok && decade <= high; decade++)
        ok = tk_buffer_format(svg, report,
                              "<path d='M%d %.1fH%d' stroke='#ccc'/><text x='%d' y='%.1f' "
                              "text-anchor='end'>%g</text>\n",
                              LEFT, TOP + (high - decade) * up, WIDTH - RIGHT, LEFT - 6,
                              TOP + (high - decade) * up + 4, pow(10, decade));
    for (int quarter = 0; ok && quarter <= 4; quarter++)
        ok = tk_buffer_format(svg, report, "<text x='%.1f' y='%d' text-anchor='middle'>%s</text>\n",
                              LEFT + most * quarter / 4 * across, HEIGHT - BOTTOM + 18,
                              tk_size_label((uint64_t)(most * quarter / 4)).text);
    for (size_t i = 0; ok && i < r->count; i++) {
        double x = LEFT + (double)f[i].bytes * across,
               y = TOP + (high - decade_of(&r->scores[i])) * up;
        ok = tk_buffer_format(
            svg, report,
            "<circle cx='%.1f' cy='%.1f' r='4' fill='#26a'/><text x='%.1f' y='%.1f'>%s</text>\n", x,
            y, x + 7, y - 5, r->rungs[i].tag.text);
    }
    return ok && tk_buffer_format(svg, report, "</svg>\n");
}

static bool put_row(cli_app *app, const cli_rung *rung, const tk_scores *s, figures f,
                    cli_table *table, tk_buffer *card)
{
    const char *name = tk_path_name(rung->path);
    const tk_label cells[] = {
        tk_size_label(f.bytes), tk_label_format("%.2f", f.bits),
        tk_label_format("%.3g ± %.2g", s->divergence.value, s->divergence.error),
        tk_label_format("%.1f%% ± %.1f", 100 * s->agreement.value, 100 * s->agreement.error)};
    bool ok = tk_buffer_format(card, app->report, "| [%s](%s) |", name, name);
    cli_cell(app, table, "%s", name);
    for (size_t i = 0; ok && i < TK_COUNT(cells); i++) {
        cli_cell(app, table, "%s", cells[i].text);
        ok = tk_buffer_format(card, app->report, " %s |", cells[i].text);
    }
    cli_put_text(rung->json, "file", rung->path);
    cli_put_uint(rung->json, "bytes", f.bytes);
    cli_put_real(rung->json, "bits", f.bits);
    cli_put_scores(rung->json, s, true);
    return ok && tk_buffer_format(card, app->report, " %s |\n",
                                  *f.runtimes ? f.runtimes : "none that is known");
}

static bool put_card(cli_app *app, const cli_release *r, const figures *f, const char *sums,
                     tk_buffer *card)
{
    cli_table table = {{"file", ">size", ">bits", ">KL divergence", ">top-1"}};
    bool ok = tk_describe_card(r->rungs[0].model->header, card, app->report) &&
              tk_buffer_format(card, app->report,
                               "%s# %s, in GGUF\n\n| file | size | bits a weight | KL divergence | "
                               "top-1 agreement | runs on |\n"
                               "| --- | ---: | ---: | ---: | ---: | --- |\n",
                               card->size ? "\n" : "", r->name.text);
    for (size_t i = 0; ok && i < r->count; i++)
        ok = put_row(app, &r->rungs[i], &r->scores[i], f[i], &table, card);
    cli_print_table(app, &table);
    return ok &&
           tk_buffer_format(card, app->report,
                            "\n![KL divergence against size](" PLOT_FILE ")\n\n"
                            "The KL divergence, in nats, is how far a file's predictions are from "
                            "the source's: lower is better. "
                            "Top-1 agreement is how often the two have the same best guess. Each "
                            "has its standard error. "
                            "They were measured on %s.\n\n## Checksums\n\nThese SHA-256 sums are "
                            "also in [" SUMS_FILE "](" SUMS_FILE ").\n\n```\n%s```\n\n",
                            r->text.text, sums) &&
           tk_buffer_format(card, app->report, "%s", signature(card->data, card->size).text);
}

/* They appear together, or not at all. */
static bool save_all(cli_app *app, const cli_release *r, const tk_buffer *texts)
{
    authorship author = find_author(app, r);
    tk_output_options options;
    tk_output *outputs[FILES] = {0};
    size_t count = author == EDITED && !cli_has(app, FLAG_FORCE) ? CARD : FILES;
    bool ok = find_options(app, author, &options);
    for (size_t i = 0; ok && i < count; i++) {
        const char *path = path_of(app, r, i);
        ok = path && (outputs[i] = tk_output_create(path, texts[i].size, &options, app->report)) &&
             tk_output_write(outputs[i], 0, texts[i].data, texts[i].size, app->report) &&
             tk_output_finish(outputs[i], texts[i].size, app->report);
    }
    ok = ok && tk_output_commit(outputs, count, app->report);
    for (size_t i = 0; i < count; i++)
        tk_output_close(outputs[i]);
    if (ok && count == CARD)
        tk_warning(app->report, "release.card_kept", tk_nowhere(),
                   "%s/" TK_CARD_FILE
                   " has been edited, so it is kept as it is, and may not suit these files." TK_CURE
                   "To get a new one, give --force.",
                   r->folder);
    return ok;
}

bool cli_write_card(cli_app *app, const cli_release *release)
{
    tk_buffer texts[FILES] = {0};
    figures f[CLI_MOST_RUNGS] = {0};
    bool ok = true;
    for (size_t i = 0; ok && i < release->count; i++) {
        f[i] = figures_of(app, release->rungs[i].model);
        ok = put_sums(app, &release->rungs[i], &texts[SUMS]);
    }
    ok = ok && draw_plot(release, f, &texts[PLOT], app->report) &&
         put_card(app, release, f, texts[SUMS].data, &texts[CARD]) && save_all(app, release, texts);
    for (size_t i = 0; i < FILES; i++)
        tk_buffer_free(&texts[i]);
    if (ok) {
        cli_field(app, "scored on", "%s", release->text.text);
        cli_field(app, "card", "%s/" TK_CARD_FILE ", with " PLOT_FILE " and " SUMS_FILE,
                  release->folder);
        cli_put_text(app->json, "card", path_of(app, release, CARD));
    }
    return ok;
}
