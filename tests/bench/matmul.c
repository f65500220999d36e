/* Matrix products on 5120 × 17408, beside release 0.2.0 and ggml: bench_matmul [COLUMNS...].
 *
 * Each time includes rounding the activations. The contestants take turns, and each has several
 * copies of the same weights, so that a call finds none of them in cache. A busy machine
 * only ever adds time, so each figure is the contestant's best. */
#include "tests/bench/support/bench.h"
#include "tests/bench/support/ggml.h"

#include "core/bytes.h"
#include "core/system/system.h"
#include "quant/codec/codec.h"
#include "quant/matmul/matmul.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum { WIDTH = 5120, ROWS = 17408, BAND = 1024, COPIES = 4, MOST_COLUMNS = 256 };
enum { TOKENS = 64, USED = 2, EXPERT_ROUNDS = 2 };

/* The public functions, of this version or of the release. */
typedef struct version {
    __typeof__(tk_activations_set) *set;
    __typeof__(tk_matmul) *multiply;
    tk_activations *rounded;
} version;

enum { NOW, RELEASE, GGML, SIDES };

typedef struct contestant {
    const char *name;
    tk_type type, peer_type; /* the second is ggml's nearest, if it is to run */
    tk_matrix w;             /* a plane for each copy */
    void *tensors[COPIES];
    size_t next;
    double speeds[SIDES]; /* in G weights × columns per second */
} contestant;

static contestant field[] = {
    {"PQ2_0", TK_PQ2_0, TK_TQ2_0},   {"PQ2_0_8x4", TK_PQ2_0},    {"Q2_0", TK_Q2_0, TK_Q2_0},
    {"PTQ1_0", TK_PTQ1_0, TK_TQ1_0}, {"PTQ1_0_8x2", TK_PTQ1_0},  {"Q8_0", TK_Q8_0, TK_Q8_0},
    {"Q2_K", TK_Q2_K, TK_Q2_K},      {"Q4_K", TK_Q4_K, TK_Q4_K}, {"Q6_K", TK_Q6_K, TK_Q6_K},
};

static version versions[GGML];
static tk_report *report;
static tk_work work = {.threads = 1};
static float *inputs, *outputs;
static uint64_t seed = 1;

static void load_versions(void)
{
    void *library = bench_open_peer("release/libternkit.so");
    __typeof__(tk_activations_new) *make;
    bench_bind(library, "tk_activations_new", &make);
    bench_bind(library, "tk_activations_set", &versions[RELEASE].set);
    bench_bind(library, "tk_matmul", &versions[RELEASE].multiply);
    versions[RELEASE].rounded = make(TK_PRECISION_FAST, NULL);
    versions[NOW] =
        (version){tk_activations_set, tk_matmul, tk_activations_new(TK_PRECISION_FAST, report)};
    bench_require(versions[NOW].rounded && versions[RELEASE].rounded, report);
}

/* Every band of rows has the same ternary weights, so that encoding them takes no time. */
static void encode(tk_type type, char *blocks)
{
    static float weights[BAND * WIDTH];
    uint64_t state = 1;
    for (size_t i = 0; i < TK_COUNT(weights); i++)
        weights[i] = (float)((int)(tk_random(&state) % 3) - 1) / 64;
    size_t size = tk_type_size(type, TK_COUNT(weights));
    tk_encode(type, TK_METHOD_ABSMAX, weights, NULL, TK_COUNT(weights), blocks);
    for (size_t i = 1; i < ROWS / BAND; i++)
        memcpy(blocks + i * size, blocks, size);
}

static void give_weights(contestant *c)
{
    size_t count = (size_t)WIDTH * ROWS, size = tk_type_size(c->type, count);
    char *plain = bench_allocate(2 * count), *copies = bench_allocate(COPIES * size);
    encode(c->type, plain);
    c->w = (tk_matrix){c->type, NULL, copies, WIDTH, ROWS, {COPIES, 1}};
    for (size_t i = 0; tk_layout_at(i); i++)
        if (strcmp(tk_layout_at(i)->name, c->name) == 0)
            c->w.layout = tk_layout_at(i);
    for (size_t i = 0; i < COPIES; i++) {
        if (c->w.layout)
            tk_interleave(c->w.layout, plain, WIDTH, ROWS, copies + i * size);
        else
            memcpy(copies + i * size, plain, size);
    }
    if (c->peer_type)
        encode(c->peer_type, plain);
    for (size_t i = 0; c->peer_type && i < COPIES; i++)
        c->tensors[i] = bench_ggml_matrix(c->peer_type, plain, WIDTH, ROWS);
    free(plain);
}

static void make_operands(void)
{
    inputs = bench_allocate(sizeof(float) * WIDTH * MOST_COLUMNS);
    outputs = bench_allocate(sizeof(float) * ROWS * MOST_COLUMNS);
    for (size_t i = 0; i < (size_t)WIDTH * MOST_COLUMNS; i++)
        inputs[i] = (float)(tk_random(&seed) % 2001) / 1000 - 1;
}

