/* Finding each tensor of the model among the checkpoint's arrays. model/tensors.h says which
 * tensors there are, and model/counterparts.h what their arrays are called. */
#include "formats/checkpoint/weights/matrix.h"

#include "core/bytes.h"
#include "hadamard/rotation.h"
#include "model/names.h"
#include "quant/source.h"

bool tk_checkpoint_has_tensor(const tk_checkpoint *c, const tk_counterpart *part)
{
    return tk_checkpoint_find(c, tk_stacked_module(part).text, part->leaf) ||
           (strcmp(part->leaf, ".weight") == 0 && tk_find_four_bit_codes(c, part->module.text)) ||
           (part->expert && (tk_checkpoint_find(c, tk_fused_array(part).text, "") ||
                             tk_checkpoint_find(c, tk_expert_module(part, 0).text, part->leaf)));
}

/* See tk_model_class.alternates_experts. */
static bool open_alternating(tk_checkpoint *c, const tk_slot *slot, const tk_counterpart *part,
                             tk_assembly *a)
{
    const uint64_t *dims = slot->place.shape.dims;
    unsigned sides = slot->place.role == TK_ROLE_DOWN ? 1 : 2,
             side = slot->place.role == TK_ROLE_UP;
    tk_label name = tk_fused_array(part);
    tk_stored_matrix *m = a->matrices = tk_matrices_new(c, a->count = 1);
    const tk_stored *floats;
    if (!m)
        return false;
    if (slot->place.use == TK_USE_BIAS) {
        tk_extent extent = {1, dims[1], sides * dims[0]};
        if (!(floats = tk_require_floats(c, name.text, "_bias", extent)))
            return false;
        *m = tk_matrix_of_floats(&floats->region, extent);
        tk_matrix_deinterleave(m, sides);
        a->rows.offset = side * dims[1];
        return true;
    }
    if (c->scheme == TK_MX && tk_checkpoint_find(c, name.text, "_blocks")) {
        m->extent = (tk_extent){dims[2], sides * dims[1], dims[0]};
        return tk_matrix_open_mxfp4(c, name.text, m) &&
               (sides == 1 || tk_matrix_alternate(c, m, side));
    }
    tk_extent extent = {dims[2], dims[0], sides * dims[1]};
    if (!(floats = tk_require_floats(c, name.text, "", extent)))
        return false;
    *m = tk_matrix_of_floats(&floats->region, extent);
    return tk_matrix_transpose(c, m) && (sides == 1 || tk_matrix_alternate(c, m, side));
}

static bool open_matrices(tk_checkpoint *c, const tk_slot *slot, const tk_counterpart *part,
                          tk_assembly *a)
{
    const uint64_t *dims = slot->place.shape.dims;
    tk_extent extent = {dims[2], part->joint_rows ? part->joint_rows : dims[1], dims[0]};
    tk_label module = tk_stacked_module(part);
    const char *leaf = part->leaf;
    bool is_linear = slot->place.use == TK_USE_FOLDABLE && slot->place.role != TK_ROLE_OUTPUT;
    bool are_apart = part->expert && !tk_checkpoint_find(c, module.text, leaf);
    if (are_apart && tk_checkpoint_find(c, tk_fused_array(part).text, "")) {
        module = tk_fused_array(part);
        leaf = "";
        are_apart = false;
        extent.rows *= slot->place.role == TK_ROLE_DOWN ? 1 : 2;
        a->rows.offset = slot->place.role == TK_ROLE_UP ? dims[1] : 0;
    }
    /* With more experts than arrays, one is sure to be reported missing, so allocate no more. */
    a->count = are_apart ? tk_min(extent.planes, c->names.count + 1) : 1;
    extent.planes = are_apart ? 1 : extent.planes;
    a->matrices = tk_matrices_new(c, a->count);
    for (size_t i = 0; a->matrices && i < a->count; i++)
        if (!tk_matrix_open(c, are_apart ? tk_expert_module(part, i).text : module.text, leaf,
                            extent, is_linear && extent.planes == 1, &a->matrices[i]))
            return false;
    return a->matrices != NULL;
}

/* Lists the tensor in the rotation if its matrices are folded. Its columns can then no longer be
 * moved, so the runtime is told to group the heads of its input instead. */
static bool list_as_folded(tk_checkpoint *c, const char *name, tk_assembly *a)
{
    for (size_t i = 0; i < a->count; i++)
        if (a->matrices[i].is_folded != a->matrices[0].is_folded)
            return TK_FAIL(c->report, "checkpoint.rotation", tk_at_tensor(name),
                           "Only some experts of %s are folded in %s, which GGUF cannot say. Fold "
                           "all or none.",
                           name, c->path);
    if (!a->matrices[0].is_folded)
        return true;
    c->rotation->grouped_heads |= a->columns.shuffle != TK_IN_ORDER;
    a->columns = (tk_order){TK_IN_ORDER};
    bool is_embedding = strcmp(name, TK_EMBEDDING) == 0;
    c->rotation->embedding |= is_embedding;
    return is_embedding || tk_rotation_add_weight(c->rotation, name, c->report);
}

