/* The machine's limit for a job: reads its inputs and writes as many bytes as it does, on all
 * cores and in the same way as the tools, with no work between.
 *
 *     bench_limit OUT BYTES IN...        with BYTES 0, nothing is written */
#include "tests/bench/support/bench.h"

#include "core/bytes.h"
#include "core/compute/work.h"
#include "core/io/file.h"
#include "core/io/output.h"

#include <stdlib.h>

enum { CHUNK = 1 << 19, MOST_INPUTS = 8, PAGE = 4096 };

typedef struct job {
    tk_file *inputs[MOST_INPUTS];
    int input_count;
    tk_output *output;
    uint64_t output_size;
    uint64_t chunks;
} job;

/* The start of a chunk's share of `size` bytes. */
static uint64_t boundary(const job *j, uint64_t size, uint64_t chunk)
{
    return tk_min(chunk * tk_round_up(tk_divide_up(size, j->chunks), PAGE), size);
}

static bool move_chunk(void *context, uint64_t chunk, unsigned worker, tk_report *report)
{
    static _Thread_local _Alignas(64) char bytes[CHUNK];
    const job *j = context;
    (void)worker;
    for (int i = 0; i < j->input_count; i++) {
        uint64_t size = tk_file_size(j->inputs[i]), start = boundary(j, size, chunk);
        if (!tk_file_read(j->inputs[i], start, bytes, boundary(j, size, chunk + 1) - start, report))
            return false;
    }
    uint64_t start = boundary(j, j->output_size, chunk);
    return !j->output || tk_output_write(j->output, start, bytes,
                                         boundary(j, j->output_size, chunk + 1) - start, report);
}

int main(int argc, char **argv)
{
    tk_report *report = tk_report_new();
    bench_require(report && argc > 3 && argc <= 3 + MOST_INPUTS, report);
    job j = {.input_count = argc - 3, .output_size = strtoull(argv[2], NULL, 10)};
    uint64_t largest = j.output_size;
    for (int i = 0; i < j.input_count; i++) {
        j.inputs[i] = tk_file_open(argv[3 + i], report);
        bench_require(j.inputs[i], report);
        largest = tk_max(largest, tk_file_size(j.inputs[i]));
    }
    j.chunks = tk_divide_up(largest, CHUNK);
    if (j.output_size > 0) {
        j.output =
            tk_output_create(argv[1], j.output_size, &(tk_output_options){.no_sync = true}, report);
        bench_require(j.output, report);
    }
    bench_require(tk_parallel(NULL, j.chunks, move_chunk, &j, report), report);
    bench_require(!j.output || (tk_output_finish(j.output, j.output_size, report) &&
                                tk_output_commit(&j.output, 1, report)),
                  report);
    return EXIT_SUCCESS;
}
