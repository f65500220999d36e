/* What the benchmarks share. A benchmark that cannot go on says why and exits with 2. */
#ifndef TESTS_BENCH_H
#define TESTS_BENCH_H

#include "core/report/report.h"

/* Exits unless `ok`, showing the report's first finding. */
void bench_require(bool ok, const tk_report *report);

/* Zeroed memory on a page of its own, as a mapped file would be. Release it with free(). */
void *bench_allocate(size_t size);

/* Opens a library under $TERNKIT_CACHE, such as "ggml/lib/libggml-base.so". */
void *bench_open_peer(const char *path);

/* Stores a function of that library in the function pointer at `pointer`. */
void bench_bind(void *library, const char *name, void *pointer);

/* In G multiplications a second. It needs AVX2. */
double bench_peak(void);

#endif
