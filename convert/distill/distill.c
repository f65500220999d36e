/* The steps go through the text in a fixed order that scatters them. The rate rises briefly, and
 * then falls in a line to 0.
 *
 * At even intervals the student is scored on the held-out text, and the best scales so far are
 * kept. If it has become clearly worse than those, or computes NaN, it goes back to them, and goes
 * on at half the rate. */
#include "convert/distill/distill.h"

#include "convert/distill/lesson.h"
#include "core/bytes.h"
#include "core/system/system.h"

#include <assert.h>
#include <stdlib.h>

enum { PASSES = 3, FEWEST_STEPS_A_CHECK = 48, WARM_STEPS = 8, SECONDS_A_CHECKPOINT = 600 };

/* The noise in n steps moves a factor by about rate × √n, which adds a divergence in proportion to
 * its square. So the rate is this times √(divergence / n), which keeps that to a small share. It is
 * from a few short runs on SmolLM2-135M. */
#define BOLDNESS 0.08

#define DIVERGED 1.05 /* times the best divergence */

size_t tk_chunks_to_distill(uint64_t tokens, size_t length)
{
    return tk_min(tk_divide_up(tokens, PASSES * length), TK_MAX_CALIBRATION_CHUNKS);
}

static size_t step_chunks(const tk_distiller *d)
{
    return tk_step_chunks(d->text);
}

size_t tk_distill_step_tokens(const tk_distiller *d)
{
    return step_chunks(d) * d->text.length;
}

size_t tk_distill_steps(const tk_distiller *d)
{
    return tk_divide_up(d->options.tokens, tk_distill_step_tokens(d));
}

size_t tk_distill_checks(const tk_distiller *d)
{
    return tk_min(tk_max(tk_distill_steps(d) / FEWEST_STEPS_A_CHECK, 1), TK_MOST_CHECKS);
}

static size_t common_divisor(size_t a, size_t b)
{
    return b == 0 ? a : common_divisor(b, a % b);
}

/* A stride near the golden section of the text keeps steps that are close in time far apart in it.
 */
static size_t first_chunk_of(const tk_distiller *d, size_t step)
{
    size_t each = step_chunks(d), places = tk_divide_up(d->text.count, each);
    size_t stride = places * 618 / 1000;
    while (common_divisor(stride, places) != 1)
        stride++;
    return tk_min((uint64_t)step * stride % places * each, d->text.count - each);
}

static double rate_now(const tk_distiller *d)
{
    const tk_training *t = &d->training;
    return t->rate * fmin((double)(t->age + 1) / WARM_STEPS, 1) *
           (1 - (double)t->steps / (double)tk_distill_steps(d));
}

bool tk_score_student(tk_distiller *d, bool allows_nan, tk_scores *scores, tk_work *work,
                      tk_report *report)
{
    const tk_scoring scoring = {
        {{d->student, d->teacher}, 2, tk_held_out(d->corpus), TK_PRECISION_FAST},
        .allows_nan = allows_nan};
    return tk_score(&scoring, scores, &d->scales.arena, work, report);
}

static bool undo(tk_distiller *d, tk_report *report)
{
    tk_training *t = &d->training;
    t->undone++;
    t->rate /= 2;
    t->age = t->best_age;
    return tk_load_scales(d, t->best_slot, report);
}

static bool take_step(tk_distiller *d, tk_lesson *lesson, tk_best_guesses *guesses,
                      tk_report *report)
{
    enum { MEAN_OF = 32 }; /* steps, for the loss that is shown */
    tk_training *t = &d->training;
    size_t first = first_chunk_of(d, t->steps), count = step_chunks(d);
    double loss;
    if (!tk_load_guesses(d, first, count, guesses, report) ||
        !tk_study(lesson, tk_chunks_from(d->text, first, count), guesses, &loss, report))
        return false;
    bool is_finite = tk_scales_descend(&d->scales, rate_now(d), t->age) && isfinite(loss);
    t->steps++;
    if (!is_finite)
        return undo(d, report);
    t->loss += (loss - t->loss) / (double)tk_min(++t->age, MEAN_OF);
    if (d->options.on_step)
        d->options.on_step(t->loss, t->best.divergence);
    return true;
}

