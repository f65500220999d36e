/* Reading the members of config.json, which transformers calls settings. */
#ifndef TK_FORMATS_CHECKPOINT_CONFIG_SETTINGS_H
#define TK_FORMATS_CHECKPOINT_CONFIG_SETTINGS_H

#include "formats/checkpoint/checkpoint.h"

#define TK_QUERY_SCALAR "query_pre_attn_scalar"
#define TK_WINDOW_ROPE_BASE "rope_local_base_freq"

/* Both report an error that names the setting, and return false. A bad setting is not what `demand`
 * says that it must be. A refused one is valid, but no GGUF file can express it. */
bool tk_bad_setting(const tk_checkpoint *c, const char *name, const json_t *value,
                    const char *demand);
bool tk_refuse_setting(const tk_checkpoint *c, const char *name, const json_t *value);

/* Refuses the first member of `object` that has another value than its setting's `only`. */
bool tk_check_only_values(const tk_checkpoint *c, const json_t *object, const tk_setting *settings);

/* Read a member that must be a whole number from 1 to 2^31, or any number above 0. The result holds
 * the default on entry, or 0 if the member is required. */
bool tk_size_setting(const tk_checkpoint *c, const json_t *object, const char *name,
                     uint64_t *size);
bool tk_real_setting(const tk_checkpoint *c, const json_t *object, const char *name,
                     double *number);

/* Set a hyperparameter's key, as a u32 or an f32. */
bool tk_set_size(tk_checkpoint *c, tk_parameter parameter, uint64_t size);
bool tk_set_real(tk_checkpoint *c, tk_parameter parameter, double number);

/* Sets the keys that say which layers have which mixer, and which a window. */
bool tk_checkpoint_set_layers(tk_checkpoint *c, const tk_hyperparameters *model);

/* Sets RoPE's keys, and adds any tensors of divisors. */
bool tk_checkpoint_set_rope(tk_checkpoint *c, const tk_hyperparameters *model);

#endif
