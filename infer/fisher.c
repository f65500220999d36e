/* To second order, a small error ΔW in a matrix adds a KL divergence of ½ Σ F[i][j] ΔW[i][j]². F is
 * the diagonal of the Fisher information: the mean of g[i]² x[j]² over the tokens, where x are the
 * matrix's inputs, and g is the gradient of its outputs for a next token that the model draws
 * itself. F is as large as the matrix, so only its sums along the rows and the columns are kept.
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

#include <math.h>

typedef struct sums {
    float *in, *out;
    size_t in_count, out_count;
} sums;

typedef struct measurer {
    tk_gatherer gatherer;
    tk_chunks chunks;
    sums *sums; /* by layer and role, with the ends last */
} measurer;

static void draw_gradient(void *context, size_t token, float *logits, size_t count)
{
    (void)context;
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

/* Adds weight × x² to the sums, as a share of their mean. */
static void add_squares(const measurer *m, float *to, const float *x, size_t size, float weight)
{
    weight /= (float)token_count(m);
    for (size_t i = 0; i < size; i++)
        to[i] += weight * x[i] * x[i];
}

static bool add_gradient(void *context, const tk_input *input, const float *outputs,
                         tk_report *report)
{
    measurer *m = context;
    const tk_arithmetic *math = tk_arithmetic_get();
    const tk_routing *routing = input->routing;
    size_t width = input->plain.width, rows = input->matrix->dims[1];
    size_t count = routing ? routing->count : input->plain.columns;
    sums *s = sums_for(m, input->layer, input->role, input->matrix, report);
    if (!s)
        return false;
    for (size_t i = 0; i < count; i++) {
        size_t plane = routing ? routing->experts[i] : 0;
        const float *x =
            input->plain.values + (routing ? tk_column_of_choice(input, i) : i) * width;
        const float *g = outputs + i * rows;
        add_squares(m, s->in + plane * width, x, width, math->dot(g, g, rows));
        add_squares(m, s->out + plane * rows, g, rows, math->dot(x, x, width));
    }
    return true;
}

/* A lookup multiplies the transposed matrix by a 1 in the token's place, so g runs along a row. */
static bool add_lookups(void *context, size_t first, size_t count, const float *gradient,
                        tk_report *report)
{
    measurer *m = context;
    const tk_tensor *table = m->gatherer.network->ends.roles[TK_ROLE_EMBEDDING].weight;
    size_t width = table->dims[0];
    sums *s = sums_for(m, TK_NO_LAYER, TK_ROLE_EMBEDDING, table, report);
    for (size_t i = 0; s && i < count; i++, gradient += width) {
        add_squares(m, s->in, gradient, width, 1);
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
                  tk_arena_alloc(tk_header_arena(imatrix), count, sizeof(sums), report)};
    const tk_gradient_job run = {network,        job->chunks,
                                 job->precision, {NULL, tk_gather_input, &m, add_gradient},
                                 draw_gradient,  add_lookups};
    return m.sums && tk_start_gathering(&m.gatherer, network, imatrix, report) &&
           tk_run_gradients(&run, "measuring", work, report) &&
           tk_check_gathered(&m.gatherer, report) && check_finite(&m, count, report);
}
