/* What a plan did, or in a dry run would do. */
#ifndef CLI_SUMMARY_PLAN_H
#define CLI_SUMMARY_PLAN_H

#include "cli/app/app.h"
#include "convert/plan/plan.h"

void cli_summarize_plan(cli_app *app, const tk_plan *plan, bool dry_run);

#endif
