/* How config.json says that the matrices are packed. */
#include "formats/checkpoint/config/settings.h"

#include "core/bytes.h"
#include "gguf/names.h"

#include <string.h>

#define GPTQ_FILE "quantize_config.json"

static bool has_plain_floats(const tk_checkpoint *c)
{
    const tk_stored *array;
    for (size_t i = 0; (array = tk_checkpoint_array(c, i)); i++)
        if (array->region.type == TK_UNKNOWN || strstr(array->name, "scale"))
            return false;
    return true;
}

static bool refuse_scheme(const tk_checkpoint *c, const json_t *name)
{
    return TK_FAIL(c->report, "checkpoint.quantization", tk_at_key("quantization_config"),
                   "%s is quantized as %s, and ternkit reads only FP8, compressed-tensors with FP8 "
                   "or 4 bits, GPTQ and AWQ with 4 bits, "
                   "MXFP4, MLX's affine packs and BitNet's. Get the edition in BF16 or F16.",
                   c->path, tk_json_label(name).text);
}

/* A model that was dequantized and saved again keeps its quantization_config. Accept it if the
 * arrays are plain floats, unless the scheme has rotated them (transform_config). */
static bool pass_if_stale(const tk_checkpoint *c, const json_t *name)
{
    const json_t *settings = tk_json_get(c->config, "quantization_config");
    if (!has_plain_floats(c) || json_object_size(tk_json_get(settings, "transform_config")) > 0)
        return refuse_scheme(c, name);
    tk_note(c->report, "checkpoint.quantization", tk_at_key("quantization_config"),
            "The config of %s says that it is quantized as %.60s, but its weights are plain "
            "floats, and were read as such.",
            c->path, tk_json_label(name).text);
    return true;
}

/* The bits and groups come from the arrays' shapes, so only the mode matters here, of the pack and
 * of each module. */
static bool check_affine(const tk_checkpoint *c, json_t *settings)
{
    const char *name;
    json_t *value;
    json_object_foreach(settings, name, value)
    {
        const json_t *mode = strcmp(name, "mode") == 0 ? value : tk_json_get(value, "mode");
        if (mode && !tk_json_is_text(mode, "affine"))
            return pass_if_stale(c, mode);
    }
    return true;
}

static bool read_bitnet_scheme(tk_checkpoint *c, const json_t *settings)
{
    const json_t *kind = tk_json_get(settings, "linear_class"),
                 *mode = tk_json_get(settings, "quantization_mode");
    bool multiplies = tk_json_is_text(kind, "autobitlinear"),
         is_online = tk_json_is_text(mode, "online");
    if (kind && !multiplies && !tk_json_is_text(kind, "bitlinear"))
        return refuse_scheme(c, kind);
    if (mode && !is_online && !tk_json_is_text(mode, "offline"))
        return refuse_scheme(c, mode);
    c->scheme = !multiplies ? TK_BITNET_DIVIDING
                : is_online ? TK_BITNET_MASTERS
                            : TK_BITNET_MULTIPLYING;
    return !json_is_true(tk_json_get(settings, "use_rms_norm")) ||
           tk_refuse_setting(c, "use_rms_norm", json_true());
}

/* Refuses a member that is there, and none of these values. Each has a space after it. */
static bool require_among(const tk_checkpoint *c, const json_t *settings, const char *name,
                          const char *values)
{
    const json_t *value = tk_json_get(settings, name);
    tk_label text = json_is_string(value) ? tk_label_format("%s", json_string_value(value))
                                          : tk_json_label(value);
    return !value ||
           tk_value_is_among(
               &(tk_value){TK_VALUE_STRING, .data = text.text, .size = strlen(text.text)},
               values) ||
           TK_FAIL(c->report, "checkpoint.quantization", tk_at_key(name),
                   "%s is quantized with %s %.60s, and there ternkit reads only: %.*s. Get the "
                   "edition in BF16 or F16.",
                   c->path, name, text.text, (int)strlen(values) - 1, values);
}

/* A group_size of -1 is a whole row. */
static bool read_block(tk_checkpoint *c, const json_t *settings, const char *name)
{
    const json_t *block = tk_json_get(settings, name), *group = tk_json_get(settings, "group_size");
    if (!block)
        return json_number_value(group) <= 0 ||
               tk_size_setting(c, settings, "group_size", &c->block[1]);
    for (size_t i = 0; i < 2; i++)
        if (json_array_size(block) != 2 || !tk_json_count(json_array_get(block, i), &c->block[i]) ||
            c->block[i] == 0 || c->block[i] > INT32_MAX)
            return tk_bad_setting(c, name, block, "two sizes above 0");
    return true;
}

static bool read_fp8(tk_checkpoint *c, json_t *settings)
{
    c->scheme = TK_FP8;
    return require_among(c, settings, "fmt", "e4m3 ") &&
           read_block(c, settings, "weight_block_size");
}

