/* The options of --calibrate, and its lines of the summary. */
#ifndef CLI_GGUF_QUANTIZE_CALIBRATION_H
#define CLI_GGUF_QUANTIZE_CALIBRATION_H

#include "cli/app/app.h"
#include "convert/calibrate/calibrate.h"

extern const cli_option cli_calibration_options[];

/* Whether the model is to write its own text, so that --seed has a use. */
bool cli_calibrates_on_self(const cli_app *app);

bool cli_read_calibration(cli_app *app, tk_method method, tk_calibration_options *options);
void cli_describe_calibration(cli_app *app, const tk_calibration_outcome *outcome);

#endif
