/* The findings and the JSON object of one file among several. */
#include "cli/app/app.h"

#include "cli/output/json.h"

#include <string.h>

bool cli_begin_file(cli_app *app, json_t *json, cli_file_scope *scope)
{
    tk_report *own = tk_report_begin(app->report);
    if (!own)
        return false;
    *scope = (cli_file_scope){app->report, app->json, app->models.size, app->quiet};
    app->report = own;
    app->json = json;
    app->quiet = true;
    return true;
}

bool cli_end_file(cli_app *app, const cli_file_scope *scope, const char *path)
{
    tk_report *own = app->report;
    const char *preface = tk_arena_format(&app->arena, scope->report, "%s: ", path);
    cli_put_findings(app);
    for (size_t i = 0; preface && i < tk_report_size(own); i++) {
        const tk_finding *finding = tk_report_at(own, i);
        tk_quote(scope->report, finding->severity, finding->code,
                 strstr(finding->message, path) ? "" : preface, finding);
        if (finding->fix)
            tk_suggest(scope->report, "%s", finding->fix);
    }
    bool continues = preface && !tk_report_find(own, "system.memory") &&
                     !tk_report_find(own, "system.interrupted");
    tk_report_free(own);
    cli_close_models(app, scope->models);
    app->report = scope->report;
    app->json = scope->json;
    app->quiet = scope->quiet;
    return continues;
}
