/* How config.json says that the matrices are packed. */
#include "formats/checkpoint/config/settings.h"

#include <string.h>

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
                   "%s is quantized as %s, and ternkit reads only floats, MLX's affine packs and "
                   "BitNet's. Get the edition in BF16 or F16.",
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

bool tk_checkpoint_read_scheme(tk_checkpoint *c)
{
    json_t *mlx = tk_json_get(c->config, "quantization"),
           *settings = tk_json_get(c->config, "quantization_config");
    const json_t *method = tk_json_get(settings, "quant_method");
    if (tk_json_is_text(method, "bitnet"))
        return read_bitnet_scheme(c, settings);
    if (method || (settings && !mlx))
        return pass_if_stale(c, method ? method : settings);
    /* The first BitNet models came with code of their own, which this setting steers. */
    bool rounds = c->class->is_bitnet && tk_json_get(c->config, "weight_bits");
    c->scheme = mlx ? TK_AFFINE : rounds ? TK_BITNET_MASTERS : TK_UNPACKED;
    return check_affine(c, mlx);
}
