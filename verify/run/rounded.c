/* Whether a model's levels come from rounding ordinary weights. */
#include "verify/run/explain.h"

#include "core/bytes.h"
#include "quant/codec/kernels.h"
#include "quant/source.h"

/* Weights that were trained to be ternary are about a third zeros. Fitting ordinary ones leaves 46%
 * or more, or uses level +2 as well, or in one bit has no zero at all. */
#define MOST_TRAINED_ZEROS 0.41
#define MOST_TRAINED_TWOS 0.01

bool tk_looks_rounded(const tk_header *header, bool *is_rounded, tk_report *report)
{
    uint64_t counts[4] = {0}, total = 0;
    tk_reader *reader = tk_reader_new(report);
    bool ok = reader != NULL;
    for (const tk_tensor *t = header->tensors; ok && t < header->tensors + header->tensor_count;
         t++) {
        _Alignas(64) int8_t levels[TK_TILE];
        uint16_t scales[TK_TILE_GROUPS];
        size_t count = tk_type_is_low_bit(t->type) ? tk_min(t->count, TK_TILE) : 0;
        if (count > 0 && (ok = tk_read_levels(reader, t, 0, count, levels, scales, report)))
            tk_codecs_get()->tally(levels, count, counts);
        total += count;
    }
    tk_reader_free(reader);
    *is_rounded =
        total > 0 && (counts[1] == 0 || (double)counts[1] > MOST_TRAINED_ZEROS * (double)total ||
                      (double)counts[3] > MOST_TRAINED_TWOS * (double)total);
    return ok;
}
