/* The views of gguf-inspect, each in text and in JSON. */
#ifndef CLI_GGUF_INSPECT_VIEWS_H
#define CLI_GGUF_INSPECT_VIEWS_H

#include "cli/app/app.h"
#include "verify/weights/stats.h"

void cli_show_metadata(cli_app *app, const tk_model *model);
bool cli_show_key(cli_app *app, const tk_model *model);
void cli_show_tensors(cli_app *app, const tk_model *model);
void cli_show_stats(cli_app *app, const tk_model *model, const tk_stats *survey);
bool cli_show_values(cli_app *app, const tk_model *model);

/* The table for a model card, with a row for each file of the operands. */
bool cli_show_card(cli_app *app);

#endif
