/* The two halves of each update. Whatever makes a module's scale differ from the header's alpha
 * over its rank is multiplied into its B. */
#include "formats/checkpoint/adapter/reader.h"

#include "core/bytes.h"
#include "quant/source.h"

typedef struct array_name {
    const char *leaf;
    bool is_transposed; /* from how GGUF has it */
} array_name;

typedef struct pair_names {
    array_name a, b;
} pair_names;

static const pair_names peft_linear = {{".lora_A.weight"}, {".lora_B.weight"}},
                        peft_lookup = {{".lora_embedding_A", true}, {".lora_embedding_B"}},
                        mlx_linear = {{".lora_a", true}, {".lora_b", true}},
                        mlx_lookup = {{".lora_a"}, {".lora_b", true}},
                        mlx_experts = {{".lora_a"}, {".lora_b"}},
                        mlx_lookup_as_head = {{".lora_b"}, {".lora_a"}};

static float factor_for(const tk_adapter_reading *r, double alpha)
{
    double own = r->part.factor != 0 ? r->part.factor : 1;
    return alpha == r->alpha ? r->part.factor : (float)(own * alpha / r->alpha);
}

/* PEFT has a module for each expert, and MLX one for all. */
static uint64_t module_count(const tk_adapter_reading *r)
{
    return r->is_mlx ? 1 : r->slot.place.shape.dims[2];
}

static tk_label module_of(const tk_adapter_reading *r, uint64_t plane)
{
    return r->part.expert && !r->is_mlx ? tk_expert_module(&r->part, plane)
                                        : tk_stacked_module(&r->part);
}

/* Adds a tensor with the visited one's name and `ending`. Each of its planes has `rows` rows of
 * `width` values. */
static bool add(const tk_adapter_reading *r, const char *ending, array_name name, uint64_t rows,
                uint64_t width, tk_assembly a)
{
    tk_checkpoint *c = r->c;
    const uint64_t *dims = r->slot.place.shape.dims;
    a.count = module_count(r);
    tk_extent stored = {dims[2] / a.count, name.is_transposed ? width : rows,
                        name.is_transposed ? rows : width};
    a.matrices = tk_matrices_new(c, a.count);
    for (size_t i = 0; a.matrices && i < a.count; i++)
        if (!tk_matrix_open(c, module_of(r, i).text, name.leaf, stored, false, &a.matrices[i]))
            return false;
    if (a.matrices && name.is_transposed && !tk_matrix_transpose(c, a.matrices))
        return false;
    tk_label full = tk_adapter_name(r, ending);
    tk_tensor shape = {
        full.text, dims[2] > 1 ? 3 : 2, {width, a.rows.shuffle ? dims[1] : rows, dims[2]}};
    return a.matrices && tk_checkpoint_assemble(c, &shape, &a);
}

static bool add_lengths(const tk_adapter_reading *r, uint64_t rows)
{
    const char *leaf = r->is_mlx ? ".m" : ".lora_magnitude_vector.weight";
    if (!r->is_mlx && !tk_checkpoint_find(r->c, module_of(r, 0).text, leaf))
        leaf = ".lora_magnitude_vector";
    if (!r->is_mlx && r->slot.place.use == TK_USE_LOOKUP)
        return TK_FAIL(r->c->report, "adapter.unsupported", tk_at_key("use_dora"),
                       "%s has DoRA on the embedding, whose columns ternkit does not scale. Merge "
                       "it with PEFT, and convert the result.",
                       r->c->path);
    return tk_allow_for_merging(r, module_of(r, 0).text, "DoRA's magnitudes") &&
           add(r, TK_LORA_LENGTH, (array_name){leaf}, rows, 1,
               (tk_assembly){.rows = r->part.rows, .factor = r->part.factor});
}

/* Gives the rank and the alpha of the visited module's pair, whose A is called `name`. The rank is
 * 0 if there is no pair. */
static bool find_pair(const tk_adapter_reading *r, array_name name, uint64_t *rank, double *alpha)
{
    const tk_stored *a = tk_checkpoint_find(r->c, module_of(r, 0).text, name.leaf);
    *rank = 0;
    *alpha = 0;
    if (!a)
        return true;
    bool is_last = (r->slot.place.use == TK_USE_LOOKUP) != name.is_transposed;
    *rank = a->rank < 2 ? 1 : tk_min(tk_max(a->shape[a->rank - (is_last ? 1 : 2)], 1), TK_MAX_ROW);
    if (!tk_find_alpha(r, a, "", *rank, alpha))
        return false;
    for (uint64_t plane = 1; plane < module_count(r); plane++) {
        const tk_stored *other = tk_checkpoint_find(r->c, module_of(r, plane).text, name.leaf);
        double own = *alpha;
        if (other && !tk_find_alpha(r, other, "", *rank, &own))
            return false;
        if (own != *alpha)
            return tk_refuse_setting(r->c, "alpha_pattern",
                                     tk_json_get(r->c->config, "alpha_pattern"));
    }
    return !r->is_tied_head ||
           tk_allow_for_merging(r, a->name,
                                "an update of a head that the base ties to its embedding");
}

/* PEFT wraps the module of all experts once for each array that it targets, gate and up innermost.
 * A has the experts one after another, and B's columns cycle through them. */
