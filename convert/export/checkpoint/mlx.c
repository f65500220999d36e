/* The config.json of an MLX pack: how it differs from transformers', and what mlx-lm cannot run. */
#include "convert/export/checkpoint/exporter.h"

#include "model/names.h"

#include <assert.h>
#include <string.h>

static json_t *describe_packing(tk_type type)
{
    return json_pack("{sisiss}", "group_size", (int)tk_type_about(type)->group, "bits",
                     type == TK_Q1_0 ? 1 : 2, "mode", "affine");
}

/* The first packed matrix gives the default packing, and each module of another type is named. A
 * folded pack also lists all packed modules, with the block of their rotation. */
static void put_packing(const tk_folder_export *e, json_t **config)
{
    json_t *packing = NULL, *modules = e->stays_folded ? json_array() : NULL;
    tk_type usual = TK_UNKNOWN;
    for (const tk_step *step = e->plan->steps; step < e->plan->steps + e->plan->step_count;
         step++) {
        tk_type type = step->encoding.type;
        tk_counterpart part;
        if (!tk_type_is_low_bit(type) || !tk_counterpart_of(&e->model, step->name, &part))
            continue;
        tk_label module = tk_stacked_module(&part);
        if (usual == TK_UNKNOWN)
            packing = describe_packing(usual = type);
        else if (type != usual)
            tk_json_put(&packing, tk_label_format("%s%s", tk_folder_prefix(e), module.text).text,
                        describe_packing(type));
        int block = tk_stays_folded(e, step) ? (int)e->rotation->block : 0;
        if (e->stays_folded)
            tk_json_push(&modules,
                         json_pack("{sssisbss}", "path", module.text, "block", block, "embedding",
                                   strcmp(step->name, TK_EMBEDDING) == 0, "dtype", "float16"));
    }
    if (e->stays_folded)
        tk_json_put(config, "modules", modules);
    if (usual != TK_UNKNOWN)
        tk_json_put(config, "quantization", packing);
}

/* MLX goes by intervals alone, and has a sliding window only where they place it. */
static bool check_layers(const tk_folder_export *e)
{
    const tk_hyperparameters *m = &e->model;
    uint64_t window = tk_layer_of(m, 0).attention.window;
    tk_parameter lost = tk_irregular_layers(m);
    if (window > 0 && window < m->context && !tk_class_setting(e->class, "sliding_window_pattern"))
        lost = TK_PARAMETER_WINDOW;
    return lost == TK_PARAMETER_COUNT ||
           tk_refuse_to_describe(e->planned, tk_parameter_key(e->planned, lost).text, e->report);
}

/* MLX takes YaRN's gain from the factor's logarithm, so there is none without a factor. */
static bool check_rope(const tk_folder_export *e)
{
    const tk_rope *rope = &e->model.rope;
    if (tk_has_long_rope(&e->rope))
        return TK_FAIL(e->report, "export.inexpressible", tk_at_tensor(TK_LONG_ROPE_FACTORS),
                       "mlx-lm reads no setting that has LongRoPE stretch long texts alone, as in "
                       "%s, and would compute something else. Export it for transformers.",
                       e->planned->shell_path);
    bool is_ignored = rope->factor != 1 && e->class->plain_rope_in_mlx;
    tk_label key = tk_parameter_key(e->planned, is_ignored ? TK_PARAMETER_ROPE_FACTOR
                                                           : TK_PARAMETER_ROPE_ATTN_FACTOR);
    return (!is_ignored && (rope->attn_factor == 1 || rope->factor > 1)) ||
           TK_FAIL(e->report, "export.inexpressible", tk_at_key(key.text),
                   "mlx-lm reads no setting that does what %s does in %s, and would compute "
                   "something else. Export it for transformers; or remove the key, if the model "
                   "was not trained with it.",
                   key.text, e->planned->shell_path);
}

/* MLX knows some classes only in their multimodal form, which nests the config. */
bool tk_describe_for_mlx(const tk_folder_export *e, json_t **config)
{
    const char *outer = e->class->is_nested_in_mlx ? e->class->multimodal_type : NULL;
    bool is_tied = !tk_header_tensor(e->planned, TK_OUTPUT_HEAD);
    if (outer)
        *config = json_pack("{sssbso}", "model_type", outer, "tie_word_embeddings", is_tied,
                            "text_config", *config);
    if (e->stays_folded) {
        assert(outer);
        tk_json_put(config, "model_type",
                    json_sprintf("prism_hadamard_%s", e->class->architecture));
        tk_json_put(config, "base_model_type", json_string(outer));
        tk_json_put(config, "schema_version", json_integer(2));
        tk_json_put(config, "tensor_namespace", json_sprintf("mlx-vlm-%s", outer));
        tk_json_put(config, "gdn_activation_layout", json_string("grouped"));
    }
    put_packing(e, config);
    return check_layers(e) && check_rope(e);
}
