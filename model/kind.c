#include "model/kind.h"

#include "core/bytes.h"
#include "gguf/names.h"
#include "model/adapter.h"
#include "model/parameters.h"
#include "model/tokenizers.h"

const tk_kind_info *tk_kind_about(tk_kind kind)
{
    static const tk_kind_info kinds[] = {
        [TK_KIND_MODEL] = {"model", "a model", true},
        [TK_KIND_FRAGMENT] = {"fragment", "a fragment, without a model's hyperparameters"},
        [TK_KIND_VOCABULARY] = {"vocabulary", "a vocabulary only, with no weights"},
        [TK_KIND_PROJECTOR] = {"projector",
                               "a multimodal projector, given beside its model with --mmproj",
                               true},
        [TK_KIND_ADAPTER] = {"adapter", "a LoRA adapter, given beside its model (llama-cli --lora)",
                             true},
        [TK_KIND_CONTROL_VECTOR] =
            {"control_vector", "a control vector, given beside its model with --control-vector",
             true},
        [TK_KIND_IMATRIX] = {"imatrix",
                             "an importance matrix, which weights the fit of a quantizer"},
        [TK_KIND_KEY_MEANS] = {"kv_mean_center",
                               "a kv-mean-center file, with the means of a model's keys for a "
                               "quantized cache in Prism's fork",
                               true},
    };
    return &kinds[kind];
}

/* Half of the usual ones will do: a model that lost a few is faulty, and no fragment. */
static bool has_hyperparameters(const tk_header *header)
{
    static const tk_parameter usual[] = {TK_PARAMETER_LAYERS, TK_PARAMETER_CONTEXT,
                                         TK_PARAMETER_WIDTH,  TK_PARAMETER_FFN_SIZE,
                                         TK_PARAMETER_HEADS,  TK_PARAMETER_EPSILON};
    size_t count = 0;
    for (size_t i = 0; i < TK_COUNT(usual); i++) {
        tk_label ending = tk_label_format(".%s", tk_parameter_about(usual[i])->suffix);
        for (size_t k = 0; k < header->key_count; k++)
            count += tk_ends_with(header->keys[k].name, ending.text);
    }
    return 2 * count >= TK_COUNT(usual);
}

tk_kind tk_header_kind(const tk_header *header)
{
    static const struct {
        const char *key, *text; /* with no text, any value will do */
        tk_kind kind;
    } marks[] = {
        {TK_KEY_KIND, "imatrix", TK_KIND_IMATRIX},
        {"imatrix.chunk_count", NULL, TK_KIND_IMATRIX},
        {TK_KEY_KIND, "kv-mean-center", TK_KIND_KEY_MEANS},
        {TK_KEY_KIND, "adapter", TK_KIND_ADAPTER},
        {TK_KEY_ADAPTER_TYPE, NULL, TK_KIND_ADAPTER},
        {TK_KEY_KIND, "mmproj", TK_KIND_PROJECTOR},
        {TK_KEY_KIND, "projector", TK_KIND_PROJECTOR},
        {TK_KEY_ARCHITECTURE, "clip", TK_KIND_PROJECTOR},
        {TK_KEY_ARCHITECTURE, "controlvector", TK_KIND_CONTROL_VECTOR},
    };
    for (size_t i = 0; i < TK_COUNT(marks); i++) {
        const tk_value *value = tk_header_get(header, marks[i].key);
        if (value && (!marks[i].text || tk_value_is_text(value, marks[i].text)))
            return marks[i].kind;
    }
    if (header->tensor_count == 0 && tk_header_get(header, TK_KEY_TOKENS))
        return TK_KIND_VOCABULARY;
    return has_hyperparameters(header) ? TK_KIND_MODEL : TK_KIND_FRAGMENT;
}
