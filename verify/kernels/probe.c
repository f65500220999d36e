/* Seeded inputs for the checks that multiply, and which tensors the reference kernels take. */
#include "verify/kernels/kernels.h"

#include "core/bytes.h"
#include "quant/codec/codec.h"

/* Real models reach a width of 2^16, and a block of 2^10. */
enum { MAX_WIDTH = 1 << 17, MAX_ROTATION_STEPS = 1 << 28 };

void tk_seed_inputs(float *inputs, size_t count)
{
    uint64_t state = 0;
    for (size_t i = 0; i < count; i++) {
        uint64_t bits = tk_random(&state);
        int magnitude = i % 16 ? 43 + (int)((bits >> 1) % 85) : 127, sign = 1 - 2 * (int)(bits & 1);
        inputs[i] = (float)(sign * magnitude) / 128;
    }
}

bool tk_tensor_is_matrix(const tk_tensor *tensor)
{
    return tk_tensor_rows(tensor) > 1;
}

bool tk_reference_takes(const tk_tensor *tensor)
{
    return tk_can_decode(tensor->type) && tensor->dims[0] <= MAX_WIDTH;
}

bool tk_reference_rotates(const tk_basis *basis)
{
    return basis->block == 0 ||
           (basis->width <= MAX_WIDTH && basis->width * basis->block <= MAX_ROTATION_STEPS);
}

bool tk_read_matrix(const tk_tensor *tensor, uint64_t first_row, size_t rows, void *room,
                    tk_matrix *matrix, tk_report *report)
{
    size_t row_size = tk_type_size(tensor->type, tensor->dims[0]);
    *matrix = (tk_matrix){tensor->type, tensor->layout, room, tensor->dims[0], rows, {1, 1}};
    return tk_tensor_read(tensor, first_row * row_size, room, rows * row_size, report);
}
