/* Detecting the CPU's features, and the levels by which TERNKIT_CPU names sets of them. */
#include "core/compute/cpu.h"

#include "core/system/system.h"

#include <stdlib.h>
#include <strings.h>

#if defined(__x86_64__)
#include <cpuid.h>
#endif

enum {
    AVX512 = TK_FEATURE_AVX2 | TK_FEATURE_AVX512,
    VBMI = AVX512 | TK_FEATURE_AVX512_VNNI | TK_FEATURE_AVX512_VBMI,
    DOT = TK_FEATURE_NEON | TK_FEATURE_DOT_PRODUCT
};

static const struct {
    const char *name;
    int rank; /* of the available levels, the one with the highest rank is the default */
    tk_features features;
} levels[TK_CPU_COUNT] = {
    [TK_CPU_SCALAR] = {"scalar", 0, 0},
    [TK_CPU_AVX2] = {"avx2", 1, TK_FEATURE_AVX2},
    [TK_CPU_NEON] = {"neon", 1, TK_FEATURE_NEON},
    [TK_CPU_NEON_DOT] = {"neon-dot", 2, DOT},
    [TK_CPU_NEON_I8MM] = {"neon-i8mm", 3, DOT | TK_FEATURE_I8MM},
    [TK_CPU_AVX_VNNI] = {"avx-vnni", 2, TK_FEATURE_AVX2 | TK_FEATURE_AVX_VNNI},
    [TK_CPU_AVX512] = {"avx512", 3, AVX512},
    [TK_CPU_AVX512_VNNI] = {"avx512-vnni", 4, AVX512 | TK_FEATURE_AVX512_VNNI},
    [TK_CPU_AVX512_VBMI] = {"avx512-vbmi", 5, VBMI},
    [TK_CPU_AVX512_BF16] = {"avx512-bf16", 6, VBMI | TK_FEATURE_AVX512_BF16},
};

static tk_features detect(void)
{
    tk_features features = 0;
#if defined(__x86_64__)
    unsigned eax, ebx, ecx, edx;
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
        __get_cpuid(1, &eax, &ebx, &ecx, &edx) && (ecx & bit_F16C))
        features |= TK_FEATURE_AVX2;
    if (features && __get_cpuid_count(7, 1, &eax, &ebx, &ecx, &edx) && (eax & 1U << 4))
        features |= TK_FEATURE_AVX_VNNI; /* which few compilers know by name */
    if (features && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
        __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl"))
        features |= TK_FEATURE_AVX512;
    if ((features & TK_FEATURE_AVX512) && __builtin_cpu_supports("avx512vnni"))
        features |= TK_FEATURE_AVX512_VNNI;
    if ((features & TK_FEATURE_AVX512_VNNI) && __builtin_cpu_supports("avx512vbmi"))
        features |= TK_FEATURE_AVX512_VBMI;
    /* Intel's cores take at least as long over vdpbf16ps as over the two FMAs that it replaces. */
    if ((features & TK_FEATURE_AVX512_VBMI) && __builtin_cpu_supports("avx512bf16") &&
        __builtin_cpu_is("amd"))
        features |= TK_FEATURE_AVX512_BF16;
#elif defined(__aarch64__)
    features |= TK_FEATURE_NEON | tk_system_arm_features();
#endif
    return features;
}

const char *tk_cpu_name(tk_cpu cpu)
{
    return levels[cpu].name;
}

tk_features tk_features_of(tk_cpu cpu)
{
    return levels[cpu].features;
}

bool tk_cpu_available(tk_cpu cpu)
{
    return (unsigned)cpu < TK_CPU_COUNT && !(levels[cpu].features & ~detect());
}

static const char *setting(void)
{
    const char *name = getenv("TERNKIT_CPU");
    return name && *name ? name : NULL;
}

tk_cpu tk_cpu_level(void)
{
    tk_cpu best = TK_CPU_SCALAR;
    for (tk_cpu cpu = 0; cpu < TK_CPU_COUNT; cpu++) {
        if (!tk_cpu_available(cpu))
            continue;
        if (setting() && strcasecmp(setting(), tk_cpu_name(cpu)) == 0)
            return cpu;
        if (levels[cpu].rank > levels[best].rank)
            best = cpu;
    }
    return best;
}

tk_features tk_features_in_use(void)
{
    return setting() ? tk_features_of(tk_cpu_level()) : detect();
}

bool tk_cpu_check_setting(tk_report *report)
{
    if (!setting())
        return true;
    const char *level = tk_cpu_name(tk_cpu_level());
    return strcasecmp(setting(), level) == 0 ||
           TK_FAIL(report, "usage.cpu", tk_nowhere(),
                   "TERNKIT_CPU is '%s', which is no level of this machine. Unset it, or use "
                   "scalar or %s.",
                   setting(), level);
}
