/* LoRA adapters, by the rules of llama.cpp's loader. Both return whether they added no error. */
#ifndef TK_VERIFY_MODEL_ADAPTER_H
#define TK_VERIFY_MODEL_ADAPTER_H

#include "gguf/header.h"

/* The rules that need no base. */
bool tk_check_adapter(const tk_header *adapter, tk_report *report);

/* The rules for an adapter with its base. With `for_merging`, an update to a folded or tied
 * embedding is allowed, and an adapter that needs trigger tokens (aLoRA) is not. */
bool tk_check_adapter_fit(const tk_header *adapter, const tk_header *base, bool for_merging,
                          tk_report *report);

/* The adapter's tensor for the base's tensor `name`, with an ending such as TK_LORA_A; or NULL. */
const tk_tensor *tk_adapter_part(const tk_header *adapter, const char *name, const char *ending);

#endif
