#include "convert/race.h"

#include <stdlib.h>

enum { FEWEST_ROUNDS = 5, MOST_ROUNDS = 120 };

static int by_value(const void *a, const void *b)
{
    double x = *(const double *)a, y = *(const double *)b;
    return (x > y) - (x < y);
}

static double median(double *values, size_t count)
{
    qsort(values, count, sizeof *values, by_value);
    return (values[(count - 1) / 2] + values[count / 2]) / 2;
}

static bool is_over(const tk_race *race, size_t rounds, double started)
{
    return rounds >= FEWEST_ROUNDS && rounds % race->rivals == 0 &&
           (rounds + race->rivals > MOST_ROUNDS ||
            race->clock(race->context) - started >= race->seconds);
}

bool tk_race_run(tk_race *race, tk_report *report)
{
    for (size_t rival = 0; rival < race->rivals; rival++)
        if (!race->run(race->context, rival, report))
            return false;

    double times[TK_MAX_RIVALS][MOST_ROUNDS], started = race->clock(race->context);
    size_t round = 0;
    for (; !is_over(race, round, started); round++) {
        for (size_t turn = 0; turn < race->rivals; turn++) {
            size_t rival = (round + turn) % race->rivals;
            double before = race->clock(race->context);
            if (!race->run(race->context, rival, report))
                return false;
            times[rival][round] = race->clock(race->context) - before;
        }
    }

    race->winner = 0;
    for (size_t rival = 0; rival < race->rivals; rival++) {
        race->medians[rival] = median(times[rival], round);
        if (race->medians[rival] < race->medians[race->winner])
            race->winner = rival;
    }
    return true;
}
