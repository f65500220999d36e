/* A model on disk: one GGUF file, a set of shards seen as one, or a checkpoint seen as GGUF. */
#ifndef TERNKIT_GGUF_MODEL_H
#define TERNKIT_GGUF_MODEL_H

#include <ternkit/gguf/header.h>

TK_BEGIN_API

typedef struct tk_shard {
    tk_file *file;
    tk_header *header; /* as this file has it */
    bool big_endian;
    uint64_t header_size;
    uint64_t data_position;
    uint64_t alignment; /* that the data has: the declared one, unless that is plainly not so */
} tk_shard;

typedef struct tk_model {
    /* The first shard's keys, and the tensors of all shards. */
    tk_header *header;
    tk_shard *shards;
    size_t shard_count;
    bool shards_missing;    /* only with `header_only` */
    bool id42_is_ambiguous; /* tensors of id 42 then carry a guess, fit only for display */
    /* NULL for GGUF; else in words, such as "MLX pack". The one shard is then the folder, whose
     * header has just the keys, and only tk_read_plain_rows gives a tensor's weights. */
    const char *format;
    bool ties_ends; /* a checkpoint's config says so, even if it has saved a head too */
} tk_model;

typedef struct tk_open_options {
    /* Take no more of a pipe than the header needs, and return what there is of a broken shard
     * set (with errors in the report). */
    bool header_only;
    /* What id 42 means: TK_Q2_0, TK_Q2_0_LEGACY or TK_Q2_0_OXI. TK_UNKNOWN goes by the evidence. */
    tk_type id42;
    bool id42_yields; /* clear evidence overrules `id42` without an error */
    bool i2_s_is_arm; /* I2_S has the order of recent ARM builds, which the file does not say */
    bool projector;   /* of a checkpoint, open the vision tower in place of the language model */
} tk_open_options;

/* Opens a file, any shard of a set, a folder that holds one model or a checkpoint, a gzip file, or
 * "-" for standard input, and reads the header. hf:OWNER/NAME[/FILE] and ollama:NAME[:TAG] name a
 * model in the local store of those programs. `options` may be NULL. A file whose header can be
 * parsed opens even if it is faulty; call tk_model_check_data before you trust its weights. */
tk_model *tk_model_open(const char *path, const tk_open_options *options, tk_report *report);
void tk_model_close(tk_model *model);

/* Whether every tensor has a known meaning, a shape that its type allows, and bytes of its own
 * inside the file. Reads no weight. */
bool tk_model_check_data(const tk_model *model, tk_report *report);

TK_END_API

#endif
