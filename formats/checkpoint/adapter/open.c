/* Opening an adapter's folder: the stages that reader.h describes, and the checks of its base. */
#include "formats/checkpoint/open.h"

#include "core/system/system.h"
#include "formats/checkpoint/adapter/reader.h"
#include "gguf/names.h"
#include "model/names.h"
#include "quant/source.h"

#include <string.h>

bool tk_allow_for_merging(const tk_adapter_reading *r, const char *name, const char *what)
{
    return r->for_merging ||
           TK_FAIL(
               r->c->report, "adapter.merge_only", tk_at_tensor(name),
               "%s has %s (%s), which llama.cpp's adapters cannot hold." TK_CURE
               "Merge it into the model instead, with gguf-quantize BASE OUT TYPE --lora ADAPTER.",
               r->c->path, what, name);
}

/* A tensor whose shape is not what the keys say has no counterpart, so its pair is left over. */
static bool adapt(tk_adapter_reading *r, const tk_tensor *tensor)
{
    r->tensor = tensor;
    r->slot = (tk_slot){tk_label_format("%s", tensor->name)};
    if (!tk_place_tensor(&r->c->model, tensor, &r->slot.place) ||
        !tk_tensor_same_shape(tensor, &r->slot.place.shape) || tensor->count == 0 ||
        !tk_counterpart_of(&r->c->model, tensor->name, &r->part))
        return true;
    tk_use use = r->slot.place.use;
    bool is_end = use == TK_USE_LOOKUP || r->slot.place.role == TK_ROLE_OUTPUT;
    if (is_end)
        r->slot.place.shape.dims[1] = r->vocabulary;
    return tk_require_short_rows(tensor, r->c->report) && tk_add_whole(r) &&
           (!is_end || tk_add_rows(r)) &&
           (use == TK_USE_BIAS ? tk_add_shift(r) : tk_use_is_elementwise(use) || tk_add_pair(r));
}

static bool adapt_all(tk_adapter_reading *r)
{
    tk_find_vocabulary(r);
    for (size_t i = 0; i < r->base->tensor_count; i++)
        if (!adapt(r, &r->base->tensors[i]))
            return false;
    const tk_tensor *embedding = tk_header_tensor(r->base, TK_EMBEDDING);
    if (!embedding || tk_header_tensor(r->base, TK_OUTPUT_HEAD))
        return true;
    tk_tensor *head = tk_arena_alloc(&r->c->scratch, 1, sizeof *head, r->c->report);
    if (!head)
        return false;
    *head = *embedding;
    head->name = TK_OUTPUT_HEAD;
    r->is_tied_head = true;
    return adapt(r, head);
}

static bool check_base(const tk_adapter_reading *r)
{
    return tk_has_counterparts(&r->c->model) ||
           TK_FAIL(r->c->report, "adapter.unsupported", tk_at_key(TK_KEY_ARCHITECTURE),
                   "ternkit knows an adapter's names only in a sound model of %s, and %s is none. "
                   "Convert the adapter with llama.cpp's convert_lora_to_gguf.py.",
                   tk_architecture_list(TK_IMPORTS).text, r->base->shell_path);
}

/* Weights do not show which base they were trained on, so this compares the class and the name that
 * the config records. */
static bool compare_names(const tk_adapter_reading *r)
{
    const tk_checkpoint *c = r->c;
    const char *class =
        json_string_value(tk_json_get(tk_json_get(c->config, "auto_mapping"), "base_model_class"));
    const char *name =
        json_string_value(tk_json_get(c->config, r->is_mlx ? "model" : "base_model_name_or_path"));
    const tk_model_class *theirs =
        class ? tk_class_named(class, "", c->model.architecture->activation) : NULL;
    if (theirs && strcmp(theirs->architecture, c->model.architecture->name) != 0 &&
        theirs->settings != tk_class_of(&c->model, NULL)->settings)
        return TK_FAIL(c->report, "adapter.base", tk_at_key("base_model_class"),
                       "%s was trained on a %s, and %s has the architecture '%s'. Use the base "
                       "that it was trained on.",
                       c->path, class, r->base->shell_path, c->model.architecture->name);
    if (name && *name &&
        !tk_value_is_text(tk_header_get(r->base, "general.name"), tk_path_name(name)))
        tk_note(c->report, "adapter.base_name", tk_nowhere(),
                "%s was trained on %.150s. Check that %s is that model.", c->path, name,
                r->base->shell_path);
    return true;
}

static bool set_keys(const tk_adapter_reading *r)
{
    tk_checkpoint *c = r->c;
    return tk_header_set_text(c->header, TK_KEY_ARCHITECTURE, c->model.architecture->name,
                              c->report) &&
           tk_header_set_text(c->header, TK_KEY_KIND, "adapter", c->report) &&
           tk_header_set_text(c->header, TK_KEY_ADAPTER_TYPE, "lora", c->report) &&
           tk_header_set_real(c->header, TK_KEY_ADAPTER_ALPHA, r->alpha, c->report);
}

static const char *fill_adapter(tk_checkpoint *c, const void *context)
{
    tk_adapter_reading r = *(const tk_adapter_reading *)context;
    r.c = c;
    c->model = tk_hyperparameters_read(r.base);
    bool ok = tk_read_adapter_config(&r) && check_base(&r) && compare_names(&r) && set_keys(&r) &&
              tk_checkpoint_list_weights(c, r.is_mlx ? TK_MLX_ADAPTER_STEM : TK_PEFT_STEM) &&
              adapt_all(&r) && tk_checkpoint_check_taken(c) && tk_read_adapter_tokenizer(&r) &&
              tk_compute_origins(&r);
    tk_module_patterns *all[] = {&r.alphas, &r.ranks, &r.targets, &r.excluded, &r.saved, NULL};
    for (tk_module_patterns **patterns = all; *patterns; patterns++)
        tk_module_patterns_free(*patterns);
    tk_buffer_free(&r.origins);
    return !ok ? NULL : r.is_mlx ? "MLX adapter" : "PEFT adapter";
}

tk_model *tk_adapter_folder_open(const char *path, const tk_model *base, bool for_merging,
                                 tk_work *work, tk_report *report)
{
    return tk_checkpoint_read(path, false, fill_adapter,
                              &(tk_adapter_reading){base, base->header, for_merging, work}, report);
}
