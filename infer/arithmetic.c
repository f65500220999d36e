#include "quant/simd/lanes.h"

#include "core/system/system.h"
#include "infer/kernels.h"

void tk_arithmetic_fill(tk_arithmetic *arithmetic, tk_features features)
{
    *arithmetic = kernels;
#if defined(__x86_64__)
    if (features & TK_FEATURE_AVX2)
        tk_arithmetic_add_avx2(arithmetic);
    if (features & TK_FEATURE_AVX512)
        tk_arithmetic_add_avx512(arithmetic);
#else
    (void)features;
#endif
}

static tk_arithmetic active;

static void fill_active(void)
{
    tk_arithmetic_fill(&active, tk_features_in_use());
}

const tk_arithmetic *tk_arithmetic_get(void)
{
    static atomic_bool once;
    tk_run_once(&once, fill_active);
    return &active;
}
