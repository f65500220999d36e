/* Which vector instructions the kernels may use. */
#ifndef TK_CORE_COMPUTE_CPU_H
#define TK_CORE_COMPUTE_CPU_H

#include "core/report/report.h"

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
    TK_CPU_COUNT
} tk_cpu;

const char *tk_cpu_name(tk_cpu cpu);

/* Whether this build has the level and this machine runs it. */
bool tk_cpu_available(tk_cpu cpu);

/* The level in use: the one that TERNKIT_CPU names if it is available, else the best. */
tk_cpu tk_cpu_level(void);

/* Fails if TERNKIT_CPU is set and cannot be obeyed. */
bool tk_cpu_check_setting(tk_report *report);

/* Marks a function that may use the instructions of TK_CPU_AVX2. */
#define TK_AVX2 __attribute__((target("avx2,fma,f16c")))

/* The same for TK_CPU_NEON_DOT. Every aarch64 compiler allows TK_CPU_NEON as it is. */
#if defined(__ARM_FEATURE_DOTPROD)
#define TK_NEON_DOT
#elif defined(__clang__)
#define TK_NEON_DOT __attribute__((target("dotprod")))
#else
#define TK_NEON_DOT __attribute__((target("arch=armv8.2-a+dotprod")))
#endif

/* Marks a function that is compiled anew for its constant arguments at each call. */
#define TK_INLINE static inline __attribute__((always_inline))

#endif
