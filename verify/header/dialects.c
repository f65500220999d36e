/* Files that Ollama or OxiBonsai writes for itself, and that llama.cpp runs only after some
 * renaming. */
#include "verify/rules.h"

#include "core/bytes.h"
#include "core/report/commands.h"
#include "gguf/names.h"
#include "model/names.h"

#define OXIBONSAI_PREFIX "llm."

/* Ollama has "ssm_dt" where llama.cpp has "ssm_dt.bias". */
static bool is_ssm_dt(const tk_tensor *tensor)
{
    const char *rest = tk_name_in_layer(tensor->name, &(uint64_t){0});
    return rest && strcmp(rest, "ssm_dt") == 0;
}

/* Ollama keeps the vision tower and the MTP layer in the model's file, under names of its own. */
static bool is_vision_or_mtp(const tk_tensor *tensor)
{
    return tk_starts_with(tensor->name, "v.") || tk_starts_with(tensor->name, "mm.") ||
           tk_starts_with(tensor->name, "mtp.");
}

static bool has_any(const tk_header *header, bool (*matches)(const tk_tensor *))
{
    for (size_t i = 0; i < header->tensor_count; i++)
        if (matches(&header->tensors[i]))
            return true;
    return false;
}

bool tk_is_ollama_layout(const tk_hyperparameters *model)
{
    return tk_is_hybrid(model) && has_any(model->header, is_ssm_dt);
}

static void offer_llama_layout(const tk_hyperparameters *m, tk_report *report)
{
    const tk_header *h = m->header;
    const tk_value *sections = tk_parameter_value(h, TK_PARAMETER_ROPE_SECTIONS);
    const tk_value *heads = tk_parameter_value(h, TK_PARAMETER_KV_HEADS);
    uint64_t most = 0;
    for (uint64_t i = 0; heads && heads->type == TK_VALUE_ARRAY && i < heads->count; i++)
        most = tk_max(most, tk_parameter_at(h, TK_PARAMETER_KV_HEADS, i));
    tk_offer(report, h->shell_path, TK_DO_RENAME_TENSOR, "blk.*.ssm_dt", "blk.*.ssm_dt.bias");
    if (has_any(h, is_vision_or_mtp))
        tk_offer(report, h->shell_path, TK_DO_DROP, "^(v|mm|mtp)\\.", NULL);
    if (most > 0)
        tk_offer_u32(report, h, tk_parameter_key(h, TK_PARAMETER_KV_HEADS).text, most);
    if (sections && sections->type == TK_VALUE_ARRAY && sections->count == 3)
        tk_offer(report, h->shell_path, TK_DO_APPEND,
                 tk_parameter_key(h, TK_PARAMETER_ROPE_SECTIONS).text, "0");
}

static void report_ollama(const tk_hyperparameters *m, tk_report *report)
{
    const tk_value *reordered = tk_header_get_arch(m->header, "ssm.v_head_reordered");
    bool is_in_order =
        !reordered || tk_value_is_true(reordered) || tk_layer_of(m, 0).delta_net.groups_heads;
    tk_error(
        report, "model.dialect", tk_nowhere(),
        "This is Ollama's own layout, with ssm_dt for ssm_dt.bias, and llama.cpp refuses it. %s",
        is_in_order
            ? "Run it in Ollama, or rename its parts, leaving out any vision and MTP tensors."
            : "Its value heads are in another order too: run it in Ollama, or get another "
              "edition.");
    if (is_in_order)
        offer_llama_layout(m, report);
}

bool tk_check_dialect(const tk_hyperparameters *m, tk_builds builds, tk_report *report)
{
    const tk_header *header = m->header;
    if (tk_is_ollama_layout(m)) {
        if (builds != (TK_BUILD_OLLAMA | TK_BUILD_V0_9))
            report_ollama(m, report);
        return true;
    }
    if (!tk_header_get(header, OXIBONSAI_PREFIX "block_count") ||
        !tk_header_get(header, TK_KEY_ARCHITECTURE) ||
        tk_parameter_value(header, TK_PARAMETER_LAYERS))
        return false;
    tk_error(report, "model.dialect", tk_at_key(OXIBONSAI_PREFIX "block_count"),
             "The hyperparameters start with '" OXIBONSAI_PREFIX
             "', as OxiBonsai writes them, and llama.cpp looks for them under '%s'. Rename them.",
             tk_arch_key(header, "").text);
    tk_offer(report, header->shell_path, TK_DO_RENAME, OXIBONSAI_PREFIX "*",
             tk_arch_key(header, "*").text);
    return true;
}
