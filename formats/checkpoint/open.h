/* Folders as transformers, MLX and PEFT save them. docs/checkpoints.md has the rules. */
#ifndef TK_FORMATS_CHECKPOINT_OPEN_H
#define TK_FORMATS_CHECKPOINT_OPEN_H

#include "ternkit/gguf/model.h"

/* Whether the path is such a folder with no GGUF model in it, or is the config or the weights of
 * one. It goes by names alone, and reports only that the system kept it from looking. */
bool tk_is_checkpoint(const char *path, tk_report *report);

/* Whether it is a folder with a checkpoint's config and weights, whatever else it holds. */
bool tk_holds_checkpoint(const char *path);

tk_model *tk_checkpoint_open(const char *path, const tk_open_options *options, tk_report *report);

/* A PEFT folder as a GGUF adapter for `base`, which must outlive it. Unless it is `for_merging`, it
 * is refused if it holds what no GGUF adapter can; see model/adapter.h. */
tk_model *tk_peft_open(const char *path, const tk_header *base, bool for_merging,
                       tk_report *report);

#endif
