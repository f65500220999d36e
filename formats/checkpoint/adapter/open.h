/* LoRA adapters in folders, as PEFT and mlx-lm save them. docs/checkpoints.md has the rules. */
#ifndef TK_FORMATS_CHECKPOINT_ADAPTER_OPEN_H
#define TK_FORMATS_CHECKPOINT_ADAPTER_OPEN_H

#include "core/compute/work.h"
#include "gguf/model.h"

/* The folder as a GGUF adapter for `base`, which must outlive it. If it is `for_merging`, it also
 * has the keys of its own tokenizer. If not, it is refused if it holds what no GGUF adapter can;
 * see model/adapter.h. */
tk_model *tk_adapter_folder_open(const char *path, const tk_model *base, bool for_merging,
                                 tk_work *work, tk_report *report);

#endif
