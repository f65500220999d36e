/* Multiplying a gradient by a matrix's transpose, as its weights come from disk.
 *
 * The float kernel (quant/matmul/panels.h) wants the weights of adjacent outputs side by side. The
 * outputs of a transpose are the matrix's columns, so decoded rows need no transposing. DEPTH rows
 * are read at a time, and each task takes a strip of their columns. In a fast pass, both sides are
 * then rounded to bytes (quant/matmul/coarse.h). */
#include "infer/steps.h"

#include "gguf/provider.h"
#include "quant/matmul/products.h"

enum { DEPTH = TK_COARSE_DEPTH, PANEL = TK_PANEL_ROWS };

bool tk_multiplies_coarsely(tk_precision precision)
{
    return precision == TK_PRECISION_FAST && tk_products_get()->coarsen;
}

typedef struct product {
    tk_pass *pass;
    const tk_tensor *matrix;
    size_t plane;
    size_t strip;        /* in columns of the matrix: whole blocks and whole panels */
    size_t first, depth; /* the rows in `blocks`, counted within their plane */
    const uint8_t *blocks;
    tk_batch dy;
    float *dx, *sums;
    tk_coarse *coarse_dy; /* its part for those rows, PANEL tokens in each; NULL to use floats */
} product;

static bool coarsen_tokens(const product *p, size_t item, unsigned worker, tk_report *report)
{
    size_t first = item * PANEL, count = tk_min(PANEL, p->dy.columns - first);
    const float *dy = p->dy.values + first * p->dy.width + p->first;
    float *panel =
        tk_buffer_scratch(&p->pass->chunks[worker], DEPTH * PANEL * sizeof(float), report);
    if (!panel)
        return false;
    bool is_whole = count == PANEL && p->depth % 4 == 0;
    for (size_t c = 0; is_whole && c < PANEL; c += PANEL / 2)
        tk_products_get()->fill_panel(dy + c * p->dy.width, p->dy.width, p->depth, panel + c);
    for (size_t c = 0; !is_whole && c < count; c++)
        tk_scatter(panel + c, dy + c * p->dy.width, p->depth, 1, PANEL);
    const tk_runs runs = {panel, PANEL, count, p->depth,
                          .carries = tk_has_sparse_gradient(p->pass->loaded.role)};
    tk_products_get()->coarsen(&runs, false, &p->coarse_dy[item]);
    return true;
}

/* The first item reads the rows, while the others round the gradient. */
static bool prepare(void *context, uint64_t item, unsigned worker, tk_report *report)
{
    product *p = context;
    if (item > 0)
        return coarsen_tokens(p, item - 1, worker, report);
    const uint64_t *dims = p->matrix->dims;
    p->blocks =
        tk_read_blocks(p->pass->reader, p->matrix, (p->plane * dims[1] + p->first) * dims[0],
                       p->depth * dims[0], report);
    return p->blocks != NULL;
}

/* These two take the panels of `count` columns from `start`. The first rounds those into the room
 * after them. */
static void multiply_coarsely(const product *p, float *panels, size_t start, size_t count)
{
    const tk_products *products = tk_products_get();
    size_t width = p->matrix->dims[0];
    tk_coarse *codes = (tk_coarse *)(panels + DEPTH * p->strip);
    for (size_t at = 0; at < count; at += PANEL)
        products->coarsen(
            &(tk_runs){panels + at * DEPTH, PANEL, tk_min(PANEL, count - at), p->depth}, true,
            &codes[at / PANEL]);
    for (size_t token = 0; token < p->dy.columns; token += PANEL)
        for (size_t at = 0; at < count; at += PANEL)
            products->multiply_coarse(&codes[at / PANEL], &p->coarse_dy[token / PANEL],
                                      p->dx + token * width + start + at, width, p->first > 0);
}

static void multiply_floats(const product *p, const float *panels, size_t start, size_t count)
{
    tk_columns columns;
    for (size_t first = 0; first < p->dy.columns; first += columns.count) {
        columns.count = tk_min(p->dy.columns - first, TK_MAX_COLUMNS);
        for (size_t c = 0; c < columns.count; c++) {
            columns.inputs[c] = p->dy.values + (first + c) * p->dy.width;
            columns.outputs[c] = p->dx + (first + c) * p->matrix->dims[0];
        }
        for (size_t at = 0; at < count; at += PANEL)
            tk_products_get()->multiply_panel(
                &(tk_panel){panels + at * DEPTH, PANEL, p->first, p->depth, start + at,
                            tk_min(PANEL, count - at), .adds = p->first > 0},
                &columns);
    }
}

static bool multiply_strip(void *context, uint64_t item, unsigned worker, tk_report *report)
{
    const product *p = context;
    tk_type type = p->matrix->type;
    size_t width = p->matrix->dims[0], start = item * p->strip;
    size_t count = tk_min(p->strip, width - start), row_bytes = tk_type_size(type, width);
    size_t size = p->strip / PANEL * (DEPTH * PANEL * sizeof(float) + sizeof(tk_coarse));
    float *panels = tk_buffer_scratch(&p->pass->chunks[worker], size, report);
    if (!panels)
        return false;
    float row[TK_MAX_GROUP] = {0};
    const uint8_t *blocks = p->blocks + tk_type_size(type, start);
    for (size_t r = 0; r < p->depth; r++, blocks += row_bytes) {
        tk_decode(type, blocks, count, row);
        tk_scatter(panels + r * PANEL, row, p->strip / PANEL, PANEL, DEPTH * PANEL);
    }
    if (p->coarse_dy)
        multiply_coarsely(p, panels, start, count);
    else
        multiply_floats(p, panels, start, count);
    return true;
}

