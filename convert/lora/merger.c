/* Computing the rows of a tensor with an adapter merged into it.
 *
 * A merged tensor is a source like any other: its provider computes rows as they are read, so it is
 * never whole in memory, and a second adapter can take it as its base. For a base W and the user's
 * scale s, plain LoRA gives
 *
 *     W′ = W + s × (alpha / rank) × BA
 *
 * An adapter's folder may have other parts too (model/adapter.h). In all, a row goes through:
 *
 *     1. a replacement R, of the whole tensor or of listed rows:   W ← (1 − s)W + sR
 *     2. the update:   W ← W + s × ((alpha / rank) × BA − B₀A₀ + shift)
 *     3. DoRA's length m, for each row w:   w ← w × (1 − s + s × m / ‖w‖)
 *
 * B₀A₀ is what PiSSA and its relatives took out of the base before training. A row that the base
 * lacks, for a new token, takes R in full.
 *
 * An adapter is trained on the plain basis. Folding is linear, so for a folded base, all that is
 * added is summed first and then folded, and the base's rows are never rotated. */
#include "convert/lora/lora.h"

#include "core/bytes.h"
#include "gguf/provider.h"
#include "model/adapter.h"
#include "model/names.h"
#include "quant/codec/kernels.h"
#include "quant/source.h"
#include "verify/model/adapter.h"

#include <math.h>
#include <stdlib.h>

enum { TERMS = 4 }; /* of a product, that are added in one loop over a row */

typedef struct product {
    const tk_tensor *a, *b;
    float factor;
} product;

typedef struct merger {
    tk_provider provider;
    tk_tensor merged;
    const tk_tensor *base;
    tk_basis basis;
    float scale;
    bool is_lookup; /* the embedding, whose A and B are stored transposed */

    /* The adapter's parts. Any tensor may be NULL. */
    product update, origin;
    const tk_tensor *whole, *rows, *shift, *length;
    uint32_t *row_index; /* for each row, its index in `rows` plus 1, or 0 if it is not there */
} merger;