static double time_plane(const contestant *c, size_t side, size_t plane, size_t columns)
{
    if (side == GGML)
        return bench_ggml_multiply(c->tensors[plane], &(bench_product){inputs, WIDTH, ROWS, columns,
                                                                       work.threads, outputs});
    const version *v = &versions[side];
    tk_matrix w = c->w;
    w.data = (const char *)w.data + plane * tk_type_size(w.type, (size_t)WIDTH * ROWS);
    w.planes[0] = 1;
    double start = tk_seconds();
    bench_require(
        v->set(v->rounded, w.type, &(tk_batch){inputs, WIDTH, columns, {1, 1}}, &work, NULL) &&
            v->multiply(&w, v->rounded, outputs, &work, NULL),
        NULL);
    return tk_seconds() - start;
}

/* Speed counts only if the others give the same but for rounding. The release has the same bits,
 * except for K-quants, which it multiplies as floats. */
static void check_outputs(const contestant *c, size_t side, size_t columns)
{
    static float expected[ROWS * MOST_COLUMNS];
    double error = 0, signal = 0;
    if (side == NOW)
        memcpy(expected, outputs, columns * sizeof(float[ROWS]));
    for (size_t i = 0; i < ROWS * (side == RELEASE ? columns : 1); i++) {
        error += pow(outputs[i] - expected[i], 2);
        signal += pow(expected[i], 2);
    }
    bench_require(
        error <= (side == GGML || tk_type_about(c->type)->group == 256 ? 1e-4 * signal : 0) ||
            TK_FAIL(report, "bench.wrong", tk_nowhere(), "%s computes another product.", c->name),
        report);
}

static double speed_of(size_t columns, double seconds)
{
    return 1e-9 * WIDTH * ROWS * (double)columns / seconds;
}

static void take_turn(contestant *c, size_t side, size_t columns)
{
    time_plane(c, side, c->next++ % COPIES, 1);
    for (size_t call = 0; call < (columns <= 4 ? COPIES - 1 : 1); call++)
        c->speeds[side] = fmax(c->speeds[side],
                               speed_of(columns, time_plane(c, side, c->next++ % COPIES, columns)));
    check_outputs(c, side, columns);
}

static void race(contestant *c, size_t columns)
{
    memset(c->speeds, 0, sizeof c->speeds);
    for (size_t round = 0; round < (columns > 64 ? 2 : 6); round++)
        for (size_t side = 0; side < (c->peer_type && (columns == 1 || round == 0) ? SIDES : GGML);
             side++)
            take_turn(c, side, columns);
    printf(" %.0f, %.2f×", c->speeds[NOW], c->speeds[NOW] / c->speeds[RELEASE]);
    printf(c->peer_type ? ", %.1f× |" : " |", c->speeds[NOW] / c->speeds[GGML]);
}

/* The copies serve as experts. */
static void race_experts(const contestant *c)
{
    tk_activations *rounded = versions[NOW].rounded;
    int32_t ids[TOKENS * USED];
    for (size_t i = 0; i < TOKENS * USED; i += USED) {
        ids[i] = (int32_t)(tk_random(&seed) % COPIES);
        ids[i + 1] = (ids[i] + 1 + (int32_t)(tk_random(&seed) % (COPIES - 1))) % COPIES;
    }
    double batched = 0, single = 0;
    for (size_t round = 0; round < EXPERT_ROUNDS; round++) {
        tk_batch batch = {inputs, WIDTH, 1, {TOKENS, 1}};
        double seconds = 0;
        for (size_t i = 0; i < TOKENS * USED; i++)
            seconds += time_plane(c, NOW, (size_t)ids[i], 1);
        single = fmax(single, speed_of(TOKENS * USED, seconds));
        double start = tk_seconds();
        bench_require(tk_activations_set(rounded, c->type, &batch, &work, report) &&
                          tk_matmul_experts(&c->w, rounded, ids, USED, outputs, &work, report),
                      report);
        batched = fmax(batched, speed_of(TOKENS * USED, tk_seconds() - start));
    }
    printf(" %.0f, %.2f× GEMV |", batched, batched / single);
}

int main(int argc, char **argv)
{
    if (!tk_cpu_available(TK_CPU_AVX2)) {
        printf("The matmul benchmark is skipped: its peer needs AVX2.\n");
        return 0;
    }
    const char *const usual[] = {"1", "8", "256", NULL};
    const char *const *counts = argc > 1 ? (const char *const *)argv + 1 : usual;
    report = tk_report_new();
    load_versions();
    const char *peer = bench_load_ggml((size_t)4 * COPIES * WIDTH * ROWS);
    make_operands();
    printf("G multiplications a second on one thread in %s, whose peak is %.0f; times the "
           "release's; times ggml's (%s)\n\n| columns |",
           tk_cpu_name(tk_cpu_level()), bench_peak(), peer);
    for (size_t i = 0; counts[i]; i++)
        printf(" %s |", counts[i]);
    printf(" experts |\n");
    for (contestant *c = field; c < field + TK_COUNT(field); c++) {
        give_weights(c);
        printf("| %s |", c->name);
        for (size_t i = 0; counts[i]; i++)
            race(c, tk_min(tk_max(strtoul(counts[i], NULL, 10), 1), MOST_COLUMNS));
        race_experts(c);
        printf("\n");
        free((void *)c->w.data);
    }
    return 0;
}
