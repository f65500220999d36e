/* Which arrays a checkpoint gets, in what types, and in which shards. */
#include "convert/export/checkpoint/exporter.h"

#include "convert/quantize/choose.h"
#include "gguf/names.h"
#include "gguf/provider.h"
#include "model/kind.h"
#include "model/names.h"
#include "quant/factors.h"
#include "verify/check.h"

#include <inttypes.h>
#include <stdlib.h>

#define USUAL_SHARD_BYTES 5000000000U

enum { LEAST_MLX_BLOCK = 512, MOST_MLX_BLOCK = 8192 };

/* The config is made from the keys, so they must be sound. */
static bool check_model(tk_folder_export *e, const tk_hyperparameters *m, tk_report *report)
{
    const tk_header *header = m->header;
    tk_parameter lacking;
    e->class = tk_class_of(m, &lacking);
    bool is_model = tk_header_kind(header) == TK_KIND_MODEL && !tk_is_mtp_alone(m);
    if (!is_model || !e->class || (e->options.for_mlx && e->class->lacks_mlx))
        return TK_FAIL(report, "export.architecture", tk_at_key(TK_KEY_ARCHITECTURE),
                       "ternkit writes a checkpoint only of a whole model, of %s%s; and %s is "
                       "none. Export the tensors alone, to a .safetensors file.",
                       tk_architecture_list(TK_IMPORTS).text,
                       e->options.for_mlx ? ", where mlx-lm has it" : "", tk_plan_path(e->plan));
    tk_finding faulty = {TK_ERROR, "export.faulty", "The model has errors. The first: "};
    bool ok = tk_vet_header(header, TK_ALL_BUILDS, faulty, report);
    lacking = tk_has_counterparts(m) ? lacking : TK_PARAMETER_HEADS;
    return ok && (lacking == TK_PARAMETER_COUNT ||
                  tk_refuse_to_describe(header, tk_parameter_key(header, lacking).text, report));
}

static bool check_folding(const tk_folder_export *e, tk_report *report)
{
    const tk_rotation *r = e->rotation;
    if (!e->class->folds_in_mlx)
        return TK_FAIL(report, "export.rotation", tk_nowhere(),
                       "%s is folded, and MLX applies a rotation only to %s." TK_CURE
                       "Give --format hf, which unfolds it.",
                       tk_plan_path(e->plan), tk_architecture_list(TK_FOLDS_IN_MLX).text);
    if (r->block < LEAST_MLX_BLOCK || r->block > MOST_MLX_BLOCK)
        tk_warning(report, "export.rotation", tk_nowhere(),
                   "The rotation has blocks of %" PRIu32
                   ", and mlx-lm 0.32 refuses all but %d to %d. The pack is exact, but needs a "
                   "loader without that limit.",
                   r->block, LEAST_MLX_BLOCK, MOST_MLX_BLOCK);
    return true;
}

/* The low-bit type whose blocks MLX will hold for this tensor, or TK_UNKNOWN for floats. MLX's
 * groups match Q1_0, Q2_0 and PQ2_0, but a folded pack may have only PQ2_0's. Columns that move
 * must move in whole groups. */
static tk_type packed_type(const tk_folder_export *e, const tk_tensor *tensor,
                           const tk_counterpart *part)
{
    bool is_own = tensor->type == TK_Q2_0 || tensor->type == TK_Q1_0;
    tk_type type = is_own && !e->stays_folded ? tensor->type : TK_PQ2_0;
    tk_basis basis = tk_rotation_basis(e->rotation, tensor);
    bool can_move =
        !part->columns.shuffle ||
        (basis.block ? basis.repeats > 0 : part->columns.head % tk_type_about(type)->group == 0);
    bool has_levels = tk_type_is_low_bit(tensor->type) || tensor->values;
    return e->options.for_mlx && has_levels && can_move && tk_tensor_fits(tensor, type, NULL)
               ? type
               : TK_UNKNOWN;
}

static bool shape_step(const tk_folder_export *e, const tk_hyperparameters *m, tk_step *step,
                       tk_report *report)
{
    const tk_tensor *tensor = step->source;
    tk_counterpart part;
    if (!tk_counterpart_of(m, step->name, &part))
        return tk_refuse_to_describe(m->header, step->name, report);
    tk_type packed = packed_type(e, tensor, &part), own = tk_tensor_values(tensor)->type;
    step->layout = NULL;
    step->unfold = packed ? (tk_basis){0} : tk_rotation_basis(e->rotation, tensor);
    step->encoding.type = packed                                                    ? packed
                          : tensor->rank == 1 || tk_name_is_elementwise(step->name) ? TK_F32
                          : e->options.type ? e->options.type
                                            : tk_float_type_for(own);
    return tk_require_decodable(tk_tensor_values(tensor), report) &&
           tk_require_short_rows(tensor, report);
}

