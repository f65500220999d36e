#include "quant/factors.h"

#include "core/bytes.h"
#include "core/text/text.h"
#include "gguf/provider.h"
#include "quant/source.h"

static const tk_tensor *sibling(const tk_header *header, const char *name, const char *ending,
                                const char *other)
{
    return tk_ends_with(name, ending)
               ? tk_header_tensor(
                     header,
                     tk_label_format("%.*s%s", (int)(strlen(name) - strlen(ending)), name, other)
                         .text)
               : NULL;
}

static bool fits(const tk_tensor *factor, const tk_tensor *matrix)
{
    return factor && matrix && factor->type == TK_F32 && matrix->rank >= 2 &&
           factor->count == matrix->dims[2];
}

bool tk_is_factor(const tk_header *header, const tk_tensor *tensor)
{
    return fits(tensor, sibling(header, tensor->name, ".scale", ".weight")) ||
           sibling(header, tensor->name, ".input_scale", ".weight");
}

const tk_tensor *tk_factor_of(const tk_header *header, const char *matrix)
{
    const tk_tensor *factor = sibling(header, matrix, ".weight", ".scale");
    return factor && fits(factor, tk_header_tensor(header, matrix)) ? factor : NULL;
}

typedef struct product {
    tk_provider provider;
    tk_tensor values;
    const tk_tensor *matrix, *factors;
} product;

static bool make_rows(const tk_provider *provider, uint64_t first, size_t count, void *rows,
                      tk_report *report)
{
    const product *p = (const product *)provider;
    size_t width = p->matrix->dims[0];
    tk_reader *reader = tk_reader_new(report);
    float *out = rows, factor = 1;
    bool ok =
        reader && tk_read_floats(reader, p->matrix, first * width, count * width, out, report);
    for (uint64_t row = first; ok && row < first + count; row++, out += width) {
        if (row == first || row % p->matrix->dims[1] == 0)
            ok = tk_read_floats(reader, p->factors, row / p->matrix->dims[1] % p->factors->count, 1,
                                &factor, report);
        for (size_t x = 0; x < width; x++)
            out[x] *= factor;
    }
    tk_reader_free(reader);
    return ok;
}

static bool read_values(const tk_tensor *tensor, uint64_t start, void *bytes, size_t size,
                        tk_report *report)
{
    return tk_read_by_rows(tensor->provider, make_rows, tensor->dims[0] * sizeof(float), start,
                           bytes, size, report);
}

const tk_tensor *tk_factored_values(const tk_header *header, const tk_tensor *tensor,
                                    tk_arena *arena, tk_report *report)
{
    const tk_tensor *factors = tk_factor_of(header, tensor->name);
    tensor = tk_tensor_values(tensor);
    if (!factors || !tk_can_decode(tensor->type))
        return tensor;
    product *p =
        tk_require_short_rows(tensor, report) ? tk_arena_alloc(arena, 1, sizeof *p, report) : NULL;
    if (!p)
        return NULL;
    *p = (product){{read_values}, *tensor, tensor, factors};
    p->values.provider = &p->provider;
    p->values.big_endian = false;
    tk_tensor_set_type(&p->values, TK_F32, NULL);
    return &p->values;
}
