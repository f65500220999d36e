/* The checks of gguf-verify that options turn on or tune. Each has a file, and a table of options.
 *
 * A cli_verify_* function prints its results and adds its findings to the report. It returns false
 * only if the later checks should not run; a fault in the model is a finding. */
#ifndef CLI_GGUF_VERIFY_CHECKS_H
#define CLI_GGUF_VERIFY_CHECKS_H

#include "cli/app/app.h"
#include "cli/html/html.h"
#include "model/runtimes/builds.h"
#include "ternkit/verify/run/run.h"
#include "verify/against/against.h"

/* A file under test, and the settings to test it with. */
typedef struct cli_tested {
    const char *path;
    const tk_model *model;
    const tk_model *reference; /* from --against, or NULL */
    tk_builds builds;          /* of the runtimes that --for names, or all */
    tk_compare_options compare;
    tk_run_options run;
    cli_map_data figures; /* for --html, as far as the checks have got */

    /* For the files of a release. */
    bool is_in_release;   /* not the folder's one model, so --sha256 and --html do not apply */
    bool has_other_files; /* so it may be the reference itself */
    bool is_companion;    /* a projector or the like, which --for, --against and --run skip */
    bool is_source;       /* a checkpoint beside the GGUF files, which --for skips */
} cli_tested;

/* Checks that run before the weights are read. */
extern const cli_option cli_checksum_options[];
bool cli_verify_checksum(cli_app *app, const cli_tested *tested);

extern const cli_option cli_runtime_options[];
bool cli_read_runtimes(cli_app *app, tk_builds *builds);
void cli_verify_required(cli_app *app, const cli_tested *tested);
bool cli_verify_runtime(cli_app *app, const cli_tested *tested);

extern const cli_option cli_companion_options[];
bool cli_verify_companions(cli_app *app, const cli_tested *tested);

/* Checks that use the weights. The model and the reference must have passed tk_model_check_data,
 * but a rotation may still have errors. The options are read early, so that a mistake in one does
 * not wait for a pass over the weights. */
extern const cli_option cli_matmul_options[];
bool cli_read_matmul_options(cli_app *app, tk_compare_options *options);
bool cli_verify_matmuls(cli_app *app, cli_tested *tested);

extern const cli_option cli_run_options[];
bool cli_read_run_options(cli_app *app, tk_run_options *options);
bool cli_verify_run(cli_app *app, const cli_tested *tested);

/* Opens the file at `tested->path`, and runs all the checks. */
bool cli_verify_file(cli_app *app, cli_tested *tested);

/* Calls cli_verify_file for every file of the operands, and prints one table of the results. */
bool cli_verify_release(cli_app *app, const cli_tested *settings);

/* sums.c: the SHA256SUMS that comes with a release. */

typedef struct cli_sum {
    const char *digits, *path;
    bool is_checked;
} cli_sum;

/* All zeros is empty. Free `lines` after use. */
typedef struct cli_sums {
    const char *folder;
    const char *path; /* NULL if the folder has none */
    tk_buffer lines;  /* cli_sum */
} cli_sums;

/* Replaces `sums` by the list in this folder. A folder without a list is no failure. */
bool cli_read_sums(tk_arena *arena, const char *folder, cli_sums *sums, tk_report *report);

/* Checks each shard of the set that `path` belongs to, and gives a word for the table. */
const char *cli_check_listed(cli_app *app, cli_sums *sums, const char *path);

/* Checks the lines that cli_check_listed has not reached, such as a README's. */
void cli_check_other_sums(cli_app *app, cli_sums *sums);

/* Checks one file by the sums in its folder, if those list it. */
bool cli_check_sums_beside(cli_app *app, const char *path);

#endif
