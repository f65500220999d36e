/* --for and the limits on size: what the types are chosen for, and what to do there next. */
#include "cli/gguf-quantize/options.h"

#include "cli/output/json.h"
#include "cli/output/print.h"
#include "convert/modelfile/modelfile.h"
#include "core/bytes.h"
#include "core/report/shell.h"
#include "core/system/system.h"
#include "model/kind.h"

#include <ctype.h>
#include <inttypes.h>
#include <strings.h>

const cli_option cli_goal_options[] = {
    {FLAG_FOR, "for", "RUNTIME",
     "make a file for llama.cpp, ollama, prism, ik_llama.cpp, koboldcpp or lm-studio, or an older "
     "one such as ollama@0.24: the smallest exact one, or Q4_K_M if the rotation must come out; "
     "for Ollama, also OUT.Modelfile"},
    {FLAG_WITH, "with", "PROJECTOR", "for Ollama: name this projector in OUT.Modelfile too"},
    {0},
};

const cli_option cli_size_options[] = {
    {FLAG_MAX_SIZE, "max-size", "SIZE",
     "take the most faithful types that fit in SIZE, such as 14G or 7.5GiB; with --calibrate, a "
     "type for each tensor"},
    {FLAG_BITS, "bits", "N", "the same for N bits a weight, such as 3.5"},
    {FLAG_LADDER, "ladder", "LIST",
     "write a release into the folder OUT: a file for each type, number of bits or size in LIST, "
     "and their scores, sums and card"},
    {0},
};

/* Without --for, the types are those that this one has. */
#define USUAL_RUNTIME "llama.cpp@b9222"

static bool is_for_ollama(const cli_app *app)
{
    const tk_runtime *runtime =
        cli_has(app, FLAG_FOR)
            ? tk_runtime_named(cli_value(app, FLAG_FOR), tk_report_quiet(app->report))
            : NULL;
    return runtime && runtime->takes_modelfile;
}

static bool check_name(cli_app *app, const char *output)
{
    const char *name = tk_path_name(output);
    return !is_for_ollama(app) || tk_modelfile_can_hold(name, strlen(name)) ||
           cli_misuse(app, "Ollama's Modelfile cannot name a file with a quote or a control "
                           "character in its name. Choose another OUT.");
}

bool cli_read_goal(cli_app *app, const char *output, bool has_type, tk_goal *goal)
{
    size_t at = 0;
    const char *name = cli_next(app, FLAG_FOR, &at);
    if (!cli_exclusive(app, FLAG_FOR, FLAG_FOLD) || !cli_exclusive(app, FLAG_MAX_SIZE, FLAG_BITS))
        return false;
    if (cli_has(app, FLAG_WITH) && !is_for_ollama(app))
        return cli_misuse(app,
                          "--with names a projector in Ollama's Modelfile. Give --for ollama.");
    if (name && cli_next(app, FLAG_FOR, &at))
        return cli_misuse(app, "A file is made for one runtime. Give --for once.");
    if (has_type && (cli_has(app, FLAG_MAX_SIZE) || cli_has(app, FLAG_BITS)))
        return cli_misuse(app, "--%s chooses the type. Leave out one of the two.",
                          cli_has(app, FLAG_BITS) ? "bits" : "max-size");
    if (!check_name(app, output) || !cli_size(app, FLAG_MAX_SIZE, &goal->most_bytes) ||
        !cli_real(app, FLAG_BITS, CLI_FEWEST_BITS, CLI_MOST_BITS, &goal->bits))
        return false;
    goal->reads_all = !cli_has(app, FLAG_DRY_RUN);
    return (goal->runtime = tk_runtime_named(name ? name : USUAL_RUNTIME, app->report)) != NULL;
}

bool cli_plan_modelfile(cli_app *app, tk_plan *plan, const char *output, const tk_model *projector)
{
    if (tk_header_kind(plan->model->header) != TK_KIND_MODEL)
        return cli_forbid(app, CLI_FLAGS(FLAG_WITH), "the conversion of what is no model");
    return !is_for_ollama(app) ||
           tk_plan_modelfile(plan, tk_runtime_named(cli_value(app, FLAG_FOR), app->report)->builds,
                             output, projector, app->report);
}

/* Ollama takes up to 80 letters, digits, dots and dashes, and a letter or digit first. */
static tk_label name_for_ollama(const char *file)
{
    while (*file && !isalnum((unsigned char)*file))
        file++;
    size_t length = strlen(file) - (tk_ends_with(file, ".gguf") ? strlen(".gguf") : 0);
    tk_label name = tk_label_format("%.*s", (int)tk_min(length, 80), *file ? file : "model");
    for (char *c = name.text; *c; c++)
        *c =
            isalnum((unsigned char)*c) || strchr("._", *c) ? (char)tolower((unsigned char)*c) : '-';
    return *name.text ? name : (tk_label){"model"};
}

static const char *quote(cli_app *app, const char *word)
{
    return tk_shell_quote(&app->arena, word, app->report);
}

/* The command that takes the output to the runtime. */
static const char *next_command(cli_app *app, const char *path)
{
    const char *name = cli_value(app, FLAG_FOR), *start = "llama-cli -m";
    tk_label create =
        tk_label_format("ollama create %s -f", name_for_ollama(tk_path_name(path)).text);
    if (is_for_ollama(app)) {
        start = create.text;
        path = tk_arena_format(&app->arena, app->report, "%s" TK_MODELFILE_ENDING, path);
    } else if (strncasecmp(name, "lm", 2) == 0) {
        start = "lms import";
    } else if (strcasecmp(name, "koboldcpp") == 0) {
        start = "koboldcpp --model";
    }
    const char *quoted = quote(app, path);
    return quoted ? tk_arena_format(&app->arena, app->report, "%s %s", start, quoted) : NULL;
}