static bool end_token(void *context, uint64_t token, unsigned worker, tk_report *report)
{
    const product *p = context;
    size_t width = p->matrix->dims[0];
    float *scratch = tk_buffer_scratch(&p->pass->chunks[worker], width * sizeof(float), report);
    if (!scratch)
        return false;
    tk_unfold_rows(&p->pass->loaded.basis, p->dx + token * width, 1, scratch);
    if (p->sums)
        p->pass->math->add_scaled(p->sums + token * width, p->dx + token * width, 1, width);
    return true;
}

/* dx = Wᵀdy, for one plane of the loaded matrix, and in the plain basis. It is also added to
 * `sums`, unless that is NULL. */
static bool multiply_plane(tk_pass *pass, size_t plane, tk_batch dy, float *dx, float *sums)
{
    const tk_tensor *m = tk_tensor_values(pass->loaded.matrix);
    size_t width = m->dims[0], rows = m->dims[1];
    product p = {pass, m, plane, tk_max(tk_type_about(m->type)->group, PANEL), .dy = dy, dx, sums};
    size_t groups =
        tk_multiplies_coarsely(pass->options.precision) ? tk_divide_up(dy.columns, PANEL) : 0;
    if (groups > 0 &&
        !(p.coarse_dy = tk_buffer_scratch(&pass->coarse, groups * sizeof(tk_coarse), pass->report)))
        return false;
    for (; p.first < rows; p.first += p.depth) {
        p.depth = tk_min(DEPTH, rows - p.first);
        if (!tk_parallel(pass->work, 1 + groups, prepare, &p, pass->report) ||
            !tk_parallel(pass->work, tk_divide_up(width, p.strip), multiply_strip, &p,
                         pass->report) ||
            !tk_work_advance(pass->work, tk_type_size(m->type, p.depth * width), pass->report))
            return false;
    }
    return tk_pass_apply_factor(pass, plane, dx, dy.columns * width) &&
           tk_parallel(pass->work, dy.columns, end_token, &p, pass->report);
}

static bool multiply_expert(tk_pass *pass, size_t expert, const float *dy, float *dx)
{
    const tk_input *in = &pass->loaded;
    const tk_routing *routing = in->routing;
    size_t width = in->plain.width, rows = in->matrix->dims[1], tokens = pass->tokens;
    if (routing->first[expert] == TK_NO_CHOICE)
        return true;
    float *room =
        tk_buffer_scratch(&pass->gathered, tokens * (width + rows) * sizeof *room, pass->report);
    const tk_input outputs = {.plain = {dy, rows, routing->count}, .routing = routing};
    if (!room ||
        !multiply_plane(pass, expert, tk_gather_expert(&outputs, dy, expert, room + tokens * width),
                        room, NULL))
        return false;
    for (uint32_t r = routing->first[expert]; r != TK_NO_CHOICE;
         r = routing->next[r], room += width)
        pass->math->add_scaled(dx + tk_column_of_choice(in, r) * width, room, 1, width);
    return true;
}

bool tk_gradient_of_plane(const tk_input *input, tk_batch x, const float *outputs, size_t plane,
                          tk_buffer *room, tk_plane_gradient *result, tk_report *report)
{
    const tk_routing *routing = input->routing;
    size_t rows = input->matrix->dims[1];
    *result = (tk_plane_gradient){x, {outputs, rows, x.columns}};
    if (!routing)
        return true;
    size_t tokens = routing->count / routing->used;
    const tk_input choices = {.plain = {outputs, rows, routing->count}, .routing = routing};
    float *floats = tk_buffer_scratch(room, tokens * (x.width + rows) * sizeof *floats, report);
    if (floats)
        *result = (tk_plane_gradient){
            tk_gather_expert(input, x.values, plane, floats),
            tk_gather_expert(&choices, outputs, plane, floats + tokens * x.width)};
    return floats != NULL;
}

bool tk_pass_multiply_back(tk_pass *pass, tk_role role, const tk_routing *routing, const float *x,
                           size_t columns, const float *dy, float *dx)
{
    const tk_observer *observer = &pass->options.observer;
    const tk_tensor *matrix = pass->roles[role].weight;
    bool ok = tk_pass_take_input(pass, role, x, columns, routing) &&
              (!observer->gradient ||
               observer->gradient(observer->context, &pass->loaded, dy, pass->report));
    for (size_t expert = 0; ok && routing && expert < matrix->dims[2]; expert++)
        ok = multiply_expert(pass, expert, dy, dx);
    if (!ok || routing)
        return ok;
    float *room =
        tk_buffer_scratch(&pass->gathered, columns * matrix->dims[0] * sizeof *room, pass->report);
    return room && multiply_plane(pass, 0, (tk_batch){dy, matrix->dims[1], columns}, room, dx);
}
