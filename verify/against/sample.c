/* Chooses and reads the rows on which causes are tested. */
#include "verify/against/pair.h"

#include "core/bytes.h"
#include "quant/codec/kernels.h"

#include <math.h>

enum { MAX_WEIGHTS = 1 << 21 };

double tk_rounding_of(tk_type type)
{
    const tk_type_info *info = tk_type_about(type);
    if (tk_type_is_float(type))
        return type == TK_BF16 ? 0x1p-8 : type == TK_F16 ? 0x1p-11 : 0x1p-20;
    /* From Q2_K to Q8_0, the error on Gaussian weights is about 1.8 / 2^bits. */
    return tk_type_is_low_bit(type) ? 0 : 3.5 * exp2(-8.0 * info->bytes / info->group);
}

/* Takes the worst row, and one from each other stretch of the tensor. The places are uneven, since
 * even ones could all be the first row of a head, which no reordering moves. */
static void choose_rows(tk_sample *s, uint64_t worst_row)
{
    uint64_t all = tk_tensor_rows(s->pair->tensors[TK_REFERENCE]);
    s->rows = tk_max(tk_min(tk_min(all, TK_SAMPLE_ROWS), MAX_WEIGHTS / s->width), 1);
    uint64_t stretch = tk_max(all / s->rows, 1);
    for (size_t r = 0; r < s->rows; r++)
        s->numbers[r] = r * stretch + (r * r * 7 + r + 1) % stretch;
    s->numbers[tk_min(worst_row / stretch, s->rows - 1)] = s->numbers[0];
    s->numbers[0] = worst_row;
}

static bool read_side(tk_sample *s, size_t side)
{
    size_t count = s->rows * s->width;
    if (!(s->stored[side] = tk_arena_alloc(&s->arena, 2 * count, sizeof(float), s->report)))
        return false;
    for (size_t r = 0; r < s->rows; r++)
        if (!tk_read_floats(s->reader, s->pair->tensors[side], s->numbers[r] * s->width, s->width,
                            s->stored[side] + r * s->width, s->report))
            return false;
    s->plain[side] = memcpy(s->stored[side] + count, s->stored[side], count * sizeof(float));
    tk_unfold_rows(&s->pair->bases[side], s->plain[side], s->rows, s->scratch);
    return true;
}

bool tk_sample_load(tk_sample *s, uint64_t worst_row)
{
    const tk_tensor *a = s->pair->tensors[TK_TESTED], *b = s->pair->tensors[TK_REFERENCE];
    s->width = b->dims[0];
    s->tolerance = fmax(s->tolerance, hypot(tk_rounding_of(a->type), tk_rounding_of(b->type)));
    choose_rows(s, worst_row);
    size_t widest = tk_max(a->dims[0], b->dims[0]);
    s->reader = tk_reader_new(s->report);
    s->row = tk_arena_alloc(&s->arena, 2 * widest + s->rows * s->width, sizeof(float), s->report);
    if (!s->reader || !s->row)
        return false;
    s->scratch = s->row + widest;
    s->trial = s->scratch + widest;
    return read_side(s, TK_REFERENCE) && (!tk_tensor_same_shape(a, b) || read_side(s, TK_TESTED));
}

void tk_sample_free(tk_sample *s)
{
    tk_reader_free(s->reader);
    tk_arena_free(&s->arena);
}

bool tk_sample_matches(const tk_sample *s, const float *rows, const float *expected)
{
    const tk_codecs *codecs = tk_codecs_get();
    return tk_relative_error(codecs->distance(expected, rows, s->width)) <=
               tk_row_tolerance(s->tolerance) &&
           tk_relative_error(codecs->distance(expected, rows, s->rows * s->width)) <= s->tolerance;
}
