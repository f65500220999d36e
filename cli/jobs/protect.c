#include "cli/jobs/protect.h"

#include "gguf/model.h"

bool cli_protect_inputs(cli_app *app, cli_flag output, tk_output_options *options)
{
    tk_model *const *models = app->models.data;
    size_t model_count = app->models.size / sizeof(tk_model *), room = app->argument_count;
    for (size_t m = 0; m < model_count; m++)
        for (size_t i = 0; tk_model_file(models[m], i); i++)
            room++;
    const char **inputs = tk_arena_alloc(&app->arena, room, sizeof *inputs, app->report);
    if (!inputs)
        return false;
    *options = (tk_output_options){.replace = cli_has(app, FLAG_FORCE), .inputs = inputs};
    for (size_t m = 0; m < model_count; m++)
        for (size_t i = 0; tk_model_file(models[m], i); i++)
            inputs[options->input_count++] = tk_file_path(tk_model_file(models[m], i));
    for (const cli_argument *a = app->arguments; a < app->arguments + app->argument_count; a++)
        if (a->option->flag != output)
            inputs[options->input_count++] = a->value;
    return true;
}
