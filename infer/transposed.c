/* Multiplying a gradient by a matrix's transpose, as its weights come from disk.
 *
 * The float kernel (quant/matmul/panels.h) wants the weights of adjacent outputs side by side. The
 * outputs of a transpose are the matrix's columns, so decoded rows need no transposing. DEPTH rows
 * are read at a time, and each task takes a strip of their columns. */
#include "infer/steps.h"

#include "gguf/provider.h"
#include "quant/matmul/products.h"

enum { DEPTH = 256, PANEL = TK_PANEL_ROWS };

typedef struct product {
    tk_pass *pass;
    const tk_tensor *matrix;
    size_t strip;        /* in columns of the matrix: whole blocks and whole panels */
    size_t first, depth; /* the rows in `blocks`, counted within their plane */
    const uint8_t *blocks;
    tk_batch dy;
    float *dx;
} product;

static bool multiply_strip(void *context, uint64_t item, unsigned worker, tk_report *report)
{
    const product *p = context;
    tk_type type = p->matrix->type;
    size_t width = p->matrix->dims[0], start = item * p->strip;
    size_t count = tk_min(p->strip, width - start), row_bytes = tk_type_size(type, width);
    float *panels =
        tk_buffer_scratch(&p->pass->chunks[worker], DEPTH * p->strip * sizeof(float), report);
    if (!panels)
        return false;
    float row[TK_MAX_GROUP] = {0};
    const uint8_t *blocks = p->blocks + tk_type_size(type, start);
    for (size_t r = 0; r < p->depth; r++, blocks += row_bytes) {
        tk_decode(type, blocks, count, row);
        tk_scatter(panels + r * PANEL, row, p->strip / PANEL, PANEL, DEPTH * PANEL);
    }
    tk_columns columns;
    for (size_t first = 0; first < p->dy.columns; first += columns.count) {
        columns.count = tk_min(p->dy.columns - first, TK_MAX_COLUMNS);
        for (size_t c = 0; c < columns.count; c++) {
            columns.inputs[c] = p->dy.values + (first + c) * p->dy.width;
            columns.outputs[c] = p->dx + (first + c) * width;
        }
        for (size_t at = 0; at < count; at += PANEL)
            tk_products_get()->multiply_panel(&(tk_panel){panels + at * DEPTH, PANEL, p->first,
                                                          p->depth, start + at,
                                                          tk_min(PANEL, count - at)},
                                              &columns);
    }
    return true;
}

/* dx = Wᵀdy, for one plane of the loaded matrix, and in the plain basis. */
static bool multiply_plane(tk_pass *pass, size_t plane, tk_batch dy, float *dx)
{
    const tk_tensor *m = tk_tensor_values(pass->loaded.matrix);
    size_t width = m->dims[0], rows = m->dims[1];
    product p = {pass, m, tk_max(tk_type_about(m->type)->group, PANEL), .dy = dy, dx};
    for (; p.first < rows; p.first += p.depth) {
        p.depth = tk_min(DEPTH, rows - p.first);
        if (!(p.blocks = tk_read_blocks(pass->reader, m, (plane * rows + p.first) * width,
                                        p.depth * width, pass->report)) ||
            !tk_parallel(pass->work, tk_divide_up(width, p.strip), multiply_strip, &p,
                         pass->report) ||
            !tk_work_advance(pass->work, tk_type_size(m->type, p.depth * width), pass->report))
            return false;
    }
    float *scratch = tk_buffer_scratch(&pass->chunks[0], width * sizeof(float), pass->report);
    if (scratch)
        tk_unfold_rows(&pass->loaded.basis, dx, dy.columns, scratch);
    return scratch && tk_pass_apply_factor(pass, plane, dx, dy.columns * width);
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
                        room))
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
    size_t count = columns * matrix->dims[0];
    float *room = tk_buffer_scratch(&pass->gathered, count * sizeof *room, pass->report);
    if (!room || !multiply_plane(pass, 0, (tk_batch){dy, matrix->dims[1], columns}, room))
        return false;
    pass->math->add_scaled(dx, room, 1, count);
    return true;
}
