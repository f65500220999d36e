/* Moving blocks between plain rows and a layout. gguf/layouts.h defines the order. */
#ifndef TK_QUANT_CODEC_INTERLEAVE_H
#define TK_QUANT_CODEC_INTERLEAVE_H

#include "gguf/layouts.h"

/* `rows` rows of `width` weights: whole bands, and whole blocks. The buffers do not overlap. */
void tk_interleave(const tk_layout *layout, const void *plain, size_t width, size_t rows,
                   void *interleaved);
void tk_deinterleave(const tk_layout *layout, const void *interleaved, size_t width, size_t rows,
                     void *plain);

#endif
