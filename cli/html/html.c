/* The frame and the style of a page, and the sections of a model's page: summary, findings and
 * sizes. */
#include "cli/html/html.h"

#include "cli/output/json.h"
#include "cli/output/print.h"
#include "cli/summary/summary.h"
#include "core/bytes.h"
#include "core/system/system.h"
#include "gguf/names.h"

#include <inttypes.h>
#include <stdlib.h>

enum { MOST_KINDS_LISTED = 12 };

const cli_option cli_html_options[] = {
    {FLAG_HTML, "html", "OUT",
     "write one self-contained page: the verdict, the bytes, and heat maps"},
    {FLAG_FORCE, "force", NULL, "replace that page if it exists; an input is never replaced", 'f'},
    {0},
};

static const char style[] =
    ":root{color-scheme:light dark;--ink:#1c2130;--soft:#667085;--paper:#f4f5f8;--card:#fff;"
    "--rule:#e4e7ee;--bar:#2c6096;--passed:#15803d;--note:#2c6096;--warning:#b45309;"
    "--error:#c62828}\n"
    "@media(prefers-color-scheme:dark){:root{--ink:#e4e7ee;--soft:#98a2b3;--paper:#12151c;"
    "--card:#1b202b;--rule:#2b3240;--bar:#5b9bd8;--passed:#4ade80;--note:#7cb4ea;"
    "--warning:#fbbf24;--error:#f87171}}\n"
    "body{max-width:64em;margin:0 auto;padding:1.2em;background:var(--paper);color:var(--ink);"
    "font:14px/1.45 system-ui,sans-serif}\n"
    "h1,h2{display:flex;flex-wrap:wrap;gap:.2em .7em;align-items:baseline;margin:0 0 .6em}\n"
    "h1{font-size:1.5em}h2{font-size:1.1em}h1,dd,p{overflow-wrap:anywhere}\n"
    "small,dt,th,footer{color:var(--soft);font-weight:400}\n"
    "section{background:var(--card);border:1px solid var(--rule);border-radius:8px;"
    "margin-bottom:.8em;padding:.9em 1.1em;overflow-x:auto}\n"
    "code{font:.92em ui-monospace,monospace}\n"
    ".command{display:block;margin:.2em 0;padding:.2em .6em;border-radius:4px;"
    "background:var(--paper);user-select:all}\n"
    ".passed{color:var(--passed)}.note{color:var(--note)}.warning{color:var(--warning)}"
    ".error{color:var(--error)}\n"
    "#verdict{margin-left:auto;padding:.1em .8em;border:2px solid;border-radius:1em;"
    "font-size:.7em}\n"
    "dl,.map{display:grid;grid-template-columns:7em minmax(0,1fr);gap:1px 1em;margin:0}\n"
    "dd{margin:0}p{margin:.5em 0 0}\n"
    "table{width:100%;border-collapse:collapse;font-variant-numeric:tabular-nums}\n"
    "th,td{padding:0 1em 0 0;text-align:right;white-space:nowrap}\n"
    "tr>:nth-child(-n+2){text-align:left}td:last-child{width:35%;padding:0}\n"
    "td i{display:block;height:.8em;min-width:1px;border-radius:2px;background:var(--bar)}\n"
    ".map>b,.map>small{font-weight:400;font-size:12px;line-height:14px;text-align:right;"
    "overflow-wrap:anywhere}.map{grid-template-columns:8.5em minmax(0,1fr)}\n"
    ".cells{display:grid;grid-template-columns:repeat(var(--columns),minmax(0,1fr));gap:1px}\n"
    ".cells>*{grid-row:1;font-size:11px}.cells i:hover{outline:2px solid var(--ink);z-index:1}\n"
    ".legend{margin-left:auto;font-size:12px;font-weight:400}\n"
    ".legend i{display:inline-block;width:10em;height:.8em;margin:0 .5em;border-radius:2px}\n";

static void write_title(cli_page *page)
{
    const tk_report *report = page->app->report;
    const char *name = tk_path_name(tk_file_path(page->model->shards[0].file));
    cli_markup(page, "<!doctype html>\n<html lang=en>\n<meta charset=utf-8>\n"
                     "<meta name=viewport content=\"width=device-width,initial-scale=1\">\n"
                     "<meta http-equiv=Content-Security-Policy "
                     "content=\"default-src 'none'; style-src 'unsafe-inline'\">\n<title>");
    cli_page_text(page, name);
    cli_markup(page, "</title>\n<style>\n%s</style>\n<h1>", style);
    cli_page_text(page, name);
    cli_markup(page, "<span id=verdict class=%s>%s</span></h1>\n",
               tk_report_count(report, TK_ERROR)     ? "error"
               : tk_report_count(report, TK_WARNING) ? "warning"
                                                     : "passed",
               cli_verdict(page->app).text);
}

static void write_command(cli_page *page, const char *command)
{
    if (!command)
        return;
    cli_markup(page, "<code class=command>");
    cli_page_text(page, command);
    cli_markup(page, "</code>");
}

