/* Two things that no header can settle: whether a suspect rotation is right, and whether I2_S
 * weights are in the order of x86 or of ARM. */
#ifndef CLI_JOBS_AMBIGUITIES_H
#define CLI_JOBS_AMBIGUITIES_H

#include "cli/app/app.h"

/* If the model is ambiguous, scores the built-in passage as the file declares it and with the
 * alternative, and fails if only the alternative talks sense. The model must have passed
 * tk_model_check_data. */
bool cli_check_ambiguities(cli_app *app, const tk_model *model);

#endif
