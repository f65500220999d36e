#include "convert/calibrate/stage.h"

#include "core/bytes.h"
#include "infer/arithmetic.h"

#include <stdlib.h>

/* The sums of experts take turns in this many floats. */
enum { EXPERT_FLOATS = 1 << 27 };

typedef struct stage {
    tk_calibration *c;
    tk_station at;
    tk_role role; /* whose inputs are watched */
    const tk_piece *piece;
    tk_aim aim;
    size_t first_plane, planes;
    tk_sums *sums;

    tk_stream running;
    bool has_stopped;
    float *inputs[TK_STREAMS]; /* in the piece's basis; the original's then become the misses */
    float *gathered[TK_STREAMS];
} stage;

static size_t width_of_misses(const tk_tensor *matrix, tk_aim aim)
{
    return aim == TK_AIM_NONE ? 0 : matrix->dims[aim == TK_AIM_STREAM];
}

static size_t plane_floats(const tk_tensor *matrix, tk_aim aim)
{
    return matrix->dims[0] * (matrix->dims[0] + width_of_misses(matrix, aim));
}

static size_t planes_at_once(const tk_tensor *matrix, tk_aim aim)
{
    return tk_min(tk_max(EXPERT_FLOATS / plane_floats(matrix, aim), 1), matrix->dims[2]);
}

uint64_t tk_stage_floats(const tk_tensor *matrix, tk_aim aim)
{
    return planes_at_once(matrix, aim) * plane_floats(matrix, aim) +
           matrix->dims[0] * matrix->dims[0];
}

static bool add_experts(stage *s, const tk_input *input, tk_report *report)
{
    size_t width = input->plain.width;
    for (size_t i = 0; i < s->planes; i++) {
        size_t expert = s->first_plane + i;
        size_t rows =
            tk_gather_expert(input, s->inputs[TK_QUANTIZED], expert, s->gathered[TK_QUANTIZED])
                .columns;
        if (s->aim == TK_AIM_INPUTS)
            tk_gather_expert(input, s->inputs[TK_ORIGINAL], expert, s->gathered[TK_ORIGINAL]);
        if (!tk_add_to_sums(&s->sums[i], tk_dense_of(s->gathered[TK_QUANTIZED], rows, width),
                            tk_dense_of(s->gathered[TK_ORIGINAL], rows, s->sums[i].misses.columns),
                            &s->c->work, report))
            return false;
    }
    return true;
}

/* Unless the stream is the aim, nothing is needed of the pass after this. */
static bool see_input(void *context, const tk_input *input, tk_report *report)
{
    stage *s = context;
    size_t width = input->plain.width, count = input->plain.columns;
    if (input->role != s->role)
        return true;
    float *own = memcpy(s->inputs[s->running], input->plain.values, count * width * sizeof *own);
    tk_fold_rows(&s->piece->basis, own, count, s->gathered[0]);
    if (s->aim == TK_AIM_STREAM)
        return true;
    if (s->running == TK_QUANTIZED && s->aim == TK_AIM_INPUTS)
        tk_arithmetic_get()->add_scaled(s->inputs[TK_ORIGINAL], own, -1, count * width);
    s->has_stopped =
        s->running == TK_ORIGINAL ||
        (input->routing ? add_experts(s, input, report)
                        : tk_add_to_sums(s->sums, tk_dense_of(own, count, width),
                                         tk_dense_of(s->inputs[TK_ORIGINAL], count, width),
                                         &s->c->work, report));
    return false;
}

static bool run(stage *s, tk_stream stream, size_t first, tk_report *report)
{
    s->running = stream;
    s->has_stopped = false;
    return tk_run_half(s->c, stream, s->at, first, report) || s->has_stopped;
}

static bool add_stream(stage *s, size_t first, tk_report *report)
{
    tk_calibration *c = s->c;
    size_t tokens = tk_take_chunks(c, TK_ORIGINAL, first), width = s->piece->result.dims[0],
           rows = s->piece->result.dims[1];
    if (!tk_load_stream(c, TK_ORIGINAL, s->at.to, first, report))
        return false;
    tk_arithmetic_get()->add_scaled(c->hidden[TK_ORIGINAL], c->hidden[TK_QUANTIZED], -1,
                                    tokens * rows);
    return tk_add_to_sums(s->sums, tk_dense_of(s->inputs[TK_QUANTIZED], tokens, width),
                          tk_dense_of(c->hidden[TK_ORIGINAL], tokens, rows), &c->work, report);
}

