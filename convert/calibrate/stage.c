/* Calibrating the matrices that multiply one input, such as the queries, keys and values.
 *
 * They have the same X, so they share the sums XᵀX and XᵀD, and one Hessian. To collect those,
 * each batch of the text is run through the sublayer while an observer waits for the input of the
 * first matrix. What is run depends on the objective:
 *
 *     outputs    the original up to that input, for X₀; then the quantized model, for X
 *     residual   the quantized model up to that input; the hidden states of both are in the
 *                state file already
 *     weights    the quantized model up to that input
 *
 * Each expert has sums of its own, over the tokens that the quantized model routes to it. If those
 * of all experts do not fit in memory, the text is run again for each group of experts. A plane
 * that met fewer tokens than its rows have weights would have a singular XᵀX, and is rounded as
 * without calibration.
 *
 * X is taken in the basis in which the result is stored. So matrices of one stage that are stored
 * in different bases are done in separate rounds. */
#include "convert/calibrate/stage.h"

#include "core/bytes.h"
#include "infer/arithmetic.h"
#include "quant/source.h"

#include <math.h>

enum { MAX_SUM_FLOATS = 1 << 27 }; /* for a group of experts */

#define LEAST_SQUARE 1e-6F /* a norm's usual epsilon */

/* One round of a stage. */
typedef struct collector {
    tk_calibration *c;
    size_t layer;
    const tk_stage *stage;
    tk_role role;                        /* whose input is observed */
    const tk_calibration_tensor *tensor; /* in that role */
    size_t first_plane, planes;          /* the group that is being summed */
    tk_sums *sums;                       /* for each plane of the group */

    float *damping; /* for each column, besides the usual */

    tk_variant running;
    size_t first;                         /* chunk of the batch */
    const float *bias;                    /* for TK_MATCH_RESIDUAL, if the role has one */
    bool has_stopped;                     /* the observer ended the pass on purpose */
    float *inputs;                        /* X, for a batch */
    float *deltas;                        /* for TK_MATCH_OUTPUTS: X₀, and then D */
    float *expert_inputs, *expert_deltas; /* the rows of those that go to one expert */
} collector;

/* The columns of D. */
static size_t delta_width(const tk_tensor *matrix, tk_objective objective)
{
    size_t inputs = matrix->dims[0], outputs = matrix->dims[1];
    return objective == TK_MATCH_OUTPUTS ? inputs : objective == TK_MATCH_RESIDUAL ? outputs : 0;
}

static size_t plane_floats(const tk_tensor *matrix, tk_objective objective)
{
    return matrix->dims[0] * (matrix->dims[0] + delta_width(matrix, objective));
}

static size_t planes_at_once(const tk_tensor *matrix, tk_objective objective)
{
    return tk_min(tk_max(MAX_SUM_FLOATS / plane_floats(matrix, objective), 1), matrix->dims[2]);
}

uint64_t tk_stage_floats(const tk_tensor *matrix, tk_objective objective)
{
    return planes_at_once(matrix, objective) * plane_floats(matrix, objective) +
           tk_hessian_floats(matrix->dims[0]);
}

static bool add_tokens(const collector *s, tk_sums *sums, const float *inputs, const float *deltas,
                       size_t tokens, tk_report *report)
{
    return tk_add_to_sums(sums, tk_dense_of(inputs, tokens, sums->gram.columns),
                          tk_dense_of(deltas, tokens, sums->cross.columns), TK_PRECISION_FAST,
                          &s->c->work, report);
}

static bool add_experts(const collector *s, const tk_input *input, tk_report *report)
{
    for (size_t i = 0; i < s->planes; i++) {
        size_t expert = s->first_plane + i;
        size_t tokens = tk_gather_expert(input, s->inputs, expert, s->expert_inputs).columns;
        if (s->stage->objective == TK_MATCH_OUTPUTS)
            tk_gather_expert(input, s->deltas, expert, s->expert_deltas);
        if (!add_tokens(s, &s->sums[i], s->expert_inputs, s->expert_deltas, tokens, report))
            return false;
    }
    return true;
}

