#include "gguf/tensor.h"

#include "core/bytes.h"
#include "gguf/provider.h"

#include <assert.h>

uint64_t tk_tensor_rows(const tk_tensor *tensor)
{
    return tensor->dims[0] ? tensor->count / tensor->dims[0] : 0;
}

bool tk_tensor_same_shape(const tk_tensor *a, const tk_tensor *b)
{
    return memcmp(a->dims, b->dims, sizeof a->dims) == 0;
}

void tk_tensor_set_type(tk_tensor *tensor, tk_type type, const tk_layout *layout)
{
    assert(type != TK_UNKNOWN);
    tensor->type = type;
    tensor->layout = layout;
    tensor->id = layout ? layout->id : tk_type_about(type)->id;
    tensor->size = tk_type_size(type, tensor->count);
}

bool tk_tensor_fits(const tk_tensor *tensor, tk_type type, const tk_layout *layout)
{
    return tensor->dims[0] % tk_type_about(type)->group == 0 &&
           (!layout || tensor->dims[1] % layout->rows == 0);
}

bool tk_tensor_read(const tk_tensor *tensor, uint64_t start, void *bytes, size_t size,
                    tk_report *report)
{
    if (tensor->provider)
        return tensor->provider->read(tensor, start, bytes, size, report);
    const tk_type_info *info = tk_type_about(tensor->type);
    if (tensor->big_endian && (info->swap_width == 0 || tensor->layout))
        return TK_FAIL(report, "tensor.byte_order", tk_at_tensor(tensor->name),
                       "%s is big-endian, and its type (%s, id %u) has no agreed big-endian form. "
                       "Get a little-endian copy of the model.",
                       tensor->name, info->name, tensor->id);
    if (!tk_file_read(tensor->file, tensor->position + start, bytes, size, report))
        return false;
    for (size_t at = 0; tensor->big_endian && at + info->bytes <= size; at += info->bytes)
        tk_swap_words((uint8_t *)bytes + at + info->scale_at, info->swap_words, info->swap_width);
    return true;
}
