/* Files of named arrays: safetensors and NumPy's .npz. */
#ifndef TK_FORMATS_ARCHIVE_H
#define TK_FORMATS_ARCHIVE_H

#include "core/io/output.h"
#include "core/text/json.h"
#include "gguf/tensor.h"

#define TK_METADATA_NAME "__metadata__"

typedef struct tk_array {
    const char *name;
    tk_type type; /* one with a group of 1 */
    uint32_t rank;
    uint64_t shape[TK_MAX_RANK]; /* as NumPy has it: the last axis is contiguous */
    uint64_t size;
    bool is_folded;

    struct tk_step *step; /* the conversion step that makes the content, or NULL */
    const void *bytes;    /* or else the content; scales have neither, and come with their levels */
    uint64_t position;
    uint32_t crc;
    const char *dtype; /* in place of the type's name, or NULL */
} tk_array;

/* One output file. */
typedef struct tk_archive {
    const char *path;
    tk_array *arrays;
    size_t array_count;
    uint64_t size;
} tk_archive;

/* Sets the arrays' positions and the archive's size. Given an output, it writes all that lies
 * around the arrays. `metadata` is an object of strings, and stays the caller's. */
typedef bool tk_framer(tk_archive *archive, json_t *metadata, tk_output *output, tk_report *report);

tk_framer tk_frame_safetensors;

/* Writing needs each array's CRC. The metadata is stored only if some array is folded. */
tk_framer tk_frame_npz;

/* The size of the headers before an array in an .npz, so that it can be written before the later
 * arrays are known. */
uint64_t tk_npz_header_size(const tk_array *array);

/* The CRC of an array is the XOR of this over its slices, which may come in any order. */
uint32_t tk_npz_crc_of_slice(const tk_array *array, uint64_t offset, const void *bytes,
                             size_t size);

#endif
