#include "quant/x86/lanes_avx2.h"

#include "quant/search/blocks.h"

void tk_codecs_add_search_avx2(tk_codecs *codecs)
{
    codecs->search = search;
}
