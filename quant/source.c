/* Reading ranges of a tensor, and sweeping over whole tensors.
 *
 * A reader owns two buffers. tk_tensor_read fills the first with little-endian blocks from
 * whichever file holds them. For plain rows, that is the result. An interleaved layout mixes the
 * bytes of several rows, so the range is widened to whole bands, and deinterleaved into the second
 * buffer.
 *
 * A sweep has a reader for each thread, and hands out chunks small enough to stay in the L2 cache
 * from the read to the end of the visit. Memory thus does not grow with the tensor. Chunks are
 * whole blocks and whole bands, so nothing is read twice. */
#include "quant/source.h"

#include "core/bytes.h"
#include "gguf/names.h"
#include "gguf/provider.h"

#include <assert.h>
#include <inttypes.h>
#include <stdlib.h>

enum {
    CHUNK_BYTES = 1 << 19,    /* enough to amortize a system call, and well within L2 */
    SAMPLE_WEIGHTS = 1 << 14, /* in a chunk, when a sweep only samples */
};

struct tk_reader {
    tk_buffer stored;
    tk_buffer plain;
};

struct tk_sweep {
    tk_work *work;
    tk_reader readers[TK_MAX_THREADS];
};

tk_reader *tk_reader_new(tk_report *report)
{
    return tk_alloc(1, sizeof(tk_reader), report);
}

static void free_buffers(tk_reader *reader)
{
    tk_buffer_free(&reader->stored);
    tk_buffer_free(&reader->plain);
}

void tk_reader_free(tk_reader *reader)
{
    if (reader)
        free_buffers(reader);
    free(reader);
}

bool tk_require_decodable(const tk_tensor *tensor, tk_report *report)
{
    return tk_can_decode(tensor->type) ||
           TK_FAIL(report, "type.undecodable", tk_at_tensor(tensor->name),
                   "%s is %s, which ternkit can copy but not decode. Start from another edition of "
                   "the model, or turn this one into F16 with the tools of the runtime that wrote "
                   "it (llama-quantize --allow-requantize).",
                   tensor->name, tk_tensor_type_label(tensor).text);
}

bool tk_require_short_rows(const tk_tensor *tensor, tk_report *report)
{
    return tensor->dims[0] <= TK_MAX_ROW ||
           TK_FAIL(report, "limit.row", tk_at_tensor(tensor->name),
                   "%s has rows of %" PRIu64 " weights, and this job takes at most %d. Leave that "
                   "tensor as it is.",
                   tensor->name, tensor->dims[0], TK_MAX_ROW);
}

static const uint8_t *read_stored(tk_reader *reader, const tk_tensor *tensor, uint64_t first,
                                  size_t count, tk_report *report)
{
    const tk_type_info *info = tk_type_about(tensor->type);
    size_t size = count / info->group * info->bytes;
    uint8_t *bytes = tk_buffer_scratch(&reader->stored, size, report);
    bool ok =
        bytes && tk_tensor_read(tensor, first / info->group * info->bytes, bytes, size, report);
    return ok ? bytes : NULL;
}

/* Reads and deinterleaves the bands that the range touches, and returns the range's start in
 * them. */
static const uint8_t *read_interleaved(tk_reader *reader, const tk_tensor *tensor, uint64_t first,
                                       size_t count, tk_report *report)
{
    if (!tk_require_short_rows(tensor, report))
        return NULL;
    uint64_t width = tensor->dims[0], band = width * tensor->layout->rows;
    uint64_t start = first - first % band, total = tk_round_up(first + count, band) - start;
    const uint8_t *stored = read_stored(reader, tensor, start, total, report);
    uint8_t *plain =
        stored ? tk_buffer_scratch(&reader->plain, tk_type_size(tensor->type, total), report)
               : NULL;
    if (!plain)
        return NULL;
    tk_deinterleave(tensor->layout, stored, width, total / width, plain);
    return plain + tk_type_size(tensor->type, first - start);
}

const void *tk_read_blocks(tk_reader *reader, const tk_tensor *tensor, uint64_t first, size_t count,
                           tk_report *report)
{
    if (tensor->type == TK_UNKNOWN && !tk_require_decodable(tensor, report))
        return NULL;
    unsigned group = tk_type_about(tensor->type)->group;
    if (count > tensor->count || first > tensor->count - count || first % group || count % group) {
        tk_error(report, "usage.range", tk_at_tensor(tensor->name),
                 "%zu weights from weight %" PRIu64 " are not whole groups of %u within the "
                 "%" PRIu64 " of %s. Ask for a range that is.",
                 count, first, group, tensor->count, tensor->name);
        return NULL;
    }
    return tensor->layout && count > 0 ? read_interleaved(reader, tensor, first, count, report)
                                       : read_stored(reader, tensor, first, count, report);
}

