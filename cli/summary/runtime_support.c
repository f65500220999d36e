/* The summary's lines on runtimes. Each outcome gets a paragraph, in which runtimes that share a
 * reason or a conversion stand together so that it is printed once. */
#include "cli/summary/runtime_support.h"

#include "cli/output/json.h"
#include "cli/output/print.h"
#include "core/report/commands.h"
#include "model/kind.h"
#include "verify/check.h"

#include <string.h>

enum { TEXT_WIDTH = 88 }; /* after the label */

static const struct {
    const char *label, *word;
} outcomes[TK_OUTCOME_COUNT] = {
    [TK_OUTCOME_RUNS] = {"runs on", "runs"},
    [TK_OUTCOME_REFUSED] = {"refused by", "refuses"},
    [TK_OUTCOME_NONSENSE] = {"nonsense in", "nonsense"},
    [TK_OUTCOME_UNKNOWN] = {"not sure of", "unknown"},
};

static void put_support(json_t *entry, const cli_support *item)
{
    cli_put_text(entry, "name", item->runtime->name);
    cli_put_text(entry, "title", item->runtime->title);
    cli_put_text(entry, "outcome", outcomes[item->support.outcome].word);
    cli_put_text(entry, "reason", *item->support.reason.text ? item->description : NULL);
    cli_put_text(entry, "source", item->runtime->source);
    if (!item->command)
        return;
    cli_put_text(entry, "fix", item->command);
    cli_put_text(entry, "type", item->route.name.text);
    cli_put_bool(entry, "exact", item->route.is_exact);
    cli_put_uint(entry, "bytes", item->route.size);
}

static bool find_route(cli_app *app, const tk_model *model, cli_support *item)
{
    if (!tk_find_route(model, item->runtime, &item->route, app->report))
        return false;
    tk_label arguments = tk_label_format("--for %s", item->runtime->name);
    tk_command command = {"gguf-quantize", arguments.text, .writes = true};
    return item->route.size == 0 ||
           (item->command =
                tk_spell_command(&app->arena, &command, model->header->shell_path, app->report));
}

bool cli_find_support(cli_app *app, const tk_model *model, const tk_runtime *runtimes, size_t count,
                      json_t *entries, cli_support *supports)
{
    for (size_t i = 0; i < count; i++) {
        supports[i] = (cli_support){&runtimes[i],
                                    tk_runtime_support(&runtimes[i], model->header, app->report)};
        const char *reason = supports[i].support.reason.text;
        supports[i].description = cli_join(app, runtimes[i].title, *reason ? ", " : "", reason);
        if (supports[i].support.outcome != TK_OUTCOME_RUNS && !find_route(app, model, &supports[i]))
            return false;
        put_support(cli_append_object(entries), &supports[i]);
    }
    return true;
}

tk_label cli_route_label(const cli_support *item)
{
    return tk_label_format("%s as %s, %s", item->route.is_exact ? "Exact" : "Rounded",
                           item->route.name.text, tk_size_label(item->route.size).text);
}

/* Whether one conversion serves both runtimes. */
static bool share_a_route(const cli_support *a, const cli_support *b)
{
    return a->command && b->command && a->route.size == b->route.size &&
           strcmp(a->route.name.text, b->route.name.text) == 0;
}

/* Picks the runtimes with this outcome, putting those that share a route side by side. */
static size_t select_runtimes(const cli_support *supports, tk_outcome outcome,
                              const cli_support **chosen)
{
    size_t count = 0;
    for (const cli_support *item = supports; item < supports + TK_RUNTIME_COUNT; item++) {
        if (item->support.outcome != outcome)
            continue;
        size_t at = count;
        for (size_t i = 0; i < count; i++)
            at = share_a_route(chosen[i], item) ? i + 1 : at;
        for (size_t i = count++; i > at; i--)
            chosen[i] = chosen[i - 1];
        chosen[at] = item;
    }
    return count;
}

static bool share_a_reason(const cli_support *a, const cli_support *b)
{
    return a->support.outcome != TK_OUTCOME_RUNS &&
           strcmp(a->support.reason.text, b->support.reason.text) == 0 &&
           (share_a_route(a, b) || (!a->command && !b->command));
}

/* Lines under one label, broken only between phrases. */
typedef struct paragraph {
    cli_summary *summary;
    const char *label;
    const char *line;
} paragraph;

static void end_line(paragraph *p, const char *command)
{
    cli_add_line(p->summary, p->label, command, "%s", p->line);
    *p = (paragraph){p->summary, "", ""};
}

