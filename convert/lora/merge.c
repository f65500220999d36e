/* A merged tensor is a source like any other: a provider adds the update to the rows as they are
 * read. An adapter acts on the plain input, so on a folded tensor its update is folded first. */
#include "convert/lora/lora.h"

#include "convert/planner.h"
#include "core/bytes.h"
#include "gguf/provider.h"
#include "model/adapter.h"
#include "model/architectures.h"
#include "model/names.h"
#include "quant/kernels.h"
#include "ternkit/quant/source.h"
#include "verify/adapter.h"

#include <math.h>
#include <stdlib.h>

enum { TERMS = 4 }; /* of the product, added in one sweep over a row */

typedef struct merger {
    tk_provider provider;
    tk_tensor merged;
    const tk_tensor *base;
    tk_basis basis;
    const tk_tensor *a, *b, *whole, *shift, *length; /* each may be NULL */
    float scale, pair_scale;
    bool is_lookup;
} merger;

/* Some rows of one plane. */
typedef struct batch {
    const merger *m;
    tk_reader *reader;
    uint64_t first;
    size_t count, width;
    float *rows, *update, *spare; /* the last is one row */
    tk_report *report;
} batch;

static bool read_rows(const batch *b, const tk_tensor *tensor, uint64_t first, size_t count,
                      float *rows)
{
    return tk_read_floats(b->reader, tensor, first * tensor->dims[0], count * tensor->dims[0], rows,
                          b->report);
}

static void add_terms(float *restrict sum, const float *restrict rows, const float *factors,
                      size_t width)
{
    float f0 = factors[0], f1 = factors[1], f2 = factors[2], f3 = factors[3];
    for (size_t i = 0; i < width; i++)
        sum[i] += f0 * rows[i] + f1 * rows[width + i] + f2 * rows[2 * width + i] +
                  f3 * rows[3 * width + i];
}

/* The embedding's B has these rows as its columns. */
static bool read_right(const batch *b, size_t rank, float *right)
{
    const merger *m = b->m;
    if (!m->is_lookup)
        return read_rows(b, m->a, b->first / m->base->dims[1] * rank, rank, right);
    float *stored = tk_alloc(b->width, rank * sizeof *stored, b->report);
    bool ok = stored && read_rows(b, m->b, 0, b->width, stored);
    for (size_t i = 0; ok && i < b->width * rank; i++)
        right[i % rank * b->width + i / rank] = stored[i];
    free(stored);
    return ok;
}

static bool add_product(const batch *b)
{
    const merger *m = b->m;
    size_t rank = m->b->dims[0], padded = tk_round_up(rank, TERMS);
    float *right = tk_alloc(padded * b->width + b->count * rank, sizeof *right, b->report);
    float *left = right ? right + padded * b->width : NULL;
    bool ok = right && read_right(b, rank, right) &&
              read_rows(b, m->is_lookup ? m->a : m->b, b->first, b->count, left);
    for (size_t k = 0; ok && k < rank; k += TERMS) {
        for (size_t row = 0; row < b->count; row++) {
            float factors[TERMS] = {0};
            for (size_t i = 0; i < tk_min(TERMS, rank - k); i++)
                factors[i] = m->pair_scale * left[row * rank + k + i];
            add_terms(b->update + row * b->width, right + k * b->width, factors, b->width);
        }
    }
    free(right);
    return ok;
}

/* Adds the tensor times the scale, to the update. */
static bool add_tensor(const batch *b, const tk_tensor *tensor)
{
    for (size_t row = 0; row < b->count; row++) {
        if (!read_rows(b, tensor, b->first + row, 1, b->spare))
            return false;
        for (size_t i = 0; i < b->width; i++)
            b->update[row * b->width + i] += b->m->scale * b->spare[i];
    }
    return true;
}

/* A rotation keeps a row's length. */
static bool set_lengths(const batch *b)
{
    for (size_t row = 0; row < b->count; row++) {
        float *weights = b->rows + row * b->width, length;
        if (!read_rows(b, b->m->length, b->first + row, 1, &length))
            return false;
        double squares = tk_codecs_get()->distance(weights, weights, b->width).signal;
        float factor = squares > 0 ? (float)(length / sqrt(squares)) : 0;
        for (size_t i = 0; i < b->width; i++)
            weights[i] *= factor;
    }
    return true;
}

static bool merge_batch(const batch *b)
{
    const merger *m = b->m;
    size_t size = b->count * b->width;
    memset(b->update, 0, size * sizeof *b->update);
    if (!read_rows(b, m->base, b->first, b->count, b->rows) || (m->a && !add_product(b)) ||
        (m->whole && !add_tensor(b, m->whole)) || (m->shift && !add_tensor(b, m->shift)))
        return false;
    tk_fold_rows(&m->basis, b->update, b->count, b->spare);
    float kept = m->whole ? 1 - m->scale : 1;
    for (size_t i = 0; i < size; i++)
        b->rows[i] = kept * b->rows[i] + b->update[i];
    return !m->length || set_lengths(b);
}

static bool make_rows(const tk_provider *provider, uint64_t first, size_t count, void *rows,
                      tk_report *report)
{
    const merger *m = (const merger *)provider;
    uint64_t width = m->base->dims[0], height = m->base->dims[1];
    batch b = {m, tk_reader_new(report), first, .width = width, rows, .report = report};
    bool ok = b.reader && (b.spare = tk_alloc(count + 1, width * sizeof(float), report));
    b.update = ok ? b.spare + width : NULL;
    for (; ok && b.first < first + count; b.first += b.count, b.rows += b.count * width) {
        b.count = tk_min(first + count - b.first, height - b.first % height);
        ok = merge_batch(&b);
    }
    free(b.spare);
    tk_reader_free(b.reader);
    return ok;
}

