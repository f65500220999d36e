/* The groups of gguf-quantize's options that have a file of their own. */
#ifndef CLI_GGUF_QUANTIZE_OPTIONS_H
#define CLI_GGUF_QUANTIZE_OPTIONS_H

#include "cli/jobs/writing.h"
#include "convert/calibrate/calibrate.h"
#include "convert/plan/plan.h"
#include "convert/quantize/quantize.h"
#include "convert/route/route.h"

/* What all of a run's outputs share. All zeros is unopened. */
typedef struct cli_source {
    const tk_model *model;
    const tk_model *base, *like, *projector, *imatrix; /* from their options, or NULL */
    cli_adapter *adapters;
    const char *metadata; /* the text of --metadata */
    size_t metadata_size;

    tk_corpus corpus;                   /* from --calibrate */
    tk_distill_options distilling;      /* from --distill */
    tk_header *measured;                /* by this run */
    const tk_header *sensitivity;       /* on that text: `measured`, or an earlier run's */
    const char *saved;                  /* the path of that, while the run needs it */
    tk_label weights;                   /* their digest, once it is known */
    double text_seconds, token_seconds; /* as a rehearsal's tk_calibration_outcome has them */
} cli_source;

/* One output. */
typedef struct cli_conversion {
    const char *output;
    bool has_type; /* or else the goal decides */
    tk_quantize_options options;
    tk_goal goal;
    tk_choice choice;
    tk_label mark;  /* in a ladder, the value of CLI_KEY_LADDER_JOB */
    double seconds; /* to calibrate it once the text is written, as its rehearsal estimates */
} cli_conversion;

enum { CLI_FEWEST_BITS = 1, CLI_MOST_BITS = 32 }; /* for a weight */

#define CLI_KEY_LADDER_JOB "ternkit.ladder.job"

/* main.c */

bool cli_read_type(cli_app *app, const char *word, tk_quantize_options *options);

/* source.c */

bool cli_open_source(cli_app *app, cli_source *source);

/* Makes app->plan, as a copy of IN with the adapters merged. */
tk_plan *cli_plan_source(cli_app *app, cli_source *source);

void cli_close_source(cli_app *app, cli_source *source);

/* conversion.c */

/* Makes app->plan and does a dry run of it, without any costs that are yet to be measured. So all
 * that can be refused is, before the long work. Findings are kept only after a failure. It tries
 * `path` as the output. */
bool cli_rehearse(cli_app *app, cli_source *source, cli_conversion *c, const char *path,
                  bool replaces);

/* Whether that has shown that the conversion needs cli_measure. */
bool cli_needs_measuring(const cli_conversion *c);

/* Says how long a run will take, by its rehearsals, and returns that. `seconds` is the sum of its
 * conversions'. */
double cli_announce(cli_app *app, const cli_source *source, double seconds, bool measures);

/* Plans the conversion, runs it and describes it. */
bool cli_convert(cli_app *app, cli_source *source, cli_conversion *c);

/* All those steps. */
bool cli_convert_one(cli_app *app, cli_source *source, cli_conversion *c);

/* measure.c */

/* Runs a job on the source's weights, as app->plan has them, with the corpus open. With no job, it
 * only checks that one could run. */
typedef bool cli_text_job(cli_app *app, cli_source *source, const tk_network *network,
                          void *context);
bool cli_with_corpus(cli_app *app, cli_source *source, cli_text_job *job, void *context);

/* Sets source->weights, by app->plan. */
bool cli_name_weights(cli_app *app, cli_source *source);

/* Sets the source's sensitivity, by app->plan. It is kept in `stem` with an ending of its own, and
 * taken from there by a run that resumes, until cli_forget_measurement. */
bool cli_measure(cli_app *app, cli_source *source, const char *stem);
void cli_forget_measurement(cli_source *source);

/* About how long that takes once the text is written. It needs a rehearsal. */
double cli_measuring_seconds(const cli_source *source);

/* ladder.c. `common` has the folder as its output, and what all files have in common. */

bool cli_make_release(cli_app *app, cli_source *source, const cli_conversion *common);

/* rules.c: --tensor-type, --tensor-type-file and --save-types. */

/* Checks that the types can be saved or, with the plan that has run, saves them. */
bool cli_save_types(cli_app *app, const char *output, const tk_plan *plan);

/* Fills options->rules, in the order of the command line. */
bool cli_read_type_rules(cli_app *app, tk_quantize_options *options);

/* runtime.c: --for, --max-size and --bits. */

extern const cli_option cli_goal_options[], cli_size_options[];

/* Without --for, the goal's runtime only bounds the types. */
bool cli_read_goal(cli_app *app, const char *output, bool has_type, tk_goal *goal);

/* For Ollama, has the plan write OUT.Modelfile too. */
bool cli_plan_modelfile(cli_app *app, tk_plan *plan, const char *output, const tk_model *projector);

/* Prints the runtime, the types and the next command, after the plan has run. `choice` is NULL if
 * the user named the type. */
bool cli_describe_route(cli_app *app, const tk_plan *plan, const tk_goal *goal,
                        const tk_choice *choice);

/* calibration.c: --calibrate and --distill. */

extern const cli_option cli_calibration_options[], cli_distill_options[];

/* --distill alone stands for --calibrate self too. */
bool cli_calibrates(const cli_app *app);

/* Whether the model is to write its own text, so that --seed has a use. */
bool cli_calibrates_on_self(const cli_app *app);

bool cli_read_calibration(cli_app *app, tk_method method, cli_source *source);

/* For an estimate, which is no more exact than this. */
tk_label cli_duration_label(double seconds);
void cli_describe_calibration(cli_app *app, const tk_calibration_outcome *outcome);

/* lora.c: --lora and --base. */

extern const cli_option cli_lora_options[];

/* Call after the plan has run. `survival` is the share of the update that rounding kept. */
void cli_describe_merge(cli_app *app, const tk_plan *plan);

#endif