static void add_phrase(paragraph *p, const char *lead, const char *words, const char *mark)
{
    cli_app *app = p->summary->app;
    const char *phrase = tk_arena_format(&app->arena, app->report, "%s%s%s", lead, words, mark);
    if (!phrase)
        return;
    if (*p->line && strlen(p->line) + 1 + strlen(phrase) > TEXT_WIDTH)
        end_line(p, NULL);
    p->line = cli_join(app, p->line, " ", phrase);
}

/* Adds the lines for the runtimes with this outcome. A reason or a command that several share is
 * printed once, after the last of them. */
static void add_outcome(cli_summary *s, const cli_support *supports, tk_outcome outcome,
                        const char *label)
{
    const cli_support *chosen[TK_RUNTIME_COUNT];
    size_t count = select_runtimes(supports, outcome, chosen);
    if (outcome == TK_OUTCOME_RUNS && count == TK_RUNTIME_COUNT) {
        cli_add_line(s, label, NULL, "llama.cpp old and new, its apps and forks, and Ollama");
        return;
    }
    paragraph p = {s, label, ""};
    const cli_support *leader = NULL; /* the first runtime with the current route */
    for (size_t i = 0; i < count; i++) {
        const cli_support *item = chosen[i];
        leader = leader && share_a_route(leader, item) ? leader : item;
        bool has_next = i + 1 < count;
        const char *reason = item->support.reason.text;
        add_phrase(&p, "", item->runtime->title, *reason ? "," : "");
        if (has_next && share_a_reason(item, chosen[i + 1]))
            continue;
        bool continues = has_next && share_a_route(item, chosen[i + 1]);
        const char *command = continues ? NULL : leader->command;
        bool are_several =
            (i > 0 && share_a_reason(chosen[i - 1], item)) || item->runtime->names_several;
        if (*reason)
            add_phrase(&p, are_several && tk_starts_with(reason, "which ") ? "each of " : "",
                       reason,
                       command     ? "."
                       : continues ? ";"
                                   : "");
        if (command)
            add_phrase(&p, "", cli_route_label(item).text, ":");
        end_line(&p, command);
    }
}

/* Names the programs that read an interleaved layout, since no runtime in the table does. */
static void add_layout_readers(cli_summary *s, const tk_header *header)
{
    for (size_t i = 0; i < header->tensor_count; i++) {
        const tk_layout *layout = header->tensors[i].layout;
        if (layout) {
            cli_add_line(s, "layout", NULL, "%s, for %s", layout->name, layout->readers);
            return;
        }
    }
}

bool cli_has_header_errors(cli_app *app, const tk_model *model)
{
    if (tk_report_count(app->report, TK_ERROR) == 0 && !model->shards_missing)
        return false;
    tk_report *found = tk_report_begin(app->report);
    if (!found)
        return true;
    tk_check_model(model, found);
    bool faulty = model->shards_missing;
    for (size_t i = 0; i < tk_report_size(found); i++) {
        const tk_finding *finding = tk_report_at(found, i);
        faulty |= finding->severity == TK_ERROR && strcmp(finding->code, "file.truncated") != 0 &&
                  strcmp(finding->code, "file.byte_split") != 0;
    }
    if (tk_report_blames_environment(found))
        tk_out_of_memory(app->report);
    tk_report_free(found);
    return faulty;
}

void cli_summarize_support(cli_summary *summary, const tk_model *model)
{
    tk_kind kind = tk_header_kind(model->header);
    json_t *entries = cli_put_array(summary->json, "runtimes");
    if (cli_has_header_errors(summary->app, model)) {
        cli_add_line(summary, "runs on", NULL, "not judged, until the errors are repaired");
        return;
    }
    if (kind != TK_KIND_FRAGMENT && !tk_kind_about(kind)->is_loaded)
        return;
    cli_support supports[TK_RUNTIME_COUNT];
    if (!cli_find_support(summary->app, model, tk_runtimes, TK_RUNTIME_COUNT, entries, supports))
        return;
    add_layout_readers(summary, model->header);
    if (kind == TK_KIND_FRAGMENT ||
        !tk_model_check_data(model, tk_report_quiet(summary->app->report)))
        cli_add_line(summary, "runtimes", NULL, "none loads it as it is. If it were complete:");
    for (tk_outcome outcome = 0; outcome < TK_OUTCOME_COUNT; outcome++)
        add_outcome(summary, supports, outcome,
                    model->format && outcome == TK_OUTCOME_REFUSED ? "convert for"
                                                                   : outcomes[outcome].label);
}
