/* Checks a LoRA adapter by itself, and against its base model. An adapter has a pair of tensors, A
 * and B, for each tensor of the base that it updates. */
#include "verify/model/adapter.h"

#include "core/report/commands.h"
#include "gguf/names.h"
#include "hadamard/keys.h"
#include "hadamard/rotation.h"
#include "model/adapter.h"
#include "model/names.h"
#include "verify/rules.h"

#include <math.h>
#include <string.h>

#define CURE_CONVERT_AGAIN                                                                         \
    TK_CURE "Convert the adapter again from its PEFT folder, with gguf-quantize --base."
#define CURE_MERGE                                                                                 \
    TK_CURE "Merge it into the model instead, with gguf-quantize BASE OUT TYPE --lora ADAPTER."

const tk_tensor *tk_adapter_part(const tk_header *adapter, const char *name, const char *ending)
{
    return tk_header_tensor(adapter, tk_label_format("%s%s", name, ending).text);
}

/* The name of the base's tensor, for either half of a pair: both endings are equally long. */
static tk_label base_name(const tk_tensor *half)
{
    return tk_label_format("%.*s", (int)(strlen(half->name) - strlen(TK_LORA_A)), half->name);
}

static void check_word(const tk_header *adapter, const char *key, const char *word,
                       tk_report *report)
{
    if (tk_value_is_text(tk_header_get(adapter, key), word))
        return;
    tk_error(report, "adapter.key", tk_at_key(key),
             "%s is not '%s', so llama.cpp refuses the file as a LoRA adapter. If it is one, set "
             "the key.",
             key, word);
    tk_offer_string(report, adapter, key, word);
}

static void check_keys(const tk_header *adapter, tk_report *report)
{
    const tk_value *alpha = tk_header_get(adapter, TK_KEY_ADAPTER_ALPHA),
                   *trigger = tk_header_get(adapter, TK_KEY_ADAPTER_TRIGGER);
    double number = 0;
    check_word(adapter, TK_KEY_KIND, "adapter", report);
    check_word(adapter, TK_KEY_ADAPTER_TYPE, "lora", report);
    if (alpha &&
        (alpha->type != TK_VALUE_F32 || !tk_value_real(alpha, &number) || !isfinite(number))) {
        tk_error(report, "adapter.key", tk_at_key(TK_KEY_ADAPTER_ALPHA),
                 TK_KEY_ADAPTER_ALPHA
                 " is not a finite f32, so llama.cpp aborts or computes nonsense." TK_CURE
                 "Set it again with gguf-edit.");
        if (alpha->type != TK_VALUE_F32 && tk_converts_to(alpha, "f32"))
            tk_offer(report, adapter->shell_path, TK_DO_RETYPE, TK_KEY_ADAPTER_ALPHA, "f32");
    }
    if (trigger && !tk_value_is_array_of(trigger, TK_VALUE_U32))
        tk_error(report, "adapter.key", tk_at_key(TK_KEY_ADAPTER_TRIGGER),
                 TK_KEY_ADAPTER_TRIGGER " is not u32[], so llama.cpp refuses the adapter." TK_CURE
                                        "Set it again with gguf-edit.");
}

static void check_pair(const tk_tensor *a, const tk_tensor *b, tk_report *report)
{
    uint64_t rank = a->dims[tk_ends_with(base_name(a).text, TK_EMBEDDING) ? 0 : 1];
    if (rank != b->dims[0] || rank == 0 || a->dims[2] != b->dims[2])
        tk_error(report, "adapter.shape", tk_at_tensor(a->name),
                 "%s is %s and its other half %s, which have no product: one may be transposed. "
                 "llama.cpp refuses the adapter, or aborts." CURE_CONVERT_AGAIN,
                 a->name, tk_shape_label(a).text, tk_shape_label(b).text);
}

static void check_tensor(const tk_header *adapter, const tk_tensor *t, tk_report *report)
{
    bool is_a = tk_ends_with(t->name, TK_LORA_A);
    if (is_a || tk_ends_with(t->name, TK_LORA_B)) {
        const tk_tensor *other =
            tk_adapter_part(adapter, base_name(t).text, is_a ? TK_LORA_B : TK_LORA_A);
        if (!other)
            tk_error(
                report, "adapter.half_pair", tk_at_tensor(t->name),
                "%s lacks its other half, so llama.cpp refuses the adapter." CURE_CONVERT_AGAIN,
                t->name);
        else if (is_a)
            check_pair(t, other, report);
    } else if (tk_ends_with(t->name, "_norm.weight")) {
        tk_error(report, "adapter.ignored", tk_at_tensor(t->name),
                 "%s is a trained norm, which llama.cpp ignores, and so does a merge of this file. "
                 "To keep it, merge the adapter from its PEFT folder.",
                 t->name);
    } else {
        tk_error(
            report, "adapter.tensor", tk_at_tensor(t->name),
            "%s is no half of a LoRA pair, so llama.cpp refuses the adapter." CURE_CONVERT_AGAIN,
            t->name);
    }
}

