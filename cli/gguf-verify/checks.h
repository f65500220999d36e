/* The parts of gguf-verify that go beyond the header and the weights. Each has its options, and
 * a function that does nothing unless they ask for it. It prints its results and adds its
 * findings, and returns false only if the remaining parts should not run. */
#ifndef CLI_GGUF_VERIFY_CHECKS_H
#define CLI_GGUF_VERIFY_CHECKS_H

#include "cli/app/app.h"
#include "model/builds.h"
#include "ternkit/verify/run/run.h"
#include "verify/numeric/numeric.h"

typedef struct cli_subject {
    const char *path;
    const tk_model *model;
    tk_builds builds;                 /* that --for asks about */
    bool is_in_release, is_companion; /* the second: --for and the like are not about it */
    bool has_company;                 /* other models are verified in this run */
    bool is_source;                   /* a checkpoint beside the GGUF files that --for is about */
    const tk_model *reference;        /* from --against, or NULL */
    tk_compare_options compare;
    tk_run_options run;
    const double *errors; /* of each tensor, once it has been compared with the reference */
} cli_subject;

/* These need only the header. */
extern const cli_option cli_checksum_options[];
bool cli_verify_checksum(cli_app *app, const cli_subject *subject);

extern const cli_option cli_runtime_options[];
bool cli_read_runtimes(cli_app *app, tk_builds *builds);
bool cli_verify_runtime(cli_app *app, const cli_subject *subject);

/* These come after the weights have been read, so their options are read beforehand. They run if
 * both models pass tk_model_check_data. A rotation may still have errors. */
extern const cli_option cli_matmul_options[];
bool cli_read_matmul_options(cli_app *app, tk_compare_options *options);
bool cli_verify_matmuls(cli_app *app, cli_subject *subject);

extern const cli_option cli_run_options[];
bool cli_read_run_options(cli_app *app, tk_run_options *options);
bool cli_verify_run(cli_app *app, const cli_subject *subject);

extern const cli_option cli_companion_options[];
bool cli_verify_companions(cli_app *app, const cli_subject *subject);

/* Opens the file at `subject->path`, and runs all those parts. */
bool cli_verify_file(cli_app *app, cli_subject *subject);

/* The same for every file of the operands, with a table in place of the summaries. */
bool cli_verify_release(cli_app *app, const cli_subject *settings);

#endif