/* Turns the original's hidden state after a token into that token's row of D, and weighs it with
 * its row of X. Later layers read the state through a norm, so an error counts in proportion to its
 * size. Otherwise the few tokens with huge states, such as the first, would decide the fit. */
static void find_deltas(const collector *s, size_t token)
{
    const tk_arithmetic *math = tk_arithmetic_get();
    size_t width = s->c->model->width, inputs = s->sums->gram.columns;
    float *deltas = s->c->hidden[TK_ORIGINAL] + token * width;
    float weight = 1 / sqrtf(math->dot(deltas, deltas, width) / (float)width + LEAST_SQUARE);
    math->add_scaled(deltas, s->c->hidden[TK_QUANTIZED] + token * width, -1, width);
    math->scale(deltas, weight / (float)s->c->model->residual_scale, width);
    if (s->bias)
        math->add_scaled(deltas, s->bias, -weight, width);
    math->scale(s->inputs + token * inputs, weight, inputs);
}

/* The pass has not yet added to the quantized model's hidden states. */
static bool add_residual(const collector *s, const tk_input *input, tk_report *report)
{
    tk_calibration *c = s->c;
    size_t tokens = input->plain.columns;
    if (!tk_load_hidden(c, TK_ORIGINAL, s->layer + 1, s->first, report))
        return false;
    for (size_t token = 0; token < tokens; token++)
        find_deltas(s, token);
    return tk_keep_inputs(c, input, s->first, report) &&
           add_tokens(s, s->sums, s->inputs, c->hidden[TK_ORIGINAL], tokens, report);
}

/* Returns false to stop the pass, once the rest of the sublayer is not needed. */
static bool observe_input(void *context, const tk_input *input, tk_report *report)
{
    collector *s = context;
    if (input->role != s->role)
        return true;
    size_t tokens = input->plain.columns, count = tokens * input->plain.width;
    float *copy = s->running == TK_ORIGINAL ? s->deltas : s->inputs;
    memcpy(copy, input->plain.values, count * sizeof *copy);
    tk_fold_rows(&s->tensor->basis, copy, tokens, s->expert_inputs /* as scratch */);
    if (s->running == TK_QUANTIZED && s->stage->objective == TK_MATCH_OUTPUTS)
        tk_arithmetic_get()->add_scaled(s->deltas, s->inputs, -1, count);
    s->has_stopped =
        s->running == TK_ORIGINAL ||
        (s->stage->objective == TK_MATCH_RESIDUAL ? add_residual(s, input, report)
         : input->routing                         ? add_experts(s, input, report)
                          : add_tokens(s, s->sums, s->inputs, s->deltas, tokens, report));
    return false;
}

static bool run_batch(collector *s, tk_variant variant, tk_report *report)
{
    s->running = variant;
    s->has_stopped = false;
    return tk_run_sublayer(s->c, variant, s->layer, s->stage->sublayer, s->first, report) ||
           s->has_stopped;
}

static bool collect_sums(collector *s, tk_report *report)
{
    tk_calibration *c = s->c;
    tk_objective objective = s->stage->objective;
    bool ok = true;
    c->observer = (tk_observer){NULL, observe_input, s};
    for (s->first = 0; ok && s->first < c->text.count; s->first += c->batch_chunks)
        ok = (objective != TK_MATCH_OUTPUTS || run_batch(s, TK_ORIGINAL, report)) &&
             run_batch(s, TK_QUANTIZED, report);
    c->observer = (tk_observer){0};
    return ok;
}

static bool is_in_round(const collector *s, const tk_calibration_tensor *t)
{
    return t && t->is_pending && tk_basis_equal(&t->basis, &s->tensor->basis);
}

/* Quantizes one plane of the group, in every matrix of the round. */
static bool quantize_plane(const collector *s, size_t index, float *factor, tk_report *report)
{
    const tk_sums *sums = &s->sums[index];
    bool is_plain = sums->tokens < sums->gram.rows;
    tk_hessian h;
    if (!is_plain && !(tk_add_lookup_damping(s->c, s->tensor, sums->gram, s->damping, report) &&
                       tk_make_hessian(sums->gram, sums->tokens, s->damping, factor,
                                       s->tensor->result.name, &h, &s->c->work, report)))
        return false;
    for (const tk_role *role = s->stage->roles; *role != TK_ROLE_NONE; role++) {
        tk_calibration_tensor *t = s->c->by_role[s->layer][*role];
        if (!is_in_round(s, t))
            continue;
        t->plain_experts += is_plain;
        if (!tk_quantize_plane(s->c, t, s->first_plane + index, is_plain ? NULL : &h,
                               s->stage->objective, sums->cross, report))
            return false;
    }
    return true;
}

