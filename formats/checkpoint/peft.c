/* PEFT's LoRA adapters. The base's tensors say where each pair belongs, and how its rows and
 * columns move. Whatever makes a module's scale differ from alpha / r is multiplied into its B. */
#include "formats/checkpoint/open.h"

#include "core/advice.h"
#include "core/bytes.h"
#include "formats/checkpoint/matrix.h"
#include "formats/checkpoint/settings.h"
#include "gguf/names.h"
#include "model/adapter.h"
#include "model/names.h"
#include "ternkit/core/pattern.h"
#include "ternkit/quant/source.h"

#include <math.h>

typedef struct reading {
    const tk_header *base;
    bool for_merging;
    tk_checkpoint *c;
    double alpha;

    tk_slot slot; /* the base's tensor at hand */
    tk_counterpart part;
    bool is_lent; /* it is the head of a model whose embedding serves as that */
} reading;

static bool allow_for_merging(const reading *r, const char *array, const char *what)
{
    return r->for_merging ||
           TK_REFUSE(TK_CURE_MERGE_ADAPTER, r->c->report, "adapter.merge_only", tk_at_tensor(array),
                     "%s has %s (%s), which llama.cpp's adapters cannot hold.", r->c->path, what,
                     array);
}

/* The module's path as the patterns know it, and then `parameter`. */
static tk_label pattern_subject(const tk_stored *array, const char *parameter)
{
    const char *prefix = "base_model.model.";
    const char *path = array->name + (tk_starts_with(array->name, prefix) ? strlen(prefix) : 0);
    const char *end = strstr(path, ".base_layer.");
    end = end ? end : strstr(path, ".lora_");
    return tk_label_format("%.*s%s", end ? (int)(end - path) : 0, path, parameter);
}

/* The first pattern that matches the module's last parts wins. */
static bool match_alpha(const reading *r, tk_label module, double *alpha)
{
    tk_checkpoint *c = r->c;
    json_t *patterns = tk_json_get(c->config, "alpha_pattern"), *value;
    const char *name;
    *alpha = r->alpha;
    json_object_foreach(patterns, name, value)
    {
        const char *expression = tk_arena_format(&c->scratch, c->report, "^(.*\\.)?(%s)$", name);
        tk_pattern *pattern =
            expression ? tk_pattern_regex(expression, tk_report_quiet(c->report)) : NULL;
        bool is_sound = pattern != NULL,
             matches = pattern && tk_pattern_matches(pattern, module.text);
        tk_pattern_free(pattern);
        if (!is_sound)
            return !tk_report_blames_environment(c->report) &&
                   tk_bad_setting(c, "alpha_pattern", patterns, "a map from regular expressions");
        if (matches)
            return tk_real_setting(c, patterns, name, alpha);
    }
    return true;
}

/* What the module's scale is, times its rank. */
static bool find_alpha(const reading *r, const tk_stored *a, const char *parameter, uint64_t rank,
                       double *alpha)
{
    bool ok = match_alpha(r, pattern_subject(a, parameter), alpha);
    *alpha *= json_is_true(tk_json_get(r->c->config, "use_rslora")) ? sqrt((double)rank) : 1;
    return ok;
}

static float factor_for(const reading *r, double alpha)
{
    return alpha == r->alpha ? 0 : (float)(alpha / r->alpha);
}

static tk_label module_of(const reading *r, uint64_t plane)
{
    return r->part.expert ? tk_expert_module(&r->part, plane) : r->part.module;
}

static tk_label name_with(const reading *r, const char *ending)
{
    return tk_label_format("%s%s", r->slot.name.text, ending);
}

/* Adds the base's name with an ending, from the array `leaf` of each plane's module. */
static bool add(const reading *r, const char *ending, const char *leaf, tk_extent extent,
                tk_assembly a, bool transposes)
{
    tk_checkpoint *c = r->c;
    tk_label name = name_with(r, ending);
    a.count = r->slot.place.shape.dims[2];
    a.matrices = tk_arena_alloc(tk_header_arena(c->header), a.count, sizeof *a.matrices, c->report);
    for (size_t i = 0; a.matrices && i < a.count; i++)
        if (!tk_matrix_open(c, module_of(r, i).text, leaf, extent, false, &a.matrices[i]))
            return false;
    if (a.matrices && transposes)
        tk_matrix_transpose(a.matrices);
    tk_tensor shape = {name.text, a.count > 1 ? 3 : 2, {extent.width, extent.rows, a.count}};
    if (transposes)
        shape = (tk_tensor){name.text, 2, {extent.rows, extent.width}};
    if (a.rows.shuffle)
        shape.dims[1] = r->slot.place.shape.dims[1];
    return a.matrices && tk_checkpoint_assemble(c, &shape, &a);
}

static bool add_lengths(const reading *r, uint64_t rows)
{
    const char *leaf = ".lora_magnitude_vector";
    const tk_stored *array = tk_checkpoint_find(r->c, module_of(r, 0).text, leaf);
    if (!array)
        array =
            tk_checkpoint_find(r->c, module_of(r, 0).text, leaf = ".lora_magnitude_vector.weight");
    return !array || (allow_for_merging(r, array->name, "DoRA's magnitudes") &&
                      add(r, TK_LORA_LENGTH, leaf, (tk_extent){1, rows, 1},
                          (tk_assembly){.rows = r->part.rows}, false));
}