static bool check(tk_distiller *d, tk_report *report)
{
    tk_training *t = &d->training;
    tk_scores scores;
    if (!tk_score_student(d, true, &scores, d->work, report))
        return false;
    tk_check now = t->checks[t->check_count++] = (tk_check){t->steps, scores.divergence.value};
    bool is_best = now.divergence < t->best.divergence;
    if (is_best) {
        t->best = now;
        t->best_age = t->age;
        d->end = scores;
    }
    return (now.divergence <= DIVERGED * t->best.divergence || undo(d, report)) &&
           tk_save_checkpoint(d, is_best, report);
}

/* Scales change only at the end of a step, so they can be saved whenever a run is cancelled. */
static bool train(tk_distiller *d, tk_best_guesses *guesses, tk_report *report)
{
    tk_training *t = &d->training;
    size_t steps = tk_distill_steps(d), checks = tk_distill_checks(d);
    double saved = tk_seconds();
    tk_work_begin(d->progress, "distilling", steps - t->steps);
    tk_lesson lesson = {&d->scales, TK_PRECISION_FAST};
    bool ok = true;
    while (ok && t->check_count < checks) {
        bool is_due = t->steps >= (t->check_count + 1) * steps / checks;
        if (is_due) /* a check has memory of its own */
            tk_gradient_room_free(&lesson.room);
        ok = is_due ? check(d, report)
                    : take_step(d, &lesson, guesses, report) &&
                          tk_work_advance(d->progress, 1, report);
        if (ok && tk_seconds() - saved > SECONDS_A_CHECKPOINT) {
            ok = tk_save_checkpoint(d, false, report);
            saved = tk_seconds();
        }
    }
    tk_gradient_room_free(&lesson.room);
    if (!ok && tk_report_find(report, "system.interrupted") && t->steps > d->resumed_steps)
        tk_save_checkpoint(d, false, report);
    return ok;
}

/* An earlier run's best is scored again, since a tensor may have been damaged and made anew. */
static bool keep_best(tk_distiller *d, tk_report *report)
{
    tk_training *t = &d->training;
    if (!tk_load_scales(d, t->best_slot, report) ||
        (t->best.steps > 0 && d->end.chunks == d->start.chunks &&
         !tk_score_student(d, true, &d->end, d->work, report)))
        return false;
    if (!(d->end.divergence.value < d->start.divergence.value)) {
        t->best = (tk_check){0, d->start.divergence.value};
        d->end = d->start;
        tk_scales_reset(&d->scales);
    }
    return true;
}

bool tk_distill(tk_distiller *d, tk_report *report)
{
    if (!tk_scales_attach(&d->scales, d->student, d->work, report) || !tk_store_guesses(d, report))
        return false;
    assert(d->scales.count == d->factor_count);
    tk_work_begin(d->progress, "scoring", 0);
    tk_best_guesses *guesses =
        tk_arena_alloc(&d->scales.arena, tk_distill_step_tokens(d), sizeof *guesses, report);
    if (!guesses || !tk_score_student(d, false, &d->start, d->work, report))
        return false;
    double divergence = d->start.divergence.value,
           steps = (double)tk_max(tk_distill_steps(d), FEWEST_STEPS_A_CHECK);
    d->end = d->start;
    d->training = (tk_training){.rate = d->options.rate > 0 ? d->options.rate
                                                            : BOLDNESS * sqrt(divergence / steps),
                                .best = {0, divergence},
                                TK_START_SLOT};
    return tk_resume_training(d, report) && train(d, guesses, report) && keep_best(d, report);
}
