/* The progress bar, and stopping cleanly on a signal. */
#ifndef CLI_APP_PROGRESS_H
#define CLI_APP_PROGRESS_H

#include "cli/app/app.h"

/* Hooks into app->work. The bar shows on standard error, if that is a terminal. */
void cli_start_progress(cli_app *app);
void cli_clear_progress(void);

/* Shows a result so far, in place of the rate. */
void cli_show_figure(tk_label figure);

/* From now on SIGINT, SIGTERM and SIGHUP cancel the work instead of killing the process, so that
 * a writer cleans up. */
void cli_catch_signals(void);

/* Dies of the signal that was caught, if one was, as a shell expects. */
void cli_pass_on_signal(void);

#endif
