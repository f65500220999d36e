/* A kv-mean-center file: for each layer that attends, the mean that Prism's fork subtracts from its
 * keys before it quantizes the cache. */
#include "verify/rules.h"

#include "core/bytes.h"
#include "gguf/names.h"
#include "model/names.h"

#include <inttypes.h>

#define KEY_ROTATED "kv_mean_center.k_rot"
#define PREFIX "kv_bar."
#define CURE TK_CURE "Make the file again from this model, with llama-kv-mean-center."

static bool find_layer(const tk_tensor *tensor, uint64_t *layer)
{
    const char *rest = tk_starts_with(tensor->name, PREFIX)
                           ? tk_name_in_layer(tensor->name + strlen(PREFIX), layer)
                           : NULL;
    return rest && strcmp(rest, "k") == 0;
}

void tk_check_key_means(const tk_header *header, tk_report *report)
{
    const tk_value *is_rotated = tk_header_get(header, KEY_ROTATED);
    if (!is_rotated)
        tk_warning(report, "means.basis", tk_at_key(KEY_ROTATED),
                   KEY_ROTATED
                   " is missing, so a runtime cannot tell whether the means suit its cache." CURE);
    else if (tk_check_key_type(header, KEY_ROTATED, "bool ", false, report))
        tk_note(report, "means.basis", tk_at_key(KEY_ROTATED),
                "The means are for a cache that is %srotated, and the runtime's must be the same.",
                tk_value_is_true(is_rotated) ? "" : "not ");
    if (header->tensor_count == 0)
        tk_error(report, "means.tensor", tk_nowhere(), "The file has no means." CURE);
    for (const tk_tensor *t = header->tensors; t < header->tensors + header->tensor_count; t++)
        if (!find_layer(t, &(uint64_t){0}) || t->type != TK_F32 || t->count != t->dims[0])
            tk_error(report, "means.tensor", tk_at_tensor(t->name),
                     "%s is %s %s, where such a file has only F32 vectors named " PREFIX
                     "blk.N.k." CURE,
                     t->name, tk_tensor_type_label(t).text, tk_shape_label(t).text);
}

/* How long the layer's mean must be; 0 if it has no keys. */
static uint64_t length_in(const tk_hyperparameters *model, uint64_t index)
{
    tk_layer layer = tk_layer_of(model, index);
    return index < model->layers && layer.mixer == TK_MIXER_ATTENTION
               ? layer.attention.kv_heads * layer.attention.key_size
               : 0;
}

void tk_check_key_means_fit(const tk_header *means, const tk_hyperparameters *model,
                            tk_report *report)
{
    uint64_t layer;
    for (const tk_tensor *t = means->tensors; t < means->tensors + means->tensor_count; t++)
        if (find_layer(t, &layer) && t->count != length_in(model, layer))
            tk_error(report, "means.model", tk_at_tensor(t->name),
                     "%s has %" PRIu64 " values, and block %" PRIu64 " of the model has %" PRIu64
                     " in its keys, so the two do not go together." CURE,
                     t->name, t->count, layer, length_in(model, layer));
    for (layer = 0; layer < tk_min(tk_trunk_layers(model), TK_MAX_LAYERS); layer++) {
        tk_label name = tk_label_format(PREFIX "%s", tk_name_for_layer(layer, "k").text);
        if (length_in(model, layer) > 0 && !tk_header_tensor(means, name.text))
            tk_error(report, "means.model", tk_at_tensor(name.text),
                     "%s is missing, though that block of the model attends, so the file is for "
                     "another." CURE,
                     name.text);
    }
}
