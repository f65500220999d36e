/* A forward pass of 64 tokens through FILE, beside the time that its matmuls would take at the
 * rate of one of its matrices, held in memory. The two take turns, and the best of each counts. */
#include "tests/bench/support/bench.h"

#include "core/bytes.h"
#include "core/system/system.h"
#include "gguf/names.h"
#include "model/layer.h"
#include "model/names.h"
#include "quant/matmul/matmul.h"
#include "ternkit/verify/run/run.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>

enum { TOKENS = 64, ROUNDS = 3, PRODUCTS = 40, MEMORY_TARGET_MIB = 512 };
#define RATIO_TARGET 1.5

static tk_report *report;

static double matrix_weights(const tk_header *header)
{
    bool is_tied = !tk_header_tensor(header, TK_OUTPUT_HEAD);
    tk_hyperparameters model = tk_hyperparameters_read(header);
    double weights = 0;
    for (const tk_tensor *t = header->tensors; t < header->tensors + header->tensor_count; t++)
        if (tk_tensor_is_quantizable(t) && !tk_name_is_mtp(&model, t->name) &&
            (is_tied || !tk_name_is_lookup(t->name)))
            weights += (double)t->count;
    return weights;
}

/* In weights × columns per second, sustained for about a second, as a pass must sustain it. */
static double gemm_rate(const tk_tensor *tensor)
{
    size_t width = tensor->dims[0];
    void *bytes = bench_allocate(tensor->size);
    float *x = bench_allocate(TOKENS * width * sizeof *x);
    float *y = bench_allocate(TOKENS * tensor->dims[1] * sizeof *y);
    uint64_t seed = 1;
    for (size_t i = 0; i < TOKENS * width; i++)
        x[i] = (float)(tk_random(&seed) % 255) - 127;
    tk_matrix w = tk_matrix_of(tensor, bytes);
    tk_activations *rounded = tk_activations_new(TK_PRECISION_FAST, report);
    bench_require(rounded && tk_tensor_read(tensor, 0, bytes, tensor->size, report), report);

    tk_batch batch = {x, width, TOKENS, {1, 1}};
    double start = tk_seconds();
    for (size_t i = 0; i < PRODUCTS; i++)
        bench_require(tk_activations_set(rounded, w.type, &batch, NULL, report) &&
                          tk_matmul(&w, rounded, y, NULL, report),
                      report);
    double seconds = (tk_seconds() - start) / PRODUCTS;
    tk_activations_free(rounded);
    free(bytes);
    free(x);
    free(y);
    return TOKENS * (double)tensor->count / seconds;
}

static bool count_call(void *calls, const char *stage, uint64_t done, uint64_t total)
{
    (void)stage, (void)done, (void)total;
    ++*(size_t *)calls;
    return true;
}

static double pass_seconds(const tk_model *model, size_t *progress_calls)
{
    uint32_t tokens[TOKENS];
    for (uint32_t i = 0; i < TOKENS; i++)
        tokens[i] = 3 * i + 5;
    *progress_calls = 0;
    tk_work work = {.progress = count_call, .user = progress_calls};
    double start = tk_seconds();
    tk_run_result *result =
        tk_run(model, &(tk_run_options){.tokens = tokens, .token_count = TOKENS}, &work, report);
    double seconds = tk_seconds() - start;
    bench_require(result && tk_report_size(report) == 0, report);
    tk_run_result_free(result);
    return seconds;
}

static void measure(const tk_model *model, const tk_tensor *matrix)
{
    double rate = 0, pass = INFINITY;
    size_t calls;
    for (size_t i = 0; i < ROUNDS; i++) {
        rate = fmax(rate, gemm_rate(matrix));
        pass = fmin(pass, pass_seconds(model, &calls));
    }
    double weights = matrix_weights(model->header), matmuls = TOKENS * weights / rate;
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    long peak = usage.ru_maxrss / 1024;

    printf("%d tokens through %.1f G weights of %s, on %u thread%s\n\n", TOKENS, weights / 1e9,
           tk_tensor_type_label(matrix).text, tk_work_threads(NULL),
           tk_plural(tk_work_threads(NULL)));
    printf("| figure | measured | target | |\n| --- | ---: | ---: | --- |\n");
    printf("| GEMM rate | %.0f G weights/s | | |\n", rate / 1e9);
    printf("| matmuls at that rate | %.2f s | | |\n", matmuls);
    printf("| forward pass, with %zu progress reports | %.2f s | | |\n", calls, pass);
    printf("| ratio | %.2f× | %.1f× | %s |\n", pass / matmuls, RATIO_TARGET,
           pass <= RATIO_TARGET * matmuls ? "met" : "missed");
    printf("| peak memory | %ld MiB | %d MiB | %s |\n", peak, MEMORY_TARGET_MIB,
           peak < MEMORY_TARGET_MIB ? "met" : "missed");
}

int main(int argc, char **argv)
{
    if (argc != 2) {
        fputs("usage: bench_forward FILE, such as bench_replica writes\n", stderr);
        return 2;
    }
    report = tk_report_new();
    tk_model *model = tk_model_open(argv[1], NULL, report);
    const tk_tensor *matrix = model && tk_model_check_data(model, report)
                                  ? tk_require_tensor(model->header, "blk.0.ffn_up.weight", report)
                                  : NULL;
    bench_require(matrix != NULL, report);
    if (matrix)
        measure(model, matrix);
    tk_model_close(model);
    tk_report_free(report);
    return 0;
}