/* Two tensors that make one matrix need one type. */
static void match_joint_types(const tk_hyperparameters *m, tk_plan *plan)
{
    tk_step *first = NULL;
    tk_counterpart part;
    for (tk_step *step = plan->steps; step < plan->steps + plan->step_count; step++) {
        if (!tk_counterpart_of(m, step->name, &part) || !part.joint_rows)
            continue;
        if (first && first->encoding.type != step->encoding.type)
            first->encoding.type = step->encoding.type = TK_F32;
        first = first ? NULL : step;
    }
}

static bool read_zeros(const tk_tensor *tensor, uint64_t start, void *bytes, size_t size,
                       tk_report *report)
{
    (void)tensor, (void)start, (void)report;
    memset(bytes, 0, size);
    return true;
}

static bool add_zero_bias(const tk_folder_export *e, const tk_slot *slot, tk_report *report)
{
    static const tk_provider zeros = {read_zeros};
    tk_tensor *bias = tk_arena_alloc(e->arena, 1, sizeof *bias, report);
    const char *name = tk_arena_format(e->arena, report, "%s", slot->name.text);
    if (!bias || !name)
        return false;
    *bias = slot->place.shape;
    bias->name = name;
    bias->count = bias->dims[0];
    bias->provider = &zeros;
    tk_tensor_set_type(bias, TK_F32, NULL);
    return tk_plan_add(e->plan, bias, report) != NULL;
}

static bool is_bias_of(tk_use use, tk_role role, const char *setting)
{
    return use == TK_USE_BIAS && tk_bias_setting(role) &&
           strcmp(tk_bias_setting(role), setting) == 0;
}

/* Whether some matrix has a bias under this setting. */
static bool has_bias_of(const tk_header *header, const char *setting)
{
    for (const tk_tensor *t = header->tensors; t < header->tensors + header->tensor_count; t++) {
        tk_name_info info = tk_name_about(t->name);
        if (is_bias_of(info.use, info.role, setting))
            return true;
    }
    return false;
}

/* attention_bias and mlp_bias each give biases to all of their matrices or to none. If the model
 * has only some, the rest are written as zeros. */
static bool complete_biases(const tk_folder_export *e, const tk_hyperparameters *m,
                            const char *setting, tk_report *report)
{
    if (!e->class->has_qkv_biases && !has_bias_of(m->header, setting))
        return true;
    /* attention_bias gives the output matrix one too, so the architecture must allow that. */
    bool is_expressible =
        e->class->has_qkv_biases ||
        (tk_class_setting(e->class, setting) && tk_layer_of(m, 0).attention.may_have_output_bias);
    tk_slot slot;
    for (uint64_t layer = 0; layer < m->layers; layer++) {
        for (size_t cursor = 0; tk_next_tensor(m, layer, &cursor, &slot);) {
            if (!is_bias_of(slot.place.use, slot.place.role, setting))
                continue;
            bool is_there = tk_header_tensor(m->header, slot.name.text);
            if (is_there && !is_expressible)
                return tk_refuse_to_describe(m->header, slot.name.text, report);
            if (!is_there && !add_zero_bias(e, &slot, report))
                return false;
        }
    }
    return true;
}

/* The step's layer, counted from 1, or 0 for a tensor outside the layers. */
static uint64_t group_of(const tk_step *step)
{
    uint64_t layer;
    return tk_name_in_layer(step->name, &layer) ? layer + 1 : 0;
}

static int by_layer(const void *a, const void *b)
{
    uint64_t x = group_of(a), y = group_of(b);
    return x != y ? (x > y) - (x < y)
                  : strcmp(((const tk_step *)a)->name, ((const tk_step *)b)->name);
}

