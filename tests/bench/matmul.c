/* Matrix products on 5120 × 17408, beside ggml's AVX2 backend. Each time includes rounding the
 * activations. The contestants take turns, and each has several copies of the same ternary
 * weights, so that a call finds none of them in cache. A busy machine only ever adds time, so each
 * figure is the contestant's best. */
#include "tests/bench/support/bench.h"

#include "core/bytes.h"
#include "core/system.h"
#include "ternkit/core/cpu.h"
#include "ternkit/quant/codec.h"
#include "ternkit/quant/interleave.h"
#include "ternkit/quant/matmul.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { WIDTH = 5120, ROWS = 17408, COPIES = 6, MOST_COLUMNS = 512 };
enum { TOKENS = 64, USED = 2, EXPERT_ROUNDS = 3 };

typedef struct ggml_room {
    size_t size;
    void *buffer;
    bool no_data;
} ggml_room;

static struct {
    void *(*init)(ggml_room room);
    void (*free)(void *context);
    void *(*new_tensor_2d)(void *context, int type, int64_t width, int64_t rows);
    void *(*get_data)(const void *tensor);
    void *(*mul_mat)(void *context, void *w, void *x);
    void *(*new_graph)(void *context);
    void (*build_forward_expand)(void *graph, void *tensor);
    int (*graph_compute)(void *backend, void *graph);
    void (*threadpool_params_init)(void *params, int threads);
    void *(*threadpool_new)(void *params);
    void *(*cpu_init)(void);
    void (*set_n_threads)(void *backend, int threads);
    void (*set_threadpool)(void *backend, void *pool);
    void *backend, *context;
} ggml;

typedef struct contestant {
    const char *name;
    tk_type type;
    bool is_peer;
    tk_matrix w;           /* ours: a plane for each copy */
    void *tensors[COPIES]; /* the peer's */
    size_t next;
    double speed; /* in G weights × columns per second, from the last race; 0 if it sat out */
} contestant;

enum { TQ2, Q2, TQ1, PEERS, OUR_PQ2 = PEERS, OUR_Q2 = PEERS + 2, OUR_PTQ1 = PEERS + 4, ALL = 9 };

static contestant field[ALL] = {
    {"ggml TQ2_0", TK_TQ2_0, true}, {"ggml Q2_0", TK_Q2_0, true},
    {"ggml TQ1_0", TK_TQ1_0, true}, {"PQ2_0", TK_PQ2_0},
    {"PQ2_0_8x4", TK_PQ2_0},        {"Q2_0", TK_Q2_0},
    {"Q2_0_8x4", TK_Q2_0},          {"PTQ1_0", TK_PTQ1_0},
    {"PTQ1_0_8x2", TK_PTQ1_0},
};

static tk_report *report;
static tk_work work;
static tk_activations *rounded;
static float *inputs, *outputs;
static uint64_t seed = 1;

static void load_ggml(void)
{
    void *base = bench_open_peer("ggml/lib/libggml-base.so");
    void *cpu = bench_open_peer("ggml/lib/libggml-cpu-haswell.so");
    bench_bind(base, "ggml_init", &ggml.init);
    bench_bind(base, "ggml_free", &ggml.free);
    bench_bind(base, "ggml_new_tensor_2d", &ggml.new_tensor_2d);
    bench_bind(base, "ggml_get_data", &ggml.get_data);
    bench_bind(base, "ggml_mul_mat", &ggml.mul_mat);
    bench_bind(base, "ggml_new_graph", &ggml.new_graph);
    bench_bind(base, "ggml_build_forward_expand", &ggml.build_forward_expand);
    bench_bind(base, "ggml_backend_graph_compute", &ggml.graph_compute);
    bench_bind(base, "ggml_threadpool_params_init", &ggml.threadpool_params_init);
    bench_bind(cpu, "ggml_threadpool_new", &ggml.threadpool_new);
    bench_bind(cpu, "ggml_backend_cpu_init", &ggml.cpu_init);
    bench_bind(cpu, "ggml_backend_cpu_set_n_threads", &ggml.set_n_threads);
    bench_bind(cpu, "ggml_backend_cpu_set_threadpool", &ggml.set_threadpool);

    /* A standing pool, as llama.cpp has. Without one, ggml starts threads for every product. */
    _Alignas(16) char params[4096];
    ggml.threadpool_params_init(params, 2);
    ggml.backend = ggml.cpu_init();
    ggml.set_threadpool(ggml.backend, ggml.threadpool_new(params));
    ggml.context = ggml.init((ggml_room){(size_t)PEERS * COPIES * WIDTH * ROWS / 3});
}

