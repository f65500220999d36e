/* The lookup tables of quant/matmul/tables.h in AVX-512. They use AVX2's offsets. */
#include "quant/x86/lanes_avx512.h"

#include "quant/matmul/tables.h"

void tk_products_add_tables_avx512(tk_products *products)
{
    products->tables.look_up = look_up;
}