/* `floats` has the size that tk_stage_floats gives: the sums come first, and then the factor. */
static bool run_group(collector *s, float *floats, tk_report *report)
{
    const tk_tensor *matrix = &s->tensor->result;
    size_t width = matrix->dims[0], each = plane_floats(matrix, s->stage->objective);
    size_t columns = delta_width(matrix, s->stage->objective);
    memset(floats, 0, s->planes * each * sizeof *floats);
    for (size_t i = 0; i < s->planes; i++, floats += each)
        s->sums[i] = (tk_sums){0, tk_dense_of(floats, width, width),
                               tk_dense_of(floats + width * width, width, columns)};
    bool ok = collect_sums(s, report);
    for (size_t i = 0; ok && i < s->planes; i++)
        ok = quantize_plane(s, i, floats, report);
    return ok;
}

static bool read_bias(collector *s, tk_arena *arena, tk_report *report)
{
    const tk_tensor *bias =
        tk_layer_at(s->c->networks[TK_QUANTIZED], s->layer)->roles[s->role].bias;
    if (!bias || s->stage->objective != TK_MATCH_RESIDUAL)
        return true;
    float *values = tk_arena_alloc(arena, bias->count, sizeof *values, report);
    tk_reader *reader = values ? tk_reader_new(report) : NULL;
    bool ok = reader && tk_read_floats(reader, bias, 0, bias->count, values, report);
    tk_reader_free(reader);
    s->bias = values;
    return ok;
}

static bool run_round(collector *s, tk_report *report)
{
    const tk_tensor *matrix = &s->tensor->result;
    tk_objective objective = s->stage->objective;
    size_t group = planes_at_once(matrix, objective);
    size_t batch = s->c->batch_chunks * s->c->text.length * matrix->dims[0] * sizeof(float);
    /* The experts' down projections have an input for each expert that a token goes to. */
    size_t copies = objective == TK_MATCH_WEIGHTS ? s->c->model->experts_used : 1;
    tk_arena arena = {0};
    float *floats =
        tk_arena_alloc(&arena, tk_stage_floats(matrix, objective), sizeof *floats, report);
    bool ok = floats && read_bias(s, &arena, report) &&
              (s->damping = tk_arena_alloc(&arena, matrix->dims[0], sizeof(float), report)) &&
              (s->sums = tk_arena_alloc(&arena, group, sizeof *s->sums, report)) &&
              (s->inputs = tk_arena_alloc(&arena, copies, batch, report)) &&
              (s->deltas = tk_arena_alloc(&arena, 1, batch, report)) &&
              (s->expert_inputs = tk_arena_alloc(&arena, 1, batch, report)) &&
              (s->expert_deltas = tk_arena_alloc(&arena, 1, batch, report));
    for (; ok && s->first_plane < matrix->dims[2]; s->first_plane += group) {
        s->planes = tk_min(group, matrix->dims[2] - s->first_plane);
        ok = run_group(s, floats, report);
    }
    tk_arena_free(&arena);
    for (const tk_role *role = s->stage->roles; ok && *role != TK_ROLE_NONE; role++)
        if (is_in_round(s, s->c->by_role[s->layer][*role]))
            tk_use_result(s->c, s->layer, *role);
    return ok;
}

bool tk_calibrate_stage(tk_calibration *c, size_t layer, const tk_stage *stage, tk_report *report)
{
    for (const tk_role *role = stage->roles; *role != TK_ROLE_NONE; role++) {
        const tk_calibration_tensor *t = c->by_role[layer][*role];
        if (t && t->is_pending && !run_round(&(collector){c, layer, stage, *role, t}, report))
            return false;
    }
    return true;
}
