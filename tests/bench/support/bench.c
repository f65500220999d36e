#include "tests/bench/support/bench.h"

#include "core/bytes.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

enum { PAGE = 4096 };

static _Noreturn void give_up(const char *cause, const char *cure)
{
    fprintf(stderr, "%s%s\n", cause, cure);
    exit(2);
}

void bench_require(bool ok, const tk_report *report)
{
    if (!ok)
        give_up(report && tk_report_size(report) ? tk_report_at(report, 0)->message : "Failed.",
                "");
}

void *bench_allocate(size_t size)
{
    void *block = aligned_alloc(PAGE, tk_round_up(size, PAGE));
    if (!block)
        give_up("Out of memory.", "");
    return memset(block, 0, size);
}

void *bench_open_peer(const char *path)
{
    const char *cache = getenv("TERNKIT_CACHE");
    char full[4096];
    if (!cache)
        give_up("TERNKIT_CACHE is not set.", " Run this through ./dev bench.");
    snprintf(full, sizeof full, "%s/%s", cache, path);
    void *library = dlopen(full, RTLD_NOW);
    if (!library)
        give_up(dlerror(), ". ./dev bench installs the peers.");
    return library;
}

void bench_bind(void *library, const char *name, void *pointer)
{
    void *symbol = dlsym(library, name);
    if (!symbol)
        give_up(name, " is missing from the peer. ./dev bench installs the right version.");
    memcpy(pointer, &symbol, sizeof symbol);
}
