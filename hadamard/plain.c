/* Reading rows in the plain basis: decoding, then unfolding. */
#include "ternkit/hadamard/plain.h"

#include "hadamard/rotation.h"
#include "quant/source.h"

#include <stdlib.h>

bool tk_read_plain_rows(tk_reader *reader, const tk_rotation *rotation, const tk_tensor *tensor,
                        uint64_t first_row, size_t row_count, float *rows, tk_report *report)
{
    tk_basis basis = tk_rotation_basis(rotation, tensor);
    if (!tk_read_floats(reader, tensor, first_row * basis.width, row_count * basis.width, rows,
                        report))
        return false;
    float *scratch = NULL;
    if (basis.repeats > 1 && !(scratch = tk_alloc(basis.width, sizeof *scratch, report)))
        return false;
    tk_unfold_rows(&basis, rows, row_count, scratch);
    free(scratch);
    return true;
}
