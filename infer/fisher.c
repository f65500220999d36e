/* To second order, a small error ΔW in a matrix adds a KL divergence of ½ Σ F[i][j] ΔW[i][j]². F is
 * the diagonal of the Fisher information. With x a token's inputs, and g the gradient of its
 * outputs for next tokens that the model draws itself,
 *
 *     F[i][j] = (Σ g[i] x[j])² / tokens      with the sum over the tokens of a chunk
 *
 * The sum comes before the square because attention adds up the errors of many tokens, and those
 * have a part in common. Squaring token by token would miss most of the cost of the values.
 *
 * F is as large as the matrix, so only its sums along the rows and the columns are kept. That of
 * column j is |Σ x[j] g|². A random projection keeps a length on average, so g is first cut down to
 * a sketch of a few numbers, and F is never formed. The same goes for the rows.
 *
 * Drawing a token gives a noisy gradient, since it is large only when an unlikely one comes up. All
 * that matters is that the logits' gradient has the covariance diag(p) − ppᵀ. With random signs s,
 *
 *     √p ⊙ s − p (√p · s)
 *
 * has it too, and its length hardly depends on chance. */
#include "infer/fisher.h"

#include "core/bytes.h"
#include "gguf/names.h"
#include "infer/arithmetic.h"
#include "infer/gradients.h"
#include "infer/importance.h"
#include "model/names.h"
#include "quant/codec/kernels.h"
#include "quant/matmul/products.h"

#include <math.h>

enum { SKETCH = 64 }; /* numbers; from 8 chunks, that gives each sum to about 6% */
enum { DEPTH = 256, PANEL = TK_PANEL_ROWS };

typedef struct sums {
    float *in, *out;
    size_t in_count, out_count;
} sums;

typedef struct measurer {
    tk_gatherer gatherer;
    tk_chunks chunks;
    sums *sums; /* by layer and role, with the ends last */
    tk_work *work;
    uint64_t random;
    tk_buffer sketches, gathered;
} measurer;

/* What follows a chunk's first token is left out, as nobody asks for that guess. The token is the
 * attention's sink, and unlike any other: for its sake alone, one late matrix of SmolLM2-1.7B would
 * seem to cost 40 times what its neighbours do. */
static void draw_gradient(void *context, size_t token, float *logits, size_t count)
{
    const measurer *m = context;
    if (token % m->chunks.length == 0) {
        memset(logits, 0, count * sizeof *logits);
        return;
    }
    uint64_t state = token << 32, signs = 0;
    float along = 0;
    tk_arithmetic_get()->softmax(logits, count, 1);
    for (size_t i = 0; i < count; i++, signs >>= 1) {
        signs = i % 64 ? signs : tk_random(&state);
        along += logits[i] = sqrtf(logits[i]) * ((float)(signs & 1) * 2 - 1);
    }
    for (size_t i = 0; i < count; i++)
        logits[i] -= logits[i] * logits[i] * along;
}

static size_t token_count(const measurer *m)
{
    return m->chunks.count * m->chunks.length;
}

static sums *sums_for(measurer *m, uint64_t layer, tk_role role, const tk_tensor *matrix,
                      tk_report *report)
{
    tk_header *h = m->gatherer.imatrix;
    sums *s = &m->sums[tk_min(layer, m->gatherer.network->layer_count) * TK_ROLE_COUNT + role];
    const char *name = role == TK_ROLE_OUTPUT ? TK_OUTPUT_HEAD : matrix->name;
    const uint64_t *dims = matrix->dims;
    if (s->in)
        return s;
    *s = (sums){.in_count = dims[0] * dims[2], dims[1] * dims[2]};
    bool ok = (s->in = tk_imatrix_add(h, tk_label_format("%s" TK_IN_FISHER, name), dims[0], dims[2],
                                      report)) &&
              (s->out = tk_imatrix_add(h, tk_label_format("%s" TK_OUT_FISHER, name), dims[1],
                                       dims[2], report));
    return ok ? s : NULL;
}

/* Adds x² to the sums, as a share of their mean. */
static void add_squares(const measurer *m, float *to, const float *x, size_t size)
{
    float share = 1 / (float)token_count(m);
    for (size_t i = 0; i < size; i++)
        to[i] += share * x[i] * x[i];
}

/* Adds each token's values into SKETCH bins, with the same random signs for all tokens. The result
 * has a row for each bin. */
static const float *sketch(measurer *m, tk_batch x, tk_report *report)
{
    size_t count = SKETCH * x.columns;
    float *sketches = tk_buffer_scratch(&m->sketches, (count + x.width) * sizeof(float), report);
    if (!sketches)
        return NULL;
    float *signs = sketches + count;
    for (size_t j = 0; j < x.width; j++)
        signs[j] = tk_random(&m->random) & 1 ? 1 : -1;
    for (size_t token = 0; token < x.columns; token++) {
        float bins[SKETCH] = {0};
        for (size_t j = 0; j < x.width; j += SKETCH)
            tk_arithmetic_get()->add_products(bins, x.values + token * x.width + j, signs + j,
                                              tk_min(SKETCH, x.width - j));
        for (size_t bin = 0; bin < SKETCH; bin++)
            sketches[bin * x.columns + token] = bins[bin];
    }
    return sketches;
}

