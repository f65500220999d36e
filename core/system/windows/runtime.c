/* Shared libraries, the clock, UTF-16, and a correct fmaf. */
#include "core/system/windows/native.h"

#include <limits.h>
#include <math.h>
#include <stdlib.h>

/* The search leaves out the current folder, where a downloaded file might have that name. */
void *tk_library_open(const char *name)
{
    return LoadLibraryExA(name, NULL, LOAD_LIBRARY_SEARCH_DEFAULT_DIRS);
}

tk_function *tk_library_function(void *library, const char *name)
{
    return (tk_function *)GetProcAddress(library, name);
}

double tk_seconds(void)
{
    LARGE_INTEGER now, rate;
    QueryPerformanceCounter(&now);
    QueryPerformanceFrequency(&rate);
    return (double)now.QuadPart / (double)rate.QuadPart;
}

tk_features tk_system_arm_features(void)
{
    return 0;
}

bool tk_utf16_to_utf8(const uint16_t *units, size_t count, char *utf8, size_t *size)
{
    *size = (size_t)WideCharToMultiByte(CP_UTF8, WC_ERR_INVALID_CHARS, units, (int)count, utf8,
                                        (int)(3 * count), NULL, NULL);
    return *size > 0;
}

/* Composing makes a text at most three times as long. */
char *tk_compose(const char *text, size_t size, size_t *composed_size)
{
    int room = (int)size;
    wchar_t *wide = size > 0 && size < INT_MAX / 9 ? malloc(4 * size * sizeof *wide) : NULL;
    wchar_t *composed = wide ? wide + room : NULL;
    int count = wide ? MultiByteToWideChar(CP_UTF8, 0, text, room, wide, room) : 0;
    count = count > 0 ? NormalizeString(NormalizationC, wide, count, composed, 3 * room) : 0;
    char *utf8 = count > 0 ? malloc(3 * (size_t)count) : NULL;
    if (utf8)
        tk_utf16_to_utf8(composed, (size_t)count, utf8, composed_size);
    free(wide);
    return utf8;
}

/* Replaces mingw-w64's fmaf, which rounds twice. The product of two floats is exact as a double.
 * The sum is then rounded to odd, which makes the final rounding to float equal to a single one. */
float fmaf(float x, float y, float z)
{
    double product = (double)x * y, sum = product + z, part = sum - product;
    double error = (product - (sum - part)) + (z - part);
    uint64_t bits;
    memcpy(&bits, &sum, sizeof bits);
    if (error != 0 && isfinite(sum) && bits % 2 == 0)
        sum = nextafter(sum, copysign(HUGE_VAL, error));
    return (float)sum;
}
