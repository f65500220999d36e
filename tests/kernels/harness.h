/* One harness for every table of kernels. At each CPU level it checks each entry against plain C or
 * the definition, on random and extreme input, with a guard page after each buffer. It fails if the
 * level has an entry that no check has taken. With KERNEL_TIMES=1 it also times them. */
#ifndef TESTS_KERNELS_HARNESS_H
#define TESTS_KERNELS_HARNESS_H

#include "tests/support/support.h"

#include "hadamard/kernels.h"
#include "infer/arithmetic.h"
#include "quant/codec/half.h"
#include "quant/codec/kernels.h"
#include "quant/matmul/products.h"

#include <math.h>

typedef struct kernels {
    tk_codecs codecs;
    tk_products products;
    tk_transforms transforms;
    tk_arithmetic math;
} kernels;

extern kernels plain, fast;

/* Each family's checks are called once for each round, which also picks the style of the input. */
enum { ROUNDS = 60 };
extern int test_round;

void check_codecs(void);
void check_groups(void);
void check_products(void);
void check_coarse(void);
void check_transform(void);
void check_arithmetic(void);

/* A random size from 1 to `most`. The timed round always gets `most`. */
size_t size_up_to(size_t most);

float *finite_floats(size_t count);
float *gaussians(size_t count, float scale);
int8_t *random_levels(size_t count, int top);
uint8_t *random_blocks(size_t size);
void *copy_of(const void *bytes, size_t size);

void expect_same(const void *a, const void *b, size_t size, const char *what);
void expect_near(double found, double expected);

typedef struct timer {
    const void *entry; /* in `fast` */
    const char *name, *label;
    size_t items;
    const kernels *tables; /* to call next */
    size_t calls, batch;
    double started, best[2];
} timer;

bool keep_calling(timer *t);

/* Marks an entry as checked and, if asked to, times calls with these arguments, each of which
 * handles `items` items. Put it after the checks, since the calls may change what those read. */
#define CHECKED(entry, label, items, ...)                                                          \
    for (timer t_ = {&fast.entry, #entry, label, items}; keep_calling(&t_);)                       \
    (void)t_.tables->entry(__VA_ARGS__)

#endif
