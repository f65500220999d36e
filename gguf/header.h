/* The internal part of ternkit/gguf/header.h. */
#ifndef TK_GGUF_HEADER_INTERNAL_H
#define TK_GGUF_HEADER_INTERNAL_H

#include "core/memory.h"
#include "ternkit/gguf/header.h"

/* For what must last as long as the header. */
tk_arena *tk_header_arena(tk_header *header);

/* As tk_header_set_number, for an f32. */
bool tk_header_set_real(tk_header *header, const char *key, double number, tk_report *report);

#endif
