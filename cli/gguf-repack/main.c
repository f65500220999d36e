/* gguf-repack: lists the interleaved layouts, times them, or converts a model to one. */
#include "cli/jobs/writing.h"
#include "cli/output/json.h"
#include "cli/output/print.h"
#include "convert/repack/repack.h"
#include "core/compute/cpu.h"
#include "quant/matmul/matmul.h"

#include <inttypes.h>
#include <strings.h>

static const cli_option layout_options[] = {
    {FLAG_LAYOUT, "layout", "NAME",
     "auto, for the fastest on this CPU; plain, to undo; a shape such as 4x8, for every type that "
     "has it; or layouts such as PQ2_0_8x4,Q8_0_4x4, each for its own type"},
    {FLAG_LIST, "list", NULL, "show the layouts, and who reads each"},
    {0},
};

static void list_layouts(cli_app *app)
{
    cli_table table = {{"layout", ">id", "ternkit's kernels", "used by"}};
    json_t *list = cli_put_array(app->json, "layouts");
    const tk_layout *layout;
    for (size_t i = 0; (layout = tk_layout_at(i)); i++) {
        bool is_fast = tk_matmul_is_fast(layout->type, layout);
        cli_cell(app, &table, "%s", layout->name);
        cli_cell(app, &table, layout->id < TK_LAYOUT_FIRST_OWN_ID ? "%" PRIu32 : "0x%" PRIX32,
                 layout->id);
        cli_cell(app, &table, "%s", is_fast ? "read it in place" : "convert as they go");
        cli_cell(app, &table, "%s", layout->readers);

        json_t *entry = cli_append_object(list);
        cli_put_text(entry, "name", layout->name);
        cli_put_text(entry, "type", tk_type_name(layout->type));
        cli_put_uint(entry, "id", layout->id);
        cli_put_uint(entry, "rows", layout->rows);
        cli_put_uint(entry, "chunk", layout->chunk);
        cli_put_uint(entry, "xor", layout->flip);
        cli_put_bool(entry, "transposed", layout->is_transposed);
        cli_put_bool(entry, "fast", is_fast);
        cli_put_text(entry, "readers", layout->readers);
    }
    cli_print_table(app, &table);
    cli_print(app, "%s", "");
    cli_print(app, "Only ternkit opens a file with an id in hex. Runtimes that use a layout in "
                   "memory make it at load, from a plain file.");
}

static void show_speeds(cli_app *app, const tk_tuning *tuning)
{
    cli_table table = {{"layout", ">G weights/s", ""}};
    json_t *list = cli_put_array(app->json, "speeds");
    unsigned threads = tk_work_threads(&app->work);
    cli_field(app, "timed", "one column, %s, %u thread%s", tk_cpu_name(tk_cpu_level()), threads,
              tk_plural(threads));
    for (const tk_layout_speed *s = tuning->speeds; s < tuning->speeds + tuning->speed_count; s++) {
        bool chosen = s->layout == tuning->best.layout[s->type];
        json_t *entry = cli_append_object(list);
        cli_put_text(entry, "type", tk_type_name(s->type));
        cli_put_text(entry, "layout", s->layout ? s->layout->name : "plain");
        cli_put_real(entry, "weights_per_second", s->weights_per_second);
        cli_put_bool(entry, "chosen", chosen);
        if (app->quiet)
            continue;
        cli_cell(app, &table, "%s%s", s->layout ? s->layout->name : tk_type_name(s->type),
                 s->layout ? "" : " plain");
        cli_cell(app, &table, "%.1f", s->weights_per_second * 1e-9);
        cli_cell(app, &table, "%s", chosen ? "fastest" : "");
    }
    cli_print_table(app, &table);
    if (!app->quiet)
        cli_print(app, "%s", "");
}

static bool measure(cli_app *app, const tk_model *model, tk_layout_choice *choice)
{
    tk_tuning tuning;
    if (!tk_tune_layouts(model, &tuning, &app->work, app->report))
        return false;
    show_speeds(app, &tuning);
    *choice = tuning.best;
    return true;
}

static bool run(cli_app *app)
{
    const char *name = cli_value(app, FLAG_LAYOUT);
    if (cli_has(app, FLAG_LIST)) {
        if (name || app->operand_count > 0)
            return cli_misuse(app, "--list takes no file and no --layout. Give it alone.");
        list_layouts(app);
        return true;
    }
    if (!name || app->operand_count < 2)
        return cli_misuse(app, "%s is missing. Use: gguf-repack IN OUT --layout NAME|auto|plain",
                          app->operand_count < 2 ? "An argument" : "--layout");

    tk_layout_choice choice;
    bool is_auto = strcasecmp(name, "auto") == 0;
    if (!is_auto && !tk_layout_choice_parse(name, &choice, app->report))
        return false;
    const tk_model *model = cli_open(app, app->operands[0]);
    tk_plan *plan = cli_new_plan(app, model);
    return plan && (!is_auto || measure(app, model, &choice)) &&
           tk_plan_repack(plan, &choice, app->report) && cli_check_result(app, plan) &&
           cli_write(app, plan, app->operands[1]);
}

const cli_tool cli_this_tool = {
    .name = "gguf-repack",
    .summary = "interleave the rows of a GGUF model for CPU kernels, or undo that",
    .usage = "IN OUT --layout NAME|auto|plain\n--list",
    .description =
        "Reorders the bytes of each matrix so that a kernel works on several rows at once, "
        "straight from a mapped file. No value and no size changes, and --layout plain restores "
        "the input byte for byte. Lookup tables, and tensors whose rows do not divide, stay "
        "plain.\n"
        "Every ternkit tool reads the result, and ik_llama.cpp reads two of the layouts. Other "
        "runtimes refuse it: give them the plain file.",
    .sections = (const cli_section[]){{"Layout", layout_options},
                                      {"Output", cli_output_options},
                                      {"Splitting", cli_split_options},
                                      {"Shards", cli_shard_options},
                                      {0}},
    .examples =
        (const cli_example[]){
            {"gguf-repack pack.gguf fast.gguf --layout auto", "measure, and take the fastest"},
            {"gguf-repack q8.gguf ik.gguf --layout Q8_0_8x4", "repack for ik_llama.cpp"},
            {"gguf-repack fast.gguf pack.gguf --layout plain", "undo it"},
            {0}},
    .most_operands = 2,
    .run = run,
};