static void give_weights(contestant *c, const int8_t *levels, const uint16_t *scales)
{
    size_t count = (size_t)WIDTH * ROWS, size = tk_type_size(c->type, count);
    char *plain = bench_allocate(size), *copies = c->is_peer ? NULL : bench_allocate(COPIES * size);
    tk_pack(c->type, levels, scales, count, plain);
    c->w = (tk_matrix){c->type, NULL, copies, WIDTH, ROWS, {COPIES, 1}};
    for (size_t i = 0; tk_layout_at(i); i++)
        if (strcmp(tk_layout_at(i)->name, c->name) == 0)
            c->w.layout = tk_layout_at(i);
    for (size_t i = 0; i < COPIES; i++) {
        if (c->is_peer)
            c->tensors[i] =
                ggml.new_tensor_2d(ggml.context, (int)tk_type_about(c->type)->id, WIDTH, ROWS);
        void *copy = c->is_peer ? ggml.get_data(c->tensors[i]) : copies + i * size;
        if (c->w.layout)
            tk_interleave(c->w.layout, plain, WIDTH, ROWS, copy);
        else
            memcpy(copy, plain, size);
    }
    free(plain);
}

static void make_operands(void)
{
    size_t count = (size_t)WIDTH * ROWS;
    int8_t *levels = bench_allocate(count);
    uint16_t *scales = bench_allocate(count / 64 * sizeof *scales);
    for (size_t i = 0; i < count; i++)
        levels[i] = (int8_t)((int)(tk_random(&seed) % 3) - 1);
    for (size_t i = 0; i < count / 64; i++)
        scales[i] = 0x2400;
    for (size_t i = 0; i < ALL; i++)
        give_weights(&field[i], levels, scales);
    free(levels);
    free(scales);

    inputs = bench_allocate(sizeof(float) * WIDTH * MOST_COLUMNS);
    outputs = bench_allocate(sizeof(float) * ROWS * MOST_COLUMNS);
    for (size_t i = 0; i < (size_t)WIDTH * MOST_COLUMNS; i++)
        inputs[i] = (float)(tk_random(&seed) % 2001) / 1000 - 1;
}

static double time_peer(void *w, size_t columns)
{
    static void *buffer;
    ggml_room room = {sizeof(float) * (WIDTH + ROWS) * MOST_COLUMNS + (1 << 20)};
    room.buffer = buffer = buffer ? buffer : bench_allocate(room.size);
    void *context = ggml.init(room), *graph = ggml.new_graph(context);
    void *x = ggml.new_tensor_2d(context, 0, WIDTH, (int64_t)columns);
    void *y = ggml.mul_mat(context, w, x);
    memcpy(ggml.get_data(x), inputs, sizeof(float) * WIDTH * columns);
    ggml.build_forward_expand(graph, y);

    double start = tk_seconds();
    bench_require(ggml.graph_compute(ggml.backend, graph) == 0, NULL);
    double seconds = tk_seconds() - start;
    memcpy(outputs, ggml.get_data(y), sizeof(float) * ROWS);
    ggml.free(context);
    return seconds;
}

static double time_ours(tk_matrix w, size_t plane, size_t columns)
{
    w.data = (const char *)w.data + plane * tk_type_size(w.type, (size_t)WIDTH * ROWS);
    w.planes[0] = 1;
    tk_batch batch = {inputs, WIDTH, columns, {1, 1}};
    double start = tk_seconds();
    bench_require(tk_activations_set(rounded, w.type, &batch, &work, report) &&
                      tk_matmul(&w, rounded, outputs, &work, report),
                  report);
    return tk_seconds() - start;
}

static double time_next_copy(contestant *c, size_t columns)
{
    size_t copy = c->next++ % COPIES;
    return c->is_peer ? time_peer(c->tensors[copy], columns) : time_ours(c->w, copy, columns);
}

/* Speed counts only if the answer is the first contestant's, give or take the 8-bit rounding. */
static void check_outputs(const contestant *c)
{
    static float expected[ROWS];
    double error = 0, signal = 0;
    if (c == field)
        memcpy(expected, outputs, sizeof expected);
    for (size_t r = 0; r < ROWS; r++) {
        error += pow(outputs[r] - expected[r], 2);
        signal += pow(expected[r], 2);
    }
    bench_require(error < 1e-4 * signal || TK_FAIL(report, "bench.wrong", tk_nowhere(),
                                                   "%s computes another product.", c->name),
                  report);
}

