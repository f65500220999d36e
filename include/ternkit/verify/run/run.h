/* Scoring a model: whether it talks sense, its perplexity on a text, and its KL divergence from a
 * reference. docs/run.md has the details. */
#ifndef TERNKIT_VERIFY_RUN_RUN_H
#define TERNKIT_VERIFY_RUN_RUN_H

#include <ternkit/core/work.h>
#include <ternkit/gguf/model.h>

TK_BEGIN_API

/* Memory grows with the tokens, by about 0.25 MiB each for a 27B model, and not with the layers. */
enum { TK_RUN_MAX_TOKENS = 1024, TK_RUN_MAX_GUESSES = 5 };

#define TK_RUN_QUESTION "What is the capital of France? Answer briefly."

/* All zeros scores the built-in passage, which alone gives a verdict. */
typedef struct tk_run_options {
    const char *text; /* UTF-8, to score in chunks as llama-perplexity does */
    size_t text_size;
    const uint32_t *tokens; /* instead of a text */
    size_t token_count;
    bool precise;              /* keep activations as floats */
    const tk_model *reference; /* to run on the same tokens, and compare; may be NULL */
    size_t context; /* the tokens in a chunk of the text; 0 for 512, or all of a shorter text */
    size_t chunks;  /* the most to score; 0 for all */
} tk_run_options;

typedef enum tk_verdict {
    TK_VERDICT_NOT_CHECKED, /* the model was not run, and there are no figures */
    TK_VERDICT_NONE,        /* it ran on the caller's own text or tokens */
    TK_VERDICT_SENSE,
    TK_VERDICT_DOUBTFUL,
    TK_VERDICT_NONSENSE
} tk_verdict;

/* The strings may hold any bytes but NUL. */
typedef struct tk_guess {
    const char *context; /* the few tokens before */
    const char *guess;
    double probability;
    const char *actual; /* NULL at the end of the text */
} tk_guess;

/* A figure that does not apply, or that the model's numbers spoilt, is NaN. */
typedef struct tk_run_result {
    tk_verdict verdict;
    const uint32_t *tokens;
    size_t token_count;
    double perplexity;    /* of all tokens but the first; of a text, each chunk's second half */
    double bits_per_byte; /* of the passage: what the verdict goes by */
    tk_guess guesses[TK_RUN_MAX_GUESSES];
    size_t guess_count;
    const float *last_logprobs; /* of the token after the last, by id */
    size_t vocabulary;

    double repaired_perplexity; /* after the `fix` of the finding, if a repair helped */

    double reference_perplexity;
    double divergence; /* the mean over all tokens of KL(reference ‖ model), in nats */
    double agreement;  /* the share of tokens after which both have the same best guess */
    double perplexity_error, divergence_error; /* standard errors */

    /* With the passage, a chat model is also asked TK_RUN_QUESTION, and takes its likeliest tokens.
     */
    const char *answer; /* its start; NULL if the model was not asked */
    size_t answer_tokens;
    bool answer_ends;
} tk_run_result;

/* Runs the model as a runtime would, faulty rotation included, and adds a finding unless it talks
 * sense. What it cannot run gets the error "run.not_checked". Returns NULL only if the options
 * are wrong or the system fails. `options` may be NULL. */
tk_run_result *tk_run(const tk_model *model, const tk_run_options *options, tk_work *work,
                      tk_report *report);
void tk_run_result_free(tk_run_result *result);

/* "not checked", "none", "sense", "doubtful" or "nonsense". */
const char *tk_verdict_name(tk_verdict verdict);

TK_END_API

#endif
