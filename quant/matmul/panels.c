#include "quant/simd/lanes.h"

#include "quant/matmul/panels.h"

void tk_products_add_panels(tk_products *products)
{
    products->fill_panel = fill_panel;
    products->multiply_panel = multiply_panel;
}
