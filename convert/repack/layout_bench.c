/* Finds each type's fastest layout, by timing copies of the model's own matrices. */
#include "convert/repack/repack.h"

#include "convert/repack/layout_bench.h"
#include "core/bytes.h"
#include "core/system/system.h"
#include "quant/source.h"

#include <assert.h>
#include <stdlib.h>

enum {
    FEWEST_ROUNDS = 5,
    MOST_ROUNDS = 120,
    SAMPLES = 4,
    ALL_COPIES_BYTES = 44 << 20, /* more than most caches, as a model is */
    READ_BYTES = 1 << 20,
    BAND = 8, /* rows; a multiple of the band of every layout */
};
#define SECONDS_PER_TYPE 0.7

static int compare_doubles(const void *a, const void *b)
{
    double x = *(const double *)a, y = *(const double *)b;
    return (x > y) - (x < y);
}

static double median(double *values, size_t count)
{
    qsort(values, count, sizeof *values, compare_doubles);
    return (values[(count - 1) / 2] + values[count / 2]) / 2;
}

static bool is_over(const tk_bench *bench, size_t rounds, double started)
{
    return rounds >= FEWEST_ROUNDS && rounds % bench->candidates == 0 &&
           (rounds + bench->candidates > MOST_ROUNDS ||
            bench->clock(bench->context) - started >= bench->seconds);
}

bool tk_bench_run(tk_bench *bench, tk_report *report)
{
    assert(bench->candidates >= 1 && bench->candidates <= TK_MAX_CANDIDATES);
    for (size_t candidate = 0; candidate < bench->candidates; candidate++)
        if (!bench->run(bench->context, candidate, report))
            return false;

    double times[TK_MAX_CANDIDATES][MOST_ROUNDS], started = bench->clock(bench->context);
    size_t round = 0;
    for (; !is_over(bench, round, started); round++) {
        for (size_t i = 0; i < bench->candidates; i++) {
            size_t candidate = (round + i) % bench->candidates;
            double before = bench->clock(bench->context);
            if (!bench->run(bench->context, candidate, report))
                return false;
            times[candidate][round] = bench->clock(bench->context) - before;
        }
    }

    bench->winner = 0;
    for (size_t candidate = 0; candidate < bench->candidates; candidate++) {
        bench->medians[candidate] = median(times[candidate], round);
        if (bench->medians[candidate] < bench->medians[bench->winner])
            bench->winner = candidate;
    }
    return true;
}

typedef struct sample {
    tk_matrix copies[TK_MAX_CANDIDATES];
    tk_batch input;
    float *output;
} sample;

typedef struct trial {
    const tk_layout *layouts[TK_MAX_CANDIDATES]; /* the first is NULL, for plain rows */
    size_t candidates;
    sample samples[SAMPLES];
    size_t sample_count;
    uint64_t weights;
    tk_reader *reader;
    tk_activations *activations;
    tk_work *work;
    tk_arena arena;
} trial;

/* Copies the first rows of a tensor into every candidate's layout. */
static bool add_sample(trial *t, const tk_tensor *tensor, size_t band, tk_report *report)
{
    sample *s = &t->samples[t->sample_count++];
    size_t width = tensor->dims[0], row_size = tk_type_size(tensor->type, width);
    size_t room = ALL_COPIES_BYTES / SAMPLES / t->candidates / row_size / BAND * BAND;
    size_t rows = tk_min(tk_tensor_rows(tensor), tk_max(room, band));
    size_t step = tk_round_up(tk_divide_up(READ_BYTES, row_size), BAND), size = rows * row_size;
    float *input = tk_arena_alloc(&t->arena, width + rows, sizeof *input, report);
    uint8_t *data = input ? tk_arena_alloc(&t->arena, t->candidates, size, report) : NULL;
    if (!data)
        return false;
    for (size_t j = 0; j < width; j++)
        input[j] = (float)(j % 7) - 3;
    s->input = (tk_batch){input, width, 1, {1, 1}};
    s->output = input + width;
    t->weights += rows * width;

    for (size_t i = 0; i < t->candidates; i++)
        s->copies[i] =
            (tk_matrix){tensor->type, t->layouts[i], data + i * size, width, rows, {1, 1}};
    for (size_t row = 0; row < rows; row += step) {
        size_t count = tk_min(step, rows - row);
        const void *plain = tk_read_blocks(t->reader, tensor, row * width, count * width, report);
        if (!plain)
            return false;
        memcpy(data + row * row_size, plain, count * row_size);
        for (size_t i = 1; i < t->candidates; i++)
            tk_interleave(t->layouts[i], plain, width, count, data + i * size + row * row_size);
    }
    return true;
}

