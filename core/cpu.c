#include "ternkit/core/cpu.h"

#include <stdlib.h>
#include <strings.h>

#if defined(__x86_64__)
#include <cpuid.h>
#elif defined(__aarch64__) && defined(__linux__)
#include <sys/auxv.h>
#endif

const char *tk_cpu_name(tk_cpu cpu)
{
    static const char *const names[TK_CPU_COUNT] = {"scalar", "avx2", "neon", "neon-dot"};
    return names[cpu];
}

#if defined(__x86_64__)
static bool has_vectors(tk_cpu cpu)
{
    unsigned eax, ebx, ecx, edx;
    return cpu == TK_CPU_AVX2 && __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
           __get_cpuid(1, &eax, &ebx, &ecx, &edx) && (ecx & bit_F16C);
}
#elif defined(__aarch64__)
static bool has_vectors(tk_cpu cpu)
{
#if defined(__linux__)
    bool dot = getauxval(AT_HWCAP) & HWCAP_ASIMDDP;
#elif defined(__ARM_FEATURE_DOTPROD)
    bool dot = true;
#else
    bool dot = false;
#endif
    return cpu == TK_CPU_NEON || (cpu == TK_CPU_NEON_DOT && dot);
}
#else
static bool has_vectors(tk_cpu cpu)
{
    (void)cpu;
    return false;
}
#endif

bool tk_cpu_available(tk_cpu cpu)
{
    return cpu == TK_CPU_SCALAR || has_vectors(cpu);
}

static const char *setting(void)
{
    const char *name = getenv("TERNKIT_CPU");
    return name && *name ? name : NULL;
}

tk_cpu tk_cpu_level(void)
{
    tk_cpu best = TK_CPU_SCALAR;
    for (tk_cpu cpu = TK_CPU_SCALAR; cpu < TK_CPU_COUNT; cpu++) {
        if (!tk_cpu_available(cpu))
            continue;
        if (setting() && strcasecmp(setting(), tk_cpu_name(cpu)) == 0)
            return cpu;
        best = cpu;
    }
    return best;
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