static bool read_merged(const tk_tensor *tensor, uint64_t start, void *bytes, size_t size,
                        tk_report *report)
{
    return tk_read_by_rows(tensor->provider, make_rows, tensor->dims[0] * sizeof(float), start,
                           bytes, size, report);
}

typedef struct merging {
    const tk_model *adapter;
    double scale;
} merging;

/* It has no base if the adapter leaves this tensor alone. */
static merger find_parts(const merging *g, const tk_step *step)
{
    const tk_header *adapter = g->adapter->header;
    merger m = {{read_merged},
                .a = tk_adapter_part(adapter, step->name, TK_LORA_A),
                .b = tk_adapter_part(adapter, step->name, TK_LORA_B),
                .whole = tk_adapter_part(adapter, step->name, TK_LORA_WHOLE),
                .shift = tk_adapter_part(adapter, step->name, TK_LORA_SHIFT),
                .length = tk_adapter_part(adapter, step->name, TK_LORA_LENGTH),
                .scale = (float)g->scale,
                .is_lookup = tk_ends_with(step->name, TK_EMBEDDING)};
    double alpha = 0;
    tk_value_real(tk_header_get(adapter, TK_KEY_ADAPTER_ALPHA), &alpha);
    m.pair_scale = (float)(g->scale * (m.b && alpha != 0 ? alpha / (double)m.b->dims[0] : 1));
    m.base = m.a || m.whole || m.shift ? tk_tensor_values(step->source) : NULL;
    return m;
}

static bool merge_step(tk_plan *plan, const merging *g, const tk_rotation *rotation, tk_step *step,
                       tk_report *report)
{
    merger found = find_parts(g, step);
    if (!found.base || found.base->count == 0)
        return true;
    merger *m = tk_arena_alloc(&tk_store_of(plan)->arena, 1, sizeof *m, report);
    if (!m || !tk_require_decodable(found.base, report) ||
        !tk_require_short_rows(found.base, report))
        return false;
    *m = found;
    m->merged = *m->base;
    m->merged.name = step->name;
    m->merged.provider = &m->provider;
    m->merged.big_endian = false;
    tk_tensor_set_type(&m->merged, TK_F32, NULL);
    m->basis = tk_rotation_basis(rotation, &m->merged);
    step->unmerged = step->unmerged ? step->unmerged : m->base;
    step->source = &m->merged;
    step->layout = NULL;
    step->encoding.type = tk_type_is_float(step->encoding.type) ? step->encoding.type : TK_F16;
    step->is_typed = !tk_tensor_is_quantizable(&m->merged);
    return true;
}

/* An adapter treats the embedding and the head as two modules, even where they share weights. */
static bool untie(tk_plan *plan, const tk_header *planned, const merging *g, tk_rotation *rotation,
                  tk_report *report)
{
    const tk_tensor *embedding = tk_header_tensor(planned, TK_EMBEDDING);
    if (!embedding || tk_header_tensor(planned, TK_OUTPUT_HEAD))
        return true;
    tk_step head = plan->steps[embedding - planned->tensors];
    bool is_updated = find_parts(g, &head).base;
    head.name = TK_OUTPUT_HEAD;
    if (!is_updated && !find_parts(g, &head).base)
        return true;
    if (tk_architecture_of(planned) && !(tk_architecture_of(planned)->traits & TK_OWN_HEAD))
        return TK_FAIL(
            report, "adapter.tied_embedding", tk_at_tensor(TK_EMBEDDING),
            "The adapter makes the embedding and the head differ, and this architecture has "
            "one tensor for both. Train it without those two modules.");
    tk_tensor *source = tk_arena_alloc(&tk_store_of(plan)->arena, 1, sizeof *source, report);
    if (!source)
        return false;
    *source = *head.source;
    source->name = TK_OUTPUT_HEAD;
    tk_note(report, "adapter.untied", tk_at_tensor(TK_OUTPUT_HEAD),
            "The adapter makes the embedding and the head differ, so the output has a tensor for "
            "each.");
    rotation->version = rotation->version > 0;
    return tk_plan_add(plan, source, report) &&
           (!rotation->embedding || (tk_rotation_add_weight(rotation, TK_OUTPUT_HEAD, report) &&
                                     tk_rotation_write(rotation, plan->keys, report)));
}

static bool merge(tk_plan *plan, const tk_header *planned, const void *given, tk_report *report)
{
    const merging *g = given;
    const tk_model *adapter = g->adapter;
    tk_rotation *rotation = NULL;
    bool ok =
        tk_model_check_data(adapter, report) &&
        (adapter->format || tk_check_adapter(adapter->header, report)) &&
        tk_check_adapter_fit(adapter->header, planned, true, report) &&
        tk_plan_protect_model(plan, adapter, report) &&
        tk_buffer_append(&tk_store_of(plan)->adapters, &adapter, sizeof(tk_model *), report) &&
        (rotation = tk_plan_adopt(plan, tk_rotation_read(planned, report), report)) &&
        untie(plan, planned, g, rotation, report);
    for (size_t i = 0; ok && i < plan->step_count; i++)
        ok = merge_step(plan, g, rotation, &plan->steps[i], report);
    return ok;
}

bool tk_plan_merge(tk_plan *plan, const tk_model *adapter, double scale, tk_report *report)
{
    return tk_plan_apply(plan, merge, &(merging){adapter, scale}, report);
}