bool tk_checkpoint_add_tensor(tk_checkpoint *c, const tk_slot *slot, const tk_counterpart *part)
{
    tk_tensor shape = slot->place.shape;
    shape.name = slot->name.text;
    tk_assembly a = {.rows = part->rows, part->columns, part->change, part->factor};
    if (a.change == TK_PLUS_ONE && c->norms_include_one)
        a.change = TK_SAME_VALUE;
    a.needs_f32 = tk_use_is_elementwise(slot->place.use) || slot->place.role == TK_ROLE_ROUTER ||
                  shape.rank == 1;
    return tk_require_short_rows(&shape, c->report) &&
           (part->alternates ? open_alternating : open_matrices)(c, slot, part, &a) &&
           list_as_folded(c, shape.name, &a) && tk_checkpoint_assemble(c, &shape, &a);
}

/* transformers ignores a bias that the class does not have, or that the config does not ask for. */
static bool is_switched_off(const tk_checkpoint *c, const tk_slot *slot)
{
    if (slot->place.use != TK_USE_BIAS || slot->is_required || c->class->has_qkv_biases)
        return false;
    const tk_setting *setting = tk_class_setting(c->class, tk_bias_setting(slot->place.role));
    return !setting || !json_is_true(tk_json_get(c->config, setting->name));
}

/* In its own folder, the MTP block has GGUF's names and values. */
static bool find_counterpart(const tk_checkpoint *c, const char *name, tk_counterpart *part)
{
    if (!tk_name_is_mtp(&c->model, name) || !tk_checkpoint_has_mtp_folder(c))
        return tk_counterpart_of(&c->model, name, part);
    const char *rest = tk_name_in_layer(name, &(uint64_t){0}), *leaf = strrchr(name, '.');
    *part = (tk_counterpart){tk_label_format(TK_MTP_FOLDER "%.*s", (int)(leaf - rest), rest),
                             .leaf = leaf};
    return true;
}

static bool add_layer(tk_checkpoint *c, uint64_t layer)
{
    tk_counterpart part;
    tk_slot slot;
    for (size_t cursor = 0; tk_next_tensor(&c->model, layer, &cursor, &slot);)
        if (find_counterpart(c, slot.name.text, &part) && !is_switched_off(c, &slot) &&
            (slot.is_required || tk_checkpoint_has_tensor(c, &part)) &&
            !tk_checkpoint_add_tensor(c, &slot, &part))
            return false;
    return true;
}

/* Compares the first bytes of two arrays, which is enough to tell a copy from a matrix that was
 * trained on its own. */
static bool starts_alike(const tk_checkpoint *c, const tk_stored *a, const tk_stored *b,
                         bool *is_alike)
{
    char bytes[2][4096];
    size_t size = tk_min(tk_min(a->size, b->size), sizeof *bytes);
    bool ok = tk_file_read(a->region.file, a->region.position, bytes[0], size, c->report) &&
              tk_file_read(b->region.file, b->region.position, bytes[1], size, c->report);
    *is_alike = ok && memcmp(bytes[0], bytes[1], size) == 0;
    return ok;
}

/* An untied head must be there, unless the model only makes embeddings. If the architecture has no
 * head of its own, a saved copy of the embedding is passed over. */
static bool check_head(tk_checkpoint *c)
{
    const json_t *is_tied = tk_json_get(c->config, "tie_word_embeddings");
    const tk_stored *embedding = tk_checkpoint_find(c, "embed_tokens", ".weight");
    tk_stored *head = tk_checkpoint_find(c, "lm_head", ".weight");
    if (!tk_header_tensor(c->header, TK_OUTPUT_HEAD) && !head && json_is_false(is_tied) &&
        !tk_parameter_value(c->header, TK_PARAMETER_POOLING))
        return TK_FAIL(c->report, "checkpoint.tensor_missing", tk_at_tensor("lm_head"),
                       "%s lacks lm_head.weight, and its config does not tie that to the "
                       "embedding, so it can write no text. It may have been saved from the bare "
                       "model: save it from the class that ends in ForCausalLM.",
                       c->path);
    return !head || !embedding || head->is_taken || !json_is_true(is_tied) ||
           starts_alike(c, head, embedding, &head->is_taken);
}

/* MLX adds the 1 to the norms of the hybrids alone. Its loader tells its own files from
 * transformers' by the shape of a convolution. */
static bool is_saved_by_mlx(const tk_checkpoint *c)
{
    const tk_stored *array;
    for (size_t i = 0; (array = tk_checkpoint_array(c, i)); i++)
        if (tk_ends_with(array->name, "linear_attn.conv1d.weight"))
            return array->rank == 3 && array->shape[2] == 1;
    return c->scheme == TK_AFFINE && tk_is_hybrid(&c->model);
}

bool tk_checkpoint_add_tensors(tk_checkpoint *c)
{
    c->norms_include_one = is_saved_by_mlx(c);
    bool ok = add_layer(c, TK_NO_LAYER) && check_head(c);
    for (uint64_t layer = 0; ok && layer < c->model.layers; layer++)
        ok = add_layer(c, layer);
    return ok;
}
