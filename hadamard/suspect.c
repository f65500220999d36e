/* Warnings for rotation keys that break no rule, but are probably wrong all the same. */
#include "hadamard/keys.h"

#include "core/report/commands.h"
#include "model/layer.h"
#include "model/names.h"

#include <string.h>

void tk_offer_tying(const tk_header *header, bool tied, tk_report *report)
{
    tk_offer(report, header->shell_path, TK_DO_SET, TK_KEY_ROTATION_VERSION,
             tied ? "u32:2" : "u32:1");
    tk_offer(report, header->shell_path, TK_DO_SET, TK_KEY_TIED, tied ? "bool:true" : "bool:false");
}

static void suspect_ungrouped_heads(const tk_rotation *rotation, const tk_header *header,
                                    tk_report *report)
{
    const tk_value *flag = tk_header_get(header, TK_KEY_GROUPED);
    if (rotation->grouped_heads || (flag && flag->type != TK_VALUE_BOOL) ||
        rotation->key_heads == 0 || rotation->value_heads / rotation->key_heads < 2)
        return;
    for (size_t i = 0; i < rotation->weight_count; i++) {
        if (!tk_name_has_value_heads(rotation->weights[i]))
            continue;
        tk_warning(
            report, "hadamard.ungrouped_heads", tk_at_key(TK_KEY_GROUPED),
            "ssm_out is folded and value heads share key heads, but gdn_v_grouped is not true. "
            "Prism's converter always sets it; if it was lost, runtimes compute nonsense." TK_CURE
            "Test the file with gguf-verify --run, or set it.");
        tk_offer(report, header->shell_path, TK_DO_SET, TK_KEY_GROUPED, "bool:true");
        return;
    }
}

static bool lists_low_bit_weights(const tk_rotation *rotation, const tk_header *header)
{
    for (size_t i = 0; i < rotation->weight_count; i++)
        if (tk_type_is_low_bit(tk_header_tensor(header, rotation->weights[i])->type))
            return true;
    return false;
}

static void suspect_unlisted(const tk_rotation *rotation, const tk_header *header,
                             const tk_tensor *tensor, tk_report *report)
{
    bool is_embedding = strcmp(tensor->name, TK_EMBEDDING) == 0;
    if (!tk_type_is_low_bit(tensor->type) || !(is_embedding || tk_name_is_foldable(tensor->name)) ||
        tensor->dims[0] % rotation->block != 0)
        return;
    const char *list = is_embedding ? TK_KEY_INVERSE_NAMES : TK_KEY_WEIGHT_NAMES;
    bool ties = is_embedding && !tk_header_tensor(header, TK_OUTPUT_HEAD);
    tk_warning(report, "hadamard.unlisted", (tk_place){.tensor = tensor->name, .key = list},
               "%s is low-bit like the folded weights, but is not in %s. If it is folded too, "
               "runtimes compute nonsense." TK_CURE
               "Test the file with gguf-verify --run, or list it.",
               tensor->name, list);
    tk_offer(report, header->shell_path, TK_DO_APPEND, list, tensor->name);
    if (ties)
        tk_offer_tying(header, true, report);
}

void tk_rotation_suspect(const tk_rotation *rotation, const tk_header *header, tk_report *report)
{
    suspect_ungrouped_heads(rotation, header, report);
    tk_hyperparameters model = tk_hyperparameters_read(header);
    bool has_low_bit = rotation->block > 0 && lists_low_bit_weights(rotation, header);
    for (size_t i = 0; i < header->tensor_count; i++) {
        const tk_tensor *tensor = &header->tensors[i];
        bool listed = tk_rotation_lists(rotation, tensor->name);
        bool is_mtp = tk_name_is_mtp(&model, tensor->name);
        if (listed && is_mtp)
            tk_warning(report, "hadamard.mtp_folded", tk_at_tensor(tensor->name),
                       "%s is in the MTP block and is folded, so llama.cpp refuses the file unless "
                       "MTP is switched on." TK_CURE
                       "Drop the block with gguf-edit and graft it back, which leaves it plain.",
                       tensor->name);
        if (!listed && !is_mtp && has_low_bit)
            suspect_unlisted(rotation, header, tensor, report);
    }
}
