#include "quant/simd/lanes.h"

#include "quant/search/blocks.h"
#include "quant/search/sorting.h"

void tk_codecs_add_search(tk_codecs *codecs)
{
    codecs->search = search;
    codecs->round_runs = round_runs;
    codecs->fit_ternary = fit_ternary;
    codecs->argsort = argsort;
}
