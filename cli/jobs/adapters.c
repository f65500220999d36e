/* --lora, for the tools that merge adapters and for those that run with them. */
#include "cli/jobs/writing.h"

#include "convert/lora/lora.h"
#include "core/system/system.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* Merges the adapter of one ADAPTER[:SCALE]. If a file has the whole argument as its name, a colon
 * in it is part of the path. */
static bool merge(cli_app *app, tk_plan *plan, const char *argument)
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
    const tk_model *adapter =
        cli_keep_model(app, tk_adapter_open(path, plan->model, &app->work, app->report));
    return adapter && tk_plan_merge(plan, adapter, scale, app->report);
}

tk_plan *cli_plan_merged(cli_app *app, const tk_model *model)
{
    tk_plan *plan = cli_new_plan(app, model);
    const char *argument;
    for (size_t at = 0; plan && (argument = cli_next(app, FLAG_LORA, &at));)
        if (!merge(app, plan, argument))
            return NULL;
    return plan;
}
