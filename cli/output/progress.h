/* The progress bar, and stopping cleanly on a signal. */
#ifndef CLI_OUTPUT_PROGRESS_H
#define CLI_OUTPUT_PROGRESS_H

#include "cli/app/app.h"

/* Hooks into app->work. The bar shows on standard error, if that is a terminal. */
void cli_start_progress(cli_app *app);
void cli_clear_progress(void);

/* Puts a text, such as a running score, on the bar in place of the rate, until the stage ends. */
void cli_set_progress_text(tk_label text);

/* From now on SIGINT, SIGTERM and SIGHUP cancel the work instead of killing the process, so that
 * a writer cleans up. */
void cli_catch_signals(void);

/* If a signal was caught, ends the process by that signal, as a shell expects. */
void cli_reraise_signal(void);

#endif
