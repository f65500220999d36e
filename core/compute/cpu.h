/* Which vector instructions the kernels may use. A table of kernels starts as plain C, and each of
 * the CPU's feature bits overwrites some entries. A level is the users' name for a set of bits. */
#ifndef TK_CORE_COMPUTE_CPU_H
#define TK_CORE_COMPUTE_CPU_H

#include "core/report/report.h"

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
    TK_FEATURE_AVX512_BF16 = 1 << 8,
};

typedef enum tk_cpu {
    TK_CPU_SCALAR,
    TK_CPU_AVX2, /* with FMA and F16C */
    TK_CPU_NEON,
    TK_CPU_NEON_DOT,    /* with the dot product extension */
    TK_CPU_NEON_I8MM,   /* with that, and 8-bit matrix multiplication */
    TK_CPU_AVX_VNNI,    /* AVX2 with VNNI */
    TK_CPU_AVX512,      /* F, BW, DQ and VL */
    TK_CPU_AVX512_VNNI, /* with VNNI too */
    TK_CPU_AVX512_VBMI, /* with VNNI and VBMI */
    TK_CPU_AVX512_BF16, /* with those, and a fast BF16 dot product */
    TK_CPU_COUNT
} tk_cpu;

const char *tk_cpu_name(tk_cpu cpu);
tk_features tk_features_of(tk_cpu cpu);

/* Whether this build has the level and this machine runs it. */
bool tk_cpu_available(tk_cpu cpu);

/* The level in use: the one that TERNKIT_CPU names if it is available, else the best. */
tk_cpu tk_cpu_level(void);

/* This machine's features, less those that TERNKIT_CPU rules out. */
tk_features tk_features_in_use(void);

/* Fails if TERNKIT_CPU is set and cannot be obeyed. */
bool tk_cpu_check_setting(tk_report *report);

/* Attributes for functions that use a feature, and with it those that the feature implies. A
 * build that emulates the instructions defines TK_BEYOND_AVX2 itself. */
#define TK_AVX2 __attribute__((target("avx2,fma,f16c")))
#ifndef TK_BEYOND_AVX2
#define TK_BEYOND_AVX2(sets) __attribute__((target("avx2,fma,f16c," sets)))
#endif
#define TK_AVX_VNNI TK_BEYOND_AVX2("avxvnni")
#define TK_AVX512 TK_BEYOND_AVX2("avx512f,avx512bw,avx512dq,avx512vl")
#define TK_AVX512_VNNI TK_BEYOND_AVX2("avx512f,avx512bw,avx512dq,avx512vl,avx512vnni")
#define TK_AVX512_VBMI TK_BEYOND_AVX2("avx512f,avx512bw,avx512dq,avx512vl,avx512vbmi")
#define TK_AVX512_BF16 TK_BEYOND_AVX2("avx512f,avx512bw,avx512dq,avx512vl,avx512bf16")

/* Plain NEON needs no attribute on aarch64. */
#if defined(__ARM_FEATURE_DOTPROD)
#define TK_NEON_DOT
#elif defined(__clang__)
#define TK_NEON_DOT __attribute__((target("dotprod")))
#else
#define TK_NEON_DOT __attribute__((target("arch=armv8.2-a+dotprod")))
#endif

#if defined(__clang__)
#define TK_NEON_I8MM __attribute__((target("i8mm")))
#else
#define TK_NEON_I8MM __attribute__((target("arch=armv8.2-a+i8mm")))
#endif

/* Marks a function that is compiled anew for its constant arguments at each call. */
#define TK_INLINE static inline __attribute__((always_inline))

#endif
