#include "quant/x86/lanes_avx2.h"

#include "infer/kernels.h"

void tk_arithmetic_add_avx2(tk_arithmetic *arithmetic)
{
    *arithmetic = kernels;
}
