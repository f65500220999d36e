/* The members of config.json that are hyperparameters, in both directions. */
#ifndef TK_FORMATS_CHECKPOINT_SETTINGS_H
#define TK_FORMATS_CHECKPOINT_SETTINGS_H

#include "formats/checkpoint/checkpoint.h"

/* These fail, naming the setting. The first is for a value that is none of its kind, and the second
 * for one that no GGUF file can express. */
bool tk_bad_setting(const tk_checkpoint *c, const char *name, const json_t *value,
                    const char *demand);
bool tk_refuse_setting(const tk_checkpoint *c, const char *name, const json_t *value);

/* A member that is a whole number from 1 to 2^31, or any number above 0. If it is absent, the
 * result stays as it is, and must be above 0 already. */
bool tk_size_setting(const tk_checkpoint *c, const json_t *object, const char *name,
                     uint64_t *size);
bool tk_real_setting(const tk_checkpoint *c, const json_t *object, const char *name,
                     double *number);

bool tk_set_size(tk_checkpoint *c, tk_parameter parameter, uint64_t size);
bool tk_set_real(tk_checkpoint *c, tk_parameter parameter, double number);

/* rope.c. It sets the keys, and adds the tensor of factors if there is one. */
bool tk_checkpoint_set_rope(tk_checkpoint *c, const tk_hyperparameters *model);

/* A scaling of RoPE by bands of frequency, which GGUF holds as a divisor for each pair. */
typedef struct tk_rope_bands {
    double factor, low, high, context;
} tk_rope_bands;

#define TK_BANDED_ROPE "llama3"

float tk_rope_divisor(const tk_rope_bands *bands, double base, uint64_t size, uint64_t pair);

#endif
