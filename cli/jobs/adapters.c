/* --lora, for the tools that merge adapters and for those that run with them. */
#include "cli/jobs/writing.h"

#include "convert/lora/lora.h"
#include "core/system/system.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* Opens the adapter of one ADAPTER[:SCALE]. If a file has the whole argument as its name, a colon
 * in it is part of the path. */
static bool open_adapter(cli_app *app, const tk_model *base, const char *argument,
                         cli_adapter *adapter)
{
    const char *colon = tk_path_exists(argument) ? NULL : strrchr(argument, ':'), *path = argument;
    char *end = NULL;
    double scale = colon ? strtod(colon + 1, &end) : 1;
    if (colon &&
        !(path = tk_arena_copy(&app->arena, argument, (size_t)(colon - argument), app->report)))
        return false;
    if (colon && (end == colon + 1 || *end || !isfinite((float)scale))) {
        if (tk_path_exists(path))
            return cli_misuse(app, "--lora takes a scale such as 0.5 after the colon, not '%s'.",
                              colon + 1);
        path = argument;
    }
    *adapter = (cli_adapter){
        cli_keep_model(app, tk_adapter_open(path, base, &app->work, app->report)), scale};
    return adapter->model != NULL;
}

tk_plan *cli_plan_merged(cli_app *app, const tk_model *model, cli_adapter **adapters)
{
    tk_plan *plan = cli_new_plan(app, model);
    if (!plan || (!*adapters && !(*adapters = tk_arena_alloc(&app->arena, app->argument_count + 1,
                                                             sizeof **adapters, app->report))))
        return NULL;
    cli_adapter *a = *adapters;
    const char *argument;
    for (size_t at = 0; (argument = cli_next(app, FLAG_LORA, &at)); a++)
        if (!(a->model || open_adapter(app, model, argument, a)) ||
            !tk_plan_merge(plan, a->model, a->scale, app->report))
            return NULL;
    return plan;
}
