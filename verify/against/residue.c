/* Detects a change of the weights that is smaller than a type's rounding, such as a fine-tune.
 *
 * Rounding to the nearest level keeps the order of the weights that share a scale. So if two such
 * weights are in one order in the quantized tensor and in the other order in the finer one, they
 * were changed before they were rounded. The root mean square of the gaps within such swapped pairs
 * estimates how far each weight was moved. */
#include "verify/against/pair.h"

#include "core/bytes.h"

#include <stdlib.h>

enum {
    SHARED_SCALE = 16, /* this many neighbours share a scale in every type */
    SAMPLE_WEIGHTS = 1 << 17,
    MIN_SWAPS = 16,
};

typedef struct swaps {
    double squares; /* of their gaps, each over its row's mean square */
    uint64_t count;
} swaps;

static void add_row(const float *rounded, const float *fine, size_t width, swaps *s)
{
    double squares = 0, gaps = 0;
    for (size_t i = 0; i < width; i++) {
        squares += (double)fine[i] * fine[i];
        for (size_t j = i - i % SHARED_SCALE; j < i; j++) {
            float gap = fine[i] - fine[j];
            if (gap * (rounded[i] - rounded[j]) < 0) {
                gaps += (double)gap * gap;
                s->count++;
            }
        }
    }
    s->squares += gaps > 0 ? gaps * (double)width / squares : 0;
}

bool tk_measure_residue(const tk_pair *pair, size_t side, double *residue, tk_report *report)
{
    const tk_tensor *rounded = pair->tensors[side], *fine = pair->tensors[!side];
    uint64_t width = rounded->dims[0], rows = tk_tensor_rows(rounded);
    uint64_t count = tk_min(rows, tk_divide_up(SAMPLE_WEIGHTS, width));
    tk_reader *reader = tk_reader_new(report);
    float *floats = reader ? tk_alloc(3 * width, sizeof *floats, report) : NULL;
    swaps s = {0};
    bool ok = floats != NULL;
    for (uint64_t i = 0; ok && i < count; i++) {
        uint64_t first = i * (rows / count) * width;
        ok = tk_read_floats(reader, rounded, first, width, floats, report) &&
             tk_read_floats(reader, fine, first, width, floats + width, report);
        if (!tk_basis_equal(&pair->bases[side], &pair->bases[!side])) {
            tk_unfold_rows(&pair->bases[!side], floats + width, 1, floats + 2 * width);
            tk_fold_rows(&pair->bases[side], floats + width, 1, floats + 2 * width);
        }
        add_row(floats, floats + width, width, &s);
    }
    *residue = s.count < MIN_SWAPS ? 0 : sqrt(s.squares / (double)s.count);
    free(floats);
    tk_reader_free(reader);
    return ok;
}
