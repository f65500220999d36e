/* The names of the container's keys, and labels for messages. */
#ifndef TK_GGUF_NAMES_H
#define TK_GGUF_NAMES_H

#include "core/text/text.h"
#include "gguf/header.h"

#define TK_KEY_ALIGNMENT "general.alignment"
#define TK_KEY_ARCHITECTURE "general.architecture"
#define TK_KEY_KIND "general.type"
#define TK_KEY_FILE_TYPE "general.file_type"
#define TK_KEY_QUANTIZATION_VERSION "general.quantization_version"
#define TK_KEY_OXI_FORMAT "oxibonsai.quant_format"
#define TK_KEY_SPLIT_NO "split.no"
#define TK_KEY_SPLIT_COUNT "split.count"
#define TK_KEY_SPLIT_TENSORS "split.tensors.count"
#define TK_KEY_CALIBRATION_METHOD "ternkit.calibration.method"
#define TK_KEY_DISTILLED_TOKENS "ternkit.calibration.distilled_tokens"
#define TK_KEY_JOB "ternkit.job"

enum { TK_QUANTIZATION_VERSION = 2 };

/* Whether the keys say that id 42 is OxiBonsai's type. */
bool tk_is_marked_oxibonsai(const tk_header *header);

/* A string value, cut to fit; empty for any other value, or for NULL. */
tk_label tk_text_label(const tk_value *value);

/* A number or a bool. A float gets the fewest digits that read back the same. */
tk_label tk_number_label(const tk_value *value);
/* "u32", "string[]". */
tk_label tk_value_type_label(const tk_value *value);

/* "ARCH.suffix". */
tk_label tk_arch_key(const tk_header *header, const char *suffix);

/* "5120x17408", from dims[0] up. */
tk_label tk_shape_label(const tk_tensor *tensor);

/* The name of its layout or type, or "type 177". */
tk_label tk_tensor_type_label(const tk_tensor *tensor);

/* Look up a name that a user typed. If it is absent they fail, and offer the nearest one. */
const tk_value *tk_require_key(const tk_header *header, const char *key, tk_report *report);
const tk_tensor *tk_require_tensor(const tk_header *header, const char *name, tk_report *report);

/* Whether the value, which may be NULL, is one of `words`. Each of those has a space after it. */
bool tk_value_is_among(const tk_value *value, const char *words);

/* Whether the value is a number, or a list of them, that `type` can hold. That is bool, u16,
 * u32, i32 or f32, with [] for a list. */
bool tk_converts_to(const tk_value *value, const char *type);

/* Whether the string `text` contains the string `part`, which is not empty. */
bool tk_value_contains(const tk_value *text, const tk_value *part);

#endif