/* The rank is 0 if the module has no pair. */
static bool find_pair(const reading *r, const char *leaf, uint64_t *rank, double *alpha)
{
    const tk_stored *a = tk_checkpoint_find(r->c, module_of(r, 0).text, leaf);
    *rank = !a ? 0 : a->rank == 2 ? tk_min(tk_max(a->shape[0], 1), TK_MAX_ROW) : 1;
    *alpha = 0;
    if (!a || !find_alpha(r, a, "", *rank, alpha))
        return !a;
    for (uint64_t plane = 1; plane < r->slot.place.shape.dims[2]; plane++) {
        const tk_stored *other = tk_checkpoint_find(r->c, module_of(r, plane).text, leaf);
        double own = *alpha;
        if (other && !find_alpha(r, other, "", *rank, &own))
            return false;
        if (own != *alpha)
            return tk_refuse_setting(r->c, "alpha_pattern",
                                     tk_json_get(r->c->config, "alpha_pattern"));
    }
    return !r->is_lent ||
           allow_for_merging(r, a->name, "an update of a head that the base ties to its embedding");
}

static bool is_targeted(const tk_checkpoint *c, const char *parameter)
{
    const json_t *targets = tk_json_get(c->config, "target_parameters");
    for (size_t i = 0; i < json_array_size(targets); i++) {
        const char *target = json_string_value(json_array_get(targets, i));
        if (target && tk_ends_with(parameter, tk_label_format(".%s", target).text))
            return true;
    }
    return false;
}

/* PEFT wraps the module of all experts once for each array that it targets, gate and up innermost.
 * A has the experts one after another, and B's columns cycle through them. */
static bool add_fused_pair(const reading *r)
{
    tk_checkpoint *c = r->c;
    const uint64_t *dims = r->slot.place.shape.dims;
    tk_role role = r->slot.place.role;
    tk_label array = tk_fused_array(&r->part),
             inner = tk_label_format("%s.experts.base_layer", r->part.module.text);
    bool is_inner = role != TK_ROLE_DOWN && tk_checkpoint_find(c, inner.text, ".lora_A.weight");
    tk_label module = is_inner ? inner : tk_label_format("%s.experts", r->part.module.text);
    const tk_stored *a = tk_checkpoint_find(c, module.text, ".lora_A.weight");
    if (!a || !is_targeted(c, tk_label_format(".%s", array.text).text))
        return true;
    uint64_t rank = tk_min(tk_max(a->shape[0] / dims[2], 1), TK_MAX_ROW);
    uint64_t rows = dims[1] * (role == TK_ROLE_DOWN ? 1 : 2);
    double alpha;
    tk_stored_matrix *m = tk_arena_alloc(tk_header_arena(c->header), 2, sizeof *m, c->report);
    if (!m || !find_alpha(r, a, strrchr(array.text, '.'), rank, &alpha) ||
        !tk_matrix_open(c, module.text, ".lora_A.weight", (tk_extent){1, dims[2] * rank, dims[0]},
                        false, &m[0]) ||
        !tk_matrix_open(c, module.text, ".lora_B.weight", (tk_extent){1, rows, rank * dims[2]},
                        false, &m[1]))
        return false;
    m[0].extent = (tk_extent){dims[2], rank, dims[0]};
    tk_matrix_deal(&m[1], dims[2]);
    tk_assembly b = {&m[1], 1, .rows.offset = role == TK_ROLE_UP ? dims[1] : 0,
                     .factor = factor_for(r, alpha)};
    return tk_checkpoint_assemble(
               c, &(tk_tensor){name_with(r, TK_LORA_A).text, 3, {dims[0], rank, dims[2]}},
               &(tk_assembly){&m[0], 1}) &&
           tk_checkpoint_assemble(
               c, &(tk_tensor){name_with(r, TK_LORA_B).text, 3, {rank, dims[1], dims[2]}}, &b);
}

static bool add_pair(const reading *r)
{
    const uint64_t *dims = r->slot.place.shape.dims;
    bool is_lookup = r->slot.place.use == TK_USE_LOOKUP;
    const char *a = is_lookup ? ".lora_embedding_A" : ".lora_A.weight";
    uint64_t rank, rows = r->part.joint_rows ? r->part.joint_rows : dims[1];
    double alpha;
    if (!find_pair(r, a, &rank, &alpha))
        return false;
    if (rank == 0)
        return !r->part.expert || add_fused_pair(r);
    tk_assembly b = {.rows = r->part.rows, .factor = factor_for(r, alpha)};
    if (is_lookup)
        return add(r, TK_LORA_A, a, (tk_extent){1, rank, rows}, (tk_assembly){0}, true) &&
               add(r, TK_LORA_B, ".lora_embedding_B", (tk_extent){1, dims[0], rank}, b, false);
    return add(r, TK_LORA_A, a, (tk_extent){1, rank, dims[0]},
               (tk_assembly){.columns = r->part.columns}, false) &&
           add(r, TK_LORA_B, ".lora_B.weight", (tk_extent){1, rows, rank}, b, false) &&
           add_lengths(r, rows);
}