static bool add_fused_pair(const tk_adapter_reading *r)
{
    tk_checkpoint *c = r->c;
    const uint64_t *dims = r->slot.place.shape.dims;
    tk_role role = r->slot.place.role;
    tk_label array = tk_fused_array(&r->part),
             inner = tk_label_format("%s.experts.base_layer", r->part.module.text);
    bool is_inner = role != TK_ROLE_DOWN && tk_checkpoint_find(c, inner.text, ".lora_A.weight");
    tk_label module = is_inner ? inner : tk_label_format("%s.experts", r->part.module.text);
    const tk_stored *a = tk_checkpoint_find(c, module.text, ".lora_A.weight");
    if (!a || !tk_targets_parameter(c, tk_label_format(".%s", array.text).text))
        return true;
    if (r->origin != TK_WHOLE_BASE || r->is_dora || r->part.alternates)
        return tk_refuse_setting(c, "target_parameters",
                                 tk_json_get(c->config, "target_parameters"));
    uint64_t rank = tk_min(tk_max(a->shape[0] / dims[2], 1), TK_MAX_ROW);
    uint64_t rows = dims[1] * (role == TK_ROLE_DOWN ? 1 : 2);
    double alpha;
    tk_stored_matrix *m = tk_matrices_new(c, 2);
    if (!m || !tk_find_alpha(r, a, strrchr(array.text, '.'), rank, &alpha) ||
        !tk_matrix_open(c, module.text, ".lora_A.weight", (tk_extent){1, dims[2] * rank, dims[0]},
                        false, &m[0]) ||
        !tk_matrix_open(c, module.text, ".lora_B.weight", (tk_extent){1, rows, rank * dims[2]},
                        false, &m[1]))
        return false;
    m[0].extent = (tk_extent){dims[2], rank, dims[0]};
    tk_matrix_deinterleave(&m[1], dims[2]);
    tk_assembly b = {&m[1], 1, .rows.offset = role == TK_ROLE_UP ? dims[1] : 0,
                     .factor = factor_for(r, alpha)};
    return tk_checkpoint_assemble(
               c, &(tk_tensor){tk_adapter_name(r, TK_LORA_A).text, 3, {dims[0], rank, dims[2]}},
               &(tk_assembly){&m[0], 1}) &&
           tk_checkpoint_assemble(
               c, &(tk_tensor){tk_adapter_name(r, TK_LORA_B).text, 3, {rank, dims[1], dims[2]}},
               &b);
}

/* In MLX a tied head is the embedding's module, update and all. */
static bool choose_names(tk_adapter_reading *r, const pair_names **names)
{
    bool is_lookup = r->slot.place.use == TK_USE_LOOKUP, is_tied = false;
    *names = !r->is_mlx       ? (is_lookup ? &peft_lookup : &peft_linear)
             : is_lookup      ? &mlx_lookup
             : r->part.expert ? &mlx_experts
                              : &mlx_linear;
    if (r->is_mlx && r->slot.place.role == TK_ROLE_OUTPUT &&
        tk_checkpoint_find(r->c, TK_EMBEDDING_MODULE, ".lora_a") &&
        !tk_checkpoint_find(r->c, TK_HEAD_MODULE, ".lora_a") && !tk_find_whether_tied(r, &is_tied))
        return false;
    if (is_tied) {
        *names = &mlx_lookup_as_head;
        r->part.module = (tk_label){TK_EMBEDDING_MODULE};
    }
    return true;
}

/* An update of a bias needs a bias in the base. PEFT cannot merge it otherwise either. */
static bool check_bias(const tk_adapter_reading *r)
{
    const char *name = r->tensor->name;
    tk_label bias = tk_label_format("%.*sbias", (int)(strlen(name) - strlen("weight")), name);
    return !tk_checkpoint_find(r->c, module_of(r, 0).text, ".lora_B.bias") ||
           tk_header_tensor(r->base, bias.text) ||
           TK_FAIL(r->c->report, "adapter.unsupported", tk_at_key("lora_bias"),
                   "%s was trained with lora_bias, and the base has no %s to add that to. Train it "
                   "without.",
                   r->c->path, bias.text);
}

bool tk_add_pair(tk_adapter_reading *r)
{
    const uint64_t *dims = r->slot.place.shape.dims;
    uint64_t rank, rows = r->part.joint_rows ? r->part.joint_rows : dims[1];
    const pair_names *names;
    double alpha;
    if (!choose_names(r, &names) || !find_pair(r, names->a, &rank, &alpha))
        return false;
    if (rank == 0)
        return !r->part.expert || add_fused_pair(r);
    tk_assembly a = {.columns = r->part.columns},
                b = {.rows = r->part.rows, .factor = factor_for(r, alpha)};
    bool ok =
        r->slot.place.use == TK_USE_LOOKUP
            ? add(r, TK_LORA_A, names->a, rows, rank, a) &&
                  add(r, TK_LORA_B, names->b, dims[0], rank, b)
            : add(r, TK_LORA_A, names->a, rank, dims[0], a) &&
                  add(r, TK_LORA_B, names->b, rows, rank, b) &&
                  (r->origin == TK_WHOLE_BASE || tk_add_origin(r, rank, alpha / (double)rank));
    return ok && check_bias(r) && (!r->is_dora || add_lengths(r, rows));
}

bool tk_add_shift(const tk_adapter_reading *r)
{
    const array_name bias = {".lora_B.bias"};
    const tk_stored *array = tk_checkpoint_find(r->c, r->part.module.text, bias.leaf);
    uint64_t rank;
    double alpha;
    return !array || (tk_allow_for_merging(r, array->name, "an update of a bias") &&
                      find_pair(r, peft_linear.a, &rank, &alpha) &&
                      add(r, TK_LORA_SHIFT, bias, 1, r->slot.place.shape.dims[0],
                          (tk_assembly){.columns = r->part.columns,
                                        .factor = (float)(alpha / (double)tk_max(rank, 1))}));
}
