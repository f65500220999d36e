/* What a plan did, or in a dry run would do. */
#ifndef CLI_PLAN_SUMMARY_H
#define CLI_PLAN_SUMMARY_H

#include "cli/app.h"
#include "ternkit/convert/plan.h"

void cli_summarize_plan(cli_app *app, const tk_plan *plan, bool dry_run);

#endif
