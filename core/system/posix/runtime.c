/* Shared libraries, the clock, CPU features and UTF-16. */
#include "core/system/posix/native.h"

#include <dlfcn.h>
#include <time.h>
#include <uninorm.h>
#include <unistr.h>

#if defined(__aarch64__) && defined(__linux__)
#include <sys/auxv.h>
#elif defined(__APPLE__)
#include <sys/sysctl.h>
#endif

void *tk_library_open(const char *name)
{
    return dlopen(name, RTLD_NOW);
}

tk_function *tk_library_function(void *library, const char *name)
{
    union {
        void *object;
        tk_function *function;
    } symbol = {dlsym(library, name)};
    return symbol.function;
}

double tk_seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

tk_features tk_system_arm_features(void)
{
#if defined(__aarch64__) && defined(__linux__)
    return (getauxval(AT_HWCAP) & HWCAP_ASIMDDP ? TK_FEATURE_DOT_PRODUCT : 0U) |
           (getauxval(AT_HWCAP2) & HWCAP2_I8MM ? TK_FEATURE_I8MM : 0U);
#elif defined(__aarch64__) && defined(__APPLE__)
    int has_i8mm = 0;
    sysctlbyname("hw.optional.arm.FEAT_I8MM", &has_i8mm, &(size_t){sizeof has_i8mm}, NULL, 0);
    return TK_FEATURE_DOT_PRODUCT | (has_i8mm ? TK_FEATURE_I8MM : 0U);
#else
    return 0;
#endif
}

/* Not iconv: glibc loads its UTF-16 converter as a shared module, which static tools cannot count
 * on. */
bool tk_utf16_to_utf8(const uint16_t *units, size_t count, char *utf8, size_t *size)
{
    *size = 3 * count;
    return u16_to_u8(units, count, (uint8_t *)utf8, size) != NULL;
}

char *tk_compose(const char *text, size_t size, size_t *composed_size)
{
    return (char *)u8_normalize(UNINORM_NFC, (const uint8_t *)text, size, NULL, composed_size);
}
