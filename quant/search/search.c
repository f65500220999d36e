#include "quant/search/lanes.h"

#include "quant/search/blocks.h"

void tk_codecs_add_search(tk_codecs *codecs)
{
    codecs->search = search;
}
