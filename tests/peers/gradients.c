/* gradients MODEL OUT LENGTH ID...: for test_gradients.py.
 *
 * The ids are sequences of LENGTH. The loss is the sum of their cross-entropies, where each token's
 * target is itself. OUT is a GGUF file with the loss's gradient for every matrix, in the plain
 * basis: the sum over the tokens of the outputs' gradient times the inputs.
 *
 * With TEACHER in the environment, it has a distillation's gradients instead, one for each scale.
 * With FAST too, they are made in bytes, as in training. */
#include "infer/gradients.h"

#include "convert/distill/lesson.h"
#include "core/compute/algebra.h"
#include "formats/imatrix.h"
#include "infer/arithmetic.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_IDS = 2048 };

static uint32_t ids[MOST_IDS];
static tk_network *network;
static tk_header *sums;

static float *sums_of(const tk_tensor *matrix, tk_report *report)
{
    static struct {
        const tk_tensor *matrix;
        float *values;
    } known[1024];
    size_t i = 0;
    while (known[i].matrix && known[i].matrix != matrix)
        i++;
    if (!known[i].matrix)
        known[i].values = tk_imatrix_add(sums, tk_label_format("%s", matrix->name), matrix->dims[0],
                                         tk_tensor_rows(matrix), report);
    known[i].matrix = matrix;
    return known[i].values;
}

static void cross_entropy(void *context, size_t token, float *logits, size_t count)
{
    (void)context;
    tk_arithmetic_get()->softmax(logits, count, 1);
    logits[ids[token]] -= 1;
}

static bool add_products(void *context, const tk_input *input, const float *outputs,
                         tk_report *report)
{
    (void)context;
    const tk_routing *routing = input->routing;
    size_t width = input->plain.width, rows = input->matrix->dims[1];
    float *all = sums_of(input->matrix, report);
    for (size_t i = 0; all && i < (routing ? routing->count : input->plain.columns); i++) {
        float *plane = all + (routing ? routing->experts[i] * rows * width : 0);
        const float *x =
            input->plain.values + (routing ? tk_column_of_choice(input, i) : i) * width;
        for (size_t row = 0; row < rows; row++)
            for (size_t j = 0; j < width; j++)
                plane[row * width + j] += outputs[i * rows + row] * x[j];
    }
    return all != NULL;
}

static bool add_lookups(void *context, size_t first, size_t count, const float *gradient,
                        tk_report *report)
{
    (void)context;
    size_t width = network->model.width;
    float *table = sums_of(network->ends.roles[TK_ROLE_EMBEDDING].weight, report);
    for (size_t i = 0; table && i < count * width; i++)
        table[ids[first + i / width] * width + i % width] += gradient[i];
    return table != NULL;
}

static bool keep_guesses(void *all, size_t first, size_t count, const tk_best_guesses *guesses,
                         tk_report *report)
{
    (void)report;
    memcpy((tk_best_guesses *)all + first, guesses, count * sizeof *guesses);
    return true;
}

static bool study(const char *path, tk_chunks chunks, tk_report *report)
{
    static tk_best_guesses guesses[MOST_IDS];
    static tk_scales scales;
    tk_lesson lesson = {&scales, getenv("FAST") ? TK_PRECISION_FAST : TK_PRECISION_FLOAT};
    tk_model *model = tk_model_open(path, NULL, report);
    tk_network *teacher = model ? tk_network_read(model->header, report) : NULL;
    double loss = 0;
    bool ok =
        teacher && (teacher->rotation = tk_rotation_read(model->header, report)) &&
        tk_algebra_load(report) &&
        tk_ask_teacher(teacher, chunks, TK_PRECISION_FLOAT, keep_guesses, guesses, NULL, report) &&
        tk_scales_attach(&scales, network, NULL, report) &&
        tk_study(&lesson, chunks, guesses, &loss, report);
    for (const tk_scaled *s = scales.tensors; ok && s < scales.tensors + scales.tensor_count; s++) {
        size_t count = s->base->count / tk_type_about(s->base->type)->group;
        float *values =
            tk_imatrix_add(sums, tk_label_format("%s", s->base->name), count, 1, report);
        if ((ok = values != NULL))
            memcpy(values, s->gradients, count * sizeof *values);
    }
    printf("%.9g\n", loss);
    tk_gradient_room_free(&lesson.room);
    tk_scales_free(&scales);
    tk_network_free(teacher);
    tk_model_close(model);
    return ok;
}

int main(int argc, char **argv)
{
    if (argc < 5 || argc - 4 > MOST_IDS)
        return 2;
    size_t length = strtoul(argv[3], NULL, 10), count = (size_t)argc - 4;
    for (size_t i = 0; i < count; i++)
        ids[i] = (uint32_t)strtoul(argv[4 + i], NULL, 10);
    const char *teacher = getenv("TEACHER");
    const tk_chunks chunks = {ids, length, length ? count / length : 0};
    tk_report *report = tk_report_new();
    tk_model *model = report ? tk_model_open(argv[1], NULL, report) : NULL;
    bool ok = model && length && (network = tk_network_read(model->header, report)) &&
              (network->rotation = tk_rotation_read(model->header, report)) &&
              (sums = tk_imatrix_new("ids", chunks.count, length, report)) &&
              (teacher ? study(teacher, chunks, report)
                       : tk_run_gradients(&(tk_gradient_job){network,
                                                             chunks,
                                                             TK_PRECISION_FLOAT,
                                                             {.gradient = add_products},
                                                             cross_entropy,
                                                             add_lookups},
                                          "gradients", NULL, report)) &&
              tk_imatrix_write(sums, argv[2], &(tk_output_options){true, true}, report);
    if (!ok && report && tk_report_size(report))
        fprintf(stderr, "%s\n", tk_report_at(report, 0)->message);
    tk_header_free(sums);
    tk_network_free(network);
    tk_model_close(model);
    tk_report_free(report);
    return !ok;
}
