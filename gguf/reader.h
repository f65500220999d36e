/* Opening a GGUF model, and the steps of that, in order. */
#ifndef TK_GGUF_READER_H
#define TK_GGUF_READER_H

#include "core/memory.h"
#include "gguf/model.h"

/* As tk_model_open, but `options` is not NULL. */
tk_model *tk_gguf_open(const char *path, const tk_open_options *options, tk_report *report);

/* Passes a file that starts like GGUF v2 or v3, and says what any other file is instead. */
bool tk_sniff(tk_file *file, bool *big_endian, tk_report *report);

/* Fails, with the cause, if a file of any format is what a failed download leaves: empty, zeros,
 * a web page or a Git LFS pointer. */
bool tk_check_download(tk_file *file, tk_report *report);

/* Fills `shard->header` and `header_size`. The tensors get only what the table stores. */
bool tk_parse_header(tk_shard *shard, tk_report *report);

/* Gives each tensor its type, size and position. `keys` are the model's, not the shard's. */
bool tk_place_tensors(tk_shard *shard, const tk_header *keys, tk_report *report);

/* Decides what id 42 means in this model, and retypes such tensors. */
bool tk_resolve_id42(tk_model *model, const tk_open_options *options, tk_report *report);

/* Moves the data to where it really starts, if the file was padded otherwise than it declares. */
bool tk_find_alignment(tk_shard *shard, tk_report *report);

/* A shard's tensors by rising offset, empty ones first among equals. Free the list with free(). */
tk_tensor **tk_tensors_by_offset(const tk_shard *shard, tk_report *report);

#endif