bool tk_read_floats(tk_reader *reader, const tk_tensor *tensor, uint64_t first, size_t count,
                    float *weights, tk_report *report)
{
    tensor = tk_tensor_values(tensor);
    if (!tk_require_decodable(tensor, report))
        return false;
    const void *blocks = tk_read_blocks(reader, tensor, first, count, report);
    if (blocks)
        tk_decode(tensor->type, blocks, count, weights);
    return blocks != NULL;
}

bool tk_read_levels(tk_reader *reader, const tk_tensor *tensor, uint64_t first, size_t count,
                    int8_t *levels, uint16_t *scales, tk_report *report)
{
    assert(tk_type_is_low_bit(tensor->type));
    const void *blocks = tk_read_blocks(reader, tensor, first, count, report);
    if (blocks)
        tk_unpack(tensor->type, blocks, count, levels, scales);
    return blocks != NULL;
}

tk_sweep *tk_sweep_new(tk_work *work, tk_report *report)
{
    tk_sweep *sweep = tk_alloc(1, sizeof *sweep, report);
    if (sweep)
        sweep->work = work;
    return sweep;
}

void tk_sweep_free(tk_sweep *sweep)
{
    for (size_t i = 0; sweep && i < TK_MAX_THREADS; i++)
        free_buffers(&sweep->readers[i]);
    free(sweep);
}

unsigned tk_sweep_workers(const tk_sweep *sweep)
{
    return tk_work_threads(sweep->work);
}

static size_t least_common_multiple(size_t a, size_t b)
{
    size_t x = a, y = b;
    while (y != 0) {
        size_t rest = x % y;
        x = y;
        y = rest;
    }
    return a / x * b;
}

static size_t chunk_weights(const tk_tensor *tensor, tk_chunking cut)
{
    size_t unit = least_common_multiple(tk_type_about(tensor->type)->group, tk_max(cut.unit, 1));
    if (tensor->layout && tensor->dims[0] <= TK_MAX_ROW)
        unit = least_common_multiple(unit, tensor->dims[0] * tensor->layout->rows);
    uint64_t bytes = tk_type_size(tensor->type, TK_MAX_GROUP);
    if (cut.widest != TK_UNKNOWN)
        bytes = tk_max(bytes, tk_type_size(cut.widest, TK_MAX_GROUP));
    size_t wanted = cut.samples ? SAMPLE_WEIGHTS : CHUNK_BYTES / bytes * TK_MAX_GROUP;
    unit = tk_max(unit, 1);
    return tk_max(wanted - wanted % unit, unit);
}

typedef struct sweep_job {
    tk_sweep *sweep;
    const tk_tensor *tensor;
    size_t weights;  /* in a chunk */
    uint64_t stride; /* 1 to visit every chunk, 2 for every other, and so on */
    bool counts_as_work;
    tk_visitor *visit;
    void *context;
} sweep_job;

static bool visit_chunk(void *context, uint64_t item, unsigned worker, tk_report *report)
{
    const sweep_job *p = context;
    tk_chunk chunk = {
        .tensor = p->tensor, .first = item * p->stride * p->weights, .worker = worker};
    chunk.count = tk_min(p->weights, p->tensor->count - chunk.first);
    chunk.blocks =
        tk_read_blocks(&p->sweep->readers[worker], p->tensor, chunk.first, chunk.count, report);
    uint64_t done = p->counts_as_work ? tk_type_size(p->tensor->type, chunk.count) : 0;
    return chunk.blocks && p->visit(p->context, &chunk, report) &&
           tk_work_advance(p->sweep->work, done, report);
}

bool tk_sweep_tensor(tk_sweep *sweep, const tk_tensor *tensor, tk_chunking cut, tk_visitor *visit,
                     void *context, tk_report *report)
{
    if (tensor->count == 0)
        return true;
    sweep_job p = {sweep, tensor, chunk_weights(tensor, cut), 1, cut.samples == 0, visit, context};
    uint64_t chunks = tk_divide_up(tensor->count, p.weights);
    if (cut.samples)
        p.stride = tk_divide_up(chunks, cut.samples);
    return tk_parallel(sweep->work, tk_divide_up(chunks, p.stride), visit_chunk, &p, report);
}