static bool gather(stage *s, tk_report *report)
{
    tk_calibration *c = s->c;
    bool ok = true;
    c->observer = (tk_observer){NULL, see_input, s};
    for (size_t first = 0; ok && first < c->text.count; first += c->step)
        ok = (s->aim != TK_AIM_INPUTS || run(s, TK_ORIGINAL, first, report)) &&
             run(s, TK_QUANTIZED, first, report) &&
             (s->aim != TK_AIM_STREAM || add_stream(s, first, report));
    c->observer = (tk_observer){0};
    return ok;
}

/* The pending piece of this role, if the stage's sums serve it. */
static tk_piece *served(const stage *s, tk_role role)
{
    tk_piece *piece = tk_piece_of(s->c, s->at.layer, role);
    return piece && piece->is_pending && tk_basis_equal(&piece->basis, &s->piece->basis) ? piece
                                                                                         : NULL;
}

static bool solve(const stage *s, const tk_role *roles, size_t index, float *room,
                  tk_report *report)
{
    const tk_sums *sums = &s->sums[index];
    bool is_plain = sums->tokens < sums->squares.rows;
    tk_hessian h;
    if (!is_plain && !tk_make_hessian(sums, room, s->piece->result.name, &h, report))
        return false;
    for (tk_piece *piece; *roles; roles++) {
        if (!(piece = served(s, *roles)))
            continue;
        piece->plain_experts += is_plain;
        if (!tk_solve_plane(s->c, piece, s->first_plane + index, is_plain ? NULL : &h, s->aim,
                            sums->misses, report))
            return false;
    }
    return true;
}

/* `room` has tk_stage_floats. */
static bool run_planes(stage *s, const tk_role *roles, float *room, tk_report *report)
{
    const tk_tensor *matrix = &s->piece->result;
    size_t width = matrix->dims[0], each = plane_floats(matrix, s->aim);
    memset(room, 0, s->planes * each * sizeof *room);
    for (size_t i = 0; i < s->planes; i++, room += each)
        s->sums[i] =
            (tk_sums){0, tk_dense_of(room, width, width),
                      tk_dense_of(room + width * width, width, width_of_misses(matrix, s->aim))};
    bool ok = gather(s, report);
    for (size_t i = 0; ok && i < s->planes; i++)
        ok = solve(s, roles, i, room, report);
    return ok;
}

static bool run_stage(stage *s, const tk_role *roles, tk_report *report)
{
    const tk_tensor *matrix = &s->piece->result;
    size_t tokens = s->c->step * s->c->text.length, most = planes_at_once(matrix, s->aim);
    size_t columns = tokens * (s->aim == TK_AIM_NONE ? s->c->networks[0]->model.experts_used : 1);
    tk_arena arena = {0};
    float *room = tk_arena_alloc(&arena, tk_stage_floats(matrix, s->aim), sizeof *room, report);
    bool ok = room && (s->sums = tk_arena_alloc(&arena, most, sizeof *s->sums, report));
    for (tk_stream i = 0; ok && i < TK_STREAMS; i++)
        ok = (s->inputs[i] =
                  tk_arena_alloc(&arena, columns * matrix->dims[0], sizeof(float), report)) &&
             (s->gathered[i] =
                  tk_arena_alloc(&arena, tokens * matrix->dims[0], sizeof(float), report));
    for (; ok && s->first_plane < matrix->dims[2]; s->first_plane += most) {
        s->planes = tk_min(most, matrix->dims[2] - s->first_plane);
        ok = run_planes(s, roles, room, report);
    }
    tk_arena_free(&arena);
    for (; ok && *roles; roles++)
        if (served(s, *roles))
            tk_use_result(s->c, s->at.layer, *roles);
    return ok;
}

/* Matrices in different bases need sums of their own. */
bool tk_calibrate_stage(tk_calibration *c, tk_station at, const tk_role *roles, tk_aim aim,
                        tk_report *report)
{
    for (; *roles; roles++) {
        const tk_piece *piece = tk_piece_of(c, at.layer, *roles);
        if (piece && piece->is_pending &&
            !run_stage(&(stage){c, at, *roles, piece, aim}, roles, report))
            return false;
    }
    return true;
}
