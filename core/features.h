/* What a CPU can do, as bits. A table of kernels starts as plain C, and each bit that is set
 * overwrites some entries. A tk_cpu is the name that users have for one set of bits. */
#ifndef TK_CORE_FEATURES_H
#define TK_CORE_FEATURES_H

#include "ternkit/core/cpu.h"

typedef unsigned tk_features;

enum {
    TK_FEATURE_AVX2 = 1 << 0, /* with FMA and F16C */
    TK_FEATURE_NEON = 1 << 1,
    TK_FEATURE_DOT_PRODUCT = 1 << 2,
    TK_FEATURE_AVX512 = 1 << 3, /* F, BW, DQ and VL */
    TK_FEATURE_AVX512_VNNI = 1 << 4,
};

/* These mark functions that may use a feature, and those that it implies. */
#define TK_AVX512_SETS "avx2,fma,f16c,avx512f,avx512bw,avx512dq,avx512vl"
#define TK_AVX512 __attribute__((target(TK_AVX512_SETS)))
#define TK_AVX512_VNNI __attribute__((target(TK_AVX512_SETS ",avx512vnni")))

tk_features tk_features_of(tk_cpu cpu);

/* This machine's, less those that TERNKIT_CPU rules out. */
tk_features tk_features_in_use(void);

#endif
