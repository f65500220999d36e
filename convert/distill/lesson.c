#include "convert/distill/lesson.h"

#include "core/bytes.h"
#include "infer/arithmetic.h"
#include "infer/batches.h"
#include "quant/codec/kernels.h"

#include <stdlib.h>

#define TINY 1e-30 /* a probability that stands for 0 */

typedef struct asking {
    const tk_network *teacher;
    size_t length;
    tk_guess_taker *take;
    void *context;
    tk_work *work;
    tk_prediction *predictions;
    tk_best_guesses *guesses;
} asking;

static bool guess(void *context, tk_pass *const *passes, float *const *hidden, size_t first,
                  size_t count, tk_report *report)
{
    const asking *a = context;
    const tk_predicting job = {1,
                               a->teacher->model.vocabulary,
                               count * a->length,
                               NULL,
                               passes,
                               &a->predictions,
                               .guesses = a->guesses};
    if (!tk_pass_end(passes[0], hidden[0], 0) || !tk_predict(&job, a->work, report))
        return false;
    for (size_t i = 0; i < job.tokens; i++)
        if (!tk_prediction_is_finite(&a->predictions[i]))
            return tk_refuse_not_finite(a->teacher, report);
    return a->take(a->context, first * a->length, job.tokens, a->guesses, report);
}

bool tk_ask_teacher(const tk_network *teacher, tk_chunks chunks, tk_precision precision,
                    tk_guess_taker *take, void *context, tk_work *work, tk_report *report)
{
    size_t tokens = tk_step_chunks(chunks) * chunks.length;
    asking a = {teacher, chunks.length, take, context, work};
    bool ok = (a.predictions = tk_alloc(tokens, sizeof *a.predictions, report)) &&
              (a.guesses = tk_alloc(tokens, sizeof *a.guesses, report)) &&
              tk_run_batches(&(tk_batch_job){{teacher}, 1, chunks, precision, .end = guess, &a},
                             "asking the teacher", work, report);
    free(a.predictions);
    free(a.guesses);
    return ok;
}

/* With the student's probabilities p and the teacher's t, a guess has the gradient p − t. The other
 * tokens share theirs, p − t for their sums, in proportion to p. */
static void start_gradient(void *context, size_t token, float *logits, size_t count)
{
    const tk_lesson *lesson = context;
    const tk_best_guesses *g = &lesson->guesses[token];
    size_t known = tk_min(count, TK_BEST_GUESSES);
    float own[TK_BEST_GUESSES];
    double loss = 0, rest = 1;
    tk_arithmetic_get()->softmax(logits, count, 1);
    for (size_t i = 0; i < known; i++) {
        own[i] = logits[g->ids[i]];
        logits[g->ids[i]] = 0;
        loss += g->shares[i] * log((g->shares[i] + TINY) / (own[i] + TINY));
        rest -= g->shares[i];
    }
    rest = known < count ? fmax(rest, 0) : 0;
    double own_rest = tk_sum_of_magnitudes(logits, count) + TINY;
    tk_arithmetic_get()->scale(logits, (float)(1 - rest / own_rest), count);
    for (size_t i = 0; i < known; i++)
        logits[g->ids[i]] = own[i] - g->shares[i];
    lesson->losses[token] = (float)(loss + rest * log((rest + TINY) / own_rest));
}

static bool add_matrix(void *context, const tk_input *input, const float *outputs,
                       tk_report *report)
{
    const tk_lesson *lesson = context;
    return tk_add_matrix_gradients(lesson->scales, input, outputs, lesson->precision, report);
}

static float *find_gains(void *context, const tk_tensor *norm)
{
    (void)context;
    return tk_gain_gradients(norm);
}

static bool add_lookups(void *context, size_t first, size_t count, const float *gradient,
                        tk_report *report)
{
    const tk_lesson *lesson = context;
    return tk_add_lookup_gradients(lesson->scales, lesson->ids + first, count, gradient, report);
}

bool tk_study(tk_lesson *lesson, tk_chunks chunks, const tk_best_guesses *guesses, double *loss,
              tk_report *report)
{
    size_t tokens = chunks.count * chunks.length;
    const tk_gradient_job job = {lesson->scales->network,
                                 chunks,
                                 lesson->precision,
                                 {.context = lesson, add_matrix, find_gains},
                                 start_gradient,
                                 add_lookups,
                                 &lesson->room};
    lesson->ids = chunks.ids;
    lesson->guesses = guesses;
    lesson->losses = tk_alloc(tokens, sizeof(float), report);
    bool ok = lesson->losses && tk_run_gradients(&job, "distilling", lesson->scales->work, report);
    *loss = 0;
    for (size_t i = 0; ok && i < tokens; i++)
        *loss += lesson->losses[i] / (double)tokens;
    free(lesson->losses);
    return ok;
}