/* A projector or an adapter runs only beside its model, so no command starts it. */
static void advise_companion(cli_app *app, tk_kind kind, const char *path)
{
    const char *quoted = quote(app, path);
    if (quoted && is_for_ollama(app) && kind == TK_KIND_PROJECTOR)
        tk_note(app->report, "route.companion", tk_nowhere(),
                "Ollama takes a projector only from its model's Modelfile." TK_CURE
                "Convert the model into the same folder, with --for ollama --with %s.",
                quoted);
    else
        tk_note(app->report, "route.companion", tk_nowhere(), "The result is %s.",
                tk_kind_about(kind)->description);
}

static void describe_choice(cli_app *app, const tk_choice *choice, json_t *json)
{
    const tk_route *smaller = &choice->smaller;
    cli_field(app, "chose", "%s: %s", choice->route.name.text, choice->reason.text);
    cli_put_text(json, "type", choice->route.name.text);
    cli_put_text(json, "reason", choice->reason.text);
    if (smaller->size)
        cli_field(app, "", "--max-size %s would allow %s, with a relative error of about %.1g",
                  tk_limit_label(smaller->size).text, smaller->name.text, smaller->error);
}

static void describe_allocation(cli_app *app, const tk_plan *plan, const tk_goal *goal,
                                const tk_choice *choice)
{
    json_t *json = cli_put_object(app->json, "choice"), *types = cli_put_object(json, "types");
    const char *list = "";
    uint64_t counts[TK_TYPE_COUNT] = {0};
    for (const tk_step *step = plan->steps; step < plan->steps + plan->step_count; step++)
        counts[step->encoding.type] += tk_tensor_is_quantizable(step->source);
    for (tk_type type = 0; type < TK_TYPE_COUNT; type++) {
        if (counts[type] == 0)
            continue;
        list = cli_join(app, list, ", ",
                        tk_label_format("%" PRIu64 " %s", counts[type], tk_type_name(type)).text);
        cli_put_uint(types, tk_type_name(type), counts[type]);
    }
    cli_field(app, "chose", "%s: %.3g bits a weight, by measured cost, to fit in %s", list,
              choice->route.bits, tk_limit_of(goal).text);
    cli_field(app, "predicted", "a KL divergence of %.3g%s", choice->divergence,
              cli_calibrates(app) ? ", before calibration" : "");
    cli_put_real(json, "bits", choice->route.bits);
    cli_put_real(json, "predicted_kl_divergence", choice->divergence);
}

static bool note_older_modelfile(cli_app *app, const char *output)
{
    const char *path = tk_arena_format(&app->arena, app->report, "%s" TK_MODELFILE_ENDING, output);
    if (path && tk_path_exists(path))
        tk_note(app->report, "modelfile.older", tk_nowhere(),
                "%s was made for an earlier file of this name, and is left as it is. For a new "
                "one, give --for ollama.",
                path);
    return path != NULL;
}

bool cli_describe_route(cli_app *app, const tk_plan *plan, const tk_goal *goal,
                        const tk_choice *choice)
{
    bool is_measured = choice && tk_rests_on_costs(goal, choice);
    if (!is_for_ollama(app) && plan->paths[0] && !note_older_modelfile(app, plan->paths[0]))
        return false;
    if (is_measured)
        describe_allocation(app, plan, goal, choice);
    if (!cli_has(app, FLAG_FOR)) {
        if (choice && !is_measured)
            describe_choice(app, choice, cli_put_object(app->json, "choice"));
        return true;
    }
    json_t *json = cli_put_object(app->json, "for");
    bool unfolds =
        tk_rotation_is_declared(plan->model->header) && !tk_rotation_is_declared(plan->keys);
    cli_field(app, "for", "%s%s", goal->runtime->title,
              unfolds && !cli_has(app, FLAG_UNFOLD)
                  ? goal->runtime->doubts ? ", which may ignore the rotation, so it is unfolded"
                                          : ", which ignores the rotation, so it is unfolded"
                  : "");
    cli_put_text(json, "runtime", goal->runtime->name);
    cli_put_text(json, "older", goal->runtime->older);
    cli_put_bool(json, "unfolded", unfolds);
    if (goal->runtime->older)
        cli_field(app, "", "for an older one, give --for %s", goal->runtime->older);
    if (choice && !is_measured)
        describe_choice(app, choice, json);
    cli_put_text(json, "type", is_measured ? tk_type_name(tk_plan_main_type(plan)) : NULL);
    cli_put_text(json, "reason", is_measured ? choice->reason.text : NULL);
    if (cli_has(app, FLAG_DRY_RUN) || !plan->paths[0])
        return true;
    tk_kind kind = tk_header_kind(plan->model->header);
    if (kind != TK_KIND_MODEL) {
        advise_companion(app, kind, plan->paths[0]);
        return true;
    }
    if (plan->side_file.path)
        cli_field(app, "beside it", "%s", plan->side_file.path);
    cli_put_text(json, "modelfile", plan->side_file.path);
    const char *next = next_command(app, plan->paths[0]);
    if (next) {
        cli_field(app, "next", "%s", next);
        cli_put_text(json, "next", next);
    }
    return next != NULL;
}
