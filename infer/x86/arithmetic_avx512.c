#include "quant/x86/lanes_avx512.h"

#include "infer/kernels.h"

void tk_arithmetic_add_avx512(tk_arithmetic *arithmetic)
{
    *arithmetic = kernels;
}
