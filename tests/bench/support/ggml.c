#include "tests/bench/support/ggml.h"

#include "core/bytes.h"
#include "core/system/system.h"
#include "core/text/text.h"
#include "tests/bench/support/bench.h"

enum { PRODUCT_ROOM = 64 << 20 };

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

static void *open_best(const char **name)
{
    static const char *const names[] = {"haswell", "alderlake",  "skylakex", "cascadelake",
                                        "icelake", "cooperlake", "zen4",     "sapphirerapids"};
    void *best = NULL;
    for (int i = 0, most = 0; i < (int)TK_COUNT(names); i++) {
        void *library =
            bench_open_peer(tk_label_format("ggml/lib/libggml-cpu-%s.so", names[i]).text);
        int (*score)(void);
        bench_bind(library, "ggml_backend_score", &score);
        if (score() > most) {
            most = score();
            best = library;
            *name = names[i];
        }
    }
    return best;
}

const char *bench_load_ggml(size_t size)
{
    const char *name = NULL;
    void *base = bench_open_peer("ggml/lib/libggml-base.so"), *cpu = open_best(&name);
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
    ggml.context = ggml.init((ggml_room){size});
    return name;
}

void *bench_ggml_matrix(tk_type type, const void *blocks, size_t width, size_t rows)
{
    void *matrix = ggml.new_tensor_2d(ggml.context, (int)tk_type_about(type)->id, (int64_t)width,
                                      (int64_t)rows);
    memcpy(ggml.get_data(matrix), blocks, tk_type_size(type, width * rows));
    return matrix;
}

double bench_ggml_multiply(void *matrix, const bench_product *p)
{
    static void *buffer;
    buffer = buffer ? buffer : bench_allocate(PRODUCT_ROOM);
    void *context = ggml.init((ggml_room){PRODUCT_ROOM, buffer}), *graph = ggml.new_graph(context);
    void *x = ggml.new_tensor_2d(context, 0, (int64_t)p->width, (int64_t)p->columns);
    void *y = ggml.mul_mat(context, matrix, x);
    memcpy(ggml.get_data(x), p->inputs, sizeof(float) * p->width * p->columns);
    ggml.build_forward_expand(graph, y);
    ggml.set_n_threads(ggml.backend, (int)p->threads);

    double start = tk_seconds();
    bench_require(ggml.graph_compute(ggml.backend, graph) == 0, NULL);
    double seconds = tk_seconds() - start;
    memcpy(p->outputs, ggml.get_data(y), sizeof(float) * p->rows);
    ggml.free(context);
    return seconds;
}