static bool add_shift(const reading *r)
{
    const tk_stored *array = tk_checkpoint_find(r->c, r->part.module.text, ".lora_B.bias");
    uint64_t rank;
    double alpha;
    return !array ||
           (allow_for_merging(r, array->name, "an update of a bias") &&
            find_pair(r, ".lora_A.weight", &rank, &alpha) &&
            add(r, TK_LORA_SHIFT, ".lora_B.bias", (tk_extent){1, 1, r->slot.place.shape.dims[0]},
                (tk_assembly){.columns = r->part.columns,
                              .factor = (float)(alpha / (double)tk_max(rank, 1))},
                false));
}

/* A wrapped module's own weight is saved with an embedding, and is never trained. Its bias may be.
 */
static bool add_whole(const reading *r)
{
    tk_counterpart part = r->part;
    tk_slot slot = r->slot;
    tk_checkpoint_take(r->c, part.module.text, ".base_layer.weight");
    if (slot.place.use == TK_USE_BIAS &&
        tk_checkpoint_find(r->c, part.module.text, ".base_layer.bias"))
        part.leaf = ".base_layer.bias";
    slot.name = name_with(r, TK_LORA_WHOLE);
    return !tk_checkpoint_has_tensor(r->c, &part) ||
           (allow_for_merging(r, part.module.text, "a whole trained tensor") &&
            tk_checkpoint_add_tensor(r->c, &slot, &part));
}

/* A tensor whose shape is not what the keys say has no counterpart, so its pair is left over. */
static bool adapt(reading *r, const tk_tensor *tensor)
{
    r->slot = (tk_slot){tk_label_format("%s", tensor->name)};
    if (!tk_schema_place(&r->c->model, tensor, &r->slot.place) ||
        !tk_tensor_same_shape(tensor, &r->slot.place.shape) || tensor->count == 0 ||
        !tk_counterpart_of(&r->c->model, tensor->name, &r->part))
        return true;
    tk_use use = r->slot.place.use;
    return tk_require_short_rows(tensor, r->c->report) && add_whole(r) &&
           (use == TK_USE_BIAS ? add_shift(r) : use < TK_USE_LOOKUP || add_pair(r));
}

static bool check_kind(const reading *r)
{
    static const char *const others[] = {"layer_replication", "trainable_token_indices",
                                         "alora_invocation_tokens", "fan_in_fan_out", "use_qalora"};
    const tk_checkpoint *c = r->c;
    const char *name =
        tk_json_is_text(tk_json_get(c->config, "peft_type"), "LORA") ? NULL : "peft_type";
    for (size_t i = 0; !name && i < TK_COUNT(others); i++) {
        const json_t *value = tk_json_get(c->config, others[i]);
        name = json_is_true(value) || json_array_size(value) + json_object_size(value) > 0
                   ? others[i]
                   : NULL;
    }
    if (name)
        return TK_FAIL(c->report, "adapter.unsupported", tk_at_key(name),
                       "In the config of %s, %s is %s, and ternkit takes only plain LoRA. "
                       "Merge it with PEFT, and convert the result.",
                       c->path, name, tk_json_label(tk_json_get(c->config, name)).text);
    return tk_has_counterparts(&c->model) ||
           TK_FAIL(
               c->report, "adapter.unsupported", tk_at_key(TK_KEY_ARCHITECTURE),
               "ternkit knows PEFT's names only in a sound model of %s, and %s is none. Convert "
               "the adapter with llama.cpp's convert_lora_to_gguf.py.",
               tk_architecture_list(TK_IMPORTS).text, r->base->shell_path);
}

static bool set_keys(const reading *r)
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
    reading r = *(const reading *)context;
    r.c = c;
    c->model = tk_hyperparameters_read(r.base);
    bool ok = (c->config = tk_checkpoint_json(c, TK_ADAPTER_CONFIG_FILE, true)) && check_kind(&r) &&
              tk_real_setting(c, c->config, "lora_alpha", &r.alpha) && set_keys(&r) &&
              tk_checkpoint_list_weights(c, "adapter_model");
    for (size_t i = 0; ok && i < r.base->tensor_count; i++)
        ok = adapt(&r, &r.base->tensors[i]);
    const tk_tensor *embedding = tk_header_tensor(r.base, TK_EMBEDDING);
    if (ok && embedding && !tk_header_tensor(r.base, TK_OUTPUT_HEAD)) {
        tk_tensor head = *embedding;
        head.name = TK_OUTPUT_HEAD;
        r.is_lent = true;
        ok = adapt(&r, &head);
    }
    return ok && tk_checkpoint_check_taken(c) ? "PEFT adapter" : NULL;
}

tk_model *tk_peft_open(const char *path, const tk_header *base, bool for_merging, tk_report *report)
{
    return tk_checkpoint_read(path, false, fill_adapter, &(reading){base, for_merging, .alpha = 8},
                              report);
}