/* Assigns the sorted steps to shards of about `limit` bytes, and never cuts a layer. */
static void split(tk_plan *plan, uint64_t limit)
{
    uint64_t filled = 0;
    plan->shard_count = 1;
    for (tk_step *first = plan->steps, *end; first < plan->steps + plan->step_count; first = end) {
        uint64_t size = 0;
        for (end = first; end < plan->steps + plan->step_count &&
                          (end == first || (group_of(end) > 0 && group_of(end) == group_of(first)));
             end++)
            size += tk_step_result(end).size;
        if (filled > 0 && filled + size > limit) {
            plan->shard_count++;
            filled = 0;
        }
        filled += size;
        for (tk_step *step = first; step < end; step++)
            step->shard = (uint32_t)plan->shard_count - 1;
    }
}

static bool take_for_rope(tk_rope_tensors *rope, const tk_step *step)
{
    tk_role role = tk_name_about(step->name).role;
    const tk_tensor **place = role == TK_ROLE_ROPE_FACTORS         ? &rope->divisors
                              : role == TK_ROLE_LONG_ROPE_FACTORS  ? &rope->long_factors
                              : role == TK_ROLE_SHORT_ROPE_FACTORS ? &rope->short_factors
                                                                   : NULL;
    if (place)
        *place = step->source;
    return place != NULL;
}

static bool shape_steps(tk_folder_export *e, const tk_hyperparameters *m, tk_report *report)
{
    tk_plan *plan = e->plan;
    size_t kept = 0, packed = 0, unpacked = 0;
    for (tk_step *step = plan->steps; step < plan->steps + plan->step_count; step++) {
        if (take_for_rope(&e->rope, step) || tk_is_factor(m->header, step->source) ||
            (e->options.for_mlx && tk_name_is_mtp(m, step->name)))
            continue;
        if (tk_factor_of(m->header, step->name) &&
            !(step->source =
                  tk_factored_values(plan->model->header, step->source, e->arena, report)))
            return false;
        if (!shape_step(e, m, step, report))
            return false;
        packed += tk_type_is_low_bit(step->encoding.type);
        unpacked +=
            tk_type_is_low_bit(step->source->type) && !tk_type_is_low_bit(step->encoding.type);
        plan->steps[kept++] = *step;
    }
    plan->step_count = kept;
    if (e->options.for_mlx && packed == 0)
        return TK_FAIL(
            report, "export.no_levels", tk_nowhere(),
            "%s has no low-bit matrix, so there is nothing for an MLX pack to hold." TK_CURE
            "Pack it first, with gguf-quantize, or give --format hf, which MLX loads too.",
            tk_plan_path(plan));
    if (e->options.for_mlx && unpacked > 0)
        tk_note(report, "export.unpacked", tk_nowhere(),
                "%zu low-bit tensor%s written as floats: MLX wants the columns in another order, "
                "or in other groups.",
                unpacked, unpacked == 1 ? " is" : "s are");
    return true;
}

static bool choose(tk_plan *plan, const tk_header *planned, const void *given, tk_report *report)
{
    tk_folder_export *e = (tk_folder_export *)given;
    tk_hyperparameters m = tk_hyperparameters_read(planned);
    for (const tk_step *step = plan->steps; step < plan->steps + plan->step_count; step++)
        if (tk_step_converts(step))
            return TK_FAIL(report, "usage.plan", tk_at_tensor(step->name),
                           "The plan converts %s, and an export takes a plan that only copies. "
                           "Write the GGUF file first, and export that.",
                           step->name);
    if (!check_model(e, &m, report) ||
        !(e->rotation = tk_plan_adopt(plan, tk_rotation_read(planned, report), report)))
        return false;
    e->stays_folded = e->options.for_mlx && e->rotation->version > 0;
    if ((e->stays_folded && !check_folding(e, report)) ||
        !complete_biases(e, &m, "attention_bias", report) ||
        !complete_biases(e, &m, "mlp_bias", report) || !shape_steps(e, &m, report) ||
        (e->class->alternates_experts && !tk_alternate_experts(e, &m, report)))
        return false;
    qsort(plan->steps, plan->step_count, sizeof *plan->steps, by_layer);
    match_joint_types(&m, plan);
    split(plan, e->options.shard_bytes ? e->options.shard_bytes : USUAL_SHARD_BYTES);
    return true;
}

bool tk_choose_for_folder(tk_folder_export *e)
{
    if (!tk_plan_apply(e->plan, choose, e, e->report) ||
        !(e->planned = tk_plan_header(e->plan, e->report)))
        return false;
    e->model = tk_hyperparameters_read(e->planned);
    return true;
}
