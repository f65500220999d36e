/* Rotation metadata. What passes the rules must be safe to apply, and must survive being written.
 */
#include "tests/fuzz/input.h"

#include "hadamard/rotation.h"

#include <stdlib.h>

static void apply(const tk_basis *basis)
{
    float *rows = basis->width <= 1 << 14 ? calloc(2 * basis->width + 1, sizeof *rows) : NULL;
    if (rows) {
        tk_fold_rows(basis, rows, 1, rows + basis->width);
        tk_unfold_rows(basis, rows, 1, rows + basis->width);
    }
    free(rows);
}

static void rewrite(tk_header *header, const tk_rotation *rotation, tk_report *report)
{
    tk_header_remove_prefix(header, TK_ROTATION_PREFIX);
    insist(tk_rotation_write(rotation, header, report));
    tk_rotation *again = tk_rotation_read(header, report);
    insist(again != NULL);
    for (size_t i = 0; i < header->tensor_count; i++) {
        const tk_tensor *tensor = tk_header_tensor(header, header->tensors[i].name);
        tk_basis before = tk_rotation_basis(rotation, tensor),
                 after = tk_rotation_basis(again, tensor);
        insist(tk_basis_equal(&before, &after));
        apply(&after);
    }
    tk_rotation_free(again);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    tk_report *report = fresh_report();
    tk_model *model = tk_model_open(input_file(data, size), NULL, report);
    tk_rotation *rotation = model ? tk_rotation_read(model->header, report) : NULL;
    explained(rotation != NULL, report);
    if (rotation)
        rewrite(model->header, rotation, report);
    tk_rotation_free(rotation);
    tk_model_close(model);
    return 0;
}