static void write_summary(cli_page *page)
{
    cli_summary summary = {.app = page->app};
    cli_summarize(&summary, page->model);
    cli_markup(page, "<section><dl>\n");
    for (const cli_line *line = summary.lines; line < summary.lines + summary.count; line++) {
        cli_markup(page, "<dt>%s<dd>", line->label);
        cli_page_text(page, line->text);
        write_command(page, line->command);
        cli_markup(page, "\n");
    }
    cli_markup(page, "</dl></section>\n");
}

void cli_page_findings(cli_page *page)
{
    const tk_report *report = page->app->report;
    size_t count = tk_report_size(report);
    if (count == 0)
        return;
    cli_markup(page, "<section><h2>Findings</h2>\n");
    for (size_t i = 0; i < count; i++) {
        const tk_finding *finding = tk_report_at(report, i);
        const char *severity = tk_severity_name(finding->severity);
        cli_markup(page, "<p><b class=%s>%s</b> ", severity, severity);
        cli_page_text(page, cli_message(page->app, finding));
        if (finding->count > 1)
            cli_markup(page, " (And %" PRIu64 " more like it.)", finding->count - 1);
        cli_markup(page, " <small><code>%s</code></small>", finding->code);
        write_command(page, finding->fix);
        cli_markup(page, "\n");
    }
    cli_markup(page, "</section>\n");
}

static int by_bytes(const void *left, const void *right)
{
    const cli_kind *a = left, *b = right;
    return a->bytes != b->bytes ? (a->bytes < b->bytes ? 1 : -1) : a->largest < b->largest ? -1 : 1;
}

static void write_share(cli_page *page, const cli_kind *kind, uint64_t most)
{
    double bytes = (double)kind->bytes, total = (double)tk_model_expected_size(page->model);
    cli_markup(page, "<tr><td>");
    cli_page_kind(page, kind);
    cli_markup(page, "<td>%s%s", kind->largest ? tk_tensor_type_label(kind->largest).text : "",
               kind->is_mixed ? " and others" : "");
    if (kind->weights > 0)
        cli_markup(page, "<td>%" PRIu64 "<td>%s<td>%.4g", kind->tensors,
                   cli_count_label(kind->weights).text, 8 * bytes / (double)kind->weights);
    else
        cli_markup(page, "<td><td><td>");
    cli_markup(page, "<td>%s<td>%.1f%%<td><i style=\"width:%.1f%%\"></i>\n",
               tk_size_label(kind->bytes).text, 100 * bytes / total, 100 * bytes / (double)most);
}

static void write_bytes(cli_page *page)
{
    const tk_header *header = page->model->header;
    cli_kind rows[CLI_MAX_KINDS], rest = {"other tensors", .tensors = header->tensor_count};
    memcpy(rows, page->kinds, sizeof rows);
    qsort(rows, page->kind_count, sizeof *rows, by_bytes);
    for (size_t i = 0; i < header->tensor_count; i++) {
        rest.weights += header->tensors[i].count;
        rest.bytes += header->tensors[i].size;
    }
    uint64_t total = tk_max(tk_model_expected_size(page->model), rest.bytes);
    cli_kind overhead = {"header and padding", .bytes = total - rest.bytes};

    size_t count = tk_min(page->kind_count, MOST_KINDS_LISTED);
    for (size_t k = 0; k < count; k++) {
        rest.tensors -= rows[k].tensors;
        rest.weights -= rows[k].weights;
        rest.bytes -= rows[k].bytes;
    }
    if (rest.tensors > 0)
        rows[count++] = rest;
    rows[count++] = overhead;

    uint64_t most = tk_max(rows[0].bytes, tk_max(rest.bytes, overhead.bytes));
    cli_markup(page, "<section><h2>Where the bytes go</h2><table>\n<tr><th>kind<th>type<th>tensors"
                     "<th>weights<th>bits each<th>size<th>share<th>\n");
    for (size_t k = 0; k < count; k++)
        write_share(page, &rows[k], most);
    cli_markup(page, "</table></section>\n");
}

bool cli_check_html(cli_app *app)
{
    const char *path = cli_value(app, FLAG_HTML);
    tk_output_options options;
    return !path || (cli_protect_inputs(app, FLAG_HTML, &options) &&
                     tk_output_check(path, 0, &options, app->report));
}

bool cli_write_page(cli_app *app, const tk_model *model, cli_page_body *body, const void *context)
{
    const char *path = cli_value(app, FLAG_HTML);
    if (!path)
        return true;
    cli_page page;
    cli_page_start(&page, app, model);
    write_title(&page);
    body(&page, context);
    cli_markup(&page, "<footer>%s, ternkit " TK_VERSION "</footer>\n</html>\n", app->tool->name);

    tk_output_options options;
    bool ok = !tk_report_find(app->report, "system.memory") &&
              cli_protect_inputs(app, FLAG_HTML, &options) &&
              tk_output_save(path, page.html.data, page.html.size, &options, app->report);
    tk_buffer_free(&page.html);
    if (ok) {
        cli_put_text(app->json, "html", path);
        cli_field(app, "page", "%s", path);
    }
    return ok;
}

void cli_page_model(cli_page *page, const void *context)
{
    write_summary(page);
    cli_page_findings(page);
    write_bytes(page);
    cli_page_heat_maps(page, context);
}
