/* Questions about the base's embedding and head that only their weights can answer. */
#include "formats/checkpoint/adapter/reader.h"

#include "core/bytes.h"
#include "hadamard/rotation.h"
#include "model/names.h"
#include "quant/codec/codec.h"
#include "quant/codec/kernels.h"
#include "quant/source.h"

#include <math.h>
#include <stdlib.h>

enum { SAMPLE_ROWS = 64 };

/* A row's error may be LEEWAY times the usual one of its type. F16 loses weights under TINY. */
#define LEEWAY 3
#define TINY 1e-7

typedef struct comparison {
    const tk_tensor *sides[2];
    tk_rotation *rotation;
    tk_reader *reader;
    float *rows; /* one for each side, and a spare */
} comparison;

static bool compare_row(const comparison *c, uint64_t row, bool *agrees, tk_report *report)
{
    size_t width = c->sides[0]->dims[0];
    double tolerance = 0;
    for (size_t i = 0; i < TK_COUNT(c->sides); i++) {
        const tk_tensor *side = c->sides[i];
        tk_basis basis = tk_rotation_basis(c->rotation, side);
        if (!tk_read_floats(c->reader, side, row * width, width, c->rows + i * width, report))
            return false;
        tk_unfold_rows(&basis, c->rows + i * width, 1, c->rows + 2 * width);
        tolerance = fmin(tolerance + LEEWAY * tk_usual_error(side->type), 0.9);
    }
    tk_loss loss = tk_codecs_get()->distance(c->rows, c->rows + width, width);
    *agrees = loss.error <= tolerance * tolerance * loss.signal + TINY * TINY * (double)width;
    return true;
}

/* Compares every `step`th row of the base's tensor `a` with that of `b`, in the plain basis. */
static bool compare(const tk_adapter_reading *r, const tk_tensor *a, const tk_tensor *b,
                    uint64_t step, bool *agrees)
{
    tk_report *report = r->c->report;
    comparison c = {{a, b}};
    *agrees = tk_tensor_same_shape(a, b);
    bool ok = tk_require_decodable(a, report) && tk_require_decodable(b, report) &&
              (c.rotation = tk_rotation_read(r->base, report)) &&
              (c.reader = tk_reader_new(report)) &&
              (c.rows = tk_alloc(3 * a->dims[0], sizeof *c.rows, report));
    for (uint64_t row = 0; ok && *agrees && row < a->dims[1]; row += step)
        ok = compare_row(&c, row, agrees, report);
    free(c.rows);
    tk_reader_free(c.reader);
    tk_rotation_free(c.rotation);
    return ok;
}

/* Some models are published with their tied head saved beside the embedding. Others were untied to
 * be trained, and a GGUF file does not say which it was. */
bool tk_find_whether_tied(const tk_adapter_reading *r, bool *is_tied)
{
    const tk_tensor *embedding = tk_header_tensor(r->base, TK_EMBEDDING),
                    *head = tk_header_tensor(r->base, TK_OUTPUT_HEAD);
    *is_tied = embedding && !head;
    if (!embedding || !head || (r->model->format && !r->model->ties_ends))
        return true;
    return compare(r, embedding, head, tk_max(head->dims[1] / SAMPLE_ROWS, 1), is_tied) &&
           (!*is_tied || r->model->format ||
            TK_FAIL(r->c->report, "adapter.tied_embedding", tk_at_tensor(TK_OUTPUT_HEAD),
                    "%s changes one end of the model, and in %s the head is a copy of the "
                    "embedding, so the two may or may not have been tied. Name the checkpoint as "
                    "the base; or drop " TK_OUTPUT_HEAD ", if its config ties them.",
                    r->c->path, r->base->shell_path));
}

bool tk_find_whether_same(const tk_adapter_reading *r, const tk_tensor *saved, bool *is_same)
{
    return compare(r, r->is_tied_head ? tk_header_tensor(r->base, TK_EMBEDDING) : r->tensor, saved,
                   1, is_same);
}
