/* What a CPU can do, as bits. A table of kernels starts as plain C, and each bit that is set
 * overwrites some entries. A tk_cpu is the name that users have for one set of bits. */
#ifndef TK_CORE_COMPUTE_FEATURES_H
#define TK_CORE_COMPUTE_FEATURES_H

#include "core/compute/cpu.h"

typedef unsigned tk_features;

enum {
    TK_FEATURE_AVX2 = 1 << 0, /* with FMA and F16C */
    TK_FEATURE_NEON = 1 << 1,
    TK_FEATURE_DOT_PRODUCT = 1 << 2,
    TK_FEATURE_AVX512 = 1 << 3, /* F, BW, DQ and VL */
    TK_FEATURE_AVX512_VNNI = 1 << 4,
    TK_FEATURE_AVX512_VBMI = 1 << 5,
    TK_FEATURE_AVX_VNNI = 1 << 6,
    TK_FEATURE_I8MM = 1 << 7,
};

/* Attributes for functions that use a feature, and with it those that the feature implies. A
 * build that emulates the instructions defines TK_BEYOND_AVX2 itself. */
#ifndef TK_BEYOND_AVX2
#define TK_BEYOND_AVX2(sets) __attribute__((target("avx2,fma,f16c," sets)))
#endif
#define TK_AVX_VNNI TK_BEYOND_AVX2("avxvnni")
#define TK_AVX512 TK_BEYOND_AVX2("avx512f,avx512bw,avx512dq,avx512vl")
#define TK_AVX512_VNNI TK_BEYOND_AVX2("avx512f,avx512bw,avx512dq,avx512vl,avx512vnni")
#define TK_AVX512_VBMI TK_BEYOND_AVX2("avx512f,avx512bw,avx512dq,avx512vl,avx512vbmi")

#if defined(__clang__)
#define TK_NEON_I8MM __attribute__((target("i8mm")))
#else
#define TK_NEON_I8MM __attribute__((target("arch=armv8.2-a+i8mm")))
#endif

tk_features tk_features_of(tk_cpu cpu);

/* This machine's features, less those that TERNKIT_CPU rules out. */
tk_features tk_features_in_use(void);

#endif
