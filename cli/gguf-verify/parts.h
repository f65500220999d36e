/* The parts of gguf-verify that go beyond the header and the weights. Each has its options, and
 * a function that does nothing unless they ask for it. It prints its results and adds its
 * findings, and returns false only if the remaining parts should not run. */
#ifndef CLI_GGUF_VERIFY_PARTS_H
#define CLI_GGUF_VERIFY_PARTS_H

#include "cli/app.h"

typedef struct cli_subject {
    const tk_model *model;
    const tk_model *reference; /* from --against, or NULL */
} cli_subject;

/* These need only the header. */
extern const cli_option cli_checksum_options[];
bool cli_verify_checksum(cli_app *app, const cli_subject *subject);

extern const cli_option cli_runtime_options[];
bool cli_verify_runtime(cli_app *app, const cli_subject *subject);

/* These run if both models pass tk_model_check_data. A rotation may still have errors. */
extern const cli_option cli_matmul_options[];
bool cli_verify_matmuls(cli_app *app, const cli_subject *subject);

extern const cli_option cli_run_options[];
bool cli_verify_run(cli_app *app, const cli_subject *subject);

#endif