/* Some rows of one plane. */
typedef struct batch {
    const merger *m;
    tk_reader *reader;
    uint64_t first;
    size_t count, width;
    float *rows;
    float *update; /* what is to be added to them, in the plain basis */
    float *spare;  /* one row */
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

/* Reads the product's right factor, as `rank` rows. That is this plane's A, or the embedding's Bᵀ.
 */
static bool read_right_factor(const batch *b, const product *p, size_t rank, float *right)
{
    if (!b->m->is_lookup)
        return read_rows(b, p->a, b->first / b->m->merged.dims[1] * rank, rank, right);
    float *stored = tk_alloc(b->width, rank * sizeof *stored, b->report);
    bool ok = stored && read_rows(b, p->b, 0, b->width, stored);
    for (size_t i = 0; ok && i < b->width * rank; i++)
        right[i % rank * b->width + i / rank] = stored[i];
    free(stored);
    return ok;
}

static bool add_product(const batch *b, const product *p)
{
    size_t rank = p->b->dims[0], padded = tk_round_up(rank, TERMS);
    float *right = tk_alloc(padded * b->width + b->count * rank, sizeof *right, b->report);
    float *left = right ? right + padded * b->width : NULL;
    bool ok = right && read_right_factor(b, p, rank, right) &&
              read_rows(b, b->m->is_lookup ? p->a : p->b, b->first, b->count, left);
    for (size_t k = 0; ok && k < rank; k += TERMS) {
        for (size_t row = 0; row < b->count; row++) {
            float factors[TERMS] = {0};
            for (size_t i = 0; i < tk_min(TERMS, rank - k); i++)
                factors[i] = p->factor * left[row * rank + k + i];
            add_terms(b->update + row * b->width, right + k * b->width, factors, b->width);
        }
    }
    free(right);
    return ok;
}

/* Adds a row of the tensor, times `factor`, to a row of the update. */
static bool add_row(const batch *b, size_t row, const tk_tensor *tensor, uint64_t from,
                    float factor)
{
    if (!read_rows(b, tensor, from, 1, b->spare))
        return false;
    for (size_t i = 0; i < b->width; i++)
        b->update[row * b->width + i] += factor * b->spare[i];
    return true;
}

/* Reads the base's rows, and does step 1: they keep their share, and R's goes to the update. */
static bool read_base_rows(const batch *b)
{
    const merger *m = b->m;
    uint64_t old = tk_tensor_rows(m->base);
    size_t kept = b->first < old ? tk_min(b->count, old - b->first) : 0;
    memset(b->rows + kept * b->width, 0, (b->count - kept) * b->width * sizeof *b->rows);
    bool ok = kept == 0 || read_rows(b, m->base, b->first, kept, b->rows);
    for (size_t row = 0; ok && row < b->count; row++) {
        uint32_t index = m->row_index ? m->row_index[b->first + row] : 0;
        float share = row < kept ? m->scale : 1;
        if (!index && !m->whole)
            continue;
        for (size_t i = 0; i < b->width; i++)
            b->rows[row * b->width + i] *= 1 - share;
        ok = add_row(b, row, index ? m->rows : m->whole, index ? index - 1 : b->first + row, share);
    }
    return ok;
}

/* Step 3. A rotation keeps a row's length, so this works in any basis. */
static bool set_lengths(const batch *b)
{
    for (size_t row = 0; row < b->count; row++) {
        float *weights = b->rows + row * b->width, length;
        if (!read_rows(b, b->m->length, b->first + row, 1, &length))
            return false;
        double squares = tk_codecs_get()->distance(weights, weights, b->width).signal;
        float factor =
            1 - b->m->scale + (squares > 0 ? b->m->scale * (float)(length / sqrt(squares)) : 0);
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
    if (!read_base_rows(b) || (m->origin.a && !add_product(b, &m->origin)) ||
        (m->update.a && !add_product(b, &m->update)) ||
        (m->shift && !add_row(b, 0, m->shift, 0, m->scale)))
        return false;
    tk_fold_rows(&m->basis, b->update, b->count, b->spare);
    for (size_t i = 0; i < size; i++)
        b->rows[i] += b->update[i];
    return !m->length || set_lengths(b);
}

static bool make_rows(const tk_provider *provider, uint64_t first, size_t count, void *rows,
                      tk_report *report)
{
    const merger *m = (const merger *)provider;
    uint64_t width = m->merged.dims[0], height = m->merged.dims[1];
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

static merger find_parts(const tk_header *adapter, const char *name, double scale)
{
    merger m = {{read_merged},
                .update = {tk_adapter_part(adapter, name, TK_LORA_A),
                           tk_adapter_part(adapter, name, TK_LORA_B)},
                .origin = {tk_adapter_part(adapter, name, TK_LORA_ORIGIN_A),
                           tk_adapter_part(adapter, name, TK_LORA_ORIGIN_B), (float)-scale},
                .whole = tk_adapter_part(adapter, name, TK_LORA_WHOLE),
                .rows = tk_adapter_part(adapter, name, TK_LORA_ROWS),
                .shift = tk_adapter_part(adapter, name, TK_LORA_SHIFT),
                .length = tk_adapter_part(adapter, name, TK_LORA_LENGTH),
                .scale = (float)scale,
                .is_lookup = tk_ends_with(name, TK_EMBEDDING)};
    double alpha = 0;
    tk_value_real(tk_header_get(adapter, TK_KEY_ADAPTER_ALPHA), &alpha);
    m.update.factor =
        (float)(scale * (m.update.b && alpha != 0 ? alpha / (double)m.update.b->dims[0] : 1));
    return m;
}

bool tk_adapter_touches(const tk_header *adapter, const char *name)
{
    merger m = find_parts(adapter, name, 1);
    return m.update.a || m.whole || m.rows || m.shift;
}

static bool index_rows(merger *m, const tk_header *adapter, tk_arena *arena, tk_report *report)
{
    if (!(m->row_index = tk_arena_alloc(arena, m->merged.dims[1], sizeof *m->row_index, report)))
        return false;
    tk_value rest = *tk_header_get(adapter, m->rows->name), item;
    uint64_t row;
    for (uint32_t index = 1; tk_value_next(&rest, &item) && tk_value_uint(&item, &row); index++)
        if (row < m->merged.dims[1])
            m->row_index[row] = index;
    return true;
}

const tk_tensor *tk_merged_tensor(tk_arena *arena, const tk_header *adapter, const char *name,
                                  double scale, const tk_step *step, tk_basis basis,
                                  tk_report *report)
{
    const tk_tensor *base = tk_tensor_values(step->source);
    merger *m = tk_arena_alloc(arena, 1, sizeof *m, report);
    if (!m || !tk_require_decodable(base, report) || !tk_require_short_rows(base, report))
        return NULL;
    *m = find_parts(adapter, name, scale);
    m->merged = *(m->base = base);
    m->basis = basis;
    if (step->unmerged) /* after another adapter, merge.c allows only a copy of the base */
        m->whole = NULL;
    m->merged.name = name;
    m->merged.provider = &m->provider;
    m->merged.big_endian = false;
    if (m->whole) {
        m->merged.dims[1] = m->whole->dims[1];
        m->merged.count = m->whole->count;
    }
    tk_tensor_set_type(&m->merged, TK_F32, NULL);
    return !m->rows || index_rows(m, adapter, arena, report) ? &m->merged : NULL;
}
