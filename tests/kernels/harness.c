#include "tests/kernels/harness.h"

#include "core/system/system.h"

/* In the timed round, floats are Gaussian, and bytes and levels are random. */
enum { TIMED_ROUND = 5, BATCH = 16, BATCHES = 40 };
enum { PARTS = 4 }; /* the rounds are split over processes, which have limited guard pages */
enum { ENTRIES = sizeof(kernels) / sizeof(tk_function *) };

kernels plain, fast;
int test_round;

static kernels below; /* the kernels of the levels that this one builds on */
static tk_cpu level;
static bool is_checked[ENTRIES], is_timed[ENTRIES];

static tk_function *entry_of(const kernels *tables, size_t index)
{
    tk_function *entry;
    return *(tk_function **)memcpy(&entry, (const char *)tables + index * sizeof entry,
                                   sizeof entry);
}

/* Whether the level under test supplies this entry itself, rather than inheriting it. */
static bool is_own(size_t index)
{
    return entry_of(&fast, index) != entry_of(&below, index);
}

static void print_times(const timer *t)
{
    const char *name = strchr(t->name, '.') + 1;
    printf("%-12s %-20.*s %-12s %8.2f G/s", tk_cpu_name(level), (int)strcspn(name, "["), name,
           t->label, 1e-9 * BATCH * (double)t->items / t->best[1]);
    printf(t->best[0] > 0 ? " %6.1f× the level below\n" : "\n", t->best[0] / t->best[1]);
    fflush(stdout);
}

/* Batches of calls alternate between the level below and this one, and the best of each counts. */
bool keep_calling(timer *t)
{
    size_t index = (size_t)((const char *)t->entry - (const char *)&fast) / sizeof(tk_function *);
    is_checked[index] = true;
    if (test_round != TIMED_ROUND || !is_own(index) || is_timed[index] || !getenv("KERNEL_TIMES"))
        return false;
    if (t->calls++ % BATCH != 0)
        return true;
    double *best = &t->best[t->tables == &fast], seconds = tk_seconds() - t->started;
    if (t->tables && (*best == 0 || seconds < *best))
        *best = seconds;
    t->tables = ++t->batch % 2 && entry_of(&below, index) ? &below : &fast;
    if ((is_timed[index] = t->batch > BATCHES))
        print_times(t);
    t->started = tk_seconds();
    return !is_timed[index];
}

size_t size_up_to(size_t most)
{
    return test_round == TIMED_ROUND ? most : 1 + random_below(most);
}

static void fill(kernels *tables, tk_features features)
{
    tk_codecs_fill(&tables->codecs, features);
    tk_products_fill(&tables->products, features);
    tk_transforms_fill(&tables->transforms, features);
    tk_arithmetic_fill(&tables->math, features);
}

static void load_level(tk_cpu cpu)
{
    tk_features features = tk_features_of(level = cpu), fewer = 0;
    for (tk_cpu other = 0; other < TK_CPU_COUNT; other++)
        if (other != cpu && !(tk_features_of(other) & ~features))
            fewer |= tk_features_of(other);
    fill(&plain, 0);
    fill(&below, fewer);
    fill(&fast, features);
}

START_TEST(every_entry_of_the_level_is_right)
{
    load_level(_i / PARTS);
    for (test_round = _i % PARTS * ROUNDS / PARTS; test_round < (_i % PARTS + 1) * ROUNDS / PARTS;
         test_round++) {
        check_codecs();
        check_groups();
        check_products();
        check_coarse();
        check_transform();
        check_arithmetic();
    }
    size_t own = 0;
    for (size_t i = 0; i < ENTRIES; i++) {
        own += is_own(i);
        ck_assert_msg(!is_own(i) || is_checked[i], "nothing checks the entry at byte %zu",
                      i * sizeof(tk_function *));
    }
    ck_assert(own > 0 || level == TK_CPU_SCALAR);
}
END_TEST

/* Only what can run here is a test, so that none passes by doing nothing. */
void add_tests(TCase *tests)
{
    for (tk_cpu cpu = TK_CPU_SCALAR; cpu < TK_CPU_COUNT; cpu++) {
#ifdef EMULATED
        bool runs = tk_features_of(cpu) & TK_FEATURE_AVX2 && cpu != TK_CPU_AVX2;
#else
        bool runs = tk_cpu_available(cpu);
#endif
        if (runs)
            tcase_add_loop_test(tests, every_entry_of_the_level_is_right, cpu * PARTS,
                                (cpu + 1) * PARTS);
    }
}
