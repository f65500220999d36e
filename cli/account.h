/* What a plan did, or in a dry run would do. */
#ifndef CLI_ACCOUNT_H
#define CLI_ACCOUNT_H

#include "cli/app.h"
#include "ternkit/convert/plan.h"

void cli_give_account(cli_app *app, const tk_plan *plan, bool dry_run);

#endif