static bool read_compressed_group(tk_checkpoint *c, const json_t *group, bool is_alone)
{
    const json_t *weights = tk_json_get(group, "weights");
    bool is_float = tk_json_is_text(tk_json_get(weights, "type"), "float");
    c->has_zero_points = is_alone && json_is_false(tk_json_get(weights, "symmetric"));
    c->has_shuffled_groups = is_alone && tk_json_is_text(tk_json_get(weights, "actorder"), "group");
    return require_among(c, group, "format", "float-quantized naive-quantized pack-quantized ") &&
           require_among(c, weights, "num_bits", is_float ? "8 " : "4 ") &&
           require_among(c, weights, "strategy",
                         is_float ? "tensor channel block group " : "channel group ") &&
           read_block(c, weights, "block_structure");
}

/* Each module's arrays show which of the groups of settings it is in. */
static bool read_compressed(tk_checkpoint *c, json_t *settings)
{
    c->scheme = TK_COMPRESSED;
    if (json_object_size(tk_json_get(settings, "transform_config")) > 0)
        return tk_refuse_setting(c, "transform_config", tk_json_get(settings, "transform_config"));
    bool ok = require_among(c, settings, "format",
                            "float-quantized naive-quantized pack-quantized mixed-precision ") &&
              require_among(c, tk_json_get(settings, "sparsity_config"), "format", "dense ");
    json_t *groups = tk_json_get(settings, "config_groups");
    for (void *at = json_object_iter(groups); ok && at; at = json_object_iter_next(groups, at))
        ok = read_compressed_group(c, json_object_iter_value(at), json_object_size(groups) == 1);
    return ok;
}

static bool read_gptq(tk_checkpoint *c, json_t *settings)
{
    const char *name = tk_json_get(settings, "checkpoint_format") ? "checkpoint_format" : "format";
    c->scheme = tk_json_is_text(tk_json_get(settings, name), "gptq_v2") ? TK_GPTQ_V2 : TK_GPTQ;
    c->has_shuffled_groups = json_is_true(tk_json_get(settings, "desc_act")) &&
                             json_number_value(tk_json_get(settings, "group_size")) > 0 &&
                             !json_is_true(tk_json_get(settings, "static_groups"));
    return require_among(c, settings, name, "gptq gptq_v2 ") &&
           require_among(c, settings, "bits", "4 ") &&
           require_among(c, settings, "is_marlin_format", "false ") && read_block(c, settings, "");
}

static bool read_awq(tk_checkpoint *c, json_t *settings)
{
    c->scheme = TK_AWQ;
    return require_among(c, settings, "version", "gemm GEMM ") &&
           require_among(c, settings, "format", "gemm GEMM ") &&
           require_among(c, settings, "bits", "4 ") && require_among(c, settings, "w_bit", "4 ") &&
           read_block(c, settings, "");
}

static bool read_mx(tk_checkpoint *c, json_t *settings)
{
    c->scheme = TK_MX;
    return c->class->alternates_experts || refuse_scheme(c, tk_json_get(settings, "quant_method"));
}

static bool read_method(tk_checkpoint *c, json_t *settings, const json_t *method)
{
    static const struct {
        const char *name;
        bool (*read)(tk_checkpoint *c, json_t *settings);
    } methods[] = {{"fp8", read_fp8},
                   {"compressed-tensors", read_compressed},
                   {"gptq", read_gptq},
                   {"awq", read_awq},
                   {"mxfp4", read_mx}};
    for (size_t i = 0; i < TK_COUNT(methods); i++)
        if (tk_json_is_text(method, methods[i].name) && !has_plain_floats(c))
            return methods[i].read(c, settings);
    return pass_if_stale(c, method);
}

bool tk_checkpoint_read_scheme(tk_checkpoint *c)
{
    json_t *mlx = tk_json_get(c->config, "quantization"),
           *settings = tk_json_get(c->config, "quantization_config");
    const json_t *method = tk_json_get(settings, "quant_method");
    if (tk_json_is_text(method, "bitnet"))
        return read_bitnet_scheme(c, settings);
    if (method || (settings && !mlx))
        return read_method(c, settings, method ? method : settings);
    /* AutoGPTQ's own folders have its settings in a file apart. */
    if (!mlx && tk_checkpoint_has(c, GPTQ_FILE) && !has_plain_floats(c))
        return (settings = tk_checkpoint_json(c, GPTQ_FILE, true)) && read_gptq(c, settings);
    /* The first BitNet models came with code of their own, which this setting steers. */
    bool rounds = c->class->is_bitnet && tk_json_get(c->config, "weight_bits");
    c->scheme = mlx ? TK_AFFINE : rounds ? TK_BITNET_MASTERS : TK_UNPACKED;
    return check_affine(c, mlx);
}
