#include "quant/x86/lanes_avx512.h"

#include "quant/search/blocks.h"
#include "quant/search/sorting.h"

void tk_codecs_add_search_avx512(tk_codecs *codecs)
{
    codecs->search = search;
    codecs->round_runs = round_runs;
    codecs->fit_ternary = fit_ternary;
    codecs->argsort = argsort;
}
