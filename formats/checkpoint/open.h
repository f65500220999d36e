/* Folders as transformers, MLX and PEFT save them. docs/checkpoints.md has the rules. */
#ifndef TK_FORMATS_CHECKPOINT_OPEN_H
#define TK_FORMATS_CHECKPOINT_OPEN_H

#include "core/compute/work.h"
#include "gguf/model.h"

/* Whether the path is such a folder, or is the config or the weights of one. A folder with a GGUF
 * model in it must have both a config and weights. It goes by names alone, and reports only that
 * the system kept it from looking. */
bool tk_is_checkpoint(const char *path, tk_report *report);

tk_model *tk_checkpoint_open(const char *path, const tk_open_options *options, tk_report *report);

/* A LoRA folder as a GGUF adapter for `base`, which must outlive it. If it is `for_merging`, it
 * also has the keys of its own tokenizer. If not, it is refused if it holds what no GGUF adapter
 * can; see model/adapter.h. */
tk_model *tk_adapter_folder_open(const char *path, const tk_model *base, bool for_merging,
                                 tk_work *work, tk_report *report);

#endif
