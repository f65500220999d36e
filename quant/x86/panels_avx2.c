#include "quant/x86/lanes_avx2.h"

#include "quant/matmul/panels.h"

void tk_products_add_panels_avx2(tk_products *products)
{
    products->fill_panel = fill_panel;
    products->multiply_panel = multiply_panel;
}