/* Takes tensors at even steps through the weights, so that shapes count as they do in the model. A
 * tensor that takes the layout with the most rows takes all the others. */
static bool add_samples(trial *t, const tk_header *header, tk_report *report)
{
    const tk_layout *tallest = t->layouts[1];
    for (size_t i = 2; i < t->candidates; i++)
        tallest = t->layouts[i]->rows > tallest->rows ? t->layouts[i] : tallest;
    uint64_t step = tk_weights_taking_layout(header, tallest) / SAMPLES, passed = 0;
    for (size_t i = 0; i < header->tensor_count; i++) {
        const tk_tensor *tensor = &header->tensors[i];
        passed += tk_tensor_takes_layout(tensor, tallest) ? tensor->count : 0;
        while (t->sample_count < SAMPLES && passed > step / 2 + t->sample_count * step)
            if (!add_sample(t, tensor, tallest->rows, report))
                return false;
    }
    return true;
}

static bool run_candidate(void *context, size_t candidate, tk_report *report)
{
    const trial *t = context;
    for (const sample *s = t->samples; s < t->samples + t->sample_count; s++)
        if (!tk_activations_set(t->activations, s->copies[candidate].type, &s->input, t->work,
                                report) ||
            !tk_matmul(&s->copies[candidate], t->activations, s->output, t->work, report))
            return false;
    return true;
}

static double read_clock(void *context)
{
    (void)context;
    return tk_seconds();
}

static bool time_type(trial t, const tk_header *header, tk_type type, tk_tuning *tuning,
                      tk_report *report)
{
    const tk_layout *layout;
    t.candidates = 1;
    for (size_t i = 0; (layout = tk_layout_at(i)) && t.candidates < TK_MAX_CANDIDATES; i++)
        if (layout->type == type && tk_weights_taking_layout(header, layout) > 0)
            t.layouts[t.candidates++] = layout;
    if (t.candidates == 1)
        return true;

    tk_bench bench = {t.candidates, run_candidate, read_clock, &t, SECONDS_PER_TYPE};
    bool ok = tk_work_advance(t.work, 0, report) && add_samples(&t, header, report) &&
              tk_bench_run(&bench, report);
    tk_arena_free(&t.arena);
    for (size_t i = 0; ok && i < t.candidates && tuning->speed_count < TK_MAX_LAYOUT_SPEEDS; i++)
        tuning->speeds[tuning->speed_count++] =
            (tk_layout_speed){type, t.layouts[i], (double)t.weights / bench.medians[i]};
    tuning->best.chosen[type] = true;
    tuning->best.layout[type] = t.layouts[bench.winner];
    return ok;
}

bool tk_tune_layouts(const tk_model *model, tk_tuning *tuning, tk_work *work, tk_report *report)
{
    *tuning = (tk_tuning){0};
    tk_work_begin(work, "timing layouts", 0);
    trial t = {.reader = tk_reader_new(report), .work = work};
    bool ok = t.reader && (t.activations = tk_activations_new(TK_PRECISION_FAST, report));
    for (tk_type type = 0; ok && type < TK_TYPE_COUNT; type++)
        ok = time_type(t, model->header, type, tuning, report);
    tk_activations_free(t.activations);
    tk_reader_free(t.reader);
    return ok && (tuning->speed_count > 0 || tk_refuse_repack(model->header, report));
}