static double speed_of(size_t columns, double seconds)
{
    return 1e-9 * WIDTH * ROWS * (double)columns / seconds;
}

/* Lets the last contestant's threads stop spinning, then wakes this one's. */
static void start_turn(contestant *c)
{
    nanosleep(&(struct timespec){0, work.threads > 1 ? 15000000 : 0}, NULL);
    time_next_copy(c, 1);
}

static void race(size_t columns, size_t rounds)
{
    for (size_t i = 0; i < ALL; i++)
        field[i].speed = 0;
    for (size_t turn = 0; turn < rounds * ALL; turn++) {
        contestant *c = &field[turn % ALL];
        if (columns == MOST_COLUMNS && c->is_peer && c->type != TK_TQ2_0)
            continue; /* these would take most of the time */
        start_turn(c);
        for (size_t call = 0; call < (columns == 1 ? COPIES - 1 : 1); call++)
            c->speed = fmax(c->speed, speed_of(columns, time_next_copy(c, columns)));
        check_outputs(c);
    }
}

static void print_ratio(double speed, const char *rival, double rival_speed, double target)
{
    double ratio = speed / rival_speed;
    printf("   %5.2f× %s", ratio, rival);
    if (target > 0)
        printf(" (target %.2f: %s)", target, ratio >= target ? "met" : "MISSED");
}

static void compare(size_t ours, size_t peer, double target)
{
    if (field[peer].speed > 0)
        print_ratio(field[ours].speed, field[peer].name, field[peer].speed, target);
}

static void print_race(size_t columns)
{
    printf("\n%s, %zu column%s, %u thread%s\n", columns == 1 ? "GEMV" : "GEMM", columns,
           columns == 1 ? "" : "s", work.threads, work.threads == 1 ? "" : "s");
    for (size_t i = 0; i < ALL; i++) {
        if (field[i].speed == 0)
            continue;
        printf("  %-11s %6.1f", field[i].name, field[i].speed);
        if (i >= OUR_PTQ1) {
            compare(i, TQ1, 1.3);
            compare(i, TQ2, columns == 1 ? 0 : 1.8);
        } else if (i >= PEERS) {
            compare(i, TQ2, columns == 1 ? 1.15 : 1.8);
            compare(i, Q2, columns == 1 ? 2.5 : 0);
        }
        printf("\n");
    }
}

/* The copies serve as experts. */
static void race_experts(contestant *c)
{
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
            seconds += time_ours(c->w, (size_t)ids[i], 1);
        single = fmax(single, speed_of(TOKENS * USED, seconds));
        double start = tk_seconds();
        bench_require(tk_activations_set(rounded, c->type, &batch, &work, report) &&
                          tk_matmul_experts(&c->w, rounded, ids, USED, outputs, &work, report),
                      report);
        batched = fmax(batched, speed_of(TOKENS * USED, tk_seconds() - start));
    }
    printf("  %-11s %6.1f", c->name, batched);
    print_ratio(batched, "GEMV per token", single, 1.5);
    printf("\n");
}

int main(void)
{
    static const size_t races[][2] = {{1, 20}, {64, 10}, {MOST_COLUMNS, 4}}; /* columns, rounds */
    if (!tk_cpu_available(TK_CPU_AVX2)) {
        printf("The matmul benchmark is skipped: its peer needs AVX2.\n");
        return 0;
    }
    report = tk_report_new();
    rounded = tk_activations_new(TK_PRECISION_FAST, report);
    bench_require(rounded, report);
    load_ggml();
    make_operands();
    printf("Matrix products on %d × %d, in G multiplications per second (best of each)\n", WIDTH,
           ROWS);
    for (work.threads = 1; work.threads <= 2; work.threads++) {
        ggml.set_n_threads(ggml.backend, (int)work.threads);
        for (size_t i = 0; i < TK_COUNT(races); i++) {
            race(races[i][0], races[i][1]);
            print_race(races[i][0]);
        }
        printf("\nExperts, %d tokens to %d of %d, %u thread%s\n", TOKENS, USED, COPIES,
               work.threads, work.threads == 1 ? "" : "s");
        for (size_t i = PEERS; i < ALL; i++)
            race_experts(&field[i]);
    }
    return 0;
}
