/* What a GGUF file is for. Only the header is consulted. */
#ifndef TK_MODEL_KIND_H
#define TK_MODEL_KIND_H

#include "gguf/header.h"

typedef enum tk_kind {
    TK_KIND_MODEL,
    TK_KIND_FRAGMENT, /* keys and tensors, with few hyperparameters or none */
    TK_KIND_VOCABULARY,
    TK_KIND_PROJECTOR,
    TK_KIND_ADAPTER,
    TK_KIND_CONTROL_VECTOR,
    TK_KIND_IMATRIX,
    TK_KIND_KEY_MEANS,
} tk_kind;

typedef struct tk_kind_info {
    const char *name;        /* one stable word */
    const char *description; /* "a LoRA adapter, ..." */
    bool is_loaded;          /* by a runtime, to generate text */
} tk_kind_info;

tk_kind tk_header_kind(const tk_header *header);
const tk_kind_info *tk_kind_about(tk_kind kind);

#endif
