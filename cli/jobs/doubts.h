/* What no header can settle: whether a suspect rotation is right, and the order of I2_S. */
#ifndef CLI_JOBS_DOUBTS_H
#define CLI_JOBS_DOUBTS_H

#include "cli/app/app.h"

/* Where the model leaves such a doubt, it scores the built-in passage both ways, and fails if the
 * other way is the one that talks sense. The model has passed tk_model_check_data. */
bool cli_settle_doubts(cli_app *app, const tk_model *model);

#endif