bool tk_check_adapter(const tk_header *adapter, tk_report *report)
{
    tk_report *found = tk_report_begin(report);
    if (found)
        check_keys(adapter, found);
    for (size_t i = 0; found && i < adapter->tensor_count; i++)
        check_tensor(adapter, &adapter->tensors[i], found);
    if (found && adapter->tensor_count == 0)
        tk_error(found, "adapter.ignored", tk_nowhere(),
                 "The adapter has no tensor, and so changes nothing." CURE_CONVERT_AGAIN);
    return tk_report_end(report, found);
}

static void check_fit(const tk_header *adapter, const tk_tensor *a, const tk_header *base,
                      bool for_merging, tk_report *report)
{
    tk_label name = base_name(a);
    const tk_tensor *b = tk_adapter_part(adapter, name.text, TK_LORA_B),
                    *w = tk_header_tensor(base, name.text);
    bool is_lookup = tk_ends_with(name.text, TK_EMBEDDING);
    if (!w && for_merging && strcmp(name.text, TK_OUTPUT_HEAD) == 0)
        w = tk_header_tensor(base, TK_EMBEDDING);
    if (w && tk_adapter_part(adapter, name.text, TK_LORA_WHOLE)) /* it replaces w, rows and all */
        w = tk_adapter_part(adapter, name.text, TK_LORA_WHOLE);
    if (!w)
        tk_error(report, "adapter.base", tk_at_tensor(a->name),
                 "%s updates %s, which %s lacks, so llama.cpp refuses the pair. Use the base that "
                 "the adapter was trained on.",
                 adapter->shell_path, name.text, base->shell_path);
    else if (b && (w->dims[0] != (is_lookup ? b->dims[1] : a->dims[0]) ||
                   w->dims[1] != (is_lookup ? a : b)->dims[1] || w->dims[2] != a->dims[2] ||
                   w->dims[3] * a->dims[3] * b->dims[3] != 1))
        tk_error(report, "adapter.base", tk_at_tensor(a->name),
                 "%s is %s, and its pair in %s is %s and %s, so llama.cpp refuses the two, or "
                 "aborts. Use the base that the adapter was trained on.",
                 name.text, tk_shape_label(w).text, adapter->shell_path, tk_shape_label(a).text,
                 tk_shape_label(b).text);
    else if (is_lookup && !for_merging && tk_rotation_key_has_items(base, TK_KEY_INVERSE_NAMES))
        tk_error(report, "adapter.folded_embedding", tk_at_tensor(a->name),
                 "%s updates the embedding, which is folded in %s, so llama.cpp refuses the "
                 "pair." CURE_MERGE,
                 adapter->shell_path, base->shell_path);
    else if (is_lookup && !for_merging && !tk_header_tensor(base, TK_OUTPUT_HEAD))
        tk_error(report, "adapter.tied_embedding", tk_at_tensor(a->name),
                 "%s updates the embedding, which is also the head of %s. llama.cpp takes the pair "
                 "for the head's too, and aborts." CURE_MERGE,
                 adapter->shell_path, base->shell_path);
}

bool tk_check_adapter_fit(const tk_header *adapter, const tk_header *base, bool for_merging,
                          tk_report *report)
{
    const tk_value *own = tk_header_get(adapter, TK_KEY_ARCHITECTURE),
                   *theirs = tk_header_get(base, TK_KEY_ARCHITECTURE);
    if (!tk_value_equal(own, theirs))
        return TK_FAIL(report, "adapter.base", tk_at_key(TK_KEY_ARCHITECTURE),
                       "%s is for the architecture '%s', and %s has '%s', so llama.cpp refuses the "
                       "pair. Use the base that the adapter was trained on.",
                       adapter->shell_path, tk_text_label(own).text, base->shell_path,
                       tk_text_label(theirs).text);
    if (for_merging && tk_header_get(adapter, TK_KEY_ADAPTER_TRIGGER))
        return TK_FAIL(report, "adapter.unsupported", tk_at_key(TK_KEY_ADAPTER_TRIGGER),
                       "%s acts only after certain tokens (aLoRA), so no merge can stand for it. "
                       "Give it to the runtime beside the model.",
                       adapter->shell_path);
    tk_report *found = tk_report_begin(report);
    for (size_t i = 0; found && i < adapter->tensor_count; i++)
        if (tk_ends_with(adapter->tensors[i].name, TK_LORA_A))
            check_fit(adapter, &adapter->tensors[i], base, for_merging, found);
    return tk_report_end(report, found);
}
