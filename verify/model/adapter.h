/* LoRA adapters, by the rules of llama.cpp's loader. Both return whether they added no error. */
#ifndef TK_VERIFY_MODEL_ADAPTER_H
#define TK_VERIFY_MODEL_ADAPTER_H

#include "gguf/header.h"

/* The rules that need no base. */
bool tk_check_adapter(const tk_header *adapter, tk_report *report);

/* The others. A merge has fewer limits than a runtime, and one more. */
bool tk_check_adapter_fit(const tk_header *adapter, const tk_header *base, bool for_merging,
                          tk_report *report);

/* The tensor with this ending for a tensor of the base, or NULL. */
const tk_tensor *tk_adapter_part(const tk_header *adapter, const char *name, const char *ending);

#endif