typedef struct side {
    const measurer *m;
    tk_batch x;
    const float *sketches; /* of the other side */
    float *sums;
} side;

static bool add_strip(void *context, uint64_t strip, unsigned worker, tk_report *report)
{
    (void)worker, (void)report;
    const side *s = context;
    size_t start = strip * PANEL, size = tk_min(PANEL, s->x.width - start), tokens = s->x.columns;
    float panel[DEPTH][PANEL] = {0}, products[SKETCH][PANEL] = {0};
    tk_columns columns = {SKETCH};
    for (size_t bin = 0; bin < SKETCH; bin++) {
        columns.inputs[bin] = s->sketches + bin * tokens;
        columns.outputs[bin] = products[bin];
    }
    for (size_t first = 0; first < tokens; first += DEPTH) {
        size_t depth = tk_min(DEPTH, tokens - first);
        for (size_t t = 0; t < depth; t++)
            memcpy(panel[t], s->x.values + (first + t) * s->x.width + start, size * sizeof(float));
        tk_products_get()->multiply_panel(
            &(tk_panel){*panel, PANEL, first, depth, 0, size, .adds = true}, &columns);
    }
    for (size_t bin = 0; bin < SKETCH; bin++)
        add_squares(s->m, s->sums + start, products[bin], size);
    return true;
}

/* Adds |Σ x[j] other|² to each sum j. The tokens may be those of several chunks, whose gradients
 * are independent. */
static bool add_side(measurer *m, tk_batch x, tk_batch other, float *to, tk_report *report)
{
    side s = {m, x, sketch(m, other, report), to};
    return s.sketches && tk_parallel(m->work, tk_divide_up(x.width, PANEL), add_strip, &s, report);
}

static bool add_plane(measurer *m, const sums *s, size_t plane, tk_batch x, tk_batch g,
                      tk_report *report)
{
    return x.columns == 0 || (add_side(m, x, g, s->in + plane * x.width, report) &&
                              add_side(m, g, x, s->out + plane * g.width, report));
}

static bool add_gradient(void *context, const tk_input *input, const float *outputs,
                         tk_report *report)
{
    measurer *m = context;
    const sums *s = sums_for(m, input->layer, input->role, input->matrix, report);
    bool ok = s != NULL;
    for (size_t plane = 0; ok && plane < input->matrix->dims[2]; plane++) {
        tk_plane_gradient p;
        ok = tk_gradient_of_plane(input, input->plain, outputs, plane, &m->gathered, &p, report) &&
             add_plane(m, s, plane, p.x, p.dy, report);
    }
    return ok;
}

/* A lookup multiplies the transposed matrix by a 1 in the token's place, so g runs along a row.
 * Few tokens share a row, so each is squared by itself. */
static bool add_lookups(void *context, size_t first, size_t count, const float *gradient,
                        tk_report *report)
{
    measurer *m = context;
    const tk_tensor *table = m->gatherer.network->ends.roles[TK_ROLE_EMBEDDING].weight;
    size_t width = table->dims[0];
    sums *s = sums_for(m, TK_NO_LAYER, TK_ROLE_EMBEDDING, table, report);
    for (size_t i = 0; s && i < count; i++, gradient += width) {
        add_squares(m, s->in, gradient, width);
        s->out[m->chunks.ids[first + i]] +=
            tk_arithmetic_get()->dot(gradient, gradient, width) / (float)token_count(m);
    }
    return s != NULL;
}

static bool check_finite(const measurer *m, size_t count, tk_report *report)
{
    for (const sums *s = m->sums; s < m->sums + count; s++)
        if (!isfinite(tk_sum_of_magnitudes(s->in, s->in_count) +
                      tk_sum_of_magnitudes(s->out, s->out_count)))
            return tk_refuse_not_finite(m->gatherer.network, report);
    return true;
}

bool tk_gather_fisher(const tk_batch_job *job, tk_header *imatrix, tk_work *work, tk_report *report)
{
    const tk_network *network = job->networks[0];
    size_t count = (network->layer_count + 1) * TK_ROLE_COUNT;
    measurer m = {.chunks = job->chunks,
                  tk_arena_alloc(tk_header_arena(imatrix), count, sizeof(sums), report),
                  work};
    const tk_gradient_job run = {network,        job->chunks,
                                 job->precision, {NULL, tk_gather_input, &m, add_gradient},
                                 draw_gradient,  add_lookups};
    bool ok = m.sums && tk_start_gathering(&m.gatherer, network, imatrix, report) &&
              tk_run_gradients(&run, "measuring", work, report) &&
              tk_check_gathered(&m.gatherer, report) && check_finite(&m, count, report);
    tk_buffer_free(&m.sketches);
    tk_buffer_free(&m.gathered);
    return ok;
}
