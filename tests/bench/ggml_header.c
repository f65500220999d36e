/* Reads a header with ggml's parser, and nothing more. The file has only types that ggml knows.
 *
 *     bench_ggml_header FILE */
#include "tests/bench/support/bench.h"

#include <stdlib.h>

typedef struct parser_options {
    bool no_alloc;
    void **context;
} parser_options;

int main(int argc, char **argv)
{
    void *(*parse)(const char *path, parser_options options);
    bench_bind(bench_open_peer("ggml/lib/libggml-base.so"), "gguf_init_from_file", &parse);
    return argc == 2 && parse(argv[1], (parser_options){true, NULL}) ? EXIT_SUCCESS : EXIT_FAILURE;
}
