/* llama.cpp's mixes, such as Q4_K_M: one type for most matrices, and more bits for a few. */
#ifndef TK_MODEL_MIXES_H
#define TK_MODEL_MIXES_H

#include "model/parameters.h"

typedef struct tk_mix {
    const char *name;
    int file_type; /* its general.file_type */
    tk_type type;
    const struct tk_mix_rule *rules;
} tk_mix;

extern const tk_mix tk_mixes[];
extern const size_t tk_mix_count;

/* By name, ignoring case, where a bare Q4_K is Q4_K_M; or by its file type. NULL for none. */
const tk_mix *tk_mix_named(const char *name);
const tk_mix *tk_mix_labelled(uint64_t file_type);

/* Publishers call a mix with the embedding and the head in Q8_0 "Q4_K_L" or the like, which
 * tk_mix_named takes for the mix itself. This gives such a name in capitals, or else NULL. */
const char *tk_large_mix_name(const char *name);

/* A mix, as it applies to one model. */
typedef struct tk_mix_state {
    const tk_mix *mix;
    tk_hyperparameters model;
    bool has_importance, has_head;
    uint32_t values_before[TK_MAX_LAYERS + 1]; /* value matrices in earlier layers; then in all */
} tk_mix_state;

void tk_mix_start(tk_mix_state *state, const tk_mix *mix, const tk_header *header,
                  bool has_importance);

/* Whether mixes quantize the tensor, and to which type if its rows allow. */
bool tk_mix_takes(const tk_tensor *tensor);
tk_type tk_mix_type_of(const tk_mix_state *state, const tk_tensor *tensor);

/* What stands in for a type where rows are not whole groups of it; TK_UNKNOWN for none. */
tk_type tk_stand_in_for(tk_type type);

#endif
