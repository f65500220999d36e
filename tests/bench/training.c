/* A step of distillation through FILE, beside the scoring of the same 512 tokens. The two take
 * turns, and the best of each counts. FILE is its own teacher, which changes no time. */
#include "tests/bench/support/bench.h"

#include "convert/distill/lesson.h"
#include "core/compute/algebra.h"
#include "core/system/system.h"
#include "gguf/model.h"
#include "infer/score.h"

#include <stdio.h>
#include <string.h>

enum { TOKENS = 512, ROUNDS = 3 };
#define RATIO_TARGET 4.0

static tk_report *report;
static uint32_t ids[TOKENS];
static const tk_chunks chunk = {ids, TOKENS, 1};
static tk_best_guesses guesses[TOKENS];
static tk_scales scales;
static tk_lesson lesson = {&scales, TK_PRECISION_FAST};

static bool keep(void *context, size_t first, size_t count, const tk_best_guesses *found,
                 tk_report *unused)
{
    (void)context, (void)unused;
    memcpy(guesses + first, found, count * sizeof *found);
    return true;
}

static double scoring_seconds(const tk_network *network)
{
    tk_arena arena = {0};
    tk_scores scores;
    double start = tk_seconds();
    const tk_scoring scoring = {{{network}, 1, chunk, TK_PRECISION_FAST}, .scores_all = true};
    bench_require(tk_score(&scoring, &scores, &arena, NULL, report), report);
    tk_arena_free(&arena);
    return tk_seconds() - start;
}

static double step_seconds(void)
{
    double start = tk_seconds(), loss;
    bench_require(tk_study(&lesson, chunk, guesses, &loss, report) &&
                      tk_scales_descend(&scales, 1e-3, 0),
                  report);
    return tk_seconds() - start;
}

int main(int argc, char **argv)
{
    report = tk_report_new();
    tk_model *model = report && argc == 2 ? tk_model_open(argv[1], NULL, report) : NULL;
    tk_network *networks[TK_PAIR] = {0};
    for (size_t i = 0; i < TK_PAIR; i++)
        bench_require(model && (networks[i] = tk_network_read(model->header, report)) &&
                          (networks[i]->rotation = tk_rotation_read(model->header, report)),
                      report);
    for (uint32_t i = 0; i < TOKENS; i++)
        ids[i] = 3 * i + 5;
    bench_require(
        tk_algebra_load(report) && tk_scales_attach(&scales, networks[1], NULL, report) &&
            tk_ask_teacher(networks[0], chunk, TK_PRECISION_FAST, keep, NULL, NULL, report),
        report);
    double scoring = INFINITY, step = INFINITY;
    for (size_t i = 0; i < ROUNDS; i++) {
        scoring = fmin(scoring, scoring_seconds(networks[0]));
        step = fmin(step, step_seconds());
    }
    printf("scoring %.2f s, a training step %.2f s: %.2f×, which %s the target of %.0f×\n", scoring,
           step, step / scoring, step <= RATIO_TARGET * scoring ? "meets" : "misses", RATIO_TARGET);
    tk_gradient_room_free(&lesson.room);
    tk_scales_free(&scales);
    for (size_t i = 0; i < TK_PAIR; i++)
        tk_network_free(networks[i]);
    tk_model_close(model);
    tk_report_free(report);
    return 0;
}
